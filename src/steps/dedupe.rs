use std::collections::HashSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::memory::Listing;
use super::{Context, Period, Step};
use crate::failure::{Failure, Result, suggest};

const DAY: Duration = Duration::from_secs(86_400);

/// Keeps the items that no run has dealt with yet, and reserves them for this one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dedupe {
    /// The list to choose from.
    #[schemars(with = "Vec<Json>")]
    items: Json,
    /// The field that tells items apart, such as `url` or `author.id`. Not needed for a list of scalars.
    key: Option<String>,
    /// Fields whose change hands a seen item out again, for `publish` to edit its posts.
    #[serde(default)]
    watch: Vec<String>,
    /// Names the memory to use. Required in a loop and in a flow with inputs.
    #[serde(default)]
    scope: String,
    /// Hand out at most this many for which nothing has been sent. The rest stay new.
    limit: Option<usize>,
    /// What to hand out when the memory is empty. Default: `all`.
    first_run: Option<FirstRun>,
    /// How long a key is kept after its source last listed it. Default: `180d`.
    keep: Option<Period>,
    /// How long an item may keep failing before it is parked. Default: `7d`.
    give_up: Option<Period>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
enum FirstRun {
    All,
    None,
}

impl Step for Dedupe {
    const NAME: &'static str = "dedupe";
    const SOURCE_OPTION: Option<&'static str> = Some("items");
    type Output = Vec<Json>;

    async fn run(self, cx: &Context) -> Result<Vec<Json>> {
        // A source that was skipped or has failed says nothing about what it lists.
        let (listed, has_listed) =
            if let Json::Array(listed) = self.items { (listed, true) } else { (Vec::new(), false) };
        let mut keys = HashSet::with_capacity(listed.len());
        let mut items = Vec::with_capacity(listed.len());
        for (index, item) in listed.into_iter().enumerate() {
            let key =
                key_of(&item, self.key.as_deref()).map_err(|failure| failure.within(format_args!("item {index}")))?;
            if keys.insert(key.clone()) {
                items.push((key, item));
            }
        }
        let is_absent = |field: &&String| items.iter().all(|(_, item)| field_of(item, field).is_none());
        if let Some(((_, first), field)) = items.first().zip(self.watch.iter().find(is_absent)) {
            let mut failure = Failure::usage(format!("no item has the field `{field}`, which `watch` names"));
            failure.help = suggest(field, fields_of(first));
            return Err(failure);
        }
        let listing = Listing {
            watch: self.watch,
            field_of,
            scope: self.scope,
            items: has_listed.then_some(items),
            key_field: self.key.unwrap_or_default(),
            key_of: |item, field| key_of(item, Some(field).filter(|field| !field.is_empty())).ok(),
            limit: self.limit,
            skip_first_run: self.first_run == Some(FirstRun::None),
            keep: self.keep.map_or(180 * DAY, |keep| keep.0),
            give_up: self.give_up.map_or(7 * DAY, |give_up| give_up.0),
        };
        cx.host.memory()?.reserve(listing).await
    }
}

fn fields_of(item: &Json) -> impl Iterator<Item = &str> {
    item.as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str))
}

fn field_of<'i>(item: &'i Json, field: &str) -> Option<&'i Json> {
    item.get(field).or_else(|| field.split('.').try_fold(item, |value, name| value.get(name)))
}

fn key_of(item: &Json, field: Option<&str>) -> Result<String> {
    let fields = || fields_of(item);
    let Some(field) = field else {
        return scalar_text(item).ok_or_else(|| {
            let known = fields().collect::<Vec<_>>().join(", ");
            Failure::usage("it is not text or a number, so `key` must name a field")
                .help(format!("its fields: {known}"))
        });
    };
    match field_of(item, field) {
        Some(nested @ (Json::Array(_) | Json::Object(_))) => Ok(nested.to_string()),
        Some(value) => scalar_text(value)
            .filter(|key| !key.is_empty())
            .ok_or_else(|| Failure::usage(format!("its key field `{field}` is empty"))),
        None => {
            let mut failure = Failure::usage(format!("it has no key field `{field}`"));
            failure.help = suggest(field, fields());
            Err(failure)
        }
    }
}

/// `7` and `"7"` are one key, since sources change their minds about quoting.
fn scalar_text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        Json::Null | Json::Array(_) | Json::Object(_) => None,
    }
}
