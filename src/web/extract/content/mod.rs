//! Finds a page's main content by judging each of its blocks. What is public here serves the trainer.

mod blocks;
mod cards;
mod choice;
mod context;
mod cues;
mod layout;
pub mod model;
mod outline;
mod page;
mod plain;
mod table;
mod thread;
mod wording;

use url::Url;

pub use self::blocks::Block;
use self::model::Model;
use self::outline::Outline;
use self::page::Page;
pub use self::table::Table;
use super::Mode;
use super::metadata::Declared;
use super::render::{Pictures, render};
use super::tree::Tree;

/// A parsed page, cut into blocks.
pub struct Document {
    pub(super) tree: Tree,
    pub(super) declared: Declared,
    url: Url,
    visible: Vec<bool>,
    pub blocks: Vec<Block>,
}

impl Document {
    pub fn new(html: &str, url: &Url) -> Self {
        let tree = super::parse::parse(html);
        let visible = choice::candidates(&tree);
        Self { blocks: blocks::cut(&tree, &visible), declared: Declared::read(&tree), url: url.clone(), visible, tree }
    }

    /// The features of the first round, and those of the second if the first's `chances` are given.
    pub fn features(&self, chances: Option<&[f32]>) -> Table {
        let page = Page::new(&self.tree, &self.blocks);
        let mut table = self.first_features(&page, &Outline::new(&page, &self.declared, &self.url));
        if let Some(chances) = chances {
            context::measure(&page, chances, &mut table);
        }
        table
    }

    fn first_features(&self, page: &Page, outline: &Outline) -> Table {
        let mut table = Table { rows: self.blocks.len(), ..Table::default() };
        wording::measure(page, outline, &mut table);
        layout::measure(page, outline, &self.declared, &mut table);
        cards::measure(page, outline, &mut table);
        table
    }

    fn judge(&self, page: &Page, outline: &Outline, model: &Model) -> Vec<f32> {
        let mut table = self.first_features(page, outline);
        context::measure(page, &model.first.chances(&table), &mut table);
        let mut chances = model.second.chances(&table);
        choice::adjust(page, outline, &mut chances);
        chances
    }

    /// The main content, as `model` judges it.
    pub fn content(&self, model: &Model, mode: Mode) -> String {
        let page = Page::new(&self.tree, &self.blocks);
        let outline = Outline::new(&page, &self.declared, &self.url);
        let mut chances =
            if plain::suits(&page) { plain::chances(&page, &outline) } else { self.judge(&page, &outline, model) };
        if outline.is_thread {
            thread::favour_posts(&page, &outline, &mut chances);
        }
        let kept = choice::keep(&page, &outline, &chances, mode);
        let shown = choice::nodes(&self.tree, &self.blocks, &kept, &self.visible);
        let base = self.tree.base(&self.url);
        let text = render(&self.tree, &shown, mode, Pictures::Described, Some(&base));
        // A page that a script fills in may still carry its article for search engines.
        match self.declared.body().filter(|body| body.len() > 3 * text.len()) {
            Some(body) => render_body(body, mode, &base),
            None => text,
        }
    }
}

/// `body` is HTML on some sites, and lines of text on others.
fn render_body(body: &str, mode: Mode, base: &Url) -> String {
    let html = if body.contains("</") { body.to_owned() } else { body.replace('<', "&lt;").replace('\n', "<p>") };
    match mode {
        Mode::Markdown => super::to_markdown(&html, Some(base)),
        Mode::Text => super::to_text(&html),
    }
}
