//! From a name such as `anthropic/claude-opus-4-6` to an address, a protocol and a key.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;
use url::Url;

use crate::config::Config;
use crate::failure::{Failure, Result, suggest};

/// The protocol that a provider speaks, under upstream's names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Api {
    #[serde(rename = "openai-completions")]
    OpenAi,
    /// OpenAI's newer protocol, which alone lets its recent models use tools while they reason.
    #[serde(rename = "openai-responses")]
    Responses,
    #[serde(rename = "ollama")]
    Ollama,
    #[serde(rename = "anthropic-messages")]
    Anthropic,
    #[serde(rename = "google-generative-ai")]
    Gemini,
}

struct BuiltIn {
    name: &'static str,
    api: Api,
    url: &'static str,
    /// `X` stands for the variables `X_API_KEY` and `X_BASE_URL`.
    variables: &'static str,
}

const BUILT_IN: &[BuiltIn] = &[
    BuiltIn { name: "openai", api: Api::OpenAi, url: "https://api.openai.com/v1", variables: "OPENAI" },
    BuiltIn { name: "anthropic", api: Api::Anthropic, url: "https://api.anthropic.com", variables: "ANTHROPIC" },
    BuiltIn { name: "google", api: Api::Gemini, url: "https://generativelanguage.googleapis.com", variables: "GEMINI" },
    BuiltIn { name: "gemini", api: Api::Gemini, url: "https://generativelanguage.googleapis.com", variables: "GEMINI" },
    BuiltIn { name: "openrouter", api: Api::OpenAi, url: "https://openrouter.ai/api/v1", variables: "OPENROUTER" },
    BuiltIn { name: "xai", api: Api::OpenAi, url: "https://api.x.ai/v1", variables: "XAI" },
    BuiltIn { name: "groq", api: Api::OpenAi, url: "https://api.groq.com/openai/v1", variables: "GROQ" },
    BuiltIn { name: "mistral", api: Api::OpenAi, url: "https://api.mistral.ai/v1", variables: "MISTRAL" },
    BuiltIn { name: "deepseek", api: Api::OpenAi, url: "https://api.deepseek.com/v1", variables: "DEEPSEEK" },
    BuiltIn { name: "ollama", api: Api::Ollama, url: "http://127.0.0.1:11434", variables: "OLLAMA" },
    BuiltIn { name: "llamacpp", api: Api::OpenAi, url: "http://127.0.0.1:8080", variables: "LLAMACPP" },
];

/// `models.providers.NAME` in the settings.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configured {
    base_url: Option<String>,
    api_key: Option<String>,
    api: Option<Api>,
    headers: BTreeMap<String, String>,
    /// The key also goes in `Authorization`, whatever the protocol.
    auth_header: bool,
    models: Vec<Listed>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listed {
    id: String,
    /// Left as it is written, since another model of the list may have a protocol that we lack.
    api: Json,
    reasoning: bool,
    max_tokens: Option<u32>,
}

/// An entry of `agents.defaults.models`.
#[derive(Default, Deserialize)]
struct Aliased {
    alias: Option<String>,
}

/// Looks up an environment variable, wherever the caller keeps those.
pub type Variables<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// A model, with all that it takes to reach it.
#[derive(Clone)]
pub struct Model {
    pub provider: String,
    pub id: String,
    pub api: Api,
    /// Ends in a slash.
    pub base_url: Url,
    pub key: Option<String>,
    /// The variable that holds the key, for messages.
    pub key_variable: String,
    pub headers: BTreeMap<String, String>,
    /// The settings call it a reasoning model.
    pub reasons: bool,
    /// In tokens, if the settings say.
    pub longest_answer: Option<u32>,
}

