-- Format 3: lists of feeds.

-- The entries that a flow last read from each feed of a list. They stand in for the feed while it cannot be read.
CREATE TABLE feed_copies (
    feed      BLOB PRIMARY KEY,
    listed_at INTEGER NOT NULL,
    hash      INTEGER NOT NULL,
    entries   TEXT NOT NULL
);
CREATE INDEX feed_copies_by_age ON feed_copies (listed_at);
