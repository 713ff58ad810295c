//! Erases a store's entire history. A kill leaves no partial history in use, and a retry completes the erasure.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use super::layout::{
    DELETED_STORE_PREFIX, GIT_CONFIG_FILE, HEAD_FILE, MAINTENANCE_LOCK_FILE, METADATA_FILE, REFS_DIRECTORY,
    WRITE_LOCK_FILE,
};
use super::{MaintenanceLock, StoreTransaction};
use crate::base::error::{IoResultExt, Result};
use crate::platform::{CAN_RENAME_BUSY_DIRECTORY, remove_recursively, rename_path};

/// The entries that remain in a store with forgotten paths.
const RETAINED_ENTRIES: [&str; 6] =
    [METADATA_FILE, WRITE_LOCK_FILE, MAINTENANCE_LOCK_FILE, HEAD_FILE, GIT_CONFIG_FILE, REFS_DIRECTORY];

impl StoreTransaction {
    pub fn erase_store(mut self, maintenance_lock: &MaintenanceLock) -> Result<()> {
        let path = self.store.path.clone();
        self.store.clear_missed_events()?;
        let is_removable = self.metadata.forgotten.is_empty() && self.metadata.forgotten_external.is_empty();
        if is_removable && CAN_RENAME_BUSY_DIRECTORY {
            return remove_store_directory(&path);
        }
        // The list of forgotten paths must never be absent, or the next hook would save them.
        self.remove_cache()?;
        self.replace_history(maintenance_lock, &[])?;
        for entry in fs::read_dir(&path).with_io_context("list", &path)? {
            let entry = entry.with_io_context("list", &path)?;
            if !RETAINED_ENTRIES.iter().any(|name| entry.file_name() == *name) {
                remove_recursively(&entry.path())?;
            }
        }
        self.store.restore_git_files()?;
        if is_removable {
            // The open lock files prevent the rename. If another process still does, an empty store remains.
            let _ = [WRITE_LOCK_FILE, MAINTENANCE_LOCK_FILE]
                .iter()
                .try_for_each(|name| remove_recursively(&path.join(name)))
                .and_then(|()| remove_store_directory(&path));
        }
        Ok(())
    }
}

fn remove_store_directory(path: &Path) -> Result<()> {
    let mut deleted_name = OsString::from(DELETED_STORE_PREFIX);
    deleted_name.push(path.file_name().unwrap_or_default());
    let deleted_path = path.with_file_name(deleted_name);
    remove_recursively(&deleted_path)?;
    rename_path(path, &deleted_path).with_io_context("remove", path)?;
    remove_recursively(&deleted_path)
}
