//! Commands from a Telegram chat, and the approval requests and results that go back to it.

mod commands;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::sync::broadcast::{Receiver, error::RecvError};

use crate::alerts::{TELEGRAM_UPDATES, take_telegram_press};
use crate::engine::StopLevel;
use crate::failure::{Failure, Fault, Result};
use crate::notify::telegram::Bot;
use crate::notify::{self, Envelope, Text};
use crate::policy::Senders;
use crate::steps::Resources;
use crate::store::{Key, RunStatus};
use crate::triggers::{Ended, Event, Level, Service};
use crate::web::without_nulls;

pub use commands::words;

/// How long Telegram holds a request for messages while there are none.
const LONG_POLL: Duration = Duration::from_secs(50);
const LONGEST_CALL: Duration = Duration::from_secs(70);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MOST_TRIES: u32 = 5;
/// How long a shutdown waits for the last results to be sent.
const LAST_WORDS: Duration = Duration::from_secs(5);
/// A command this many seconds old was sent while no server ran. Telegram drops it after a day, so
/// an age beyond that only says that a clock is wrong.
const STALE: std::ops::Range<i64> = 600..90_000;

/// `channels.telegram`
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    enabled: Option<bool>,
    allow_from: Senders,
}

pub struct Chat {
    service: Arc<Service>,
    resources: Resources,
    bot: Bot,
    /// The chat that is to hear how each of these runs ends.
    followers: Mutex<HashMap<String, i64>>,
}

/// A command from a listed sender.
struct Message {
    chat: i64,
    /// In a group with topics, the one that it was written in.
    topic: Option<i64>,
    sender: i64,
    text: String,
}

impl Chat {
    /// None unless `allowFrom` lists somebody: a bot that only sends keeps its messages for whoever reads them.
    pub fn open(service: Arc<Service>) -> Result<Option<Self>> {
        if senders(&service)?.is_empty() {
            return Ok(None);
        }
        let resources = Resources::new(service.engine().config, &service.folder(), Vec::new())?;
        let bot = Bot::new(&Envelope::default(), resources.sources())?;
        Ok(Some(Self { service, resources, bot, followers: Mutex::default() }))
    }

    /// Answers and reports until the service has stopped and its last run has ended.
    pub fn serve(self) -> impl Future<Output = ()> {
        let endings = self.service.endings();
        async move {
            let listening = async {
                tokio::select! {
                    () = self.service.stop.reaches(StopLevel::Drain) => {}
                    () = self.listen() => {}
                }
            };
            tokio::select! {
                _ = async { tokio::join!(listening, self.report(endings)) } => {}
                () = async { self.stopped().await; tokio::time::sleep(LAST_WORDS).await } => {}
            }
        }
    }

    async fn stopped(&self) {
        self.service.stop.reaches(StopLevel::Drain).await;
        self.service.idle().await;
    }

