//! `clsan explain`: the manual's section on a rule.

use super::terminal::print;
use crate::rules::Rule;

const MANUAL: &str = include_str!("../../docs/rules.md");

#[derive(clap::Args)]
pub struct Arguments {
    /// The name in brackets in a finding, such as `leak`
    rule: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<u8, String> {
    let Some(name) = arguments.rule else {
        return print(list() + "\n").map(|()| 0);
    };
    let rule = Rule::from_id(&name.trim().replace('_', "-"))
        .ok_or_else(|| format!("unknown rule {name:?}; the rules are:\n{}", list()))?;
    let text = section(MANUAL, rule.id()).unwrap_or_else(|| format!("{}.\n\nhelp: {}", rule.summary(), rule.help()));
    print(format!("{} ({})\n\n{text}\n", rule.id(), rule.default_severity().id())).map(|()| 0)
}

fn list() -> String {
    let width = Rule::ALL.iter().map(|rule| rule.id().len()).max().unwrap_or(0);
    let line = |rule: &Rule| format!("{:width$}  {:7}  {}", rule.id(), rule.default_severity().id(), rule.summary());
    Rule::ALL.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// The text under `## TITLE`, up to the next heading of that level or above.
fn section(manual: &str, title: &str) -> Option<String> {
    let mut lines = manual.lines();
    lines.find(|line| line.strip_prefix("## ").is_some_and(|heading| heading.trim_matches([' ', '`']) == title))?;
    let mut in_code = false;
    let body = lines.take_while(|line| {
        in_code ^= line.starts_with("```");
        in_code || !(line.starts_with("## ") || line.starts_with("# "))
    });
    Some(body.collect::<Vec<_>>().join("\n").trim_matches('\n').to_owned())
}

#[cfg(test)]
mod tests {
    use super::section;

    #[test]
    fn a_section_ends_at_the_next_heading_outside_code() {
        let manual = "# Rules\n## leaky\nno\n## leak\n\nyes\n```\n# comment\n```\n### Fix\nthis\n\n## growth\nlast\n";
        assert_eq!(section(manual, "leak").unwrap(), "yes\n```\n# comment\n```\n### Fix\nthis");
        assert_eq!(section(manual, "growth").unwrap(), "last");
        assert_eq!(section(manual, "backlog"), None);
    }
}
