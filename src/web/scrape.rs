//! Picking records out of pages with CSS selectors.

use std::collections::HashSet;
use std::sync::Arc;

use dom_query::{Document, Matcher, NodeRef, Selection};
use serde_json::{Map, Value as Json};
use url::Url;

use super::extract::Survey;
use super::pages::patiently;
use super::table::Tables;
use super::text::one_line;
use super::{Client, Request, Warn, off_thread, wall};
use crate::failure::{Failure, Result};

/// A listing that goes on past this without `max_pages` probably never ends.
const MOST_PAGES: usize = 1_000;
/// Building the tree of a page takes time that grows with the square of its depth.
const DEEP: usize = 150;
const MOST_DEEP_ELEMENTS: usize = 10_000;

const LINK_ATTRIBUTES: [&str; 8] = ["href", "src", "action", "poster", "cite", "data-src", "data-href", "data-url"];
const INLINE: &str = "a abbr b bdi bdo cite code data del dfn em font i ins kbd label mark q s samp small span strong \
    sub sup time u var wbr";
const SCRIPTED: &str = "button, a[onclick], a[href^='#'], a[href^='javascript:']";

pub type Record = Map<String, Json>;

/// `CSS`, `CSS@attr`, or `@attr` for the record's own element.
pub struct Selector {
    written: String,
    css: Option<Matcher>,
    attribute: Option<String>,
}

impl Selector {
    /// The CSS, and the name of the attribute.
    pub fn split(written: &str) -> (&str, Option<String>) {
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
        match written.trim().rsplit_once('@') {
            Some((css, name)) if is_name(name) && !css.ends_with('\\') => (css.trim(), Some(name.to_lowercase())),
            _ => (written.trim(), None),
        }
    }

    pub fn parse(written: &str) -> Result<Self> {
        let (css, attribute) = Self::split(written);
        let invalid = |_| Failure::usage(format!("`{written}` is not a valid CSS selector"));
        let css = (!matches!(css, "" | "." | ":scope")).then(|| Matcher::new(css).map_err(invalid)).transpose()?;
        Ok(Self { written: written.to_owned(), css, attribute })
    }

    /// The matches within `scope`, or `scope` itself if it is the only one.
    fn matches<'d>(&self, scope: NodeRef<'d>) -> Vec<NodeRef<'d>> {
        let Some(css) = &self.css else { return vec![scope] };
        let inside = Selection::from(scope).select_matcher(css).nodes().to_vec();
        if inside.is_empty() && scope.is_element() && scope.is_match(css) { vec![scope] } else { inside }
    }

    fn value(&self, node: &NodeRef, base: Option<&Url>) -> Option<String> {
        match self.attribute.as_deref() {
            None | Some("text") => Some(text_of(node)),
            Some("html") => Some(node.inner_html().trim().to_owned()),
            Some(name) => {
                let value = node.attr(name)?;
                let link = base.filter(|_| LINK_ATTRIBUTES.contains(&name)).and_then(|base| base.join(&value).ok());
                Some(link.map_or_else(|| value.trim().to_owned(), String::from))
            }
        }
    }
}

pub(super) fn is_too_deep(survey: &Survey) -> bool {
    survey.elements_below(DEEP) > MOST_DEEP_ELEMENTS
}

/// The text that an element shows, on one line. Scripts and preformatted text are left as they are.
pub(super) fn text_of(element: &NodeRef) -> String {
    text_without(element, |_| false)
}

/// As [`text_of`], without the elements that are left out.
pub(super) fn text_without(element: &NodeRef, is_left_out: impl Fn(&NodeRef) -> bool) -> String {
    let is_any =
        |node: &NodeRef, names: &str| node.node_name().is_some_and(|own| names.split(' ').any(|it| *it == *own));
    if is_any(element, "script style pre textarea") {
        return element.text().trim().to_owned();
    }
    let mut text = String::new();
    // `None` stands for the gap at the end of a block.
    let mut pending: Vec<_> = element.children_it(true).map(Some).collect();
    while let Some(next) = pending.pop() {
        match next {
            None => text.push(' '),
            Some(node) if node.is_text() => text += &node.text(),
            Some(node) if !node.is_element() || is_any(&node, "script style noscript template") => {}
            Some(node) if is_left_out(&node) => {}
            Some(node) => {
                if !is_any(&node, INLINE) {
                    text.push(' ');
                    pending.push(None);
                }
                pending.extend(node.children_it(true).map(Some));
            }
        }
    }
    one_line(&text)
}

