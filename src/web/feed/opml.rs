//! The list of subscriptions that a feed reader exports.

use std::io::Read;
use std::path::Path;

use crate::failure::{Failure, Result};
use crate::web::charset;
use crate::web::xml::{self, Element, Flaw};

const LARGEST: u64 = 16 << 20;

/// The address of each feed in the file, in any of its folders.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let name = path.display();
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Failure::lasting(format!("cannot read {name}: {error}")))? as u64 > LARGEST {
        return Err(Failure::lasting(format!("{name} is larger than the limit of {} MiB", LARGEST >> 20)));
    }
    let text = charset::decode(&bytes, "");
    let flawed = |flaw: Flaw| Failure::lasting(flaw.in_document(&name).to_string());
    let document = xml::document(&text, &["opml"]).map_err(flawed)?;
    let document = document.ok_or_else(|| Failure::lasting(format!("{name} is not an OPML file")))?;
    let mut addresses = Vec::new();
    collect(&xml::parse(&document).map_err(flawed)?, &mut addresses);
    if addresses.is_empty() {
        return Err(Failure::lasting(format!("{name} lists no feed: no `outline` in it has an `xmlUrl`")));
    }
    Ok(addresses)
}

fn collect(element: &Element, addresses: &mut Vec<String>) {
    if element.attribute("isComment").is_some_and(|it| it == "true") {
        return;
    }
    let address = ["xmlUrl", "xmlurl", "xmlURL"].into_iter().find_map(|name| element.attribute(name));
    addresses.extend(address.filter(|address| !address.is_empty()).map(without_feed_scheme));
    element.children.iter().for_each(|child| collect(child, addresses));
}

/// Some readers write `feed://host/path` or `feed:https://host/path`.
fn without_feed_scheme(address: String) -> String {
    match address.strip_prefix("feed:") {
        Some(rest) if rest.starts_with("//") => format!("http:{rest}"),
        Some(rest) => rest.to_owned(),
        None => address,
    }
}
