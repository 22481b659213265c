//! A command line as people read it.

use std::borrow::Cow;

use serde_json::Value as Json;

/// `argv` for people to read, with the bounds of each word plain to see.
pub fn join(argv: &[impl AsRef<str>]) -> String {
    argv.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Uses only escapes under which a secret in the word is still recognised and hidden.
fn quote(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=,@%+".contains(c);
    match word {
        _ if !word.is_empty() && word.chars().all(is_plain) => word.into(),
        _ if !word.contains('\'') => format!("'{word}'").into(),
        _ => Json::from(word).to_string().into(),
    }
}
