-- What format 2 drops, once `upgrade.rs` has read it.

DROP INDEX runs_open;
ALTER TABLE runs DROP COLUMN owed;
ALTER TABLE runs DROP COLUMN remembers;
CREATE INDEX runs_open ON runs (flow) WHERE status IN ('running', 'in_doubt', 'waiting');
