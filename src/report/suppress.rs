//! Suppression files: one `rule:pattern` on each line.

use super::input::read_text;
use super::model::{Item, Report};
use super::pattern::matches;
use super::words::{file_name, shortened, visible};
use super::wrappers::names;
use crate::rules::{Rule, Severity};
use crate::stack::symbols::Frame;
use std::collections::BTreeMap;
use std::path::Path;

const MAX_BYTES: u64 = 4 << 20;
const MAX_PROBLEMS: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Suppression {
    pub line: usize,
    /// A rule's id, in which `*` stands for any text.
    rule: String,
    covered: Vec<Rule>,
    pattern: String,
    used: bool,
}

impl Suppression {
    pub fn text(&self) -> String {
        format!("{}:{}", self.rule, self.pattern)
    }
}

#[derive(Default)]
pub struct Suppressions(Vec<Suppression>);

impl Suppressions {
    /// The good lines, and a message for each of the first bad ones.
    pub fn load(path: Option<&Path>) -> (Suppressions, Vec<String>) {
        let Some(path) = path else { return Default::default() };
        let (suppressions, problems) = match read_text(path, MAX_BYTES) {
            Ok(text) => Suppressions::parse(&text),
            Err(problem) => (Suppressions::default(), vec![format!(" {problem}")]),
        };
        let name = |problem| visible(&format!("the suppression file {}{problem}", path.display()));
        (suppressions, problems.into_iter().map(name).collect())
    }

    fn parse(text: &str) -> (Suppressions, Vec<String>) {
        let (mut suppressions, mut problems) = (Vec::new(), Vec::new());
        for (number, line) in (1..).zip(text.lines()) {
            match parse_line(number, line) {
                Ok(suppression) => suppressions.extend(suppression),
                Err(problem) if problems.len() < MAX_PROBLEMS => problems.push(format!(", line {number}: {problem}")),
                Err(_) => {}
            }
        }
        (Suppressions(suppressions), problems)
    }

    /// Every line that matches counts as used, so that the list of unused ones does not depend on their order.
    pub fn apply(&mut self, rule: Rule, test: Option<&str>, frames: &[Frame]) -> bool {
        if self.0.is_empty() {
            return false;
        }
        // A finding without a stack needs a text too, or not even `*` would match it.
        let places = if frames.is_empty() { vec![String::new()] } else { frames.iter().map(exact_place).collect() };
        let mut matched = false;
        for suppression in self.0.iter_mut().filter(|suppression| suppression.covered.contains(&rule)) {
            let pattern = &suppression.pattern;
            let mut texts = frames.iter().flat_map(names).chain(test).chain(places.iter().map(String::as_str));
            let hit = texts.any(|text| matches(pattern, text));
            suppression.used |= hit;
            matched |= hit;
        }
        matched
    }

    pub fn unused(&self) -> Vec<Suppression> {
        self.0.iter().filter(|suppression| !suppression.used).cloned().collect()
    }
}

fn parse_line(number: usize, line: &str) -> Result<Option<Suppression>, String> {
    // A `#` inside a word belongs to it, as in `{lambda#1}`.
    let starts_word = |&at: &usize| line[..at].chars().next_back().is_none_or(char::is_whitespace);
    let comment = line.match_indices('#').map(|(at, _)| at).find(starts_word);
    let line = line[..comment.unwrap_or(line.len())].trim();
    if line.is_empty() {
        return Ok(None);
    }
    let Some((rule, pattern)) = line.split_once(':') else {
        return Err(format!("expected RULE:PATTERN, as in leak:my_function, but found {:?}", shortened(line, 60)));
    };
    let (rule, pattern) = (rule.trim().to_ascii_lowercase().replace('_', "-"), pattern.trim());
    let unquoted = ['"', '\''].iter().find_map(|&quote| pattern.strip_prefix(quote)?.strip_suffix(quote));
    let (pattern, whole_id) = (unquoted.unwrap_or(pattern).to_owned(), format!("^{rule}$"));
    let covered: Vec<_> = Rule::ALL.iter().copied().filter(|rule| matches(&whole_id, rule.id())).collect();
    if covered.is_empty() {
        let rules: Vec<_> = Rule::ALL.iter().map(|rule| rule.id()).collect();
        let unknown = shortened(&rule, 60);
        return Err(format!("unknown rule {unknown:?}; the rules are {}, and * for any", rules.join(", ")));
    }
    if pattern.is_empty() {
        return Err("the pattern after the colon is missing; write * to match everything".to_owned());
    }
    Ok(Some(Suppression { line: number, rule, covered, pattern, used: false }))
}

/// `app.c:27` or `app+0x11d4`, whatever the folder.
fn exact_place(frame: &Frame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!("{}:{line}", file_name(file)),
        _ => format!("{}+{:#x}", frame.module, frame.offset),
    }
}