pub struct Field {
    pub name: String,
    pub selector: Selector,
    /// Gives a list of every match, and not the first.
    pub all: bool,
    /// May be missing from every record.
    pub optional: bool,
}

/// What to take from a page.
pub struct Recipe {
    /// The element of each record. Without it the page is one record.
    pub each: Option<Selector>,
    /// If it is set, `each` selects tables, whose rows are the records. It holds the names of their columns, or none.
    pub table: Option<Vec<String>>,
    pub fields: Vec<Field>,
    pub next: Option<Selector>,
    /// Finding no record is fine.
    pub optional: bool,
}

/// What one page gave.
pub struct Harvest {
    pub records: Vec<Record>,
    pub next: Option<Url>,
    /// `next` matches something that is not marked as disabled, whether or not that has an address.
    pub offers_next: bool,
    /// That is a link or a button which only a script can follow.
    needs_script: bool,
}

impl Recipe {
    /// The records in `html`, which came from `url` if it came from anywhere. See [`Recipe::finish`].
    pub fn harvest(&self, html: &str, url: Option<&Url>) -> Result<Harvest> {
        self.gather(html, url, false)
    }

    /// As [`Recipe::harvest`], for a page whose scripts a browser has run.
    pub fn harvest_rendered(&self, html: &str, url: &Url) -> Result<Harvest> {
        self.gather(html, Some(url), true)
    }

    pub fn is_blank(record: &Record) -> bool {
        record.values().all(is_missing)
    }

    fn gather(&self, html: &str, url: Option<&Url>, is_rendered: bool) -> Result<Harvest> {
        let survey = Survey::of(html);
        if is_too_deep(&survey) {
            let limit = format!("more than {MOST_DEEP_ELEMENTS} elements below level {DEEP}");
            return Err(Failure::lasting(format!("{} is nested too deeply: it has {limit}", place(url))));
        }
        url.map_or(Ok(()), |url| wall::refuse_challenge(&survey, html, url))?;
        let page = Document::from(html);
        let declared = page.select_single("base[href]").attr("href");
        let declared = declared.and_then(|href| Url::options().base_url(url).parse(&href).ok());
        let base = declared.as_ref().or(url);

        let scopes = self.each.as_ref().map_or_else(|| vec![page.root()], |each| each.matches(page.root()));
        let records = match &self.table {
            None => scopes.into_iter().map(|scope| self.record(scope, base)).collect(),
            Some(columns) => {
                self.rows(scopes, columns, base).map_err(|it| it.within(format_args!("the table in {}", place(url))))?
            }
        };
        if !is_rendered && records.iter().all(Self::is_blank) {
            url.map_or(Ok(()), |url| wall::refuse_shell(&survey, url))?;
        }
        let next = self.next.as_ref().and_then(|next| next_link(next, &page, base));
        let offered: Vec<_> =
            self.next.iter().flat_map(|next| next.matches(page.root())).filter(|it| !is_disabled(it)).collect();
        let needs_script = next.is_none()
            && offered.iter().any(|it| it.is(SCRIPTED) || Selection::from(*it).select(SCRIPTED).exists());
        Ok(Harvest { records, next, offers_next: !offered.is_empty(), needs_script })
    }

    fn record(&self, scope: NodeRef, base: Option<&Url>) -> Record {
        let value = |field: &Field| {
            let matches = field.selector.matches(scope);
            let mut values = matches.iter().filter_map(|node| field.selector.value(node, base));
            if field.all { values.collect() } else { Json::from(values.next()) }
        };
        self.fields.iter().map(|field| (field.name.clone(), value(field))).collect()
    }

    /// The rows of the tables among `scopes`, each with its cells and then its fields.
    fn rows(&self, scopes: Vec<NodeRef>, columns: &[String], base: Option<&Url>) -> Result<Vec<Record>> {
        let (mut tables, mut records) = (Tables::new(columns), Vec::new());
        for table in Tables::among(scopes) {
            for (row, mut record) in tables.read(table)? {
                record.extend(self.record(row, base));
                records.push(record);
            }
        }
        Ok(records)
    }

