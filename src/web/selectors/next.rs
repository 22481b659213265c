//! The link to the next page.

use super::outline::{Id, Outline, ROOT};
use super::{css, names};
use crate::web::scrape::is_disabled;

const NEXT: &str = "next older weiter nächste ältere suivant suivante siguiente successiva successivo próxima próximo \
    volgende następna nästa další далее следующая 下一页 次へ 다음";

pub fn selector(page: &Outline) -> Option<String> {
    css::for_link(page, link(page)?)
}

/// What a link says, to people or to programs, in lower case.
pub fn captions(page: &Outline, link: Id) -> Vec<String> {
    let attributes = ["aria-label", "title"].into_iter().filter_map(|name| page[link].attr(name));
    let relation = page[link].attr("rel").filter(|it| it.split(' ').any(|it| it == "next")).map(|_| "rel=next".into());
    let all = [page.text(link)].into_iter().chain(attributes).chain(relation);
    all.filter(|it| !it.is_empty()).map(|it| it.to_lowercase()).collect()
}

pub fn says_next(page: &Outline, link: Id) -> bool {
    let is_next = |caption: &String| {
        let words = names::words(caption);
        let is_about_one =
            words.iter().any(|it| matches!(it.as_str(), "post" | "article" | "slide" | "story" | "image" | "steps"));
        matches!(caption.as_str(), "›" | ">" | "→")
            || (words.len() <= 4 && !is_about_one && words.iter().any(|word| NEXT.split(' ').any(|it| it == word)))
    };
    page[link].is("a link") && captions(page, link).iter().any(is_next)
}

/// The links that lead to another page of this site.
pub fn onward_links(page: &Outline) -> Vec<Id> {
    let leads_on = |id: &Id| {
        let is_other = |url: url::Url| {
            page.base.as_ref().is_none_or(|here| {
                here.host() == url.host() && here[..url::Position::AfterQuery] != url[..url::Position::AfterQuery]
            })
        };
        page[*id].is("a link") && page.address(*id, "href").is_some_and(is_other) && !is_disabled(&page[*id].node)
    };
    page.inside(ROOT).filter(leads_on).collect()
}

/// The link to the next page of a list, as opposed to the next article.
pub fn link(page: &Outline) -> Option<Id> {
    let named = |id: Id, words: &[&str], height: usize| {
        let names = page.upwards(id).take(height).flat_map(|it| page[it].names().chain(page[it].attr("aria-label")));
        names.flat_map(|name| names::words(&name)).any(|word| words.contains(&word.as_str()))
    };
    let is_paged = |id: Id| {
        let is_counter = |part: &str| {
            !part.is_empty()
                && part.trim_start_matches(|c: char| "page-_".contains(c)).parse::<u16>().is_ok_and(|it| it < 1000)
        };
        let url = page.address(id, "href");
        named(id, &["pagination", "pager", "paging", "paginator", "pagenav"], 4)
            || url.is_some_and(|url| {
                url.query_pairs().any(|(name, value)| is_counter(&value) || matches!(&*name, "after" | "cursor"))
                    || url.path().trim_end_matches(".html").rsplit('/').take(2).any(is_counter)
            })
    };
    let links =
        onward_links(page).into_iter().filter(|&id| (says_next(page, id) || named(id, &["next"], 2)) && is_paged(id));
    links.min_by_key(|&id| (page[id].tag == "link", !says_next(page, id)))
}
