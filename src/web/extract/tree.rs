//! A parsed page: its nodes in document order, so that a subtree is a range of them.

use std::ops::Range;

use url::Url;

use super::tag::Tag;

/// A node's place in document order. The root is 0, and its own parent.
pub type NodeId = usize;

pub struct Node {
    pub tag: Tag,
    pub parent: NodeId,
    /// The first node after this one's descendants.
    pub end: NodeId,
    /// A text node's range of [`Tree::strings`], or an element's range of [`Tree::attributes`].
    pub data: Range<usize>,
}

/// Ranges of [`Tree::strings`].
pub struct Attribute {
    pub name: Range<usize>,
    pub value: Range<usize>,
}

#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    pub attributes: Vec<Attribute>,
    pub strings: String,
}

impl Tree {
    pub fn tag(&self, id: NodeId) -> Tag {
        self.nodes[id].tag
    }

    /// A text node's text; empty for an element.
    pub fn text(&self, id: NodeId) -> &str {
        let node = &self.nodes[id];
        if node.tag == Tag::Text { &self.strings[node.data.clone()] } else { "" }
    }

    pub fn attributes(&self, id: NodeId) -> impl Iterator<Item = (&str, &str)> {
        let node = &self.nodes[id];
        let range = if node.tag == Tag::Text { 0..0 } else { node.data.clone() };
        self.attributes[range].iter().map(|it| (&self.strings[it.name.clone()], &self.strings[it.value.clone()]))
    }

    pub fn attribute(&self, id: NodeId, name: &str) -> Option<&str> {
        self.attributes(id).find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// `id` itself, then its parent, and so on to the root.
    pub fn ancestors(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(id), |&id| (id != 0).then(|| self.nodes[id].parent))
    }

    pub fn descendants(&self, id: NodeId) -> Range<NodeId> {
        id + 1..self.nodes[id].end
    }

    pub fn children(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let end = self.nodes[id].end;
        let inside = move |child: NodeId| (child < end).then_some(child);
        std::iter::successors(inside(id + 1), move |&child| inside(self.nodes[child].end))
    }

    /// The descendants of `id`, without those of scripts, styles and the like.
    pub fn readable(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let end = self.nodes[id].end;
        let inside = move |next: NodeId| (next < end).then_some(next);
        std::iter::successors(inside(id + 1), move |&at| {
            inside(if self.tag(at).is_silent() { self.nodes[at].end } else { at + 1 })
        })
    }

    pub fn all(&self, tag: Tag) -> impl Iterator<Item = NodeId> {
        (0..self.nodes.len()).filter(move |&id| self.tag(id) == tag)
    }

    /// What the links of the page at `url` are relative to.
    pub fn base(&self, url: &Url) -> Url {
        let declared = self.all(Tag::Base).find_map(|id| self.attribute(id, "href"));
        declared.and_then(|base| url.join(base).ok()).unwrap_or_else(|| url.clone())
    }

    /// Whether the element's own attributes hide it.
    pub fn is_hidden(&self, id: NodeId) -> bool {
        self.has_attribute_that_hides(id, &[("display", "none"), ("visibility", "hidden")])
    }

    /// Whether it is hidden in a way that leaves no gap.
    pub fn takes_no_room(&self, id: NodeId) -> bool {
        self.has_attribute_that_hides(id, &[("display", "none")])
    }

    fn has_attribute_that_hides(&self, id: NodeId, styles: &[(&str, &str)]) -> bool {
        self.attributes(id).any(|(name, value)| match name {
            "hidden" => true,
            "style" => value.split(';').filter_map(|rule| rule.split_once(':')).any(|(property, value)| {
                let (property, value) = (property.trim(), value.trim_start());
                styles.iter().any(|style| property.eq_ignore_ascii_case(style.0) && value.starts_with(style.1))
            }),
            _ => false,
        })
    }
}
