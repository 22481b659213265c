//! SQLite's write-ahead log, which we sync ourselves.
//!
//! SQLite would sync with `fsync`, which also writes the file's times, and would hold the write lock
//! meanwhile. It still syncs the log before copying it into the database, and the database before
//! using the log again, so a commit is durable once the log is, whatever other processes do.

use std::fs::File;

use rusqlite::Connection;

use super::Attempted;

pub struct Log(File);

impl Log {
    /// SQLite keeps its locks on other files, so a second handle on this one is harmless.
    pub fn of(db: &Connection) -> Attempted<Self> {
        Ok(Self(File::open(format!("{}-wal", db.path().unwrap_or_default()))?))
    }

    /// Lets the disk work while the run does, and not only when SQLite folds the log in.
    pub fn start_writing_back(&self) {
        crate::platform::start_writing_back(&self.0);
    }

    pub fn sync(&self) -> Attempted<()> {
        Ok(self.0.sync_data()?)
    }
}
