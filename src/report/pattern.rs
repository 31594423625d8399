//! Patterns as the LLVM sanitizers write them: a substring, with `*` for any text and the anchors `^` and `$`.

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use rustc_hash::FxHashMap;

pub fn matches(pattern: &str, text: &str) -> bool {
    let (at_start, pattern) = pattern.strip_prefix('^').map_or((false, pattern), |rest| (true, rest));
    let (at_end, pattern) = pattern.strip_suffix('$').map_or((false, pattern), |rest| (true, rest));
    let mut parts = pattern.split('*');
    let mut rest = text;
    if at_start {
        let Some(after) = rest.strip_prefix(parts.next().unwrap_or_default()) else { return false };
        rest = after;
    }
    if at_end {
        let Some(last) = parts.next_back() else { return rest.is_empty() };
        let Some(before) = rest.strip_suffix(last) else { return false };
        rest = before;
    }
    parts.all(|part| rest.find(part).map(|at| rest = &rest[at + part.len()..]).is_some())
}

/// Many patterns, of which a text is tried only on those that share a rare piece of text with it.
#[derive(Default)]
pub struct PatternSet {
    patterns: Vec<String>,
    pieces: Option<AhoCorasick>,
    by_piece: Vec<Vec<usize>>,
    /// Such as `*`.
    without_piece: Vec<usize>,
    answers: FxHashMap<String, Vec<usize>>,
}

impl PatternSet {
    pub fn new(patterns: Vec<String>) -> PatternSet {
        fn pieces(pattern: &str) -> impl Iterator<Item = &str> {
            pattern.split(['^', '*', '$']).filter(|piece| !piece.is_empty())
        }
        let mut uses = FxHashMap::<&str, usize>::default();
        patterns.iter().flat_map(|pattern| pieces(pattern)).for_each(|piece| *uses.entry(piece).or_default() += 1);
        let (mut groups, mut without_piece) = (FxHashMap::<&str, Vec<usize>>::default(), Vec::new());
        for (at, pattern) in patterns.iter().enumerate() {
            match pieces(pattern).min_by_key(|piece| (uses[piece], usize::MAX - piece.len())) {
                Some(piece) => groups.entry(piece).or_default().push(at),
                None => without_piece.push(at),
            }
        }
        let (texts, by_piece): (Vec<_>, _) = groups.into_iter().unzip();
        // The other automata take kilobytes for each byte of a pattern.
        let automaton = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(texts);
        let pieces = Some(automaton.expect("its limits are far above the size of a suppression file"));
        PatternSet { patterns, pieces, by_piece, without_piece, answers: FxHashMap::default() }
    }

    /// The numbers of the patterns that match.
    pub fn matching(&mut self, text: &str) -> &[usize] {
        if !self.answers.contains_key(text) {
            let found = self.pieces.iter().flat_map(|pieces| pieces.find_overlapping_iter(text));
            let candidates = found.flat_map(|found| &self.by_piece[found.pattern().as_usize()]);
            let mut answer: Vec<_> = candidates.chain(&self.without_piece).copied().collect();
            answer.sort_unstable();
            answer.dedup();
            answer.retain(|&at| matches(&self.patterns[at], text));
            self.answers.insert(text.to_owned(), answer);
        }
        &self.answers[text]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn glob(pattern: &[u8], text: &[u8]) -> bool {
        match pattern.split_first() {
            None => text.is_empty(),
            Some((b'*', rest)) => (0..=text.len()).any(|skip| glob(rest, &text[skip..])),
            Some((first, rest)) => text.first() == Some(first) && glob(rest, &text[1..]),
        }
    }

    proptest! {
        #[test]
        fn a_set_finds_what_each_pattern_would(patterns in prop::collection::vec("[ab*^$]{0,4}", 0..8), text in "[ab$]{0,6}") {
            let expected: Vec<_> = (0..patterns.len()).filter(|&at| matches(&patterns[at], &text)).collect();
            prop_assert_eq!(PatternSet::new(patterns).matching(&text).to_vec(), expected);
        }

        #[test]
        fn it_agrees_with_a_backtracking_matcher(start: bool, body in "[ab*]{0,5}", end: bool, text in "[ab]{0,6}") {
            let pattern = format!("{}{body}{}", if start { "^" } else { "" }, if end { "$" } else { "" });
            let whole = format!("{}{body}{}", if start { "" } else { "*" }, if end { "" } else { "*" });
            prop_assert_eq!(matches(&pattern, &text), glob(whole.as_bytes(), text.as_bytes()));
        }
    }
}
