use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::web::{self, Pairs};
use super::{Context, Mistake, Step, Url};
use crate::config::Config;
use crate::failure::Result;
use crate::web::cache::{Access, Key};
use crate::web::feed;

/// Reads the entries of an RSS, Atom or JSON feed. It always asks the server.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Feed {
    /// The feed, or a page that links one.
    url: Url,
    /// Request headers. They do not follow a redirect to another site.
    headers: Option<Pairs>,
}

impl Step for Feed {
    const NAME: &'static str = "feed";
    type Output = feed::Feed;

    fn check(written: &Json) -> Result<(), Mistake> {
        web::check_url(written)
    }

    fn timeout(&self, config: &Config) -> Option<Duration> {
        Some(web::page_timeout(config))
    }

    fn describe(&self) -> String {
        web::shown(&self.url.0)
    }

    async fn run(self, cx: &Context) -> Result<feed::Feed> {
        let request = cx.page_request(&self.url, feed::ACCEPT, self.headers)?;
        // Outside a run there is no memory, and no `dedupe` that the ids could matter to.
        let Ok(memory) = cx.host.memory() else { return Ok(feed::read(&*cx.web()?, request, None).await?.0) };
        let address = request.url[url::Position::BeforeHost..].to_owned();
        let saved = memory.feed_entries(address.clone()).await?;
        let last_poll = match &saved {
            Some(saved) => Some(saved.clone()),
            None => left_in_cache(&request.url, cx).await?,
        };
        let (feed, known) = feed::read(&*cx.web()?, request, last_poll).await?;
        if !feed.entries.is_empty() && saved.as_ref() != Some(&known) {
            memory.save_feed_entries(address, known).await?;
        }
        Ok(feed)
    }
}

/// Beside a store of format 1, a feed's last poll was kept in the web cache.
async fn left_in_cache(url: &url::Url, cx: &Context) -> Result<Option<String>> {
    let cache = Access { ttl: Duration::MAX, ..cx.cache(None, Duration::MAX)? };
    let hit = cache.get::<Json>(Key::of_release("0.1.0", &json!(["feed", url]))).await;
    Ok(hit.map(|hit| hit.value.to_string()))
}
