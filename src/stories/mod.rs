//! Telling that two items are one story. Each gets a few hashes, its marks, so no item is ever compared with all others.
//!
//! A wrong match loses an item, and a missed one only repeats it. So a word that is swapped, added or moved
//! always makes another story.

mod address;
mod title;
mod words;

use url::Url;

use title::Title;

#[derive(Debug, Clone)]
pub struct Story {
    /// For people to read.
    pub title: String,
    pub address: Option<Address>,
    /// A story repeats an earlier one if it looks for a mark that the other is known by.
    pub known_by: Vec<i64>,
    pub looks_for: Vec<i64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Address {
    /// The same for all ways to write it, unless the titles differ in a number or a date.
    pub mark: i64,
    pub spelling: i64,
}

impl Story {
    pub fn new(title: &str, address: Option<&str>) -> Self {
        let url = address.and_then(|text| Url::parse(text).ok()).filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.map(address::out_of_amp_cache);
        let read = Title::read(title, url.as_ref().and_then(Url::host_str).unwrap_or_default());
        let address = url.zip(address).map(|(url, written)| Address {
            mark: mark("address", &format!("{} {}", address::essence(&url), read.figures())),
            spelling: mark("spelling", written),
        });
        let (mut known_by, mut looks_for) = (Vec::new(), Vec::new());
        // One title may be the other cut short. If both had to be cut, they differ in a word.
        if let Some(whole) = read.whole() {
            known_by.push(mark("whole", &whole));
            looks_for.extend([mark("whole", &whole), mark("cut", &whole)]);
            if let Some(cut) = read.cut() {
                known_by.push(mark("cut", &cut));
                looks_for.push(mark("whole", &cut));
            }
        }
        Self { title: title.to_owned(), address, known_by, looks_for }
    }
}

fn mark(kind: &str, text: &str) -> i64 {
    xxhash_rust::xxh3::xxh3_64(format!("{kind} {text}").as_bytes()).cast_signed()
}
