//! Who has the store open, and leaving `store.db` whole when the last of them closes it.
//!
//! SQLite folds its log into the database, and deletes it, when the last connection closes.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::RwLock;

use super::Connection;

/// A task that is stuck must not keep the process from ending. The log is then folded in by the next one.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Held, shared, for each store that this process has open.
static OPEN: RwLock<()> = RwLock::new(());

/// A process's share in a store.
pub struct InUse {
    dir: PathBuf,
    _share: File,
}

impl InUse {
    pub fn claim(dir: &Path) -> io::Result<Self> {
        let share = File::create(dir.join("locks/open"))?;
        share.lock_shared()?;
        Ok(Self { dir: dir.into(), _share: share })
    }

    /// Runs `work` on the process's last connection, and then closes that.
    pub fn close_after(self, db: Connection, work: impl FnOnce(&Connection)) {
        let _open = OPEN.read_recursive();
        work(&db);
        // Two processes that closed at one instant would each leave the log to the other.
        let _turn = File::create(self.dir.join("locks/closing")).and_then(|turn| turn.lock().map(|()| turn));
        drop(db);
    }
}

/// For the end of the process, whose tasks are still letting go of their stores.
pub fn wait_until_closed() {
    drop(OPEN.try_write_for(LONGEST_WAIT));
}

/// While the file is held, no process opens the store in `dir`. None if one has it open.
pub fn keep_others_out(dir: &Path) -> io::Result<Option<File>> {
    let lock = File::create(dir.join("locks/open"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
