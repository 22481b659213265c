//! From format 1 to format 2. There, what was done for an unfinished item stood in the records of the run that
//! owed it. Here it stands in the ledger.

use std::collections::{BTreeMap, HashSet};

use rusqlite::params;
use serde_json::{Map, Value as Json, json};

use super::backlog::{cursor_key, cursor_memory};
use super::items::SealedOrigin;
use super::outline::{self, Known};
use super::records::AsJson;
use super::{
    Attempted, Connection, Effect, ItemId, LedgerRow, Purpose, Row, RunSeq, StepOutline, StepRecord, StepStatus,
};
use super::{execute, fate, insert, ledger, memories, row, rows, steps, value};
use crate::failure::Failure;

/// Each loop that may or may not be over items doubles the rows of a step inside it.
const MOST_UNCLEAR_LOOPS: usize = 4;

pub(super) fn fill_ledger(db: &Connection) -> Attempted<()> {
    for table in ["steps", "runs"] {
        split_doubt_messages(db, table)?;
    }
    let sql = "UPDATE items SET flow = coalesce((SELECT flow FROM runs WHERE seq = items.run), (SELECT flow FROM memories WHERE id = memory)) WHERE state <> 'seen'";
    execute(db, sql, [])?;
    let sql = "SELECT seq, flow, given, owed AND remembers OR status = 'running' AND remembers, status FROM runs \
               WHERE owed OR status = 'running' OR seq IN (SELECT run FROM items WHERE state <> 'seen') ORDER BY seq";
    let run = |row: &Row<'_>| {
        Ok(OldRun {
            seq: row.get(0)?,
            flow: row.get(1)?,
            given: row.get(2)?,
            has_cursor: row.get(3)?,
            status: row.get(4)?,
        })
    };
    rows(db, sql, [], run)?.iter().try_for_each(|run| run.move_to_ledger(db))?;
    execute(db, "UPDATE items SET state = 'unfinished' WHERE state IN ('owed', 'returned')", []).map(drop)
}

/// Format 1 wrote into a failure's message that it was a doubt.
fn split_doubt_messages(db: &Connection, table: &str) -> Attempted<()> {
    let id = if table == "runs" { "seq" } else { "rowid" };
    let sql = format!("SELECT {id}, error FROM {table} WHERE status = 'in_doubt' AND error IS NOT NULL");
    for (row, AsJson(mut failure)) in
        rows(db, &sql, [], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, AsJson<Failure>>(1)?)))?
    {
        let message = failure.message.replacen("it may or may not have happened: ", "", 1);
        let (cause, finding) = message.split_at(message.find("\n`verify`").unwrap_or(message.len()));
        (failure.message, failure.finding) = (cause.to_owned(), finding.strip_prefix('\n').map(Into::into));
        execute(db, &format!("UPDATE {table} SET error = ? WHERE {id} = ?"), params![AsJson(failure), row])?;
    }
    Ok(())
}

struct OldRun {
    seq: RunSeq,
    flow: String,
    given: String,
    has_cursor: bool,
    status: String,
}

impl OldRun {
    fn move_to_ledger(&self, db: &Connection) -> Attempted<()> {
        let sql = format!("SELECT {}, input, output FROM steps WHERE run = ? ORDER BY started_at", steps::BRIEF);
        let records = rows(db, &sql, [self.seq], steps::whole)?;
        let origin = self.origin(db, false)?;
        let sql = "UPDATE items SET origin = ? WHERE run = ? AND state <> 'seen' AND step NOT LIKE '%[%'";
        execute(db, sql, [origin, self.seq])?;
        let cursor = self.has_cursor.then(|| self.add_cursor(db)).transpose()?;
        let proposals = self.move_proposals(db, cursor)?;
        let unfinished: HashSet<ItemId> =
            rows(db, "SELECT id FROM items WHERE run = ? AND state <> 'seen'", [self.seq], |row| row.get(0))?
                .into_iter()
                .collect();

        let mut known = outline::load(db, &self.flow)?;
        for mut record in records {
            record.trace.items = record.trace.items.iter().filter(|item| !proposals.contains(item)).copied().collect();
            let items: Vec<ItemId> = match (innermost_item(&record.key), &*record.trace.items) {
                (Some(item), _) => vec![item],
                (None, []) => cursor.into_iter().collect(),
                (None, items) => items.to_vec(),
            };
            if let Some(purpose) = purpose_of(&record).filter(|_| items.iter().any(|item| unfinished.contains(item))) {
                let step = self.add_rows(db, &mut record, &items, purpose)?;
                if known.iter().all(|known| known.name != step.path) {
                    known.push(Known { name: step.path.clone(), step, becomes: None });
                }
            }
        }
        outline::save(db, &self.flow, &known)?;

        let mut items: Vec<ItemId> = unfinished.into_iter().collect();
        items.sort_unstable();
        for item in ledger::having(db, &items, ledger::DELIVERED)? {
            execute(db, "UPDATE items SET is_begun = TRUE WHERE id = ?", [item])?;
        }
        let asks = !steps::matching(db, self.seq, steps::ASKING)?.is_empty();
        if asks && self.status != "cancelled" {
            execute(db, "UPDATE items SET state = 'reserved' WHERE run = ? AND state = 'owed'", [self.seq])?;
            execute(db, "UPDATE runs SET status = 'waiting' WHERE seq = ? AND status = 'failed'", [self.seq])?;
        }
        let sql = "UPDATE items SET cohort = ?1 WHERE run = ?1 AND state <> 'seen' AND origin IS NOT NULL AND cohort IS NULL AND EXISTS \
                   (SELECT 1 FROM items JOIN memories ON memories.id = memory WHERE run = ?1 AND kind <> 'dedupe')";
        execute(db, sql, [self.seq]).map(drop)
    }