impl Model {
    pub fn find(name: &str, config: &Config, variable: Variables) -> Result<Self> {
        let (provider, id) = split(name.trim(), config, variable)?;
        let built_in = BUILT_IN.iter().find(|known| known.name == provider.to_lowercase());
        let configured = match (config.section(&format!("models.providers.{provider}"))?, built_in) {
            (Some(configured), _) => configured,
            (None, Some(_)) => Configured::default(),
            (None, None) => {
                let providers: BTreeMap<String, IgnoredAny> = config.section("models.providers")?;
                return Err(unknown_provider(&provider, providers.keys().map(String::as_str)));
            }
        };

        let prefix = built_in.map_or_else(|| provider.to_uppercase().replace('-', "_"), |it| it.variables.to_owned());
        let key_variable = format!("{prefix}_API_KEY");
        let key = configured.api_key.filter(|key| !key.is_empty()).or_else(|| variable(&key_variable));
        let key = key.map(|key| key.trim().to_owned());
        let chosen_url = configured.base_url.or_else(|| variable(&format!("{prefix}_BASE_URL")));
        let url = match (&chosen_url, built_in) {
            (Some(url), _) => url.as_str(),
            (None, Some(known)) if key.is_some() || known.url.starts_with("http:") => known.url,
            (None, Some(_)) => {
                let failure = Failure::usage(format!("the model provider `{provider}` has no key"));
                return Err(failure.help(format!("set {key_variable} in the environment or in .env")));
            }
            (None, None) => return Err(Failure::usage(format!("`models.providers.{provider}` has no `baseUrl`"))),
        };
        let listed = configured.models.into_iter().find(|listed| listed.id == id).unwrap_or_default();
        let usual = if is_openai(url) { Some(Api::Responses) } else { built_in.map(|known| known.api) };
        let api = Api::deserialize(&listed.api).ok().or(configured.api).or(usual).unwrap_or(Api::OpenAi);
        Ok(Self {
            base_url: base_url(url, api).ok_or_else(|| {
                Failure::usage(format!("the base URL of the model provider `{provider}` is not an http or https URL"))
            })?,
            reasons: listed.reasoning,
            longest_answer: listed.max_tokens,
            headers: headers(configured.headers, key.as_deref().filter(|_| configured.auth_header)),
            key,
            provider,
            id,
            api,
            key_variable,
        })
    }
}

impl std::fmt::Display for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.provider, self.id)
    }
}

fn is_openai(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| url.host_str() == Some("api.openai.com"))
}

/// The library replaces a header of its own only if it is spelt the same way, and else sends both.
fn headers(written: BTreeMap<String, String>, bearer: Option<&str>) -> BTreeMap<String, String> {
    const AUTHORIZATION: &str = "Authorization";
    let respelt = written.into_iter().map(|(name, value)| match name.eq_ignore_ascii_case(AUTHORIZATION) {
        true => (AUTHORIZATION.to_owned(), value),
        false => (name.to_lowercase(), value),
    });
    bearer.map(|key| (AUTHORIZATION.to_owned(), format!("Bearer {key}"))).into_iter().chain(respelt).collect()
}

/// The provider and its own name for the model.
fn split(name: &str, config: &Config, variable: Variables) -> Result<(String, String)> {
    let aliases: HashMap<String, Aliased> = config.section("agents.defaults.models")?;
    let aliased =
        aliases.iter().find(|(_, entry)| entry.alias.as_deref().is_some_and(|it| it.eq_ignore_ascii_case(name)));
    let name = aliased.map_or(name, |(full, _)| full);
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let (provider, id) = match name.split_once('/') {
        Some(parts) => parts,
        None if starts(&["claude-"]) => ("anthropic", name),
        None if starts(&["gemini-"]) => ("google", name),
        None if starts(&["gpt-", "o1", "o3", "o4"]) || variable("OPENAI_BASE_URL").is_some() => ("openai", name),
        None => ("", name),
    };
    if provider.is_empty() || id.is_empty() {
        let failure = Failure::usage(format!("the model `{name}` is not written as provider/name"));
        return Err(failure.help("for example: ollama/llama3.2, openai/gpt-5.4, anthropic/claude-opus-4-6"));
    }
    Ok((provider.to_owned(), id.to_owned()))
}

fn unknown_provider<'a>(provider: &str, configured: impl Iterator<Item = &'a str>) -> Failure {
    let nearest = suggest(provider, BUILT_IN.iter().map(|known| known.name).chain(configured)).unwrap_or_default();
    Failure::usage(format!("unknown model provider `{provider}`"))
        .help(format!("{nearest}\nadd others under `models.providers` in the settings"))
}

/// People write base URLs with and without the version, as each provider's own SDK taught them.
fn base_url(written: &str, api: Api) -> Option<Url> {
    let mut url = Url::parse(written.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").trim_end_matches("/responses");
    let has_version = path.rsplit('/').next().is_some_and(|last| last.starts_with("v1"));
    let path = if api == Api::Ollama { path.trim_end_matches("/v1").trim_end_matches("/api") } else { path };
    let version = match api {
        Api::Ollama => "",
        Api::OpenAi | Api::Responses if !path.is_empty() => "",
        _ if has_version => "",
        Api::Gemini => "/v1beta",
        _ => "/v1",
    };
    url.set_path(&format!("{path}{version}/"));
    Some(url)
}
