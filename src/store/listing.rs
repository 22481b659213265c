//! Telling which of the items that a source lists are known, also after an edit of `key`.

use std::collections::HashSet;

use rusqlite::params;

use super::items::{FREEZES, Holder, KeyOf, Offer};
use super::records::AsJson;
use super::{Attempted, Connection, ItemId, Key, MemoryName, Row};
use super::{ended, execute, item_search, ledger, row, stories, updates, value};
use crate::failure::Failure;
use crate::platform::shell_quote;

/// Each `key` option that the memory has had, the present one last, and whether `state rekey` has been given.
pub(super) fn key_fields(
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
pub(super) struct Unknown {
    pub new: Vec<usize>,
    /// Under an earlier `key` they were one with another item, and either may be the one that was sent.
    pub seen: Vec<usize>,
}

/// Notes that the known keys are still listed, drops those that have not been for too long, and
/// gives the positions of the unknown ones.
pub(super) fn note_listing(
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
        let mut list = Some(&mut found.new);
        for (field, key) in others {
            let sql = "SELECT id, label FROM items WHERE memory = ? AND key = ? AND key_field = ?";
            let read = |row: &Row<'_>| Ok((row.get::<_, ItemId>(0)?, row.get::<_, String>(1)?));
            if let Some((id, label)) = row(db, sql, params![memory, key, field as i64], read)? {
                let sql = "UPDATE items SET key = ?, label = ?, key_field = ?, found_at = coalesce(found_at, listed_at), listed_at = ? \
                           WHERE id = ?";
                execute(db, sql, params![item.key, item.label, present as i64, now, id])?;
                item_search::note_changes(db, &[id])?;
                // The row may have been that of another item with the same former key, which must stay known.
                let sent = if field == present { None } else { ended::kept(db, id)?.value };
                if let Some(own) = sent.and_then(|sent| key_of(&sent, &offer.key_field)).filter(|own| !is_listed(own)) {
                    let sql = "INSERT INTO items (memory, key, state, listed_at, label, key_field) VALUES (?, ?, 'seen', ?, ?, ?) \
                               ON CONFLICT (memory, key) DO NOTHING";
                    execute(db, sql, params![memory, own, now, label, present as i64])?;
                }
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
