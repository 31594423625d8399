//! Patterns as the LLVM sanitizers write them: a substring, with `*` for any text and the anchors `^` and `$`.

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
        fn it_agrees_with_a_backtracking_matcher(start: bool, body in "[ab*]{0,5}", end: bool, text in "[ab]{0,6}") {
            let pattern = format!("{}{body}{}", if start { "^" } else { "" }, if end { "$" } else { "" });
            let whole = format!("{}{body}{}", if start { "" } else { "*" }, if end { "" } else { "*" });
            prop_assert_eq!(matches(&pattern, &text), glob(whole.as_bytes(), text.as_bytes()));
        }
    }
}
