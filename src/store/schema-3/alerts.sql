-- Format 3: alerts.

-- The flow files that alerts are sent about. It stays empty without `OPENCLAW_ALERTS`.
CREATE TABLE watched (
    file         TEXT PRIMARY KEY,
    flow         TEXT NOT NULL,
    expect_every INTEGER,
    has_items    BOOLEAN NOT NULL DEFAULT FALSE,
    -- When it last had a new item, or without items a success. At first, when the watch began.
    alive_at     INTEGER NOT NULL,
    -- Why the file does not compile, what a server finds that it lacks, and why its last run was refused.
    breakage     TEXT,
    obstacle     TEXT,
    refusal      TEXT,
    -- `flow run` was given this file, and there is none.
    is_missing   BOOLEAN NOT NULL DEFAULT FALSE,
    -- Its last failure, whether no run has gone well since, and whether no look has met it yet.
    mishap       TEXT,
    is_failing   BOOLEAN NOT NULL DEFAULT FALSE,
    is_unseen    BOOLEAN NOT NULL DEFAULT FALSE,
    -- The last `flow run` that was cut off in the middle of an effect.
    cut_run      INTEGER
) WITHOUT ROWID;

-- Each trouble that is open or has just ended, and who has been told what.
CREATE TABLE alerts (
    key   TEXT PRIMARY KEY,
    state TEXT NOT NULL
);

-- How the last try to send to each recipient of alerts went.
CREATE TABLE alert_channels (
    channel  TEXT PRIMARY KEY,
    tried_at INTEGER NOT NULL,
    failure  TEXT
) WITHOUT ROWID;

-- The two buttons of each open question. A token is good for nothing but that answer.
CREATE TABLE buttons (
    token      TEXT PRIMARY KEY,
    question   TEXT NOT NULL,
    file       TEXT NOT NULL,
    is_yes     BOOLEAN NOT NULL,
    is_pressed BOOLEAN NOT NULL DEFAULT FALSE
) WITHOUT ROWID;

-- What steps have had to say once.
CREATE TABLE notices (
    key  TEXT PRIMARY KEY,
    file TEXT NOT NULL,
    at   INTEGER NOT NULL,
    text TEXT NOT NULL
);

-- Since when a failure, or a destination that is down, has kept the item from being finished.
ALTER TABLE items ADD stuck_since INTEGER;
CREATE INDEX items_stuck ON items (flow) WHERE state <> 'seen' AND (state = 'parked' OR stuck_since IS NOT NULL);

-- How many items have been finished with something sent for them.
ALTER TABLE flows ADD delivered_items INTEGER NOT NULL DEFAULT 0;
