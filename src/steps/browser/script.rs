//! Running JavaScript in the page, in which values from templates stay values.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::commit::Mark;
use super::{Visit, action};
use crate::browser::Target;
use crate::failure::Result;
use crate::steps::{Context, Markup, Step};

/// Runs JavaScript in the page, and gives its result.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Evaluate {
    /// An expression, statements with `return`, or a function.
    #[serde(rename = "fn")]
    script: Markup,
    /// An element, which the function is given first.
    target: Option<Target>,
    /// Values that the function is given.
    #[serde(default)]
    args: Vec<Json>,
    /// `true` makes this the block's commit point; `false` says that it changes nothing.
    commit: Option<bool>,
}

impl Step for Evaluate {
    action!("evaluate");
    const OPTION_ALIASES: &'static [(&'static str, &'static str)] = &[("script", "fn"), ("expression", "fn")];
    type Output = Json;

    async fn run(self, cx: &Context) -> Result<Json> {
        let (visit, source) = (Visit::of(cx)?, script_text(&self.script));
        let gate = visit.gate(cx, Mark::of(Self::NAME, self.commit, false));
        visit.act(cx, || visit.tab.evaluate(&source, self.target.as_ref(), &self.args, &gate)).await
    }
}

/// The script with its data made inert: between quotes it is escaped, and elsewhere it is a literal.
/// A script that is one value from end to end, as from a file, is the author's own.
pub fn script_text(script: &Markup) -> String {
    if script.pieces().all(|(_, is_data)| is_data) {
        return script.text.clone();
    }
    let (mut text, mut place) = (String::new(), Place::Code);
    for (piece, is_data) in script.pieces() {
        match (is_data, place) {
            (false, _) => {
                place = place.after(piece);
                text += piece;
            }
            (true, Place::Code) => text += &literal(&serde_json::from_str(piece).unwrap_or_else(|_| piece.into())),
            (true, _) => text += &escaped(piece),
        }
    }
    text
}

/// Where in a script a spot is. A wrong guess, as after a regular expression with a quote in it,
/// can break the script but cannot make data run: neither form leaves a bracket or a quote of its own.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Code,
    Quoted(char),
    LineComment,
    BlockComment,
}

impl Place {
    fn after(mut self, code: &str) -> Self {
        let mut characters = code.chars().peekable();
        while let Some(character) = characters.next() {
            self = match (self, character) {
                (Self::Code, '\'' | '"' | '`') => Self::Quoted(character),
                (Self::Code, '/') if characters.next_if_eq(&'/').is_some() => Self::LineComment,
                (Self::Code, '/') if characters.next_if_eq(&'*').is_some() => Self::BlockComment,
                (Self::Quoted(_), '\\') if characters.next().is_some() => self,
                (Self::Quoted(quote), _) if character == quote => Self::Code,
                (Self::LineComment, '\n') => Self::Code,
                (Self::BlockComment, '*') if characters.next_if_eq(&'/').is_some() => Self::Code,
                _ => self,
            };
        }
        self
    }
}

fn escaped(text: &str) -> String {
    text.encode_utf16().fold(String::new(), |mut escaped, unit| {
        let _ = match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii_alphanumeric() => escaped.write_char(byte.into()),
            _ => write!(escaped, "\\u{unit:04x}"),
        };
        escaped
    })
}

fn literal(value: &Json) -> String {
    let joined = |parts: Vec<String>| parts.join(",");
    match value {
        Json::String(text) => format!("\"{}\"", escaped(text)),
        Json::Array(items) => format!("[{}]", joined(items.iter().map(literal).collect())),
        Json::Object(fields) => {
            let field = |(name, value): (&String, &Json)| format!("\"{}\":{}", escaped(name), literal(value));
            format!("({{{}}})", joined(fields.iter().map(field).collect()))
        }
        scalar => scalar.to_string(),
    }
}
