//! Handing out the items of `dedupe`: the unfinished ones first, then what is new.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::quota::{self, MOST_HELD_BACK, Quota};
use super::records::AsJson;
use super::stories::{self, Repeat, Stories};
use super::updates::{self, Watched};
use super::{Attempted, Connection, Durability, ItemId, Items, Key, MemoryName, Row, RunSeq, StepRecord, Store};
use super::{execute, insert, ledger, memories, restored, row, rows, value};
use crate::failure::{Failure, Result};
use crate::platform::shell_quote;
use crate::stories::Story;

/// About what a seen item takes in the file, with its index.
const ROW_BYTES: usize = 120;
/// What a person has been shown, and what may have gone out, is not changed by a later edit at the source.
pub(super) const FREEZES: &str = "(purpose = 'approval' OR status IN ('sent', 'in_doubt'))";

/// The step of a run that items are held for.
#[derive(Debug, Clone)]
pub struct Holder {
    pub run: RunSeq,
    /// The run's flow, which may be the caller of the step's.
    pub flow: String,
    pub step: String,
    /// The keys of the loop elements around the step.
    pub place: String,
    /// What new items come with, if a later run can give them that again.
    pub origin: Option<SealedOrigin>,
    pub wanted: Arc<Wanted>,
    pub now: i64,
}

#[derive(Debug, Clone)]
pub struct SealedOrigin {
    pub id: i64,
    pub context: i64,
    pub value: String,
}

/// Which items the steps of one pass through a flow are to hand out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Wanted {
    pub takes_new: bool,
    /// The unfinished ones, by memory, in the order of their turns.
    pub again: HashMap<i64, Vec<ItemId>>,
    /// Those that the run holds, and is done with.
    pub dealt_with: Items,
    /// If it is set, the step gives these of the items that it holds, and takes no others.
    pub only: Option<Items>,
}

/// What a source lists now.
pub struct Offer {
    pub items: Vec<Offered>,
    /// The source gave a list, if only an empty one.
    pub has_listed: bool,
    /// The `key` option.
    pub key_field: String,
    pub limit: usize,
    /// With `per`, the limit holds for a period, across runs.
    pub quota: Option<Quota>,
    /// With `similar`, how long a title is compared with new ones.
    pub recent_ms: Option<i64>,
    /// The list was made from other items, which will not bring it again.
    pub is_listed_once: bool,
    pub skip_first_run: bool,
    /// The keys come from a `scrape` that was mended in this run.
    pub is_mended: bool,
    pub keep_ms: i64,
    pub give_up_ms: i64,
}

pub struct Offered {
    pub key: Key,
    /// The key for people to read.
    pub label: String,
    /// The key that it has if its address is written with the other one of `http` and `https`.
    pub twin: Option<Key>,
    /// It is from the first poll of one feed among several, which is that feed's first run.
    pub is_backlog: bool,
    pub watched: Option<Watched>,
    pub story: Option<Box<Story>>,
    /// Sealed JSON.
    pub value: String,
}

/// The key that a sealed item has under a `key` option.
pub type KeyOf = dyn Fn(&str, &str) -> Option<Key> + Send;

#[derive(Debug, Default)]
pub struct Handout {
    pub items: Vec<Reserved>,
    /// What the ledger has of them.
    pub rows: Vec<StepRecord>,
    /// Unfinished items for which `limit` left no room.
    pub held_back: Vec<ItemId>,
    /// How many items wait for a place in the quota, and in how many milliseconds one is free.
    pub queued: usize,
    pub next_place_in: Option<i64>,
    /// How many new items were not stored, because too many wait already.
    pub turned_away: usize,
    pub repeats: Vec<Repeat>,
}

#[derive(Debug)]
pub enum Reserved {
    /// The item at this position in the offer.
    Listed(ItemId, usize),
    /// One that goes on as it was, as sealed JSON.
    Stored(ItemId, String),
}

/// An item that is not seen.
struct Open {
    id: ItemId,
    key: Key,
    value: String,
    is_held: bool,
    is_begun: bool,
    has_failed: bool,
    is_in_place: bool,
}

impl Store {
    /// Reserves the items that `holder` wants. A step that asks again, after a crash or a retry, gets what it holds.
    pub async fn reserve(&self, name: MemoryName, holder: Holder, offer: Offer, key_of: Box<KeyOf>) -> Result<Handout> {
        let bytes = offer.items.len() * ROW_BYTES;
        self.write(Durability::Committed, move |db| {
            db.with_cache_for(bytes, || reserve(db, &name, &holder, &offer, &key_of))
        })
        .await
    }
}