    /// The step's output, given the records of all pages. A selector that found nothing anywhere is
    /// an error, since that is how a redesigned site shows.
    pub fn finish(&self, mut records: Vec<Record>, url: Option<&Url>) -> Result<Json> {
        let no_match = |what: String, allow: String| {
            let help = format!("check the selector against the page, or allow this with `optional: {allow}`");
            Failure::lasting(format!("{what} matches nothing in {}", place(url))).help(help)
        };
        if let (Some(each), true) = (&self.each, records.is_empty()) {
            let rows = if self.table.is_some() { ", as a table with rows," } else { "" };
            let absent = no_match(format!("the selector `{}`{rows}", each.written), "true".into());
            return if self.optional { Ok(Json::Array(Vec::new())) } else { Err(absent) };
        }
        let is_absent =
            |field: &&Field| !field.optional && records.iter().all(|record| is_missing(&record[&field.name]));
        if let Some(Field { name, selector, .. }) = self.fields.iter().find(is_absent) {
            return Err(no_match(
                format!("the selector `{}` of the field `{name}`", selector.written),
                format!("[{name}]"),
            ));
        }
        Ok(if self.each.is_some() || self.next.is_some() { records.into() } else { records.pop().into() })
    }

    /// Reads the page that `request` asks for, and those that `next` leads to.
    pub async fn follow(
        self,
        client: &Client,
        mut request: Request,
        max_pages: Option<usize>,
        warn: Warn<'_>,
    ) -> Result<Json> {
        let (recipe, first) = (Arc::new(self), request.url.clone());
        let (mut records, mut visited) = (Vec::new(), HashSet::new());
        for number in 1..=max_pages.unwrap_or(usize::MAX) {
            let reply = match number {
                1 if recipe.next.is_none() => client.call(request.clone()).await?.page()?,
                1 => client.page_in_time(request.clone()).await?,
                _ => patiently(|| client.page_in_time(request.clone())).await?,
            };
            if !visited.insert(reply.url.clone()) {
                break;
            }
            visited.insert(request.url.clone());
            let own = recipe.clone();
            let harvest = off_thread(move || own.harvest(&reply.text(), Some(&reply.url))).await?;
            if harvest.records.is_empty() && number > 1 {
                warn(format!("page {number} has no records, so the list ends there: {}", request.url));
                break;
            }
            // On a later page, such a link is how many sites mark the end.
            if harvest.needs_script && number == 1 && max_pages != Some(1) {
                return Err(Failure::lasting(format!("`next` has no address in {first}: only a script can follow it"))
                    .help("`open` the page in a `browser` block, and `scrape` it there without a `url`"));
            }
            records.extend(harvest.records);
            let Some(next) = harvest.next.filter(|next| !visited.contains(next)) else { break };
            if number == MOST_PAGES && max_pages.is_none() {
                return Err(
                    Failure::lasting(format!("{first} goes on past {MOST_PAGES} pages")).help("set `max_pages`")
                );
            }
            request = request.for_link(next, &client.secrets)?;
        }
        recipe.finish(records, Some(&first))
    }
}

fn next_link(selector: &Selector, page: &Document, base: Option<&Url>) -> Option<Url> {
    let href = |node: NodeRef| match selector.attribute {
        Some(_) => selector.value(&node, None),
        None => {
            node.attr("href").or_else(|| Selection::from(node).select_single("a[href]").attr("href")).map(Into::into)
        }
    };
    let links = selector.matches(page.root()).into_iter().filter_map(href);
    let links = links
        .filter(|href| !href.trim().is_empty() && !href.trim().starts_with('#'))
        .filter_map(|href| base?.join(&href).ok());
    let mut link = links.into_iter().find(|link| matches!(link.scheme(), "http" | "https"))?;
    link.set_fragment(None);
    Some(link)
}

fn is_disabled(node: &NodeRef) -> bool {
    let is_marked =
        |node: &NodeRef| node.is("[disabled], [aria-disabled=true], [class*=disabled]:not([class*='disabled:'])");
    is_marked(node) || node.parent().is_some_and(|parent| parent.is_element() && is_marked(&parent))
}

fn is_missing(value: &Json) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

fn place(url: Option<&Url>) -> &str {
    url.map_or("the given HTML", Url::as_str)
}
