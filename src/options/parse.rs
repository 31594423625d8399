//! The syntax of `CLSAN_OPTIONS`: `name=value`, separated by colons or white space.

use super::{DECLARATIONS, Declaration, Options};

/// Linux passes no longer environment variable.
const MAX_BYTES: usize = 128 * 1024;

impl Options {
    /// Reads `text` over the defaults. Each bad option gives a message and is left out.
    pub fn parse(text: &str) -> (Options, Vec<String>) {
        let mut options = Options::default();
        if text.len() > MAX_BYTES {
            return (options, vec![format!("the options are longer than the limit of {MAX_BYTES} bytes")]);
        }
        let mut problems = Vec::new();
        let mut rest = without_outer_quotes(text.trim());
        loop {
            rest = rest.trim_start_matches(|c: char| c == ':' || c == ';' || c.is_whitespace());
            if rest.is_empty() {
                return (options, problems);
            }
            let outcome = next_pair(&mut rest).and_then(|(name, value)| options.set(name, &value));
            problems.extend(outcome.err());
        }
    }

    /// Sets one option. Case does not matter in `name`, and `-` stands for `_`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let Some(option) = declaration(name) else {
            let valid: Vec<_> = DECLARATIONS.iter().map(|option| option.name).collect();
            return Err(format!("unknown option {name:?}; the options are {}", valid.join(", ")));
        };
        (option.set)(self, value).map_err(|expected| format!("bad value {value:?} for {}: {expected}", option.name))
    }

    /// `name=value` as [`Options::parse`] reads it back, whatever the value holds.
    pub fn spell(name: &str, value: &str) -> String {
        format!("{name}=\"{}\"", value.replace('"', "\"\""))
    }
}

fn declaration(name: &str) -> Option<&'static Declaration> {
    let wanted = name.trim_start_matches('-').to_ascii_lowercase().replace('-', "_").replace("color", "colour");
    DECLARATIONS.iter().find(|option| option.name == wanted)
}

/// Dockerfiles and CI settings often keep the quotes that a shell would have removed.
fn without_outer_quotes(text: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

/// Takes one option off `rest`, and at least one character. A name alone means `name=1`.
fn next_pair<'a>(rest: &mut &'a str) -> Result<(&'a str, String), String> {
    let name_end = rest.find(|c: char| matches!(c, '=' | ':' | ';') || c.is_whitespace()).unwrap_or(rest.len());
    let (name, after_name) = rest.split_at(name_end);
    let name = without_outer_quotes(name);
    let Some(after_sign) = after_name.trim_start().strip_prefix('=') else {
        *rest = after_name;
        return Ok((name, "1".to_owned()));
    };
    let text = after_sign.trim_start();
    // As in `record=$UNSET quiet=1`.
    if text.len() < after_sign.len() && matches!(first_word(text), (word, true) if declaration(word).is_some()) {
        *rest = text;
        return Ok((name, String::new()));
    }
    let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        let (value, after) = text.split_at(unquoted_end(text));
        *rest = after;
        return Ok((name, value.trim_end().to_owned()));
    };
    let mut value = String::new();
    *rest = &text[1..];
    while let Some((part, after)) = rest.split_once(quote) {
        value.push_str(part);
        *rest = after.strip_prefix(quote).unwrap_or(after);
        if !after.starts_with(quote) {
            return Ok((name, value));
        }
        value.push(quote);
    }
    *rest = "";
    Err(format!("the value of {name:?} has no closing {quote}"))
}

/// A bare value ends at a colon (but not at the `::` of a C++ name), or at a space that `name=` follows.
/// Other spaces belong to it, as in a path or after a comma.
fn unquoted_end(text: &str) -> usize {
    let mut previous = ' ';
    for (at, c) in text.char_indices() {
        let after = &text[at + c.len_utf8()..];
        let ends = match c {
            ':' => previous != ':' && (!after.starts_with(':') || starts_with_option(after.trim_start_matches(':'))),
            ';' => true,
            _ => c.is_whitespace() && !previous.is_whitespace() && previous != ',' && starts_with_option(after),
        };
        if ends {
            return at;
        }
        previous = c;
    }
    text.len()
}

