//! Pages that are served as Markdown.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use url::Url;

use crate::web::extract::{Article, Mode, to_text};
use crate::web::text::{iso_date, without_controls};

/// The text as it is, apart from its front matter and relative links.
pub fn read(source: &str, url: &Url, mode: Mode) -> Article {
    let source = without_controls(source.to_owned());
    let (front, body) = split_front_matter(&source);
    let field = |names: &[&str]| {
        let (_, value) =
            front.lines().filter_map(|line| line.split_once(':')).find(|(name, _)| names.contains(name))?;
        Some(value.trim().trim_matches(['"', '\'']).to_owned()).filter(|value| !value.is_empty())
    };
    let text = match mode {
        Mode::Markdown => with_absolute_links(body, url),
        Mode::Text => {
            let mut html = String::new();
            pulldown_cmark::html::push_html(&mut html, parser(body));
            to_text(&html)
        }
    };
    Article {
        title: field(&["title"]).or_else(|| first_heading(body)),
        author: field(&["author"]),
        published: field(&["date", "published"]).and_then(|date| iso_date(&date)),
        language: field(&["lang", "language"]),
        description: field(&["description"]),
        image: field(&["image"]).and_then(|image| url.join(&image).ok()).map(String::from),
        text,
        ..Article::default()
    }
}

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

fn split_front_matter(source: &str) -> (&str, &str) {
    let parts = source.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
    let is_yaml = |front: &str| front.lines().next().is_some_and(|line| line.contains(':'));
    parts
        .filter(|(front, _)| is_yaml(front))
        .map_or(("", source), |(front, body)| (front, body.trim_start_matches('\n')))
}

fn first_heading(text: &str) -> Option<String> {
    let from_heading =
        parser(text).skip_while(|it| !matches!(it, Event::Start(Tag::Heading { level: HeadingLevel::H1, .. })));
    let words = from_heading.take_while(|it| !matches!(it, Event::End(TagEnd::Heading(_)))).filter_map(|it| match it {
        Event::Text(words) | Event::Code(words) => Some(words.into_string()),
        _ => None,
    });
    Some(words.collect::<String>()).filter(|title| !title.is_empty())
}

fn with_absolute_links(text: &str, base: &Url) -> String {
    let events = parser(text).into_offset_iter();
    let mut links: Vec<_> =
        events.reference_definitions().iter().map(|(_, it)| (it.span.clone(), "]:", it.dest.to_string())).collect();
    links.extend(events.filter_map(|(event, span)| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some((span, "](", dest_url.into_string()))
        }
        _ => None,
    }));
    let relative = links.into_iter().filter(|(.., target)| !target.is_empty() && Url::parse(target).is_err());
    let mut edits: Vec<_> = relative
        .filter_map(|(span, opener, target)| {
            let from = span.start + text[span.clone()].rfind(opener)?;
            let start = from + text[from..span.end].find(&target)?;
            Some((start, start + target.len(), base.join(&target).ok()?))
        })
        .collect();
    edits.sort_by_key(|(start, ..)| *start);
    let (mut result, mut copied) = (String::with_capacity(text.len()), 0);
    for (start, end, url) in edits {
        if let Some(between) = text.get(copied..start) {
            result.extend([between, url.as_str()]);
            copied = end;
        }
    }
    result + &text[copied..]
}
