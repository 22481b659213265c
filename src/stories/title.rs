//! A title without its labels and its outlet's name.

use std::sync::LazyLock;

use regex::Regex;
use unicode_normalization::UnicodeNormalization;

use super::words::{Word, words};

/// A shorter title, such as "Release notes", says too little to be known by.
const FEWEST_WORDS: usize = 3;
const FEWEST_UNSPACED_CHARACTERS: usize = 8;
/// What must be left of a title once something is cut from it.
const FEWEST_WORDS_BEFORE_TAIL: usize = 5;
const MOST_WORDS_OF_OUTLET: usize = 5;

static BEFORE_TAIL: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s(?:--?|[–—·•])\s|\|"));
static BETWEEN_PARTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s(?:--?|[–—·•])\s|[:,]\s|[|()\[\]]"));

pub struct Title {
    words: Vec<Word>,
    /// How many words at its end follow a dash or a bar, and may be the name of an outlet that is not known.
    tail: usize,
    /// Its outlet was named, and may be all that tells it from another, as in "Consulting services | Acme".
    had_outlet: bool,
}

impl Title {
    /// `host` is that of the item's address, or nothing.
    pub fn read(text: &str, host: &str) -> Self {
        let text: String = text.nfkc().collect();
        let (mut text, mut tail) = (text.as_str(), 0);
        let length = text.len();
        if let Some(dash) = BEFORE_TAIL.find(text).filter(|dash| names_site(&words(&text[..dash.start()]), host)) {
            text = &text[dash.end()..];
        }
        if let Some(dash) = BEFORE_TAIL.find_iter(text).last() {
            let last = words(&text[dash.end()..]);
            let may_be_name = last.len() <= MOST_WORDS_OF_OUTLET
                && last.iter().all(|word| (word.is_capitalised || word.is_link()) && !word.is_decisive());
            if names_site(&last, host) || (may_be_name && last.iter().any(Word::names_outlet)) {
                text = &text[..dash.start()];
            } else if may_be_name && !last.iter().all(Word::is_label) {
                tail = last.len();
            }
        }
        let mut parts: Vec<Vec<Word>> = BETWEEN_PARTS.split(text).map(words).collect();
        let is_label = |part: &Vec<Word>| part.iter().all(Word::is_label);
        while tail == 0 && parts.pop_if(|part| is_label(part)).is_some() {}
        Self {
            words: parts.into_iter().skip_while(is_label).flatten().collect(),
            tail,
            had_outlet: text.len() < length,
        }
    }

    /// Its numbers and dates.
    pub fn figures(&self) -> String {
        joined(self.words.iter().filter(|word| word.is_figure()))
    }

    /// None if it is not to be matched at all.
    pub fn whole(&self) -> Option<String> {
        let unspaced = self.words.iter().filter(|word| word.is_unspaced()).count();
        let fewest = FEWEST_WORDS + usize::from(self.had_outlet);
        let says_enough = weight(&self.words) >= fewest || unspaced >= FEWEST_UNSPACED_CHARACTERS;
        (says_enough && !self.words.iter().any(Word::recurs)).then(|| joined(&self.words))
    }

    /// The title without its tail, if it has one and enough is left.
    pub fn cut(&self) -> Option<String> {
        let head = &self.words[..self.words.len().saturating_sub(self.tail)];
        (self.tail > 0 && weight(head) >= FEWEST_WORDS_BEFORE_TAIL).then(|| joined(head))
    }
}

/// Whether these words spell the site's domain, as "The Verge" does for `www.theverge.com`.
fn names_site(words: &[Word], host: &str) -> bool {
    let (name, host): (String, _) = (words.iter().map(Word::text).collect(), host.replace('-', ""));
    // A subdomain may be a town's name.
    let mut labels = host.split('.').rev().skip(1).skip_while(|label| matches!(*label, "co" | "com" | "org" | "net"));
    let domain = labels.next().unwrap_or_default();
    let top = host.rsplit('.').next().unwrap_or_default();
    let is_domain = |name: &str| name == domain || Some(name) == domain.strip_prefix("the");
    !name.is_empty() && (is_domain(&name) || name.strip_suffix(top).is_some_and(is_domain))
}

fn weight(words: &[Word]) -> usize {
    words
        .iter()
        .filter(|word| !word.is_link() && !word.is_unspaced() && word.text().contains(char::is_alphanumeric))
        .count()
}

fn joined<'w>(words: impl IntoIterator<Item = &'w Word>) -> String {
    words.into_iter().map(Word::form).collect::<Vec<_>>().join(" ")
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
