-- Format 3: tracing items, sending them again, and pausing flows.

-- When the item was first listed. Null while that is still `listed_at`.
ALTER TABLE items ADD found_at INTEGER;
-- The id of the row's run, once that has been pruned.
ALTER TABLE ledger ADD pruned_run TEXT;

-- What is kept of a seen item, for as long as its key is. It stands apart, so that the keys stay close together.
CREATE TABLE ended_items (
    id         INTEGER PRIMARY KEY,
    -- The flow whose run ended it, if its step is in a subflow.
    caller     TEXT,
    origin     INTEGER,
    at         INTEGER NOT NULL,
    -- A person gave it up.
    is_skipped BOOLEAN NOT NULL,
    -- The title and the address in a value that is compressed, as JSON.
    names      TEXT,
    -- Null if an earlier format dropped it. A long one is a zstd frame.
    value      TEXT
);
CREATE INDEX ended_items_by_origin ON ended_items (origin);

-- As `origins`, for ended items. A long value is a zstd frame.
CREATE TABLE ended_origins (
    id      INTEGER PRIMARY KEY,
    context INTEGER NOT NULL,
    value   TEXT NOT NULL
);

-- What was done for an item before an update or a resend took it out of the ledger's row.
CREATE TABLE past_sendings (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    item    INTEGER NOT NULL,
    -- A hash of the post's URL.
    address BLOB,
    sending TEXT NOT NULL
);
CREATE INDEX past_sendings_of_item ON past_sendings (item);

-- A cache for searching: see `item_search.rs`. A block whose items have changed has nulls.
CREATE TABLE item_blocks (
    number  INTEGER PRIMARY KEY,
    entries BLOB,
    words   BLOB
);
CREATE INDEX item_blocks_stale ON item_blocks (number) WHERE entries IS NULL;

-- Each flow's latest pause. It lasts while `resumed_at` is null.
CREATE TABLE pauses (
    flow       TEXT PRIMARY KEY,
    paused_at  INTEGER NOT NULL,
    resumed_at INTEGER
) WITHOUT ROWID;

INSERT INTO ended_items (id, caller, at, is_skipped)
SELECT id, caller, at, FALSE FROM (
    SELECT items.id, nullif(runs.flow, memories.flow) AS caller,
           coalesce((SELECT max(at) FROM ledger WHERE subject = items.id), runs.ended_at) AS at
    FROM items JOIN memories ON memories.id = items.memory LEFT JOIN runs ON runs.seq = items.run
    WHERE items.state = 'seen'
) AS seen WHERE at IS NOT NULL;
