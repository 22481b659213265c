-- Format 3: what a restored store cannot know. See `store/restored.rs`.

-- One row, in a store that was restored from a backup.
CREATE TABLE restored (
    backup_at   INTEGER NOT NULL,
    restored_at INTEGER NOT NULL
);

-- The run by which the memory caught up with its source after a restore, or 0 until then. Null if the backup lacked it.
ALTER TABLE memories ADD caught_up_by INTEGER;

-- The items whose effects may have gone out after the backup.
CREATE TABLE suspect_items (
    item INTEGER PRIMARY KEY
);

-- Hashes of the effects that have been put in doubt for that reason, which happens once to each.
CREATE TABLE questioned (
    effect BLOB PRIMARY KEY
);
