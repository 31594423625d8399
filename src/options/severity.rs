//! How severe a finding is. The layer and the report both ask here.

use super::Options;
use crate::rules::{Finding, Rule, Severity};

impl Options {
    /// Before suppressions and baselines.
    pub fn severity_of(&self, finding: &Finding, was_audited: bool) -> Severity {
        let severity = self.severity_of_rule(finding.rule, finding.uncertain, was_audited);
        if finding.undecided { severity.min(Severity::Note) } else { severity }
    }

    /// `was_audited` is for a record that was written under `audit_driver`, whatever these options say.
    pub fn severity_of_rule(&self, rule: Rule, is_uncertain: bool, was_audited: bool) -> Severity {
        match self.severity.of(rule) {
            Some(chosen) => chosen,
            None if (self.audit_driver || was_audited) && rule.blames_driver() => Severity::Error,
            None if is_uncertain => rule.default_severity().min(Severity::Warning),
            None => rule.default_severity(),
        }
    }
}
