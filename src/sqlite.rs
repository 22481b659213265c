//! Opening an SQLite file, be it ours or the user's.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

/// Every connection to a file is made here, because macOS flushes the disk's own cache only on request.
pub fn connect(file: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let db = Connection::open_with_flags(file, flags)?;
    db.execute_batch("PRAGMA fullfsync = ON")?;
    Ok(db)
}