impl Holder {
    /// Saves its origin, and gives the id.
    pub(super) fn save_origin(&self, db: &Connection) -> Attempted<Option<i64>> {
        self.origin.as_ref().map(|origin| origin.save(db)).transpose()
    }

    /// The unfinished items of a memory that it may take, in order.
    pub(super) fn candidates(&self, db: &Connection, memory: i64) -> Attempted<Vec<ItemId>> {
        let sql = "SELECT id FROM items INDEXED BY items_held WHERE run = ? AND state <> 'seen' AND state = 'reserved' AND memory = ? AND step = ? ORDER BY failed_at NULLS FIRST, id";
        let mut ids: Vec<ItemId> = rows(db, sql, params![self.run, memory, self.step], |row| row.get(0))?;
        let again = self.wanted.again.get(&memory).map_or(&[][..], Vec::as_slice);
        match &self.wanted.only {
            Some(only) => ids.retain(|id| only.binary_search(id).is_ok()),
            None => {
                let named: HashSet<&ItemId> = again.iter().collect();
                ids.retain(|id| self.wanted.takes_new && !named.contains(id));
                ids.splice(..0, again.iter().copied());
                ids.retain(|id| self.wanted.dealt_with.binary_search(id).is_err());
            }
        }
        Ok(ids)
    }

    pub(super) fn take(&self, db: &Connection, item: ItemId) -> Attempted<()> {
        execute(
            db,
            "UPDATE items SET state = 'reserved', run = ?, step = ? WHERE id = ?",
            params![self.run, self.step, item],
        )
        .map(drop)
    }
}

impl SealedOrigin {
    pub(super) fn save(&self, db: &Connection) -> Attempted<i64> {
        execute(
            db,
            "INSERT INTO origins VALUES (?, ?, ?) ON CONFLICT (id) DO NOTHING",
            params![self.id, self.context, self.value],
        )?;
        Ok(self.id)
    }
}

