//! Reading RSS, Atom and JSON Feed into one shape.

mod dates;
mod details;
mod formats;
mod identity;
pub mod opml;
mod prose;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

pub use self::details::Enclosure;
pub use self::identity::Company;
use self::prose::Prose;
use super::extract::Survey;
use super::{Client, Reply, Request, off_thread, wall};
use crate::failure::{Failure, Result};

pub const ACCEPT: &str =
    "application/atom+xml, application/rss+xml, application/feed+json, application/xml;q=0.9, */*;q=0.8";
/// Podcasts list every episode that they ever had.
const MAX_BYTES: u64 = 50_000_000;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Feed {
    pub title: String,
    /// In the feed's own order.
    pub entries: Vec<Entry>,
    /// Of several feeds: those that could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<Vec<Unread>>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Unread {
    pub url: String,
    pub error: String,
}

/// The feed that an entry is from.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub title: String,
    pub url: String,
    /// The entry was there when this feed was first read.
    #[serde(default)]
    pub in_first_poll: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// Stays the same from poll to poll, and differs between entries.
    pub id: String,
    pub title: String,
    pub url: Option<String>,
    /// In ISO 8601, or null if the feed gives no date.
    pub published: Option<String>,
    /// Plain text.
    pub summary: String,
    /// Markdown.
    pub content: String,
    /// The address of its picture, or null.
    pub image: Option<String>,
    /// Several authors are joined by commas.
    pub author: Option<String>,
    /// When it last changed, in ISO 8601, or null.
    pub updated: Option<String>,
    pub categories: Vec<String>,
    /// The files that come with it.
    pub enclosures: Vec<Enclosure>,
    /// The content as HTML, without scripts, styles and frames.
    pub html: String,
    /// Of several feeds: the one that it is from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feed: Option<Origin>,
    #[serde(skip)]
    pub is_backlog: bool,
    /// What `content` was made of, and the page at which its links start.
    #[serde(skip)]
    source: Option<(Prose, Url)>,
}

enum Document {
    Feed(Feed),
    /// A page, and the feed that it links.
    Page(Url),
}

/// Reads the feed that `request` leads to. Its entries get their ids by `last_poll`, which is what an earlier
/// call gave beside its feed. That holds ids and hashes, never content.
pub async fn read(
    client: &Client,
    mut request: Request,
    last_poll: Option<String>,
    company: Company,
) -> Result<(Feed, String)> {
    request.max_bytes = client.settings.max_response_bytes.unwrap_or(MAX_BYTES);
    let mut document = load(client, request.clone()).await?;
    if let Document::Page(link) = document {
        document = load(client, request.for_link(link, &client.secrets)?).await?;
    }
    let Document::Feed(mut feed) = document else {
        return Err(Failure::lasting(format!("the feed that {} links is not a feed, but another page", request.url)));
    };
    off_thread(move || {
        let last_poll: Option<Vec<_>> = last_poll.map(|known| serde_json::from_str(&known).unwrap_or_default());
        let known = identity::assign(&mut feed.entries, last_poll.as_deref(), company);
        for (entry, known) in feed.entries.iter_mut().zip(&known) {
            entry.is_backlog = known.is_backlog();
            if let Some((prose, page)) = entry.source.take().filter(|_| known.is_bare()) {
                entry.content = prose.bare(&page);
            }
        }
        Ok((feed, json!(known).to_string()))
    })
    .await
}

async fn load(client: &Client, request: Request) -> Result<Document> {
    let reply = client.call(request).await?.page()?;
    off_thread(move || interpret(&reply)).await
}

fn interpret(reply: &Reply) -> Result<Document> {
    let (text, url) = (reply.text(), &reply.url);
    if let Some(feed) = parse(&text, url)? {
        return Ok(Document::Feed(feed));
    }
    let page = Survey::of(&text);
    wall::refuse_challenge(&page, &text, url)?;
    let no_feed = || match text.trim() {
        "" => Failure::passing(format!("{url} is not a feed: its body is empty")),
        _ => Failure::lasting(format!("{url} is not a feed (RSS, Atom or JSON Feed), and links none"))
            .help("for a page without a feed, use `scrape`"),
    };
    page.feeds(url).into_iter().next().map(Document::Page).ok_or_else(no_feed)
}

/// The feed in `text`, with its own ids as they are, or none if `text` is something else.
pub fn parse(text: &str, url: &Url) -> Result<Option<Feed>> {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    if text.starts_with('{') { formats::json(text, url) } else { formats::xml(text, url) }
}
