//! Markdown that becomes HTML.

use super::{Form, Markup, unused_word};
use crate::formats::markup::escape;

/// What `render` makes of the author's Markdown, with each value in it as text. One value with nothing around it is
/// the document itself.
pub fn to_html(markup: &Markup, render: fn(&str) -> String) -> String {
    if markup.data.is_empty() || markup.is_one_value() {
        return render(&markup.text);
    }
    // The renderer sees a plain word for each value, so no mark of a value can count, in code or in a link either.
    let parts = markup.parts();
    let word = format!("{}x", unused_word(&parts));
    let is_value = |form: Option<Form>| form.is_some_and(|form| form != Form::Encoded);
    let outline = parts.iter().enumerate().map(|(index, part)| match is_value(part.form) && !part.text.is_empty() {
        true => format!("{word}{index}x"),
        false => part.text.to_owned(),
    });
    let html = render(&outline.collect::<String>());
    let mut pieces = html.split(&word);
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |html, piece| {
        let (index, rest) = piece.split_once('x').unwrap_or(("", piece));
        let value = index.parse().ok().and_then(|index: usize| parts.get(index));
        html + &value.map(|part| escape(part.text)).unwrap_or_default() + rest
    })
}