/// A file that silences the errors and warnings of `report`.
pub fn generate(report: &Report) -> String {
    let mut lines = BTreeMap::new();
    for item in report.items.iter().filter(|item| item.severity >= Severity::Warning) {
        let comment = visible(&format!("{}: {}", item.place(), item.message));
        lines.entry(format!("{}:{}", item.rule.id(), pattern_for(item))).or_insert(comment);
    }
    lines.iter().map(|(line, comment)| format!("# {comment}\n{line}\n")).collect::<Vec<_>>().join("\n")
}

/// A test or a function outlasts edits, but an entry point is in every stack and would silence the whole rule.
fn pattern_for(item: &Item) -> String {
    if let Some(test) = &item.test {
        return exactly(test);
    }
    let Some(frame) = item.blamed.stack.location() else { return exactly("") };
    let is_entry = |name: &&str| matches!(name.rsplit("::").next(), Some("main" | "<module>")) || *name == "TestBody";
    let name = frame.function.as_deref().filter(|name| !is_entry(name));
    exactly(&name.map_or_else(|| exact_place(frame), str::to_owned))
}

fn exactly(name: &str) -> String {
    format!("^{}$", name.replace(|c: char| c.is_control() || c == '#', "*"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::input::decode;
    use proptest::prelude::*;

    fn silences(file: &str, rule: Rule, function: &str) -> bool {
        let (mut suppressions, problems) = Suppressions::parse(file);
        assert_eq!(problems, Vec::<String>::new());
        let (function, file) = (Some(function.to_owned()), Some("/src/gpu/pool.c".to_owned()));
        let frame = Frame { function, file, line: Some(12), module: "libgpu.so".into(), offset: 1 };
        suppressions.apply(rule, Some("Pool.Grows"), &[frame])
    }

    #[test]
    fn a_pattern_matches_a_function_file_line_module_or_test() {
        for line in ["leak:grow", "LEAK : ^gpu::*$ # why", "*:/gpu/", "leak:pool.c:12$", "leak:libgpu", "leak:'^Pool.'"]
        {
            assert!(silences(line, Rule::Leak, "gpu::grow"), "{line}");
        }
        for line in ["growth:grow", "leak:^grow", "leak:pool.c:1$", "driver-*:*", "# leak:grow"] {
            assert!(!silences(line, Rule::Leak, "gpu::grow"), "{line}");
        }
    }

    #[test]
    fn encodings_and_line_ends_do_not_matter() {
        let text = "# é\n\nleak:é\n";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in [
            windows.clone().into_bytes(),
            wide(&windows, u16::to_le_bytes),
            wide(&windows, u16::to_be_bytes),
            wide(text, u16::to_le_bytes),
            b"# \xe9\r\rleak:\xe9\r".to_vec(),
        ] {
            assert_eq!(decode(&bytes), text);
        }
    }

    #[test]
    fn a_byte_order_mark_is_dropped_only_at_the_start_of_a_line() {
        assert_eq!(decode("\u{feff}a\r\n\u{feff}\"\u{feff}b\"".as_bytes()), "a\n\"\u{feff}b\"");
    }

    #[test]
    fn bad_lines_are_named_by_number_and_spare_the_rest() {
        let (suppressions, problems) = Suppressions::parse("leak:a\n\nleek:b\njust words\nleak:\n");
        assert_eq!(suppressions.0.len(), 1);
        assert!(problems[0].contains("line 3: unknown rule \"leek\"; the rules are leak, double-release"));
        assert!(problems[1].contains("line 4: expected RULE:PATTERN"));
        assert!(problems[2].contains("line 5: the pattern after the colon is missing"));
    }

    #[test]
    fn only_the_first_bad_lines_are_kept() {
        let (suppressions, problems) = Suppressions::parse(&("leek:a\n".repeat(1000) + "leak:a"));
        assert_eq!((suppressions.0.len(), problems.len()), (1, MAX_PROBLEMS));
    }

    proptest! {
        #[test]
        fn every_line_is_used_or_reported(lines in prop::collection::vec("(leak:|[a-z*^$:'\"é])(leak|[ -~é\t]){0,9}", 0..6)) {
            let (suppressions, problems) = Suppressions::parse(&lines.join("\n"));
            prop_assert_eq!(suppressions.0.len() + problems.len(), lines.len());
        }

        #[test]
        fn any_bytes_leave_a_later_line_working(junk in prop::collection::vec(any::<u8>(), 0..60)) {
            let (suppressions, _) = Suppressions::parse(&decode(&[b"  ", &junk[..], b"\nleak:last"].concat()));
            prop_assert_eq!(suppressions.0.last().map(Suppression::text), Some("leak:last".to_owned()));
        }

        #[test]
        fn a_generated_pattern_matches_its_name(name in "(?s).{1,12}") {
            let file = decode(format!("leak:{}", exactly(&name)).as_bytes());
            prop_assert!(silences(&file, Rule::Leak, &name));
        }
    }
}
