//! Printing the result of a browser command.

use serde_json::Value as Json;

use crate::browser::{Command, TabChange};
use crate::cli::output::{note, say, say_json, table};
use crate::failure::printable;

/// A value without the quotes of JSON, and without what could steer a terminal.
pub fn plain(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => printable(text),
        other => other.to_string(),
    }
}

pub fn result(command: &Command, result: &Json, as_json: bool) {
    if as_json {
        return say_json(result);
    }
    let list = |name: &str| result[name].as_array().into_iter().flatten();
    let field = |name: &str| plain(&result[name]);
    list("notes").for_each(|text| note(plain(text)));
    match command {
        _ if result["path"].is_string() => say(field("path")),
        Command::Tabs | Command::Tab { change: None | Some(TabChange::Label { .. }) } => {
            let row = |tab: &Json| {
                let [id, label, title, url] = ["id", "label", "title", "url"].map(|field| plain(&tab[field]));
                [if tab["current"] == true { format!("{id} *") } else { id }, label, title, url]
            };
            table(["TAB", "LABEL", "TITLE", "URL"], list("tabs").map(row));
        }
        Command::Cookies { change: None } => {
            let row = |cookie: &Json| ["domain", "path", "name", "value"].map(|field| plain(&cookie[field]));
            table(["DOMAIN", "PATH", "NAME", "VALUE"], list("cookies").map(row));
        }
        Command::Cookies { .. } => say("ok"),
        Command::Snapshot(_) => say(field("snapshot").trim_end()),
        Command::Evaluate { .. } => say_json(&result["result"]),
        Command::Console { .. } => {
            list("messages").for_each(|line| say(format_args!("[{}] {}", plain(&line["level"]), plain(&line["text"]))));
        }
        Command::Errors { .. } => list("errors").for_each(|error| say(plain(&error["message"]))),
        Command::Requests { .. } => {
            let row = |request: &Json| {
                let [method, status, error, kind, url] =
                    ["method", "status", "error", "resourceType", "url"].map(|field| plain(&request[field]));
                [method, if status.is_empty() { error } else { status }, kind, url]
            };
            table(["METHOD", "STATUS", "TYPE", "URL"], list("requests").map(row));
        }
        Command::ResponseBody { .. } => say(plain(&result["response"]["body"])),
        Command::Storage { .. } => say_json(&result["values"]),
        Command::Close { .. } | Command::Tab { change: Some(TabChange::Close { .. }) } => {
            say(format_args!("closed {}", field("id")))
        }
        _ => say(format_args!("{} {}", field("id"), field("url"))),
    }
    if result["imagePath"].is_string() {
        say(field("imagePath"));
    }
}
