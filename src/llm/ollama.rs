//! Ollama's own protocol. Only there can it be told not to cut a prompt that is longer than its context, and the
//! client library has no way to say so.

use genai::adapter::AdapterKind;
use genai::chat::{ChatMessage, ChatResponse, ContentPart, MessageContent, ToolResponse, Usage};
use genai::{Error, ModelIden, webc};
use serde_json::{Value as Json, json};

use super::{Conversation, Model, Thinking, ToolCall, ToolSpec};
use crate::web::without_nulls;

/// Answers and fails as the library does for the other protocols.
pub async fn chat(http: &reqwest::Client, model: &Model, conversation: &Conversation) -> genai::Result<ChatResponse> {
    let model_iden = ModelIden::new(AdapterKind::Ollama, model.id.clone());
    match post(http, model, &request(model, conversation)).await {
        Ok(body) => Ok(response(body, model_iden, conversation.messages.len())),
        Err(webc_error) => Err(Error::WebModelCall { model_iden, webc_error }),
    }
}

async fn post(http: &reqwest::Client, model: &Model, body: &Json) -> Result<Json, webc::Error> {
    let mut request = http.post(format!("{}api/chat", model.base_url)).json(body);
    if let Some(key) = model.key.as_ref().filter(|_| !model.headers.contains_key("Authorization")) {
        request = request.bearer_auth(key);
    }
    let request = model.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let reply = request.send().await?;
    let (status, headers) = (reply.status(), Box::new(reply.headers().clone()));
    let body = reply.text().await?;
    if !status.is_success() {
        return Err(webc::Error::ResponseFailedStatus { status, body, headers });
    }
    crate::json::parse(&body).map_err(|_| {
        let content_type = headers.get("content-type").and_then(|it| it.to_str().ok()).unwrap_or_default().to_owned();
        webc::Error::ResponseFailedNotJson { content_type, body }
    })
}

fn request(model: &Model, conversation: &Conversation) -> Json {
    let system = conversation.system.iter().map(|text| json!({ "role": "system", "content": text }));
    let tool = |ToolSpec { name, description, parameters }: &ToolSpec| {
        let function = json!({ "name": name, "description": description, "parameters": parameters });
        json!({ "type": "function", "function": function })
    };
    let think = conversation.thinking.map(|level| match level {
        Thinking::Off => json!(false),
        Thinking::Minimal | Thinking::Low => json!("low"),
        Thinking::Medium => json!("medium"),
        Thinking::High | Thinking::Xhigh => json!("high"),
    });
    let options = json!({ "num_predict": conversation.max_tokens, "temperature": conversation.temperature });
    without_nulls(json!({
        "model": model.id,
        "messages": system.chain(conversation.messages.iter().flat_map(messages)).collect::<Json>(),
        "tools": (!conversation.tools.is_empty()).then(|| conversation.tools.iter().map(tool).collect::<Json>()),
        "format": conversation.schema,
        "think": think,
        "options": without_nulls(options),
        "stream": false,
        // The first would drop the start of the prompt before the answer, and the second during it.
        "truncate": false,
        "shift": false,
    }))
}

/// Each tool's result is a message of its own.
fn messages(message: &ChatMessage) -> Vec<Json> {
    let results = message.content.tool_responses();
    if !results.is_empty() {
        let result = |ToolResponse { content, call_id, fn_name, .. }: &ToolResponse| {
            let fields = json!({ "role": "tool", "content": content, "tool_call_id": call_id, "tool_name": fn_name });
            without_nulls(fields)
        };
        return results.into_iter().map(result).collect();
    }
    let call =
        |it: &ToolCall| json!({ "id": it.call_id, "function": { "name": it.fn_name, "arguments": it.fn_arguments } });
    let calls: Vec<_> = message.content.tool_calls().into_iter().map(call).collect();
    vec![without_nulls(json!({
        "role": message.role.to_string().to_lowercase(),
        "content": message.content.texts().concat(),
        "tool_calls": (!calls.is_empty()).then_some(calls),
    }))]
}

/// `turn` sets apart the ids of calls that come without one.
fn response(body: Json, model_iden: ModelIden, turn: usize) -> ChatResponse {
    let message = &body["message"];
    let text = message["content"].as_str().unwrap_or_default();
    // Ollama parts the reasoning from the answer only if the model's template shows it how.
    let inline = text.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    let (reasoning, text) =
        inline.map_or((message["thinking"].as_str(), text), |(before, after)| (Some(before), after));
    let calls = message["tool_calls"].as_array().into_iter().flatten().enumerate().map(|(index, call)| {
        ContentPart::ToolCall(ToolCall {
            call_id: call["id"].as_str().map_or_else(|| format!("call_{turn}_{index}"), str::to_owned),
            fn_name: call["function"]["name"].as_str().unwrap_or_default().to_owned(),
            fn_arguments: call["function"]["arguments"].as_object().cloned().unwrap_or_default().into(),
            thought_signatures: None,
        })
    });
    let parts: Vec<_> = (!text.is_empty()).then(|| ContentPart::from_text(text)).into_iter().chain(calls).collect();
    let count = |name: &str| body[name].as_i64().and_then(|count| count.try_into().ok());
    ChatResponse {
        content: MessageContent::from_parts(parts),
        reasoning_content: reasoning.map(str::to_owned),
        model_iden: model_iden.clone(),
        provider_model_iden: model_iden,
        stop_reason: body["done_reason"].as_str().map(|reason| reason.to_owned().into()),
        usage: Usage {
            prompt_tokens: count("prompt_eval_count"),
            completion_tokens: count("eval_count"),
            ..Usage::default()
        },
        captured_raw_body: Some(body),
        response_id: None,
    }
}
