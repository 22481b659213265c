//! The origins that a flow names itself, as opposed to those that come from its data.

use url::{Origin, Url};

use crate::flow::{Expr, Node};
use crate::template::Scope;

const GIVEN: [&str; 3] = ["secrets", "env", "inputs"];

/// Whether the start or the host of the step's `url` is a value that is not the user's own, and so may lead anywhere.
pub fn comes_from_data(node: &Node) -> bool {
    let written = written_url(node).unwrap_or_default().trim_start();
    if !written.starts_with('{') {
        let host = written.split('/').nth(2).unwrap_or_default();
        let is_own = |value: &str| GIVEN.iter().any(|root| value.trim_start().starts_with(root));
        return host.contains("{%") || !host.split("{{").skip(1).all(is_own);
    }
    let names_data = |url: &Expr| url.codes().iter().flat_map(|code| code.paths()).any(|it| !is_given(&it.parts));
    url_of(node).is_some_and(names_data) && !leading_path(node).is_some_and(is_given)
}

/// The origin that the step's `url` starts with: in writing, or in a secret, a variable or an input.
pub fn named_by(node: &Node, scope: &Scope) -> Option<Origin> {
    let start = match leading_path(node) {
        Some(path) => given_value(path, scope)?,
        None => written_url(node)?.split('{').next()?.to_owned(),
    };
    Some(Url::parse(&start).ok()?.origin())
}

/// The value at `path`, if that is in a secret, a variable or an input.
pub fn given_value(path: &[String], scope: &Scope) -> Option<String> {
    let root = scope.get(&path[0]).filter(|_| is_given(path))?;
    Some(path[1..].iter().fold(root, |outer, part| outer.get_attr(part).unwrap_or(outer)).to_string())
}

pub fn is_given(path: &[String]) -> bool {
    GIVEN.contains(&path[0].as_str())
}

fn url_of(node: &Node) -> Option<&Expr> {
    node.action()?.options.field("url")
}

fn written_url(node: &Node) -> Option<&str> {
    let options = &node.written[node.kind_name()];
    options.as_str().or(options["url"].as_str()).or(node.written["url"].as_str())
}

fn leading_path(node: &Node) -> Option<&[String]> {
    let code = url_of(node)?.codes().into_iter().next()?;
    Some(&code.template.leading_path()?.parts)
}
