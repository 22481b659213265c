//! A step's memory, kept in the store with its secrets hidden.

use futures_util::future::BoxFuture;
use serde_json::{Map, Value as Json};

use super::attempt::Attempt;
use super::outgrown;
use crate::failure::Result;
use crate::steps::memory::{Listing, Memory};
use crate::store::{Comparison, Holder, ItemId, Key, MemoryName, Offer, Offered, Reserved, StepRecord, Watched};
use crate::web::with_other_scheme;

const LONGEST_LABEL: usize = 500;

impl Attempt {
    pub(super) fn memory_name(&self, step: &str, scope: &str) -> MemoryName {
        let (flow, node) = (self.task.frame.flow.plan.name.clone(), &self.task.node);
        let written = &node.written[node.kind_name()]["scope"];
        MemoryName {
            flow,
            step: step.to_owned(),
            kind: node.kind_name(),
            scope: Key::of(scope),
            written_scope: (!step.is_empty()).then(|| Key::of(&written.to_string())),
            label: self.label(scope),
        }
    }

    /// `is_only_item` if the step finds one item at most.
    fn holder(&self, is_only_item: bool) -> Result<Holder> {
        let (execution, task) = (&self.execution, &self.task);
        Ok(Holder {
            run: execution.run.seq,
            flow: execution.run.flow.clone(),
            step: task.frame.key.clone(),
            place: task.place(),
            origin: task
                .origin(is_only_item)
                .map(|(origin, context)| execution.seal_origin(&origin, context))
                .transpose()?,
            wanted: task.wanted().clone(),
            now: execution.clock.millis(),
        })
    }

    pub(super) fn label(&self, text: &str) -> String {
        let text = self.execution.secrets.mask(text);
        text[..text.floor_char_boundary(LONGEST_LABEL)].to_owned()
    }

    fn feed_key(&self, url: &str) -> Key {
        Key::of(&format!("{}\n{url}", self.task.frame.flow.plan.name))
    }

    fn hand_out(&self, items: impl IntoIterator<Item = ItemId>, rows: Vec<StepRecord>) -> Result<()> {
        let entries = self.execution.entries(rows)?;
        let tally = &mut self.state.lock().tally;
        tally.created.extend(items);
        tally.entries.extend(entries);
        Ok(())
    }
}

/// The order of a map's keys makes no difference.
fn hash(value: &impl serde::Serialize) -> i64 {
    let mut value = serde_json::json!(value);
    value.sort_all_objects();
    xxhash_rust::xxh3::xxh3_64(value.to_string().as_bytes()).cast_signed()
}

impl Memory for Attempt {
    fn reserve(&self, listing: Listing) -> BoxFuture<'_, Result<Vec<Json>>> {
        Box::pin(async move {
            let execution = self.execution.clone();
            let (has_listed, mut listed) = (listing.items.is_some(), listing.items.unwrap_or_default());
            let offered = |(key, item): &(String, Json)| {
                let twin = with_other_scheme(key).as_deref().map(Key::of);
                let values = || listing.watch.iter().map(|field| (listing.field_of)(item, field)).collect::<Vec<_>>();
                let watched = (!listing.watch.is_empty())
                    .then(|| Watched { fields: hash(&listing.watch), values: hash(&values()) });
                Ok(Offered { key: Key::of(key), label: self.label(key), twin, watched, value: execution.seal(item)? })
            };
            let offer = Offer {
                items: listed.iter().map(offered).collect::<Result<_>>()?,
                has_listed,
                key_field: listing.key_field,
                limit: listing.limit.unwrap_or(usize::MAX),
                is_listed_once: self.task.is_for_items(),
                skip_first_run: listing.skip_first_run,
                keep_ms: listing.keep.as_millis() as i64,
                give_up_ms: listing.give_up.as_millis() as i64,
            };
            let key_of = move |sealed: &str, field: &str| {
                Some(Key::of(&(listing.key_of)(&execution.open(sealed).ok()?, field)?))
            };
            let name = self.memory_name(&self.task.node.key, &listing.scope);
            let handout =
                self.execution.store.reserve(name, self.holder(listed.len() == 1)?, offer, Box::new(key_of)).await?;
            self.hand_out(handout.items.iter().map(Reserved::id), handout.rows)?;
            self.state.lock().tally.held_back.extend(handout.held_back);
            let value = |reserved| match reserved {
                Reserved::Listed(_, position) => Ok(listed[position].1.take()),
                Reserved::Stored(_, sealed) => self.execution.open(&sealed),
            };
            handout.items.into_iter().map(value).collect()
        })
    }

    fn compare(&self, scope: String, value: Json) -> BoxFuture<'_, Result<(Option<Json>, Json)>> {
        Box::pin(async move {
            let (execution, sealed, compared) = (self.execution.clone(), self.execution.seal(&value)?, value.clone());
            let is_same = move |before: &str| Ok(outgrown::is_same(&execution.open(before)?, &compared));
            let name = self.memory_name(&self.task.node.key, &scope);
            let Comparison { before, after, change } =
                self.execution.store.compare(name, self.holder(true)?, sealed, is_same).await?;
            change.map(|(item, rows)| self.hand_out([item], rows)).transpose()?;
            let open = |sealed: Option<String>| sealed.map(|sealed| self.execution.open(&sealed)).transpose();
            Ok((open(before)?, open(after)?.unwrap_or(value)))
        })
    }

    fn remember(&self, values: Map<String, Json>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let (name, values) = (self.memory_name("", ""), self.execution.seal(&Json::from(values))?);
            let holder = Holder { step: self.task.record.key.clone(), ..self.holder(false)? };
            let proposal = self.execution.store.remember(name, holder, values, self.task.cursor()).await?;
            self.hand_out([proposal], Vec::new())
        })
    }

    fn feed_entries(&self, address: String) -> BoxFuture<'_, Result<Option<String>>> {
        Box::pin(async move {
            let sealed = self.execution.store.feed_entries(Key::of(&address)).await?;
            Ok(sealed
                .map(|sealed| self.execution.open(&sealed))
                .transpose()?
                .and_then(|entries| entries.as_str().map(Into::into)))
        })
    }

    fn save_feed_entries(&self, address: String, entries: String) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.execution.store.save_feed_entries(Key::of(&address), self.execution.seal(&entries)?).await
        })
    }

    fn feed_copy(&self, url: &str) -> BoxFuture<'_, Result<Json>> {
        let (execution, feed) = (&self.execution, self.feed_key(url));
        Box::pin(async move {
            let sealed = execution.store.feed_copy(feed, execution.clock.millis()).await?;
            sealed.map_or(Ok(Json::Null), |sealed| execution.open(&sealed))
        })
    }

    fn save_feed_copy(&self, url: &str, entries: Json) -> BoxFuture<'_, Result<()>> {
        let (execution, feed) = (&self.execution, self.feed_key(url));
        Box::pin(async move {
            let (hash, sealed) = (hash(&entries), execution.seal(&entries)?);
            execution.store.save_feed_copy(feed, hash, sealed, execution.clock.millis()).await
        })
    }
}