fn reserve(db: &Connection, name: &MemoryName, holder: &Holder, offer: &Offer, key_of: &KeyOf) -> Attempted<Handout> {
    let takes_new = holder.wanted.takes_new && holder.wanted.only.is_none() && offer.has_listed;
    let Some((memory, is_first_run)) = memories::find(db, name, takes_new)? else { return Ok(Handout::default()) };
    execute(db, "UPDATE memories SET give_up = ?2 WHERE id = ?1 AND give_up <> ?2", [memory, offer.give_up_ms])?;
    let (fields, starts_over) = key_fields(db, memory, name, offer, key_of)?;
    let had_quota = quota::save(db, memory, offer.quota)?;
    let Unknown { mut new, mut seen } =
        if takes_new { note_listing(db, memory, holder, offer, &fields, key_of)? } else { Unknown::default() };
    if offer.is_mended && new.len() == offer.items.len() && new.len() > 1 && !is_first_run && !starts_over {
        return Err(all_new_after_mending(name, new.len()).into());
    }
    if !new.is_empty() {
        super::watched::note_new_item(db, holder.run, holder.now)?;
    }
    let origin = if new.is_empty() { None } else { holder.save_origin(db)? };
    let add = |position: usize, state: &str| {
        let Offered { key, label, value, watched, .. } = &offer.items[position];
        let sql = "INSERT INTO items (memory, key, state, run, step, listed_at, label, value, flow, origin, place, key_field, watched_fields, watched_values) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let (value, flow) = (state != "seen").then_some((value, &holder.flow)).unzip();
        insert(
            db,
            sql,
            params![
                memory,
                key,
                state,
                holder.run,
                holder.step,
                holder.now,
                label,
                value,
                flow,
                origin,
                holder.place,
                fields.len() as i64 - 1,
                watched.map(|watched| watched.fields),
                watched.map(|watched| watched.values)
            ],
        )
    };
    if (is_first_run && offer.skip_first_run) || (starts_over && !new.is_empty()) {
        seen.append(&mut new);
    } else if offer.skip_first_run {
        seen.extend(new.extract_if(.., |position| offer.items[*position].is_backlog));
    }
    seen.into_iter().try_for_each(|position| add(position, "seen").map(drop))?;
    let stories = offer.recent_ms.filter(|_| takes_new).map(|recent| Stories::open(db, memory, holder.now, recent));
    let stories = stories.transpose()?;
    if let Some(stories) = &stories {
        offer.items.iter().try_for_each(|item| stories.note(item))?;
    }
    if starts_over && takes_new && !offer.items.is_empty() {
        execute(db, "UPDATE memories SET starts_over = FALSE WHERE id = ?", [memory])?;
    }

    let mut candidates = holder.candidates(db, memory)?;
    if had_quota && holder.wanted.takes_new && holder.wanted.only.is_none() {
        candidates.extend(quota::release_to(db, memory, holder)?);
    }
    let open = open_items(db, candidates, holder)?;
    let positions: HashMap<Key, usize> = offer
        .items
        .iter()
        .filter(|_| !open.is_empty())
        .enumerate()
        .map(|(position, item)| (item.key, position))
        .collect();
    let mut ids: Vec<ItemId> = open.iter().map(|item| item.id).collect();
    ids.sort_unstable();
    let frozen = ledger::having(db, &ids, FREEZES)?;
    let taken = count_taken(db, memory, holder)?;
    let taken_by_others = offer.quota.map_or(Ok(0), |quota| quota.taken_by_others(db, memory, holder))?;
    let mut room = offer.limit.saturating_sub(taken + taken_by_others);
    let take_place = |item| offer.quota.map_or(Ok(()), |_| quota::take_place(db, item, holder.now));

    let mut handout = Handout::default();
    let hand_out = |item: Open, handout: &mut Handout, room: &mut usize| {
        let listed = positions.get(&item.key).copied();
        let counts = !item.is_held && !item.is_begun;
        if !item.is_in_place && listed.is_none() {
            return Attempted::Ok(());
        } else if counts && *room == 0 {
            handout.held_back.push(item.id);
            return offer.quota.map_or(Ok(()), |_| quota::put_off(db, item.id, holder.now));
        } else if counts {
            *room -= 1;
            take_place(item.id)?;
        }
        holder.take(db, item.id)?;
        handout.items.push(match listed.filter(|_| !frozen.contains(&item.id)) {
            Some(position) => Reserved::Listed(item.id, position),
            None => Reserved::Stored(item.id, item.value),
        });
        Ok(())
    };
    // An item that has failed goes behind those not yet tried, so that a bad one blocks nothing.
    // A digest's failure is that of no item in particular, and changes no order.
    let failed_in = |subjects| ledger::having(db, &ids, &format!("status = 'failed' AND subject {subjects}"));
    let (in_digest, alone) = (failed_in("< 0")?, failed_in("> 0")?);
    let is_suspect = |item: &Open| item.has_failed && (alone.contains(&item.id) || !in_digest.contains(&item.id));
    let (failed, mut untried): (Vec<_>, Vec<_>) = open.into_iter().partition(is_suspect);
    untried.sort_by_key(|item| item.id);
    untried.into_iter().try_for_each(|item| hand_out(item, &mut handout, &mut room))?;
    // A run takes on as many new items during an outage as it would without one, so the source may drop them.
    let is_asking_again = holder.wanted.again.is_empty() && taken > 0;
    if offer.quota.is_some() && takes_new {
        handout.queued = quota::count_held_back(db, memory, &holder.flow)?;
    }
    // After a restore, those past the limit are stored too, or a later run would take them for new.
    let keeps_all = offer.is_listed_once || (!new.is_empty() && restored::is_behind(db, memory, holder.run)?);
    let mut may_store = match offer.quota {
        _ if keeps_all => usize::MAX,
        Some(_) if handout.queued == 0 => room.saturating_add(MOST_HELD_BACK),
        Some(_) => MOST_HELD_BACK.saturating_sub(handout.queued),
        None if is_asking_again => room,
        None => offer.limit,
    };
    for position in new {
        let item = &offer.items[position];
        if let Some((stories, story)) = stories.as_ref().zip(item.story.as_deref())
            && let Some(repeat) = stories.find(position, story)?
        {
            stories.note_repeat(add(position, "seen")?, story, &repeat)?;
            handout.repeats.push(repeat);
            continue;
        } else if may_store == 0 {
            handout.turned_away += usize::from(offer.quota.is_some());
            continue;
        }
        may_store -= 1;
        if room > 0 && handout.queued == 0 {
            let id = add(position, "reserved")?;
            take_place(id)?;
            handout.items.push(Reserved::Listed(id, position));
            room -= 1;
        } else {
            add(position, if offer.quota.is_some() { "held_back" } else { "unfinished" })?;
            handout.queued += usize::from(offer.quota.is_some());
        }
        stories.iter().try_for_each(|stories| stories.note(item))?;
    }
    failed.into_iter().try_for_each(|item| hand_out(item, &mut handout, &mut room))?;
    if let Some(quota) = offer.quota.filter(|_| handout.queued > 0) {
        handout.next_place_in = quota.next_free_in(db, memory, holder.now)?;
    }
    if takes_new && !offer.items.is_empty() {
        restored::catch_up(db, memory, holder.run)?;
    }

    let returning = handout.items.iter().map(Reserved::id).filter(|id| ids.binary_search(id).is_ok());
    handout.rows = ledger::reopen(db, &returning.collect::<Vec<_>>())?;
    Ok(handout)
}

