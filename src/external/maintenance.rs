//! Retention, `forget` and `doctor` for captures.

use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::capture::{Capture, CaptureStore};
use super::entry::SavedEntry;
use super::finalize::{finalize_captures, is_stale};
use crate::base::error::{IoResultExt, Result};
use crate::base::operation::OperationContext;
use crate::model::Oid;
use crate::model::repo_path::RepoPathBuf;
use crate::platform::{
    bytes_to_path, create_private_directory, get_time_ms, remove_recursively, rename_path,
};
use crate::store::layout::QUARANTINE_DIRECTORY;
use crate::store::{MaintenanceLock, Store, StoreRegistry};

fn list_captures(store: &Store) -> Vec<Capture> {
    CaptureStore::new(store).list_captures().unwrap_or_default()
}

/// The disk space that only captures use.
pub fn measure_capture_bytes(store: &Store) -> u64 {
    list_captures(store).iter().map(|capture| capture.header.bytes).sum()
}

/// Which captures lose their content. It is the only copy, so no size limit applies.
#[derive(Clone, Copy)]
pub struct CaptureRetention {
    pub retention_ms: i64,
    /// The disk is nearly full, and the user has confirmed the removal of only copies.
    pub evicts_all: bool,
}

impl CaptureRetention {
    fn is_expired(self, capture: &Capture) -> bool {
        get_time_ms() - capture.header.time_ms > self.retention_ms
    }

    /// An undo needs a restore's capture.
    fn is_evicted(self, capture: &Capture) -> bool {
        !capture.is_pending()
            && (self.is_expired(capture) || self.evicts_all && capture.header.restored.is_none())
    }

    /// The records whose turns must be retained, because they select a capture that has content.
    pub fn list_pinned_records(self, store: &Store) -> HashSet<Oid> {
        let captures = list_captures(store).into_iter().filter(|capture| !self.is_evicted(capture));
        captures.filter_map(|capture| capture.header.record_id).collect()
    }

    /// The bytes that `collect_garbage` would free, and the first path of each unexpired capture that it evicts.
    pub fn estimate_eviction(self, store: &Store) -> (u64, Vec<String>) {
        let mut captures = list_captures(store);
        captures.retain(|capture| self.is_evicted(capture) && capture.header.bytes > 0);
        let get_first_path =
            |capture: &Capture| Some(capture.read_entries().ok()?.first()?.get_path().display().to_string());
        let paths =
            captures.iter().filter(|capture| !self.is_expired(capture)).filter_map(get_first_path).collect();
        (captures.iter().map(|capture| capture.header.bytes).sum(), paths)
    }

