//! Cuts text into lines of tokens, without its comments.

use std::rc::Rc;

const MOST_TOKENS: usize = 1_500_000;
/// Stands for every string, as their contents do not matter.
pub const STRING: &str = "\"\"";
const OPERATORS: [&str; 23] = [
    "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=",
    "%=", "&=", "|=", "^=", "##",
];

#[derive(Clone, PartialEq)]
pub struct Token {
    pub text: Rc<str>,
    pub follows_space: bool,
    /// It named a macro inside that macro's own expansion, and so is never expanded.
    pub is_final: bool,
}

impl Token {
    pub fn new(text: &str) -> Token {
        Token { text: text.into(), follows_space: true, is_final: false }
    }

    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| is_in_name(first) && !first.is_ascii_digit())
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$') || !character.is_ascii()
}

/// The value of an integer literal.
pub fn integer(text: &str) -> Option<i64> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => i64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// With one kind of line ending, and with continued lines joined.
pub fn text(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n").replace('\r', "\n");
    let mut joined = String::with_capacity(text.len());
    for line in text.trim_start_matches('\u{feff}').trim_end_matches('\0').split_inclusive('\n') {
        joined += line.trim_ascii_end().strip_suffix('\\').unwrap_or(line);
    }
    joined
}

pub fn lines(mut text: &str) -> Option<Vec<Vec<Token>>> {
    // Compilers differ on these spellings of `\` and `#`, and on text behind a null character.
    if ["??/", "??=", "\0"].iter().any(|odd| text.contains(odd)) {
        return None;
    }
    let (mut lines, mut line, mut follows_space, mut count) = (Vec::new(), Vec::new(), true, 0);
    while let Some(first) = text.chars().next() {
        let blank = match first {
            '/' if text.starts_with("//") => text.find('\n').unwrap_or(text.len()),
            '/' if text.starts_with("/*") => text[2..].find("*/")? + 4,
            ' ' | '\t'..='\r' => 1,
            '%' if text.starts_with("%:") => return None,
            _ => 0,
        };
        if first == '\n' && !line.is_empty() {
            lines.push(std::mem::take(&mut line));
        }
        let length = if blank > 0 { blank } else { token_length(text, first) };
        if blank == 0 {
            line.push(Token { follows_space, ..Token::new(if first == '"' { STRING } else { &text[..length] }) });
            count += 1;
        }
        if count > MOST_TOKENS {
            return None;
        }
        (text, follows_space) = (&text[length..], blank > 0);
    }
    lines.push(line);
    Some(lines)
}

fn token_length(text: &str, first: char) -> usize {
    let mut previous = first;
    let mut after_first = text.char_indices().skip(1);
    let end = if first == '"' || first == '\'' {
        // An apostrophe in a skipped group or in `#error` has no partner.
        let end = after_first.find(|&(_, next)| {
            let is_escaped = previous == '\\';
            previous = if is_escaped { ' ' } else { next };
            next == '\n' || (next == first && !is_escaped)
        });
        end.map(|(at, last)| at + usize::from(last == first))
    } else if text.strip_prefix('.').unwrap_or(text).starts_with(|digit: char| digit.is_ascii_digit()) {
        let end = after_first.find(|&(_, next)| {
            let is_exponent = matches!(std::mem::replace(&mut previous, next), 'e' | 'E' | 'p' | 'P');
            !(is_in_name(next) || next == '.' || (is_exponent && matches!(next, '+' | '-')))
        });
        end.map(|(at, _)| at)
    } else if is_in_name(first) {
        text.find(|next| !is_in_name(next))
    } else {
        Some(OPERATORS.iter().find(|operator| text.starts_with(**operator)).map_or(1, |operator| operator.len()))
    };
    end.unwrap_or(text.len())
}
