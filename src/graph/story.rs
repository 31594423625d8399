//! Puts findings into words: what happened to an object, in order.

use super::index::Entry;
use super::object::{NO_SLOT, Slot, flag};
use super::{Graph, Handle, Later, Op, Tx, picture};
use crate::rules::{Bytes, Finding, Kind, Picture, Rule, SiteId, Step};

/// A finding that is being written.
#[must_use]
pub struct Draft<'t, 'a> {
    tx: &'t mut Tx<'a>,
    finding: Finding,
    involved: Vec<Slot>,
}

pub fn indefinite(noun: &str) -> String {
    format!("{} {noun}", if noun.starts_with(['e', 'i', 'S']) { "an" } else { "a" })
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn rate(count: u64, millis: u64) -> String {
    match count as f64 * 1000.0 / millis.max(1) as f64 {
        per_second if per_second >= 10.0 => format!("{per_second:.0} a second"),
        per_second => format!("{:.1} a minute", per_second * 60.0),
    }
}

pub fn step(text: impl Into<String>, site: SiteId) -> Step {
    Step { text: text.into(), site }
}

pub fn remark(text: impl Into<String>) -> Step {
    step(text, SiteId::NONE)
}

pub fn bare_finding(rule: Rule, kind: Kind, message: String, verb: &str, site: SiteId) -> Finding {
    Finding {
        rule,
        kind,
        message,
        blamed: step(verb, site),
        story: Vec::new(),
        count: 1,
        bytes: 0,
        uncertain: false,
        witnesses: Vec::new(),
        surroundings: Picture::default(),
        handle: None,
    }
}

/// Adds a finding unless this call has made the same one, as with a stale handle that is passed twice.
pub fn report(op: &mut Op, finding: Finding) -> bool {
    let key = |finding: &Finding| (finding.rule, finding.kind, finding.blamed.site);
    let is_new = finding.blamed.site != op.site || !op.findings.iter().any(|other| key(other) == key(&finding));
    if is_new {
        op.findings.push(finding);
    }
    is_new
}

impl<'a> Tx<'a> {
    /// `buffer#1`, or `kernel#1 "bump"`.
    pub(super) fn title(&self, slot: Slot) -> String {
        let object = &self.d[slot];
        object.label().map_or_else(|| object.name().to_string(), |label| format!("{} {label:?}", object.name()))
    }

    /// Starts a finding about `slot` that blames the current call, which did what `verb` says.
    #[cold]
    pub(super) fn finding<'t>(&'t mut self, rule: Rule, slot: Slot, message: String, verb: &str) -> Draft<'t, 'a> {
        let mut finding = bare_finding(rule, self.d[slot].kind, message, verb, self.op.site);
        finding.witnesses = self.d.witnesses(self.d.witness_of(self.op));
        finding.handle = Some(self.d[slot].handle as u64);
        Draft { tx: self, finding, involved: vec![slot] }
    }

    pub(super) fn creation(&self, slot: Slot) -> Step {
        let object = &self.d[slot];
        let parent = if object.parent == NO_SLOT { self.d.resolve(object.subject) } else { Some(object.parent) };
        let size = match parent.filter(|_| object.kind == Kind::SubBuffer) {
            Some(parent) => format!(" ({} of {})", Bytes(object.bytes), self.title(parent)),
            None if object.bytes > 0 => format!(" ({})", Bytes(object.bytes)),
            None => String::new(),
        };
        match object.kind {
            _ if object.has(flag::UNCOUNTED) => remark(format!("{} was not created by the application", object.name())),
            kind if kind.is_allocation() => step(format!("{}{size} was allocated", object.name()), object.created),
            _ => step(format!("{}{size} was created", self.title(slot)), object.created),
        }
    }

    fn references(&self, slot: Slot) -> Vec<Step> {
        let object = &self.d[slot];
        let mut steps = Vec::new();
        for (releases, verb) in [(false, "retained"), (true, "released")] {
            steps.extend(object.history.calls(releases).map(|calls| match (calls.site, calls.count) {
                (SiteId::NONE, count) => remark(format!("{verb} {} elsewhere", plural(count, "more time"))),
                (site, 1) => step(verb, site),
                (site, count) => step(format!("{verb} {count} times"), site),
            }));
        }
        let last = match object.kind.is_allocation() {
            true => "and freed",
            false if steps.is_empty() => "and released",
            false => "and released for the last time",
        };
        steps.extend((object.refs == 0).then(|| step(last, object.released)));
        steps
    }
}

impl Draft<'_, '_> {
    pub fn step(mut self, step: Step) -> Self {
        self.finding.story.push(step);
        self
    }

    pub fn story_of(self, slot: Slot) -> Self {
        self.story_with(slot, None)
    }

    /// The story of `slot`, with one more step after its creation.
    pub fn story_with(mut self, slot: Slot, more: Option<Step>) -> Self {
        self.finding.story.push(self.tx.creation(slot));
        self.finding.story.extend(more.into_iter().chain(self.tx.references(slot)));
        self.involving(slot)
    }

    pub fn involving(mut self, slot: Slot) -> Self {
        self.involved.push(slot);
        self
    }

    pub fn edit(mut self, edit: impl FnOnce(&mut Finding)) -> Self {
        edit(&mut self.finding);
        self
    }

    pub fn into_finding(mut self) -> Finding {
        self.finding.surroundings = picture::around(self.tx.d, &self.involved);
        self.finding
    }

    pub fn report(self) {
        let Draft { tx, mut finding, involved } = self;
        finding.surroundings = picture::around(tx.d, &involved);
        let object = &tx.d[involved[0]];
        let handle_may_be_stale = matches!(
            finding.rule,
            Rule::DoubleRelease
                | Rule::UseAfterRelease
                | Rule::WrongType
                | Rule::UseOfHeldObject
                | Rule::ContextMismatch
        );
        let earlier = object.earlier.filter(|_| handle_may_be_stale);
        let (handle, index) = (object.handle, tx.op.findings.len());
        if report(tx.op, finding) {
            tx.op.later.extend(earlier.map(|owner| Later::TellEarlierOwner { finding: index, handle, owner }));
        }
    }
}

impl Graph {
    pub(super) fn tell_earlier_owner(&self, op: &mut Op, finding: usize, handle: Handle, owner: Entry) {
        self.with(owner.domain(), op, |tx| {
            let Some(slot) = tx.d.slot_of(handle, owner).filter(|&slot| tx.d[slot].refs == 0) else { return };
            let intro = remark(format!(
                "the driver reused the address of {}, so the handle may be a stale one",
                tx.title(slot)
            ));
            let steps = [intro, tx.creation(slot)].into_iter().chain(tx.references(slot));
            tx.op.findings[finding].story.extend(steps);
        });
    }
}
