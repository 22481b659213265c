//! What a site may do to a page. The elements that a recipe meant carry a mark, so that the truth stays known.

use dom_query::{Document, NodeRef};
use xxhash_rust::xxh3::xxh3_64;

/// Its value lists `each`, `next` or the names of fields.
pub const MARK: &str = "data-truth";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Redesign {
    /// Every class and id gets a prefix.
    Prefixed,
    /// Every class and id becomes a hash.
    Hashed,
    /// Only the names in one selector become hashes.
    OneRenamed,
    /// Hashed, with wrappers added and taken away.
    Rewrapped,
    /// Rewrapped, with other levels of headings and other tags for some blocks.
    Retagged,
    /// Hashed, and two fields change places.
    Swapped,
    /// A field is taken out. In this and the following, names are hashed on half of the pages.
    FieldGone,
    /// A message stands in place of the records, or of the content.
    AllGone,
    /// A field makes way for something else, with the same tag and a text of the same form. Other names stay.
    FieldReplaced,
    /// The link to the next page is taken out.
    LastPage,
}

use Redesign::*;

impl Redesign {
    pub const KEEPING: [Self; 6] = [Prefixed, Hashed, OneRenamed, Rewrapped, Retagged, Swapped];
    pub const REMOVING: [Self; 4] = [FieldGone, AllGone, FieldReplaced, LastPage];

    /// `selectors` are those of the recipe, each with its mark. None if the page has nothing to do this to.
    pub fn apply(self, page: &Document, selectors: &[(String, String)], random: &mut fastrand::Rng) -> Option<()> {
        let fields: Vec<_> =
            selectors.iter().map(|it| it.0.as_str()).filter(|it| !["each", "next"].contains(it)).collect();
        let field = marked(page, random.choice(&fields)?);
        let salt = random.u64(..);
        let hash = |name: &str| format!("x{:06x}", xxh3_64(format!("{salt}{name}").as_bytes()) >> 40);
        match self {
            Prefixed | Hashed | OneRenamed => {}
            Rewrapped | Retagged => rewrap(page, salt, self == Retagged),
            Swapped => swap(page, &fields)?,
            FieldGone if field.iter().any(|it| it.is("[data-truth~=each]")) => return None,
            FieldGone => field.iter().for_each(NodeRef::remove_from_parent),
            AllGone => clear(page, &field)?,
            FieldReplaced => replace(&field, random.choice(["shipping", "badge", "side-note", "extra"])?)?,
            LastPage => {
                let address = marked(page, "next").first()?.attr("href")?;
                let links = page.select("[href]").nodes().to_vec();
                links
                    .iter()
                    .filter(|it| it.attr("href").as_ref() == Some(&address))
                    .for_each(NodeRef::remove_from_parent);
            }
        }
        match self {
            Prefixed => rename(page, |name| format!("site-{name}")),
            OneRenamed => {
                let named: Vec<_> = random.choice(selectors)?.1.split(|c| " .#>@:[".contains(c)).collect();
                rename(page, |name| if named.contains(&name) { hash(name) } else { name.to_owned() });
            }
            FieldReplaced => {}
            FieldGone | AllGone | LastPage if random.bool() => {}
            _ => rename(page, hash),
        }
        Some(())
    }
}

pub fn marked<'d>(page: &'d Document, mark: &str) -> Vec<NodeRef<'d>> {
    page.select(&format!("[{MARK}~=\"{mark}\"]")).nodes().to_vec()
}

fn rename(page: &Document, new: impl Fn(&str) -> String) {
    for attribute in ["class", "id"] {
        for element in page.select(&format!("[{attribute}]")).nodes() {
            let names: Vec<_> = element.attr_or(attribute, "").split_whitespace().map(&new).collect();
            element.set_attr(attribute, &names.join(" "));
        }
    }
}

/// A template treats all elements of one sort alike: a fifth of the sorts are wrapped, and a fifth of the wrappers go.
fn rewrap(page: &Document, salt: u64, changes_tags: bool) {
    for element in page.select("body :is(div, ul, article, section, p, h1, h2, h3, h4, span, a, time, img)").nodes() {
        let tag = element.node_name().unwrap_or_default().to_string();
        let class = element.class().unwrap_or_default();
        let class = class.split_whitespace().next().unwrap_or_default().replace(char::is_numeric, "");
        let lot = xxh3_64(format!("{salt}{tag}{class}").as_bytes());
        let is_inline = ["span", "a", "time", "img"].contains(&tag.as_str());
        match (changes_tags, tag.as_str()) {
            (true, "h2") => element.rename("h3"),
            (true, "h3") => element.rename("h4"),
            (true, "article" | "section") => element.rename("div"),
            _ => {}
        }
        if lot.is_multiple_of(5) {
            let wrapper = page.tree.new_element(if is_inline { "span" } else { "div" });
            wrapper.set_attr("class", &format!("around-{tag}-{class}"));
            element.wrap_node(&wrapper);
        } else if lot % 5 == 1 && tag == "div" && !element.has_attr(MARK) && element.immediate_text().trim().is_empty()
        {
            element.children().iter().for_each(|child| element.insert_before(child));
            element.remove_from_parent();
        }
    }
}

/// The first two fields that are siblings in every record.
fn swap(page: &Document, fields: &[&str]) -> Option<()> {
    let pairs = fields.iter().enumerate().flat_map(|(index, a)| fields[index + 1..].iter().map(move |b| (a, b)));
    let parent = |node: &NodeRef| node.parent().map(|it| it.id);
    let (ones, others) = pairs.map(|(a, b)| (marked(page, a), marked(page, b))).find(|(ones, others)| {
        ones.len() == others.len() && ones.iter().zip(others).all(|(a, b)| a.id != b.id && parent(a) == parent(b))
    })?;
    for (one, other) in ones.iter().zip(&others) {
        let place = page.tree.new_element("span");
        one.insert_before(&place);
        other.insert_before(one);
        place.replace_with(other);
    }
    Some(())
}

fn clear(page: &Document, field: &[NodeRef]) -> Option<()> {
    let records = marked(page, "each");
    match records.first() {
        Some(first) => first.before_html("<p class=\"message\">There is nothing here yet.</p>"),
        None => {
            let content = field.first()?.ancestors_it(Some(3)).take_while(|it| !it.is("body, html")).last()?;
            content
                .set_html("<h1>This page has moved away</h1><p>Try the search, or <a href=\"/\">start again</a>.</p>");
        }
    }
    records.iter().for_each(NodeRef::remove_from_parent);
    Some(())
}

fn replace(field: &[NodeRef], class: &str) -> Option<()> {
    // Under the old label, or as the old link, it would be the same field.
    let is_bare = |it: &NodeRef| {
        let has_label = it.parent().is_some_and(|parent| parent.text().contains(':'));
        it.is("div, span, p") && it.first_element_child().is_none() && !it.is("a *, [data-truth~=each]") && !has_label
    };
    (!field.is_empty() && field.iter().all(is_bare)).then_some(())?;
    for element in field {
        element.remove_all_attrs();
        element.set_attr("class", class);
        element.set_text(other_digits(&element.text()).replace('e', "a"));
    }
    Some(())
}

/// Years stay as they are.
pub fn other_digits(text: &str) -> String {
    text.replace('7', "8").replace('6', "7").replace('5', "6").replace('4', "5")
}
