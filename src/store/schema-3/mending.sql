-- Format 3: mending.

-- What a step knows of the element that one of its targets or selectors meant, and the edit that it proposes
-- now that this no longer works. Secrets are masked in both.
CREATE TABLE landmarks (
    flow        TEXT NOT NULL,
    step        TEXT NOT NULL,
    name        BLOB NOT NULL,
    description TEXT,
    proposal    TEXT,
    changed_at  INTEGER NOT NULL,
    PRIMARY KEY (flow, step, name)
) WITHOUT ROWID;
