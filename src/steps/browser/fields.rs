//! Steps that give fields their values.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::commit::Mark;
use super::{Visit, action, aimed, names_target, required};
use crate::browser::{Filling, field_values};
use crate::failure::{Failure, Result};
use crate::steps::{Context, Step};

/// Text, a number, true or false for a checkbox, a list for several choices, or null to clear.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct Value(#[schemars(schema_with = "value_schema")] Json);

fn value_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let given = json!({ "type": ["string", "boolean", "number", "array"], "items": { "type": "string" } });
    schemars::json_schema!({ "anyOf": [given, { "type": "null" }] })
}

aimed! {
    /// A field and its value.
    pub struct Entry {
        /// Text that it shows.
        text,
        /// Text, true or false for a checkbox, or a list for several choices.
        value: Value,
        /// `true` makes this the block's commit point, for a field that saves itself.
        commit: Option<bool>,
    }
}

/// Only the schema of this is used: a map is told from an entry by its keys, which serde cannot do.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code)]
enum Written {
    ByLabel(BTreeMap<String, Value>),
    Several(Vec<Entry>),
    One(Box<Entry>),
}

/// Fields with their values, in the order in which they were written.
#[derive(Deserialize)]
#[serde(try_from = "Json")]
struct Entries(Vec<Entry>);

/// One entry for each field, in whichever form they were written. None if that is no form of ours.
pub(super) fn written_entries(mut written: Json) -> Option<Vec<Json>> {
    if let (true, Some(options)) = (names_target(&written), written.as_object_mut())
        && let Some(value) = options.shift_remove("values").or_else(|| options.shift_remove("option"))
    {
        options.insert("value".into(), value);
    }
    let is_entry = names_target(&written) && written.get("value").is_some();
    match written {
        Json::Array(entries) => Some(entries),
        one if is_entry => Some(vec![one]),
        Json::Object(mut fields) => {
            let commit = fields.get("commit").and_then(Json::as_bool).inspect(|_| drop(fields.shift_remove("commit")));
            let entry = |(label, value)| json!({ "target": label, "value": value, "commit": commit });
            Some(fields.into_iter().map(entry).collect())
        }
        _ => None,
    }
}

impl TryFrom<Json> for Entries {
    type Error = Failure;

    fn try_from(written: Json) -> Result<Self> {
        let entries = written_entries(written).ok_or_else(|| {
            Failure::usage("expected a map of fields to values, or a list of targets that each have a `value`")
        })?;
        let entry = |written| serde_json::from_value(written).map_err(|error| Failure::usage(error.to_string()));
        entries.into_iter().map(entry).collect::<Result<_>>().map(Self)
    }
}

impl Entries {
    fn describe(&self) -> String {
        self.0.iter().map(|entry| super::shown(entry.target())).collect::<Vec<_>>().join(", ")
    }

    async fn fill(&self, kind: &str, cx: &Context) -> Result<()> {
        let visit = Visit::of(cx)?;
        let filling = || async {
            for entry in &self.0 {
                let mark = Mark::of(kind, entry.commit, false);
                let values = field_values(&entry.value.0)?;
                let filling = Filling { values, must_choose: kind == Select::NAME, saves: mark == Mark::Commits };
                visit.tab.fill(&required(entry.target())?, &filling, &cx.secrets, &visit.gate(cx, mark)).await?;
            }
            Ok(())
        };
        visit.act(cx, filling).await
    }
}

/// Gives fields their values and checks that they took: text, lists, checkboxes, radio buttons and editors.
/// Takes a map of target to value, or a list of targets that each have a `value`.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Fill(#[schemars(with = "Written")] Entries);

impl Step for Fill {
    action!("fill");
    type Output = ();

    fn describe(&self) -> String {
        self.0.describe()
    }

    async fn run(self, cx: &Context) -> Result<()> {
        self.0.fill(Self::NAME, cx).await
    }
}

/// Chooses from a list, by the whole text or the value of a choice. Written as `fill` is.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Select(#[schemars(with = "Written")] Entries);

impl Step for Select {
    action!("select");
    type Output = ();

    fn describe(&self) -> String {
        self.0.describe()
    }

    async fn run(self, cx: &Context) -> Result<()> {
        self.0.fill(Self::NAME, cx).await
    }
}