    async fn listen(&self) {
        let (mut offset, mut pause) = (0, SHORTEST_PAUSE);
        loop {
            let polled = self.poll(&mut offset).await.map_err(explain_conflict);
            let wait = polled.as_ref().err().and_then(|failure| failure.retry_after).unwrap_or_default();
            pause = if polled.is_ok() { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            // One dropped connection is no news.
            if !polled.as_ref().is_err_and(|failure| failure.fault == Fault::Passing && pause < LONGEST_PAUSE) {
                self.service.watch("Chat commands cannot be received", polled);
            }
            tokio::time::sleep(pause.max(wait)).await;
        }
    }

    async fn poll(&self, offset: &mut i64) -> Result<()> {
        let wanted = json!({"offset": offset, "timeout": LONG_POLL.as_secs(), "allowed_updates": TELEGRAM_UPDATES});
        for update in self.call("getUpdates", &wanted).await?.as_array().into_iter().flatten() {
            let Some(number) = update["update_id"].as_i64() else { continue };
            self.take(number, &update["message"]).await?;
            let press = &update["callback_query"];
            if let Some(reply) = take_telegram_press(&self.service.store, &senders(&self.service)?, press).await? {
                let _ = self.call("answerCallbackQuery", &reply).await;
            }
            *offset = number + 1;
        }
        Ok(())
    }

    async fn take(&self, number: i64, written: &Json) -> Result<()> {
        let Some(message) = Message::read(written) else { return Ok(()) };
        if !senders(&self.service)?.contains(message.sender) {
            let note =
                format!("ignored a command from {}, who is not in `channels.telegram.allowFrom`", message.sender);
            self.service.log(Event::new(Level::Warning, "chat_ignored", note));
            return Ok(());
        }
        // Telegram delivers a message again if we die before the next poll, and it must not be obeyed twice.
        let (key, now) = (Key::of(&format!("telegram {number} {}", message.chat)), self.service.now());
        if !self.is_for_us(&message).await? || !self.service.store.claim_message(key, now.as_millisecond()).await? {
            return Ok(());
        }
        let answer = match written["date"].as_i64() {
            Some(sent) if STALE.contains(&now.as_second().saturating_sub(sent)) => {
                format!("The server was not running when you sent this, so it was not done: {}", message.text)
            }
            _ => self.obey(&message).await,
        };
        self.say(message.chat, message.topic, &answer).await;
        Ok(())
    }

    /// In a group, `/run@other_bot` is somebody else's.
    async fn is_for_us(&self, message: &Message) -> Result<bool> {
        let command = message.text.split_whitespace().next().unwrap_or_default();
        let Some((_, addressee)) = command.split_once('@') else { return Ok(true) };
        Ok(self.call("getMe", &json!({})).await?["username"]
            .as_str()
            .is_some_and(|own| own.eq_ignore_ascii_case(addressee)))
    }

    async fn report(&self, mut endings: Receiver<Arc<Ended>>) {
        loop {
            let ended = tokio::select! {
                biased;
                ended = endings.recv() => ended,
                () = self.stopped() => return,
            };
            match ended {
                Ok(ended) => {
                    for chat in self.audience(&ended) {
                        self.say(chat, None, &commands::result(&ended)).await;
                    }
                }
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }

    /// Whoever started or answered the run, and for a question everybody who may answer it.
    fn audience(&self, ended: &Ended) -> Vec<i64> {
        let store = &self.service.store;
        let run = store.run(&ended.run).ok().filter(|run| run.trigger == commands::TRIGGER);
        let starter = run.and_then(|run| store.trigger(run.seq).ok()?["chat"].as_i64());
        let mut chats: Vec<_> = starter.into_iter().chain(self.followers.lock().remove(&ended.run)).collect();
        if ended.status == RunStatus::Waiting {
            chats.extend(senders(&self.service).unwrap_or_default().ids());
        }
        chats.sort_unstable();
        chats.dedup();
        chats
    }

    async fn say(&self, chat: i64, topic: Option<i64>, text: &str) {
        let said = async {
            for part in notify::Service::Telegram.compose(Text::new([(text, true)]), &Envelope::default())? {
                let message = json!({
                    "chat_id": chat,
                    "message_thread_id": topic,
                    "text": part.text,
                    "parse_mode": "HTML",
                    "link_preview_options": {"is_disabled": true},
                });
                self.send(&without_nulls(message)).await?;
            }
            Ok::<_, Failure>(())
        };
        if let Err(failure) = said.await {
            self.service.log(Event::new(
                Level::Error,
                "chat_failed",
                format!("cannot write to the chat {chat}: {failure}"),
            ));
        }
    }

    /// A notice that comes twice does no harm, and one that never comes does.
    async fn send(&self, message: &Json) -> Result<()> {
        let mut tries = 1;
        loop {
            match self.call("sendMessage", message).await {
                Err(failure) if failure.fault == Fault::Passing && tries < MOST_TRIES => {
                    tokio::time::sleep(failure.retry_after.unwrap_or(SHORTEST_PAUSE * (1 << tries))).await;
                }
                result => return result.map(drop),
            }
            tries += 1;
        }
    }

    async fn call(&self, method: &str, parameters: &Json) -> Result<Json> {
        let client = self.resources.web()?;
        let answer = tokio::time::timeout(LONGEST_CALL, self.bot.call(&client, method, parameters)).await;
        let answer = answer.unwrap_or_else(|_| Err(Failure::passing("Telegram did not answer")));
        answer.map_err(|failure| self.resources.secrets.mask_failure(failure))
    }
}

impl Message {
    /// A forwarded command is somebody else's words.
    fn read(written: &Json) -> Option<Self> {
        let text =
            written["text"].as_str().filter(|text| text.starts_with('/') && written["forward_origin"].is_null())?;
        let topic = written["message_thread_id"].as_i64().filter(|_| written["is_topic_message"] == true);
        Some(Self {
            chat: written["chat"]["id"].as_i64()?,
            topic,
            sender: written["from"]["id"].as_i64()?,
            text: text.into(),
        })
    }
}

/// As the settings are now, so that taking somebody off the list needs no restart.
fn senders(service: &Service) -> Result<Senders> {
    let settings: Settings = service.engine().config.section("channels.telegram")?;
    Ok(if settings.enabled == Some(false) { Senders::default() } else { settings.allow_from })
}

fn explain_conflict(failure: Failure) -> Failure {
    if failure.message.contains("Conflict") {
        return failure.help("only one program can read a bot's messages: use a bot of its own, or pass `--no-chat`");
    }
    failure
}