impl Reserved {
    pub fn id(&self) -> ItemId {
        let (Self::Listed(id, _) | Self::Stored(id, _)) = self;
        *id
    }
}

/// How much of its `limit` the step has used in this run. An item that has only failed again has used none.
fn count_taken(db: &Connection, memory: i64, holder: &Holder) -> Attempted<usize> {
    let sql = "SELECT id, failed_at IS NOT NULL FROM items INDEXED BY items_held WHERE run = ? AND state <> 'seen' \
               AND state = 'reserved' AND memory = ? AND step = ? AND NOT is_begun ORDER BY id";
    let held: Vec<(ItemId, bool)> =
        rows(db, sql, params![holder.run, memory, holder.step], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let is_retried =
        |(item, has_failed): &&(ItemId, bool)| *has_failed && holder.wanted.dealt_with.binary_search(item).is_ok();
    let retried: Vec<ItemId> = held.iter().filter(is_retried).map(|(item, _)| *item).collect();
    let sent = ledger::having(db, &retried, ledger::DELIVERED)?;
    Ok(held.len() - retried.iter().filter(|item| !sent.contains(item)).count())
}

fn open_items(db: &Connection, candidates: Vec<ItemId>, holder: &Holder) -> Attempted<Vec<Open>> {
    let sql = "SELECT id, key, value, state = 'reserved', is_begun, failed_at IS NOT NULL, place IN ('', ?2) FROM items \
               WHERE id = ?1 AND (state = 'unfinished' OR (state = 'reserved' AND run = ?3 AND step = ?4))";
    let open = |row: &Row<'_>| {
        Ok(Open {
            id: row.get(0)?,
            key: row.get(1)?,
            value: row.get(2)?,
            is_held: row.get(3)?,
            is_begun: row.get(4)?,
            has_failed: row.get(5)?,
            is_in_place: row.get(6)?,
        })
    };
    let find = |id| row(db, sql, params![id, holder.place, holder.run, holder.step], open).transpose();
    candidates.into_iter().filter_map(find).collect()
}

/// A redesign may have given old items new addresses or titles.
fn all_new_after_mending(name: &MemoryName, count: usize) -> Failure {
    let step = shell_quote(&format!("{}/{}", name.flow, name.step));
    Failure::lasting(format!("the page has been redesigned, and none of its {count} items has a known key")).help(format!(
        "if they are all new:\nopenclaw flow mend FILE --write\nif they are old ones under new keys:\nopenclaw state rekey {step}"
    ))
}

/// Each `key` option that the memory has had, the present one last, and whether `state rekey` has been given.
fn key_fields(
    db: &Connection,
    memory: i64,
    name: &MemoryName,
    offer: &Offer,
    key_of: &KeyOf,
) -> Attempted<(Vec<String>, bool)> {
    let read = |row: &Row<'_>| Ok((row.get::<_, Option<AsJson<Vec<String>>>>(0)?, row.get::<_, bool>(1)?));
    let (fields, starts_over) =
        row(db, "SELECT key_fields, starts_over FROM memories WHERE id = ?", [memory], read)?.unwrap_or_default();
    let mut fields = fields.map(|fields| fields.0).unwrap_or_default();
    match fields.last() {
        Some(last) if *last == offer.key_field => return Ok((fields, starts_over)),
        // With no item to try the old key on, the change waits for the next listing.
        Some(_) if offer.items.is_empty() => return Ok((fields, starts_over)),
        Some(last) if !starts_over && offer.items.iter().all(|item| key_of(&item.value, last).is_none()) => {
            let message = format!(
                "`key` was `{last}`, which the items no longer have, so those that were sent cannot be told from new ones"
            );
            let command = format!("openclaw state rekey {}", shell_quote(&format!("{}/{}", name.flow, name.step)));
            return Err(Failure::usage(message)
                .help(format!("count all that the source lists now as seen:\n{command}"))
                .into());
        }
        _ => fields.push(offer.key_field.clone()),
    }
    execute(db, "UPDATE memories SET key_fields = ? WHERE id = ?", params![AsJson(&fields), memory])?;
    Ok((fields, starts_over))
}

