//! Keeps a SQLite database consistent while its files are read, by taking the locks of a SQLite reader.
//!
//! In WAL mode, writers continue to commit: the database file is constant and the log only grows. In rollback
//! mode, commits wait. The offsets are those of sqlite.org/walformat.html.

use std::fs::File;
use std::thread;
use std::time::{Duration, Instant};

use crate::platform::{Directory, try_lock_range_shared};

/// The offset and length of the database's shared lock.
const SHARED_RANGE: (u32, u32) = (0x4000_0002, 510);
/// Read mark 0 in the `-shm` file, which blocks a checkpoint.
const CHECKPOINT_RANGE: (u32, u32) = (123, 1);
/// Read mark 1, which blocks a reset of the log.
const LOG_RESET_RANGE: (u32, u32) = (124, 1);
const RETRY_DELAY: Duration = Duration::from_micros(500);

/// Released on drop.
pub struct DatabaseLock {
    _files: (File, Option<File>),
}

impl DatabaseLock {
    /// Locks the database `name`. `None` if it can't be opened or locked, or a writer excludes readers until
    /// `timeout` expires.
    pub fn acquire(directory: &Directory, name: &[u8], timeout: Duration) -> Option<DatabaseLock> {
        let deadline = Instant::now() + timeout;
        let wait_for_lock = |file: &File, (offset, length)| {
            while !try_lock_range_shared(file, offset, length).ok()? {
                if Instant::now() >= deadline {
                    return None;
                }
                thread::sleep(RETRY_DELAY);
            }
            Some(())
        };
        let database = directory.open_file(name).ok()?;
        wait_for_lock(&database, SHARED_RANGE)?;
        let wal_index = directory.open_file(&[name, b"-shm"].concat()).ok();
        if let Some(wal_index) = &wal_index {
            wait_for_lock(wal_index, LOG_RESET_RANGE)?;
            // If a checkpoint outlasts `timeout`, the log still has every page that it writes.
            wait_for_lock(wal_index, CHECKPOINT_RANGE);
        }
        Some(DatabaseLock { _files: (database, wal_index) })
    }
}