    /// An evicted capture keeps its list while its record exists, so that a restore names what is lost.
    pub fn collect_garbage(self, store: &Store, _maintenance_lock: &MaintenanceLock) -> Result<()> {
        let captures = CaptureStore::new(store);
        let names = captures.list_names()?;
        if names.is_empty() {
            return Ok(());
        }
        let record_ids: HashSet<Oid> = store.read_log()?.records.iter().map(|record| record.id).collect();
        for name in names {
            let location = captures.locate_capture(name);
            match location.clone().read_header() {
                Ok(None) if !location.is_pending() => location.remove_capture()?,
                Ok(Some(mut capture)) if self.is_evicted(&capture) => {
                    if !capture.header.record_id.is_some_and(|id| record_ids.contains(&id)) {
                        capture.remove_capture()?;
                    } else if capture.get_files_directory().exists() {
                        let mut entries = capture.read_entries().unwrap_or_default();
                        entries.iter_mut().for_each(|entry| entry.is_saved = false);
                        capture.replace_entries(&entries)?;
                        remove_recursively(&capture.get_files_directory())?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Finalizes the captures whose session never reported the tool's end. A damaged one is left for `doctor`.
pub fn finalize_stale_captures(store: &Store, operation: &OperationContext) {
    let _ = finalize_captures(store, operation, is_stale);
}

/// Whether any capture of `store` has an entry at or below the absolute `path`.
pub fn contains_path(store: &Store, path: &Path) -> bool {
    let mut entries =
        list_captures(store).into_iter().flat_map(|capture| capture.read_entries().unwrap_or_default());
    entries.any(|entry| entry.get_path().starts_with(path))
}

/// Erases the absolute `paths` from every capture in `home`. Returns those that were found.
pub fn erase_from_all_stores(
    home: &Path,
    paths: &[PathBuf],
    operation: &OperationContext,
) -> Result<Vec<PathBuf>> {
    let stores = if paths.is_empty() { Vec::new() } else { StoreRegistry::new(home).list_stores()? };
    Ok(stores.iter().map(|store| erase_paths(store, paths, operation)).collect::<Result<Vec<_>>>()?.concat())
}

fn erase_paths(store: &Store, paths: &[PathBuf], operation: &OperationContext) -> Result<Vec<PathBuf>> {
    let mut found_paths = Vec::new();
    let is_erased = |path: &Path| paths.iter().any(|erased| path.starts_with(erased));
    for mut capture in CaptureStore::new(store).list_captures()? {
        let _lock = capture.lock_if_pending(operation)?;
        let Ok(entries) = capture.read_entries() else {
            // Without the list, no path is known to be a directory rather than a saved symlink.
            capture.remove_capture()?;
            continue;
        };
        let (erased, kept): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| is_erased(entry.get_path()));
        let is_found = |path: &&PathBuf| erased.iter().any(|entry| entry.get_path().starts_with(path));
        found_paths.extend(paths.iter().filter(is_found).cloned());
        if let Some(restored) = &mut capture.header.restored {
            let is_kept = |path: &RepoPathBuf| !is_erased(bytes_to_path(path));
            restored.created_paths.retain(is_kept);
            restored.replaced_paths.retain(is_kept);
        } else if erased.is_empty() {
            continue;
        }
        capture.remove_content(erased.iter())?;
        capture.replace_entries(&kept)?;
    }
    Ok(found_paths)
}

fn is_damaged(capture: &Capture, entry: &SavedEntry) -> bool {
    entry.is_saved && !entry.is_content_intact(&capture.get_saved_path(entry.get_path()))
}

/// One message for each damaged capture. With a `maintenance_lock`, it also marks the damaged entries as unsaved,
/// and quarantines a capture whose header or list is unreadable.
pub fn check_captures(store: &Store, maintenance_lock: Option<&MaintenanceLock>) -> Result<Vec<String>> {
    let (captures, mut problems) = (CaptureStore::new(store), Vec::new());
    for name in captures.list_names()? {
        let location = captures.locate_capture(name);
        let read_capture = |capture: Capture| capture.read_entries().map(|entries| (capture, entries));
        match location.clone().read_header().and_then(|capture| capture.map(read_capture).transpose()) {
            Ok(Some((mut capture, mut entries))) if !capture.is_pending() => {
                let mut damaged: Vec<_> =
                    entries.iter_mut().filter(|entry| is_damaged(&capture, entry)).collect();
                let Some(first) = damaged.first() else { continue };
                let (count, path) = (damaged.len(), first.get_path().display());
                problems
                    .push(format!("Preserved files that are missing or modified: {count}, such as {path}."));
                if maintenance_lock.is_some() {
                    damaged.iter_mut().for_each(|entry| entry.is_saved = false);
                    capture.replace_entries(&entries)?;
                }
            }
            Ok(_) => {}
            Err(error) => {
                problems.push(error.message);
                if maintenance_lock.is_some() {
                    let quarantine = store.get_file_path(QUARANTINE_DIRECTORY);
                    create_private_directory(&quarantine)?;
                    rename_path(&location.directory, &quarantine.join(&location.name))
                        .with_io_context("move", &location.directory)?;
                    location.remove_marker()?;
                }
            }
        }
    }
    Ok(problems)
}
