//! Sitemaps: XML, an index of others, a feed or a plain list, any of them gzipped.

use std::io::Read;

use url::Url;

use crate::failure::{Failure, Result};
use crate::web::xml::{self, Element};
use crate::web::{Reply, charset, feed, parse_url};

/// The protocol's limit, unpacked.
pub const MAX_BYTES: u64 = 50 << 20;

#[derive(Default)]
pub struct Sitemap {
    pub pages: Vec<Url>,
    pub sitemaps: Vec<Url>,
}

/// The sitemap in `reply`, if it is one.
pub fn parse(reply: &Reply) -> Result<Option<Sitemap>> {
    let url = &reply.url;
    let text =
        if reply.body.starts_with(&[0x1f, 0x8b]) { charset::decode(&unpacked(reply)?, "") } else { reply.text() };
    let flawed = |flaw: xml::Flaw| flaw.in_document(format_args!("the sitemap {url}"));
    let Some(document) = xml::document(&text, &["urlset", "sitemapindex"]).map_err(flawed)? else {
        let pages = links_of_feed(&text, url).or_else(|| plain_list(&text));
        return Ok(pages.filter(|pages| !pages.is_empty()).map(|pages| Sitemap { pages, ..Sitemap::default() }));
    };
    let root = xml::parse(&document).map_err(flawed)?;
    let location = |entry: &Element| url.join(&entry.first(&["loc"])?.text()).ok();
    let listed = |name| root.all(name).filter_map(location).filter(|url| url.scheme().starts_with("http")).collect();
    Ok(Some(Sitemap { pages: listed("url"), sitemaps: listed("sitemap") }))
}

fn links_of_feed(text: &str, url: &Url) -> Option<Vec<Url>> {
    let entries = feed::parse(text, url).ok()??.entries;
    Some(entries.iter().filter_map(|entry| parse_url(entry.url.as_ref()?).ok()).collect())
}

fn plain_list(text: &str) -> Option<Vec<Url>> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(|line| parse_url(line).ok().filter(|_| !line.contains(' '))).collect()
}

fn unpacked(reply: &Reply) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match flate2::read::MultiGzDecoder::new(&reply.body[..]).take(MAX_BYTES + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 <= MAX_BYTES => Ok(bytes),
        Ok(_) => Err(Failure::lasting(format!("{} unpacks to more than {} MiB", reply.url, MAX_BYTES >> 20))),
        Err(error) => Err(Failure::lasting(format!("cannot unpack {}: {error}", reply.url))),
    }
}
