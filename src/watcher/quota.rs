//! Limits the watches of all of rewind's watchers together, because editors and build tools share the limit.
//!
//! Half of the limit is divided into slots. A slot is a file lock, which ends with its process.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::platform::{build_private_open_options, create_private_directory};
use crate::store::layout::WATCH_SLOTS_DIRECTORY;

/// Also the maximum number of watchers.
const SLOT_COUNT: u64 = 16;

pub struct WatchQuota {
    directory: PathBuf,
    watches_per_slot: u64,
    slots: Vec<File>,
}

impl WatchQuota {
    pub fn new(home: &Path, watch_limit: u64) -> WatchQuota {
        let directory = home.join(WATCH_SLOTS_DIRECTORY);
        WatchQuota { directory, watches_per_slot: watch_limit / 2 / SLOT_COUNT, slots: Vec::new() }
    }

    /// Takes slots until they allow `watch_count` watches. Fails with `StorageFull` if too few are free.
    pub fn reserve_watches(&mut self, watch_count: usize) -> io::Result<()> {
        while self.slots.len() as u64 * self.watches_per_slot < watch_count as u64 {
            let slot = self.lock_free_slot()?;
            self.slots.push(slot);
        }
        Ok(())
    }

    fn lock_free_slot(&self) -> io::Result<File> {
        // A home that was just deleted must not be created again.
        if self.directory.parent().is_some_and(Path::exists) {
            create_private_directory(&self.directory).map_err(|error| io::Error::other(error.message))?;
        }
        for index in 0..SLOT_COUNT {
            let path = self.directory.join(index.to_string());
            let file = build_private_open_options().write(true).create(true).truncate(false).open(path)?;
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Err(io::ErrorKind::StorageFull.into())
    }
}
