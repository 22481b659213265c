//! Making one destination show one post: once, whatever became of earlier tries, and as it now reads.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value as Json, json};

use super::journal::{Sending, Stage, Upload};
use super::{
    Destination, Gallery, Journal, Keeper, Name, Outgoing, Pending, Picture, Plain, Post, Posted, Sought, Version,
};
use crate::clock::Clock;
use crate::duration;
use crate::failure::{Failure, Fault, Result, Trouble};
use crate::web::off_thread;

/// How often one attempt sends something that is harmless to repeat.
const MOST_SENDINGS: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A server notes a key only when it has made the post, so a repeat must not catch up with the first request.
const PAUSE_BEFORE_REPEAT: Duration = Duration::from_secs(2);
/// How long a new post waits for an image whose server is down.
const WAIT_FOR_IMAGE: Duration = Duration::from_hours(1);

pub struct Delivery<'a> {
    pub destination: &'a dyn Destination,
    pub keeper: &'a dyn Keeper,
    pub clock: &'a Clock,
    pub journal: Journal,
    /// Where the destination now leads.
    pub site: String,
    pub post: &'a Post,
    pub body: &'a Plain,
    /// The destination shows only `body` and the image.
    pub is_short: bool,
    /// An item has changed, which is no reason for a new post.
    pub only_edits: bool,
    /// How long a server may take to act on a request whose answer was lost.
    pub settle: Duration,
}

#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Created,
    Updated,
    Unchanged,
    Left,
}

