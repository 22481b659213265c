-- Format 2: the ledger. `upgrade.rs` fills it from the records of format 1.

ALTER TABLE steps RENAME COLUMN stake TO effect;
ALTER TABLE steps ADD paused_at INTEGER;
ALTER TABLE steps ADD asked_at INTEGER;
-- The step's row in the ledger.
ALTER TABLE steps ADD ledger_subject INTEGER;
ALTER TABLE steps ADD ledger_step TEXT;
ALTER TABLE steps ADD ledger_part TEXT;
UPDATE steps SET paused_at = sent_at, sent_at = NULL WHERE kind = 'sleep';
UPDATE steps SET asked_at = sent_at, sent_at = NULL WHERE sent_at IS NOT NULL AND status IN ('waiting', 'approved', 'rejected');
CREATE INDEX steps_open_in_ledger ON steps (ledger_subject) WHERE ledger_subject IS NOT NULL AND status IN ('sent', 'in_doubt', 'waiting');

-- What has been done for items. A subject is an item's id, or a negative number for the items of a digest,
-- or for the inputs and trigger of a run.
CREATE TABLE ledger (
    subject     INTEGER NOT NULL,
    -- The step's name in `outlines`, and which element, round or child of that step this is.
    step        TEXT NOT NULL,
    part        TEXT NOT NULL,
    -- See `Purpose`.
    purpose     TEXT NOT NULL,
    status      TEXT NOT NULL,
    effect      INTEGER NOT NULL,
    run         INTEGER NOT NULL,
    at          INTEGER NOT NULL,
    sent_at     INTEGER,
    what        TEXT NOT NULL,
    -- The steps that stay skipped because this one was chosen.
    rules_out   TEXT,
    -- Those of the subject's items for which a step inside this one failed.
    failed      TEXT,
    error       TEXT,
    input       TEXT,
    -- The values that its templates saw, for `verify` and for an idempotent repeat.
    sent_values TEXT,
    output      TEXT,
    UNIQUE (subject, step, part)
);
CREATE INDEX ledger_by_file ON ledger (what, at) WHERE effect = 1;
CREATE INDEX ledger_passing ON ledger (subject) WHERE purpose IN ('kept', 'cursor', 'run');
CREATE INDEX ledger_in_doubt ON ledger (subject) WHERE effect = 2 AND status IN ('sent', 'in_doubt');

-- The items of a digest, as stretches of ids.
CREATE TABLE members (
    subject INTEGER NOT NULL,
    first   INTEGER NOT NULL,
    last    INTEGER NOT NULL,
    PRIMARY KEY (subject, first)
) WITHOUT ROWID;
CREATE INDEX members_by_last ON members (last);

-- What unfinished items came with: inputs, a trigger, and the elements of the loops around their step.
CREATE TABLE origins (
    id      INTEGER PRIMARY KEY,
    -- The ledger's subject for those inputs and that trigger.
    context INTEGER NOT NULL,
    value   TEXT NOT NULL
);

-- `state` is now reserved, unfinished, parked or seen.
-- The flow whose runs finish the item. For a step in a subflow, that is the caller.
ALTER TABLE items ADD flow TEXT;
-- Null if only the step's own turn in a run can hand it out.
ALTER TABLE items ADD origin INTEGER;
-- The keys of the loop elements around its step.
ALTER TABLE items ADD place TEXT NOT NULL DEFAULT '';
-- Items with one cohort are handed out together, and apart from all others.
ALTER TABLE items ADD cohort INTEGER;
-- The destinations that were down when it was last tried.
ALTER TABLE items ADD waits_for TEXT;
-- Something had been sent for it when its last run ended.
ALTER TABLE items ADD is_begun BOOLEAN NOT NULL DEFAULT FALSE;
-- For a change that `diff` found, the value before it.
ALTER TABLE items ADD previous TEXT;
-- The position, in `memories.key_fields`, of the field that its key was made from.
ALTER TABLE items ADD key_field INTEGER NOT NULL DEFAULT 0;
-- Hashes of the `watch` option, and of the item's values in those fields.
ALTER TABLE items ADD watched_fields INTEGER;
ALTER TABLE items ADD watched_values INTEGER;
-- It has changed since something was done for it, and gets an update once it is seen.
ALTER TABLE items ADD is_outdated BOOLEAN NOT NULL DEFAULT FALSE;
-- `state drop` has said that nothing more is to be sent for this cursor.
ALTER TABLE items ADD is_dropped BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX items_of_flow ON items (flow) WHERE state <> 'seen';

-- Each `key` that the step has had, oldest first.
ALTER TABLE memories ADD key_fields TEXT;
-- A hash of `scope` as it is written in the file, if that is known.
ALTER TABLE memories ADD written_scope BLOB;
-- `state rekey` has said that all which the source lists next is old.
ALTER TABLE memories ADD starts_over BOOLEAN NOT NULL DEFAULT FALSE;

-- What the flow's runs hand on to each other, by the flow's name.
CREATE TABLE outlines (
    flow          TEXT PRIMARY KEY,
    -- The steps that the ledger knows.
    steps         TEXT NOT NULL,
    -- The servers that have left a doubt, and have not answered since.
    doubted_hosts TEXT NOT NULL DEFAULT '[]'
) WITHOUT ROWID;

-- The entries of a feed's last poll, by which those of the next get the same ids.
CREATE TABLE feeds (
    address BLOB PRIMARY KEY,
    entries TEXT NOT NULL
);

-- What `publish` knows of each post at each destination. A post belongs to a subject of the ledger, else to a key in
-- a memory, else to its run.
CREATE TABLE posts (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    -- A hash of its owner, its step and its destination. A memory's number is no part of it, so that it can be copied.
    name    BLOB NOT NULL,
    subject INTEGER,
    -- 0 if it belongs to none.
    memory  INTEGER NOT NULL,
    key     BLOB,
    label   TEXT NOT NULL,
    -- The run that last worked on it, and the key of its step while it does.
    run     INTEGER NOT NULL,
    holder  TEXT,
    -- A hash of the post's URL.
    address BLOB,
    journal TEXT,
    UNIQUE (memory, name)
);
CREATE INDEX posts_of_subject ON posts (subject) WHERE subject IS NOT NULL;
CREATE INDEX posts_of_run ON posts (run) WHERE subject IS NULL AND memory = 0;

-- The sessions that `publish` has signed in to.
CREATE TABLE sessions (
    account BLOB PRIMARY KEY,
    session TEXT NOT NULL
);
