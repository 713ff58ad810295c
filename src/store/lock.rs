//! The store's locks. The maintenance lock is always acquired before the write lock.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Stdio;

use super::Store;
use super::layout::{MAINTENANCE_LOCK_FILE, WRITE_LOCK_FILE};
use crate::base::error::{Error, ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::progress::Phase;
use crate::platform::{FileLock, build_private_open_options};

/// Excludes other maintenance, but not checkpoints. Every function that removes or rewrites existing records
/// or objects requires a reference to it.
pub struct MaintenanceLock {
    _lock: FileLock,
}

fn open_lock_file(path: &Path) -> io::Result<File> {
    build_private_open_options().write(true).create(true).truncate(false).open(path)
}

impl Store {
    /// Waits for the lock file `name`. `None` if the store doesn't exist, or was erased during the wait.
    pub(super) fn wait_for_lock(&self, name: &str, operation: &OperationContext) -> Result<Option<FileLock>> {
        // Read first, so that no lock file is created in a store with a newer format.
        if self.read_metadata()?.is_none() {
            return Ok(None);
        }
        let path = self.get_file_path(name);
        let Some(file) = ignore_not_found(open_lock_file(&path)).with_io_context("write", &path)? else {
            return Ok(None);
        };
        let lock = FileLock::acquire(file, &path, || {
            operation.check_cancelled().map_err(|error| match error.code {
                ErrorCode::Timeout => {
                    Error::new(error.code, "Another rewind process kept the store locked.", Hint::WaitForLock)
                }
                _ => error,
            })?;
            operation.report_progress(Phase::Wait, 0, None);
            Ok(())
        })?;
        Ok(lock.is_linked_at(&path)?.then_some(lock))
    }

    /// Waits for the maintenance lock. `None` if the store doesn't exist.
    pub fn lock_for_maintenance(&self, operation: &OperationContext) -> Result<Option<MaintenanceLock>> {
        Ok(self.wait_for_lock(MAINTENANCE_LOCK_FILE, operation)?.map(|_lock| MaintenanceLock { _lock }))
    }

    /// Waits for the maintenance lock, and creates the store if it doesn't exist.
    pub fn create_and_lock_for_maintenance(&self, operation: &OperationContext) -> Result<MaintenanceLock> {
        loop {
            match self.lock_for_maintenance(operation)? {
                Some(maintenance_lock) => return Ok(maintenance_lock),
                None => self.create_store(&self.create_metadata())?,
            }
        }
    }

    /// Acquires the maintenance lock for a child process, as its standard input. `None` if it is already held.
    pub fn reserve_maintenance_lock(&self) -> io::Result<Option<Stdio>> {
        FileLock::try_acquire_for_child(open_lock_file(&self.get_file_path(MAINTENANCE_LOCK_FILE))?)
    }

    /// The lock that the parent acquired with `reserve_maintenance_lock`, if this process inherited it.
    pub fn inherit_maintenance_lock(&self) -> Option<MaintenanceLock> {
        let path = self.get_file_path(MAINTENANCE_LOCK_FILE);
        FileLock::inherit_from_parent(&path).map(|_lock| MaintenanceLock { _lock })
    }

    /// Whether any process holds the write lock.
    pub fn is_busy(&self) -> bool {
        self.is_locked(WRITE_LOCK_FILE)
    }

    /// Whether any process holds the lock file `name`.
    pub fn is_locked(&self, name: &str) -> bool {
        FileLock::is_held(&self.get_file_path(name))
    }
}