impl Delivery<'_> {
    /// It keeps its own time, since only it knows whether running out leaves a doubt.
    pub async fn run(mut self, time_limit: Duration) -> Result<(Outcome, Option<Posted>)> {
        let late = |_| Err(Failure::passing(format!("timed out after {}", duration::show(time_limit))));
        match tokio::time::timeout(time_limit, self.bring_up_to_date()).await.unwrap_or_else(late) {
            Err(failure) if matches!(self.journal.stage, Stage::Sent(_)) => Err(unsettled(failure)),
            result => result,
        }
    }

    async fn bring_up_to_date(&mut self) -> Result<(Outcome, Option<Posted>)> {
        let is_new = self.journal.posted().is_none();
        if self.only_edits && matches!(self.journal.stage, Stage::Unsent) {
            self.keeper.log("the item has changed, but was never posted here, so there is nothing to edit".into());
            return Ok((Outcome::Left, None));
        }
        // There, the post's id may be that of an unrelated one.
        if !is_new && self.journal.site != self.site {
            self.keeper
                .log(format!("the post was made at {}, so nothing is edited at {}", self.journal.site, self.site));
            return Ok((Outcome::Left, self.journal.posted().cloned()));
        }
        self.journal.image.take_if(|_| self.journal.site != self.site);
        self.journal.site.clone_from(&self.site);
        let (posted, shown) = self.posted().await?;
        let outcome = match shown.content == self.version().content {
            true => Outcome::Unchanged,
            false => self.edit(posted, shown).await?,
        };
        Ok((if is_new { Outcome::Created } else { outcome }, self.journal.posted().cloned()))
    }

    fn version(&self) -> Version {
        let Post { status, image, alt, tags, categories, .. } = self.post.clone();
        let shown = json!([self.body.text, image, alt, (!self.is_short).then_some(self.post)]);
        let content = Some(xxhash_rust::xxh3::xxh3_64(shown.to_string().as_bytes()));
        Version { content, status, image, alt, tags, categories }
    }

    /// The post, which is looked for or made unless it is known.
    async fn posted(&mut self) -> Result<(Posted, Version)> {
        let (mut sendings, mut failure) = (0, None::<Failure>);
        loop {
            let may_repeat = sendings < MOST_SENDINGS && failure.as_ref().is_none_or(is_worth_repeating);
            match self.journal.stage.clone() {
                Stage::Posted(posted, version) => return Ok((posted, version)),
                Stage::Unsent => failure.take().map_or(Ok(()), |failure| Err(failure.not_done()))?,
                Stage::Sent(sending) if may_repeat && self.is_repeat_harmless(&sending) => {
                    if self.destination.repeats().gives_the_first {
                        self.wait_until(sending.last_at, self.settle.min(PAUSE_BEFORE_REPEAT)).await;
                    } else if self.look_for(&sending, Duration::ZERO).await? {
                        continue;
                    }
                }
                Stage::Sent(sending) => {
                    let looked = self.look_for(&sending, self.patience_after(failure.as_ref())).await;
                    if !looked.map_err(|why| with_first_cause(why, failure.as_ref()))? {
                        self.move_to(Stage::Unsent).await?;
                    }
                    continue;
                }
            }
            sendings += 1;
            failure = self.send().await?;
        }
    }

    /// Sends the post. Gives the failure if it may have arrived all the same.
    async fn send(&mut self) -> Result<Option<Failure>> {
        let image = self.image().await?;
        let (now, text, version) = (self.clock.millis(), self.body.text.clone(), self.version());
        let earlier = if let Stage::Sent(sending) = &self.journal.stage { Some(sending.clone()) } else { None };
        let is_repeat = earlier.is_some();
        let mut sending = earlier.unwrap_or(Sending { first_at: now, last_at: now, text, version: version.clone() });
        // Nobody knows which of two different sendings has made the post.
        sending.version.content.take_if(|content| Some(*content) != version.content);
        sending.last_at = now;
        self.move_to(Stage::Sent(sending.clone())).await?;
        self.keeper.commit().await?;
        let outgoing = self.outgoing(image.as_ref());
        match self.destination.create(&outgoing).await {
            Ok(posted) => self.move_to(Stage::Posted(posted, sending.version)).await.map(|()| None),
            Err(failure) if failure.not_done && !is_repeat => self.move_to(Stage::Unsent).await.and(Err(failure)),
            Err(failure) if failure.is_ordinary() => {
                // A request that has timed out may have reached the application only just now.
                self.move_to(Stage::Sent(Sending { last_at: self.clock.millis(), ..sending })).await?;
                Ok(Some(failure))
            }
            Err(stop) => Err(stop),
        }
    }

    fn is_repeat_harmless(&self, sending: &Sending) -> bool {
        self.since(sending.first_at) < self.destination.repeats().ignored_for
    }

    /// Whether the post is there, or turns up within `patience` of its last sending.
    async fn look_for(&mut self, sending: &Sending, patience: Duration) -> Result<bool> {
        let sought = Sought { name: &self.journal.name, text: &sending.text, sent_at: sending.first_at };
        let found = self.watch(sending.last_at, patience, || Some(self.destination.find(&sought))).await?;
        let Some(posted) = found else { return Ok(false) };
        self.keeper.log("the answer was lost, but the post is there".into());
        self.move_to(Stage::Posted(posted, sending.version.clone())).await.map(|()| true)
    }

    async fn edit(&mut self, posted: Posted, before: Version) -> Result<Outcome> {
        let Some(editor) = self.destination.editor() else {
            self.keeper.log("the post has changed, but it cannot be edited there, so it is left as it is".into());
            return Ok(Outcome::Left);
        };
        let image = self.image().await?;
        self.move_to(Stage::Posted(posted.clone(), Version { content: None, ..before.clone() })).await?;
        self.keeper.commit().await?;
        let outgoing = self.outgoing(image.as_ref());
        let Some(edited) = editor.edit(&posted, &before, &outgoing).await? else {
            self.keeper.log("the post has been deleted there, so it is not edited".into());
            return Ok(Outcome::Left);
        };
        self.move_to(Stage::Posted(edited, self.version())).await.map(|()| Outcome::Updated)
    }

    /// What the destination calls the post's image, which is uploaded unless it is there.
    async fn image(&mut self) -> Result<Option<Json>> {
        let Some((source, gallery)) = self.post.image.as_ref().zip(self.destination.gallery()) else {
            self.journal.image = None;
            return Ok(None);
        };
        self.journal.image.take_if(|upload| upload.source != *source);
        if let Some(uploaded) = self.earlier_upload(gallery, self.settle).await? {
            return Ok(Some(uploaded));
        }
        let Some(picture) = self.picture(source, gallery).await? else { return Ok(None) };
        let mut sendings = 0;
        loop {
            let name = Name::new(self.clock.millis());
            let upload = Upload { source: source.clone(), name: name.clone(), uploaded: None, is_shown: false };
            self.journal.image = Some(upload);
            self.keeper.save(&self.journal).await?;
            self.keeper.commit().await?;
            let failure = match gallery.upload(&picture, &name, &self.post.alt).await {
                Ok(uploaded) => return self.keep_upload(Some(uploaded)).await,
                Err(failure) => failure.within("uploading the image"),
            };
            if failure.not_done {
                return self.keep_upload(None).await.and(Err(failure));
            } else if let Some(found) = self.earlier_upload(gallery, self.patience_after(Some(&failure))).await? {
                return Ok(Some(found));
            }
            sendings += 1;
            if sendings == MOST_SENDINGS || !is_worth_repeating(&failure) {
                return Err(failure);
            }
        }
    }

    async fn earlier_upload(&mut self, gallery: &dyn Gallery, patience: Duration) -> Result<Option<Json>> {
        let Some(Upload { name, uploaded, is_shown, .. }) = self.journal.image.clone() else { return Ok(None) };
        if uploaded.is_some() {
            return Ok(uploaded.filter(|_| is_shown || self.since(name.chosen_at) < gallery.keeps_unused_for()));
        }
        let sought = Sought { name: &name, text: "", sent_at: name.chosen_at };
        let found = self.watch(name.chosen_at, patience, || gallery.find_upload(&sought)).await;
        self.keep_upload(found.map_err(|failure| failure.within("looking for the image"))?).await
    }

    async fn keep_upload(&mut self, uploaded: Option<Json>) -> Result<Option<Json>> {
        let upload = self.journal.image.take().filter(|_| uploaded.is_some());
        self.journal.image = upload.map(|upload| Upload { uploaded: uploaded.clone(), ..upload });
        self.keeper.save(&self.journal).await.map(|()| uploaded)
    }

    /// None for an image that cannot be had, since a dead link must not cost the post.
    async fn picture(&self, source: &str, gallery: &dyn Gallery) -> Result<Option<Picture>> {
        let limits = gallery.limits();
        let can_wait = self.journal.posted().is_some() || self.since(self.journal.name.chosen_at) < WAIT_FOR_IMAGE;
        let picture = match self.keeper.download(source).await {
            Ok(bytes) => off_thread(move || Picture::within(limits, bytes)).await,
            Err(failure) => Err(failure),
        };
        match picture {
            Ok(picture) => Ok(Some(picture)),
            Err(failure) if failure.fault == Fault::Passing && can_wait => {
                self.keeper.save(&self.journal).await?;
                // The trouble is not the destination's.
                Err(Failure::passing(format!("getting the image: {failure}")).not_done())
            }
            Err(failure) => {
                self.keeper.log(format!("the post goes without its image {source}: {failure}"));
                Ok(None)
            }
        }
    }

    /// Searches until there is a find, or until a search that began `patience` after `sent_at` has none.
    async fn watch<'s, T>(
        &self,
        sent_at: i64,
        patience: Duration,
        search: impl Fn() -> Option<Pending<'s, Option<T>>>,
    ) -> Result<Option<T>> {
        let deadline = tokio::time::Instant::now() + patience.saturating_sub(self.since(sent_at));
        let mut pause = FIRST_PAUSE;
        loop {
            let left = deadline.saturating_duration_since(tokio::time::Instant::now());
            let Some(search) = search() else { return Ok(None) };
            let found = search.await?;
            if found.is_some() || left.is_zero() {
                return Ok(found);
            } else if pause == FIRST_PAUSE {
                self.keeper
                    .log(format!("what was sent is not there yet; looking for another {}", duration::show(left)));
            }
            tokio::time::sleep_until(deadline.min(tokio::time::Instant::now() + pause)).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// A server that has itself answered with an error is no longer at work on the request.
    fn patience_after(&self, failure: Option<&Failure>) -> Duration {
        let has_answered = failure.is_some_and(|failure| !failure.not_done && !was_unanswered(failure));
        if has_answered { Duration::ZERO } else { self.settle }
    }

    async fn wait_until(&self, from: i64, length: Duration) {
        tokio::time::sleep(length.saturating_sub(self.since(from))).await;
    }

    fn since(&self, time: i64) -> Duration {
        Duration::from_millis((self.clock.millis() - time).max(0).cast_unsigned())
    }

    fn outgoing<'s>(&'s self, image: Option<&'s Json>) -> Outgoing<'s> {
        Outgoing { post: self.post, body: self.body, name: &self.journal.name, image }
    }

    async fn move_to(&mut self, stage: Stage) -> Result<()> {
        if let (Stage::Posted(_, version), Some(upload)) = (&stage, &mut self.journal.image) {
            upload.is_shown |= version.image.as_ref() == Some(&upload.source);
        }
        self.journal.stage = stage;
        self.keeper.save(&self.journal).await
    }
}

/// Whether the request got no answer, or only a gateway's.
fn was_unanswered(failure: &Failure) -> bool {
    failure.fault == Fault::Passing && !failure.not_done && failure.retry_after != Some(super::api::ANSWERED)
}

fn is_worth_repeating(failure: &Failure) -> bool {
    was_unanswered(failure) && failure.retry_after.is_none()
}

fn with_first_cause(mut lookup: Failure, first: Option<&Failure>) -> Failure {
    lookup = lookup.within("looking for the post");
    if let Some(first) = first {
        lookup.message = format!("{first}\n{lookup}");
    }
    lookup
}

fn unsettled(failure: Failure) -> Failure {
    if !failure.is_ordinary() {
        return failure;
    }
    failure.caused_by(Trouble::Unsettled).help("the next try looks for the post before it sends anything")
}
