-- Format 3: pace.

-- When each step with a `rate` last started. No turn is booked ahead.
CREATE TABLE turns (
    -- A hash of the flow's name and the step's place in it.
    step     BLOB PRIMARY KEY,
    taken_at INTEGER NOT NULL,
    -- From then on the row holds nothing up, and is deleted.
    over_at  INTEGER NOT NULL
);

-- `dedupe`'s `limit` and `per`, if it has both.
ALTER TABLE memories ADD quota_items INTEGER;
ALTER TABLE memories ADD quota_period INTEGER;
-- When the item last took a place in that quota. One that waits for a place has the `state` held_back.
ALTER TABLE items ADD counted_at INTEGER;
CREATE INDEX items_counted ON items (memory, counted_at) WHERE counted_at IS NOT NULL;
CREATE INDEX items_held_back ON items (flow, memory, id) WHERE state = 'held_back';

-- The item's title, once `similar` has looked at it.
ALTER TABLE items ADD story TEXT;
-- The item whose story it repeats. It was never handed out.
ALTER TABLE items ADD same_as INTEGER;

-- The hashes by which `similar` finds an item again.
CREATE TABLE story_marks (
    memory    INTEGER NOT NULL,
    mark      INTEGER NOT NULL,
    item      INTEGER NOT NULL,
    -- For the mark of an address, a hash of that address as it was written. NULL once several items have it.
    spelling  INTEGER,
    -- For the mark of a title, when it was first listed.
    titled_at INTEGER,
    PRIMARY KEY (memory, mark)
) WITHOUT ROWID;
CREATE INDEX story_marks_by_age ON story_marks (memory, titled_at) WHERE titled_at IS NOT NULL;