fn starts_with_option(text: &str) -> bool {
    let (word, is_assigned) = first_word(text.trim_start());
    !word.is_empty() && (is_assigned || declaration(word).is_some_and(|option| option.shape == "0|1"))
}

/// The word that `text` starts with, and whether `=` follows it.
fn first_word(text: &str) -> (&str, bool) {
    let (word, after) =
        text.split_at(text.find(|c: char| !(c.is_alphanumeric() || "_-".contains(c))).unwrap_or(text.len()));
    (word, after.trim_start().starts_with('='))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::{OnError, Size};
    use crate::rules::{Rule, Severity};
    use proptest::prelude::*;

    fn clean(text: &str) -> Options {
        let (options, problems) = Options::parse(text);
        assert_eq!(problems, Vec::<String>::new(), "{text}");
        options
    }

    #[test]
    fn spaces_quotes_and_case_are_tolerated() {
        for text in [
            "on_error=abort:quarantine_bytes=2M",
            "  ON_ERROR = Abort : Quarantine-Bytes = 2 MiB  ",
            "on_error='abort' quarantine_bytes=\"2m\"",
            "\"on_error=abort:quarantine_bytes=2M\"",
            ":on_error=abort::quarantine_bytes=2097152:\r\n",
            "on_error=abort\nquarantine_bytes=2M",
        ] {
            let options = clean(text);
            assert_eq!((options.on_error, options.quarantine_bytes), (OnError::Abort, Size(2 << 20)), "{text}");
        }
    }

    #[test]
    fn bare_values_keep_their_spaces_and_scopes() {
        let options = clean("record=/tmp/my runs:wrappers=gpu::*, util.h:severity=leak=note, growth=error quiet");
        assert_eq!(options.record, Some("/tmp/my runs".into()));
        assert_eq!(options.wrappers, ["gpu::*", "util.h"]);
        assert_eq!(options.severity.of(Rule::Growth), Some(Severity::Error));
        assert!(options.quiet);
    }

    #[test]
    fn a_value_does_not_swallow_the_next_option() {
        let expected = Options { audit_driver: true, ..Options::default() };
        for text in ["record= audit_driver=1", "record=\n\naudit_driver = on", "colour=auto audit-driver"] {
            assert_eq!(clean(text), expected, "{text}");
        }
        assert_eq!(clean("severity = leak=off").severity.of(Rule::Leak), Some(Severity::Off));
    }

    #[test]
    fn a_long_run_of_colons_is_read_at_once() {
        let (started, colons) = (std::time::Instant::now(), ":".repeat(MAX_BYTES - 20));
        assert_eq!(clean(&format!("test_env=a{colons}b")).test_env, Some(format!("a{colons}b")));
        assert!(started.elapsed().as_secs() < 5);
    }

    #[test]
    fn a_bad_option_names_itself_and_the_valid_ones_and_spares_the_rest() {
        let (options, problems) = Options::parse("on_eror=abort:on_error=explode:exitcode=7:record='open");
        assert_eq!(options, Options { exitcode: Some(7), ..Options::default() });
        assert!(problems[0].contains("\"on_eror\"") && problems[0].contains("on_error, stop_at, exitcode"));
        assert!(problems[1].contains("\"explode\"") && problems[1].contains("skip, forward, abort, trap"));
        assert!(problems[2].contains("no closing '"));
    }

    #[test]
    fn overlong_options_are_refused() {
        assert!(Options::parse(&"x".repeat(MAX_BYTES + 1)).1[0].contains("limit"));
    }

    proptest! {
        #[test]
        fn any_text_leaves_a_later_option_working_or_is_reported(text in "(quiet|record|[a-z=:;,'\" é\n-]){0,24}") {
            let (options, problems) = Options::parse(&format!("{text}:exitcode=9"));
            prop_assert!(options.exitcode == Some(9) || !problems.is_empty());
        }

        #[test]
        fn a_spelled_value_is_read_back(value in ".+") {
            prop_assert_eq!(clean(&Options::spell("test_env", &value)).test_env, Some(value));
        }
    }
}
