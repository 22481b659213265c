//! Holding an answer to a JSON Schema. No provider is trusted to have done so.

use jsonschema::Validator;
use serde_json::Value as Json;

use crate::failure::{Failure, Result};

const MOST_COMPLAINTS: usize = 8;

pub struct Schema(Validator);

impl Schema {
    pub fn compile(schema: &Json) -> Result<Self> {
        jsonschema::validator_for(schema).map(Self).map_err(|error| {
            Failure::usage(format!("not a valid JSON Schema: {}", located(&error.instance_path(), &error)))
        })
    }

    /// What is wrong with `value`, one line for each fault.
    pub fn check(&self, value: &Json) -> Result<(), String> {
        let errors = self.0.iter_errors(value).take(MOST_COMPLAINTS);
        let complaints: Vec<_> = errors.map(|error| located(&error.instance_path(), &error)).collect();
        if complaints.is_empty() { Ok(()) } else { Err(complaints.join("\n")) }
    }

    /// The value in a model's answer, which may have put it in a code fence or between sentences.
    pub fn read(&self, answer: &str) -> Result<Json, String> {
        let (text, value) = match serde_json::from_str(answer) {
            Ok(value) => (answer, value),
            Err(error) => embedded(answer).ok_or_else(|| format!("it is not one JSON value: {error}"))?,
        };
        // A long number is checked as the number that the model wrote, and only then becomes text.
        self.check(&value)?;
        crate::json::parse(text).map_err(|error| error.to_string())
    }
}

fn located(path: &impl ToString, error: &impl ToString) -> String {
    // The message quotes the value, which may be a whole article.
    const LONGEST: usize = 300;
    let (path, mut error) = (path.to_string(), error.to_string());
    if error.len() > LONGEST {
        let middle = error.floor_char_boundary(LONGEST / 2)..error.ceil_char_boundary(error.len() - LONGEST / 2);
        error.replace_range(middle, " … ");
    }
    if path.is_empty() { error } else { format!("at {path}: {error}") }
}

/// The only fenced block, else the only object or list in the text. With several, any choice is a guess.
fn embedded(text: &str) -> Option<(&str, Json)> {
    if let [_, block, _] = text.split("```").collect::<Vec<_>>()[..]
        && let block = block.strip_prefix("json").unwrap_or(block)
        && let Ok(value) = serde_json::from_str(block)
    {
        return Some((block, value));
    }
    let rest = &text[text.find(['{', '['])?..];
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Json>();
    let value = values.next()?.ok()?;
    let (written, after) = rest.split_at(values.byte_offset());
    (!after.contains(['{', '[', '}', ']'])).then_some((written, value))
}

/// Whether providers' strict modes would leave the meaning of `schema` as it is. They take only an
/// object, close every object in it, and make every property required.
pub(super) fn is_closed(schema: &Json) -> bool {
    fn closed(schema: &Json) -> bool {
        match schema {
            Json::Array(schemas) => schemas.iter().all(closed),
            Json::Object(fields) => {
                let is_object = schema["type"] == "object" || fields.contains_key("properties");
                let all_required = schema["properties"].as_object().is_some_and(|properties| {
                    schema["required"].as_array().is_some_and(|required| required.len() == properties.len())
                });
                let takes_more = fields.get("additionalProperties").is_some_and(|more| more != false);
                (!is_object || all_required && !takes_more) && fields.values().all(closed)
            }
            _ => true,
        }
    }
    schema["type"] == "object" && closed(schema)
}