    /// Sealed JSON is still JSON, so its parts can be moved without the key.
    fn origin(&self, db: &Connection, with_memory: bool) -> Attempted<i64> {
        let given: Json = serde_json::from_str(&self.given).unwrap_or_default();
        let mut origin = json!({"inputs": given["inputs"], "trigger": given["trigger"]});
        if with_memory {
            let merged = |maps: String| {
                maps.lines()
                    .filter_map(|map| serde_json::from_str::<Map<_, _>>(map).ok())
                    .flatten()
                    .collect::<Map<_, _>>()
            };
            let snapshot = |row: &Row<'_>| Ok((row.get::<_, String>(0)?, merged(row.get(1)?)));
            let memory: BTreeMap<_, _> =
                rows(db, "SELECT flow, value FROM snapshots WHERE run = ?", [self.seq], snapshot)?
                    .into_iter()
                    .collect();
            origin["memory"] = json!(memory);
        }
        let value = origin.to_string();
        let id = LedgerRow::subject_from(value.as_bytes());
        SealedOrigin { id, context: id, value }.save(db)
    }

    fn add_cursor(&self, db: &Connection) -> Attempted<ItemId> {
        let (memory, _) = memories::find_or_create(db, &cursor_memory(&self.flow))?;
        let sql = "INSERT INTO items (memory, key, state, run, step, listed_at, label, flow, origin) VALUES (?, ?, 'owed', ?, '', 0, 'cursor', ?, ?)";
        insert(db, sql, params![memory, cursor_key(self.seq), self.seq, self.flow, self.origin(db, true)?])
    }