/// The positions of the listed items whose keys are not in the memory.
#[derive(Default)]
struct Unknown {
    new: Vec<usize>,
    /// Under an earlier `key` they were one with another item, and either may be the one that was sent.
    seen: Vec<usize>,
}

/// Notes that the known keys are still listed, drops those that have not been for too long, and
/// gives the positions of the unknown ones.
fn note_listing(
    db: &Connection,
    memory: i64,
    holder: &Holder,
    offer: &Offer,
    fields: &[String],
    key_of: &KeyOf,
) -> Attempted<Unknown> {
    // Ages are kept to within a hundredth, so that a frequent poll of a long list writes nothing.
    let (now, slack) = (holder.now, offer.keep_ms / 100);
    let find = "SELECT id, listed_at, state <> 'seen' AND (value <> ?3 OR origin <> ?4) FROM items WHERE memory = ?1 AND key = ?2";
    let origin = holder.origin.as_ref().map(|origin| origin.id);
    let mut by_key: Vec<usize> = (0..offer.items.len()).collect();
    by_key.sort_unstable_by_key(|position| offer.items[*position].key);
    let mut unknown = Vec::new();
    for position in by_key.iter().copied() {
        let item = &offer.items[position];
        let known =
            |row: &Row<'_>| Ok((row.get::<_, ItemId>(0)?, row.get::<_, i64>(1)?, row.get::<_, Option<bool>>(2)?));
        let Some((id, listed_at, has_changed)) = row(db, find, params![memory, item.key, item.value, origin], known)?
        else {
            unknown.push(position);
            continue;
        };
        if now - listed_at > slack {
            execute(
                db,
                "UPDATE items SET found_at = coalesce(found_at, listed_at), listed_at = ? WHERE id = ?",
                [now, id],
            )?;
        }
        updates::note(db, id, holder, item)?;
        if has_changed == Some(true) && ledger::having(db, &[id], FREEZES)?.is_empty() {
            let sql = "UPDATE items SET value = ?, origin = ?, place = ? WHERE id = ? AND cohort IS NULL AND (state <> 'reserved' OR run = ?)";
            execute(db, sql, params![item.value, holder.save_origin(db)?, holder.place, id, holder.run])?;
        }
    }
    unknown.sort_unstable();

    // An item that is known under another key takes that row over, unless the source still lists that key as well.
    let is_listed = |key: &Key| by_key.binary_search_by_key(key, |position| offer.items[*position].key).is_ok();
    let has_keys =
        !unknown.is_empty() && value::<bool>(db, "SELECT 1 FROM items WHERE memory = ? LIMIT 1", [memory])?.is_some();
    let present = fields.len() - 1;
    let (mut found, mut taken_over) = (Unknown::default(), HashSet::new());
    for position in unknown {
        let item = &offer.items[position];
        let former =
            fields[..present].iter().enumerate().filter_map(|(field, name)| Some((field, key_of(&item.value, name)?)));
        let others = item
            .twin
            .map(|twin| (present, twin))
            .into_iter()
            .chain(former)
            .filter(|(_, key)| has_keys && !is_listed(key));
        let sql = "UPDATE items SET key = ?, label = ?, key_field = ?, found_at = coalesce(found_at, listed_at), listed_at = ? \
                   WHERE memory = ? AND key = ? AND key_field = ? RETURNING id";
        let mut list = Some(&mut found.new);
        for (field, key) in others {
            let values = params![item.key, item.label, present as i64, now, memory, key, field as i64];
            if let Some(id) = value::<ItemId>(db, sql, values)? {
                super::item_search::note_changes(db, &[id])?;
                taken_over.insert((field, key));
                list = None;
                break;
            } else if taken_over.contains(&(field, key)) {
                list = Some(&mut found.seen);
            }
        }
        if let Some(list) = list {
            list.push(position);
        }
    }

    // An empty list is more often an outage than the truth, and expires nothing.
    let swept_at: i64 = value(db, "SELECT swept_at FROM memories WHERE id = ?", [memory])?.unwrap_or_default();
    if !offer.items.is_empty() && now - swept_at > slack {
        ledger::delete_items(
            db,
            "memory = ? AND state = 'seen' AND listed_at < ?",
            [memory, now - offer.keep_ms - slack],
        )?;
        stories::delete_orphans(db, memory)?;
        execute(db, "UPDATE memories SET swept_at = ? WHERE id = ?", [now, memory])?;
    }
    Ok(found)
}
