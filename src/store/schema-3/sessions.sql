-- Format 3: `sessions` also holds the cookies and tokens of a flow's `sessions`, sealed whole.

-- Who is signing in, and until when the others wait for them.
ALTER TABLE sessions ADD COLUMN holder TEXT;
ALTER TABLE sessions ADD COLUMN held_until INTEGER NOT NULL DEFAULT 0;
-- Null for the accounts of `publish`.
ALTER TABLE sessions ADD COLUMN used_at INTEGER;
