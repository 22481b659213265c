//! Reading JSON that others wrote. A whole number too long for 64 bits becomes text, and so keeps its digits.

use std::borrow::Cow;

use serde_json::Value as Json;

/// Any whole number that is written shorter than this fits in 64 bits.
const SHORTEST_LONG_NUMBER: usize = 20;

pub fn parse(text: &str) -> serde_json::Result<Json> {
    serde_json::from_str(&with_long_numbers_quoted(text))
}

/// `text` with quotes around each whole number that serde_json would round.
pub fn with_long_numbers_quoted(text: &str) -> Cow<'_, str> {
    let bytes = text.as_bytes();
    let (mut quoted, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at + 1),
            b'-' | b'0'..=b'9' => {
                let length = bytes[at..].iter().take_while(|it| it.is_ascii_digit() || b"+-.eE".contains(it)).count();
                let number = &text[at..at + length];
                if is_long_whole_number(number) {
                    quoted.extend([&text[copied..at], "\"", number, "\""]);
                    copied = at + length;
                }
                at += length;
            }
            _ => at += 1,
        }
    }
    if copied == 0 { text.into() } else { (quoted + &text[copied..]).into() }
}

pub fn is_long_whole_number(text: &str) -> bool {
    text.len() >= SHORTEST_LONG_NUMBER
        && text.strip_prefix('-').unwrap_or(text).bytes().all(|byte| byte.is_ascii_digit())
        && text.parse::<i64>().is_err()
        && text.parse::<u64>().is_err()
}

/// The place after the quote that closes the string whose content starts at `at`.
fn string_end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += found + 1;
        if bytes[at - 1] == b'"' {
            return at;
        }
        at += 1;
    }
    bytes.len()
}
