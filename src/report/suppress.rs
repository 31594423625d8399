//! The lines of a suppression file, and which of them match a finding.

use super::input::read_text;
use super::pattern::PatternSet;
use super::suppression::Suppression;
use super::words::{file_name, visible};
use super::wrappers::names;
use crate::rules::{Kind, Rule};
use crate::stack::symbols::Frame;
use rustc_hash::FxHashMap;
use std::path::Path;

const MAX_BYTES: u64 = 4 << 20;
const MAX_PROBLEMS: usize = 10;

#[derive(Default)]
pub struct Suppressions {
    lines: Vec<Suppression>,
    is_used: Vec<bool>,
    patterns: PatternSet,
    /// Each line's patterns, by their numbers in the set.
    chains: Vec<Vec<usize>>,
    /// Each line under the rarest of its patterns, so that a stack meets few lines that it does not match.
    by_pattern: FxHashMap<usize, Vec<usize>>,
}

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

    pub fn parse(text: &str) -> (Suppressions, Vec<String>) {
        let (mut lines, mut problems) = (Vec::new(), Vec::new());
        for (number, line) in (1..).zip(text.lines()) {
            match Suppression::parse(number, line) {
                Ok(suppression) => lines.extend(suppression),
                Err(problem) if problems.len() < MAX_PROBLEMS => problems.push(format!(", line {number}: {problem}")),
                Err(_) => {}
            }
        }
        (Suppressions::new(lines), problems)
    }

    fn new(lines: Vec<Suppression>) -> Suppressions {
        let (mut numbers, mut patterns, mut uses) = (FxHashMap::default(), Vec::new(), Vec::new());
        for pattern in lines.iter().flat_map(|line| &line.patterns) {
            let number = *numbers.entry(pattern).or_insert_with(|| {
                patterns.push(pattern.clone());
                uses.push(0);
                uses.len() - 1
            });
            uses[number] += 1;
        }
        let chain = |line: &Suppression| line.patterns.iter().map(|pattern| numbers[pattern]).collect();
        let chains: Vec<Vec<usize>> = lines.iter().map(chain).collect();
        let mut by_pattern = FxHashMap::<_, Vec<_>>::default();
        for (at, chain) in chains.iter().enumerate() {
            let rarest = chain.iter().min_by_key(|&&pattern| uses[pattern]).expect("a line has a pattern");
            by_pattern.entry(*rarest).or_default().push(at);
        }
        Suppressions {
            is_used: vec![false; lines.len()],
            lines,
            patterns: PatternSet::new(patterns),
            chains,
            by_pattern,
        }
    }

    pub fn get(&self, at: usize) -> &Suppression {
        &self.lines[at]
    }

    /// Every line that matches, in order. All count as used, so that the unused ones do not depend on their order.
    pub fn matching(&mut self, rule: Rule, kind: Kind, test: Option<&str>, frames: &[Frame]) -> Vec<usize> {
        if self.lines.is_empty() {
            return Vec::new();
        }
        // The depths at which each pattern matches. The test is the outermost caller.
        let mut depths = FxHashMap::<usize, Vec<usize>>::default();
        let mut note = |depth: usize, text: &str| {
            self.patterns.matching(text).iter().for_each(|&pattern| depths.entry(pattern).or_default().push(depth));
        };
        for (depth, frame) in frames.iter().enumerate() {
            names(frame).chain([exact_place(frame).as_str()]).for_each(|text| note(depth, text));
        }
        // A finding without a stack needs a text too, or not even `*` would match it.
        if frames.is_empty() {
            note(0, "");
        }
        test.inspect(|test| note(frames.len() + 1, test));

        let is_in_order = |chain: &[usize]| {
            let next = |from: usize, pattern| Some(depths.get(pattern)?.iter().find(|&&depth| depth >= from)? + 1);
            chain.iter().try_fold(0, next).is_some()
        };
        let candidates = depths.keys().filter_map(|pattern| self.by_pattern.get(pattern)).flatten().copied();
        let mut found: Vec<_> =
            candidates.filter(|&at| self.lines[at].covers(rule, kind) && is_in_order(&self.chains[at])).collect();
        found.sort_unstable();
        found.iter().for_each(|&at| self.is_used[at] = true);
        found
    }

    pub fn unused(&self) -> Vec<Suppression> {
        self.lines.iter().zip(&self.is_used).filter(|(_, is_used)| !**is_used).map(|(line, _)| line.clone()).collect()
    }
}

/// `app.c:27` or `app+0x11d4`, whatever the folder.
pub fn exact_place(frame: &Frame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!("{}:{line}", file_name(file)),
        _ => format!("{}+{:#x}", frame.module, frame.offset),
    }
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
        let caller = |name: &str| Frame { function: Some(name.to_owned()), ..Frame::default() };
        let frames = [frame, caller("resize"), caller("a < b"), caller("main")];
        !suppressions.matching(rule, Kind::Buffer, Some("Pool.Grows"), &frames).is_empty()
    }

    #[test]
    fn a_line_with_brackets_names_a_kind_and_callers_in_their_order() {
        for line in [
            "leak(buffer):grow < resize < ^Pool.",
            "Leak ( Buffer, MAX = 3 ) : grow  <  main",
            "*(*):resize < *",
            "leak:a < b",
        ] {
            assert!(silences(line, Rule::Leak, "gpu::grow"), "{line}");
        }
        for line in ["leak(image):grow", "leak():resize < grow", "leak(*):grow < pool.c", "leak:grow < resize"] {
            assert!(!silences(line, Rule::Leak, "gpu::grow"), "{line}");
        }
        for (line, said) in [
            ("leak(bufer):a", "unknown kind \"bufer\"; the kinds are"),
            ("leak(buffer:a", "a ) is missing"),
            ("leak(max some):a", "a whole number"),
            ("leak(buffer, image):a", "one kind"),
            ("growth(max 1):a", "only for the rule leak"),
        ] {
            assert!(Suppressions::parse(line).1[0].contains(said), "{line}");
        }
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
        assert_eq!(suppressions.lines.len(), 1);
        assert!(problems[0].contains("line 3: unknown rule \"leek\"; the rules are leak, double-release"));
        assert!(problems[1].contains("line 4: expected RULE:PATTERN"));
        assert!(problems[2].contains("line 5: the pattern after the colon is missing"));
    }

    #[test]
    fn only_the_first_bad_lines_are_kept() {
        let (suppressions, problems) = Suppressions::parse(&("leek:a\n".repeat(1000) + "leak:a"));
        assert_eq!((suppressions.lines.len(), problems.len()), (1, MAX_PROBLEMS));
    }

    proptest! {
        #[test]
        fn every_line_is_used_or_reported(lines in prop::collection::vec("(leak:|[a-z*^$:'\"é])(leak|[ -~é\t]){0,9}", 0..6)) {
            let (suppressions, problems) = Suppressions::parse(&lines.join("\n"));
            prop_assert_eq!(suppressions.lines.len() + problems.len(), lines.len());
        }

        #[test]
        fn any_bytes_leave_a_later_line_working(junk in prop::collection::vec(any::<u8>(), 0..60)) {
            let (suppressions, _) = Suppressions::parse(&decode(&[b"  ", &junk[..], b"\nleak:last"].concat()));
            prop_assert_eq!(suppressions.lines.last().map(Suppression::text), Some("leak:last".to_owned()));
        }
    }
}