    /// What `diff` and `remember` had proposed counted as kept for later runs, and now is. Gives the ids that `remember` had.
    fn move_proposals(&self, db: &Connection, cursor: Option<ItemId>) -> Attempted<HashSet<ItemId>> {
        let sql = "SELECT items.id, memory, kind, value, state FROM items JOIN memories ON memories.id = memory \
                   WHERE run = ? AND kind <> 'dedupe' AND value IS NOT NULL ORDER BY items.id";
        let proposal = |row: &Row<'_>| {
            Ok((
                row.get::<_, ItemId>(0)?,
                row.get::<_, i64>(1)?,
                row.get::<_, String>(2)?,
                row.get::<_, String>(3)?,
                row.get::<_, String>(4)?,
            ))
        };
        let mut remembered = HashSet::new();
        for (id, memory, kind, proposed, state) in rows(db, sql, [self.seq], proposal)? {
            if kind == "diff" {
                let before: Option<String> = value(db, "SELECT value FROM kept WHERE memory = ?", [memory])?;
                // The step's own output knows best what it compared with.
                let sql = "SELECT output FROM steps WHERE run = ?1 AND key = (SELECT step FROM items WHERE id = ?2)";
                let output = row(db, sql, [self.seq, id], |row| steps::output_at(row, 0))?.flatten();
                let output = output.and_then(|output| serde_json::from_str::<Json>(&output).ok());
                let before =
                    output.map_or(before, |output| (output["first"] != true).then(|| output["before"].to_string()));
                execute(db, "UPDATE items SET previous = ?, label = 'a change' WHERE id = ?", params![before, id])?;
                fate::keep(db, memory, "", self.seq, &proposed)?;
                execute(db, "UPDATE memories SET give_up = ? WHERE id = ?", [super::values::GIVE_UP, memory])?;
                continue;
            }
            remembered.insert(id);
            if state == "owed" {
                fate::keep_map(db, memory, self.seq, &proposed)?;
                execute(db, "DELETE FROM items WHERE id = ?", [id])?;
            } else {
                execute(db, "UPDATE items SET cohort = ?, flow = NULL WHERE id = ?", params![cursor, id])?;
            }
        }
        Ok(remembered)
    }

    fn add_rows(
        &self,
        db: &Connection,
        record: &mut StepRecord,
        items: &[ItemId],
        purpose: Purpose,
    ) -> Attempted<StepOutline> {
        let (path, parts) = addresses(&record.key, items);
        let row_for = |part: &String| LedgerRow {
            items: items.into(),
            is_digest: !record.key.contains('['),
            ..LedgerRow::new(LedgerRow::subject_of(items), path.clone(), part.clone(), purpose)
        };
        // Format 1 kept every result of an owed run, so each stands as if it came before the first effect.
        let as_kept =
            StepRecord { started_at: if purpose == Purpose::Kept { 0 } else { record.started_at }, ..record.clone() };
        for part in &parts {
            ledger::follow(db, self.seq, &row_for(part), &as_kept, &record.output)?;
        }
        let sql = "UPDATE steps SET ledger_subject = ?, ledger_step = ?, ledger_part = ? WHERE run = ? AND key = ?";
        execute(db, sql, params![LedgerRow::subject_of(items), path, parts[0], self.seq, record.key])?;

        let depth = path.split('/').count();
        let label =
            record.path.split('/').take(depth).filter_map(|step| step.split('[').next()).collect::<Vec<_>>().join("/");
        let id = path.rsplit('/').next().filter(|key| !key.starts_with('#')).map(Into::into);
        let kind = record.kind.trim_end_matches("_part").to_owned();
        Ok(StepOutline {
            path,
            label,
            id,
            kind,
            is_effect: purpose == Purpose::Effect || record.key.contains("/:"),
            follows_updates: false,
            features: Default::default(),
        })
    }
}

fn purpose_of(record: &StepRecord) -> Option<Purpose> {
    let has_succeeded = record.status == StepStatus::Succeeded;
    match &*record.kind {
        _ if record.key.contains("!verify") || record.key.contains("!on_failure") => None,
        "approve" => Some(Purpose::Approval),
        "remember" => has_succeeded.then_some(Purpose::Cursor),
        "dedupe" | "diff" => None,
        _ if record.effect != Effect::None => Some(Purpose::Effect),
        _ => (has_succeeded && record.output.is_some()).then_some(Purpose::Kept),
    }
}

fn item_of(element: &str) -> Option<ItemId> {
    element.strip_prefix('i')?.split('-').next()?.parse().ok()
}

fn innermost_item(key: &str) -> Option<ItemId> {
    key.split('[').skip(1).filter_map(|element| item_of(element.split(']').next()?)).last()
}

/// The step's path, and each part that format 2 may know the record by. A key does not tell a batch of items, or
/// a loop around `dedupe`, which have no place in a part, from a recipient, which has. The fullest comes first.
fn addresses(key: &str, items: &[ItemId]) -> (String, Vec<String>) {
    let (own, child) = key.split_at(key.find("/:").unwrap_or(key.len()));
    let (mut path, mut parts, mut rest) = (String::new(), vec![String::new()], own);
    while let Some(open) = rest.find(['[', '(']) {
        let close = open + rest[open..].find([']', ')']).map_or(rest.len() - open, |close| close + 1);
        let (piece, element) = (&rest[open..close], rest[open + 1..close].trim_end_matches([']', ')']));
        let with = |piece: &str| parts.iter().map(|part| format!("{part}{piece}")).collect::<Vec<_>>();
        parts = match item_of(element) {
            Some(item) if items.contains(&item) => with(element.find('-').map_or("", |at| &element[at..])),
            _ if piece.starts_with('(') || parts.len() >= 1 << MOST_UNCLEAR_LOOPS => with(piece),
            _ => [with(piece), parts.clone()].concat(),
        };
        path += &rest[..open];
        rest = &rest[close..];
    }
    (path + rest, parts.into_iter().map(|part| part + child).collect())
}
