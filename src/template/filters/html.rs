//! Filters between HTML, Markdown and plain text.

use minijinja::Value;

use super::{Call, Filter, Result};
use crate::web::text::one_line;
use crate::web::{extract, html};

pub const FILTERS: &[Filter] = &[
    Filter::new("markdown", markdown, "Markdown as HTML, with no scripts, styles or event handlers; marked safe.")
        .alias(&["markdown_to_html", "to_html"]),
    Filter::new("sanitize", |call| clean(call, &call.text()?), "HTML cleaned in the same way; marked safe."),
    Filter::new("to_markdown(base)", to_markdown, "HTML as Markdown, with links made absolute from the URL `base`.")
        .alias(&["html_to_markdown"]),
    Filter::new("to_text", |call| Ok(text(call)?.into()), "HTML as plain text, in paragraphs.")
        .alias(&["html_to_text"]),
    Filter::new("striptags", |call| Ok(one_line(&text(call)?).into()), "HTML as one line of plain text."),
];

/// A parsed page is many times the size of its text.
const GROWTH: usize = 8;

fn markdown(call: &Call) -> Result {
    let text = call.text()?;
    call.spend(text.len() * GROWTH)?;
    clean(call, &html::from_markdown(&text))
}

fn clean(call: &Call, markup: &str) -> Result {
    call.spend(markup.len() * GROWTH)?;
    html::clean(markup).map(Value::from_safe_string).map_err(|failure| call.error(format_args!("{failure}")))
}

fn to_markdown(call: &Call) -> Result {
    let html = call.text()?;
    call.spend(html.len() * GROWTH)?;
    let base = call.optional_text("base")?.map(|base| super::urls::parse(call, &base)).transpose()?;
    Ok(extract::to_markdown(&html, base.as_ref()).into())
}

fn text(call: &Call) -> Result<String> {
    let html = call.text()?;
    call.spend(html.len() * GROWTH)?;
    Ok(extract::to_text(&html))
}
