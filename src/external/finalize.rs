//! Reduces a pending capture to what its tool changed.

use super::capture::{Capture, CaptureHeader, CaptureStore};
use super::entry::SavedEntry;
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::platform::{get_time_ms, stat_path_no_follow};
use crate::store::Store;

/// A tool may wait this long for the user's approval.
const MAX_PENDING_MS: i64 = 24 * 3_600_000;
pub(super) const PARALLEL_ENTRY_THRESHOLD: usize = 256;

/// Whether a pending capture's session has presumably ended without reporting that.
pub fn is_stale(header: &CaptureHeader) -> bool {
    get_time_ms() - header.time_ms > MAX_PENDING_MS
}

/// Finalizes each pending capture for which `has_ended` is true, and returns those that remain.
pub fn finalize_captures(
    store: &Store,
    operation: &OperationContext,
    has_ended: impl Fn(&CaptureHeader) -> bool,
) -> Result<Vec<Capture>> {
    let (captures, mut finalized) = (CaptureStore::new(store), Vec::new());
    for name in captures.list_pending_names()? {
        let location = captures.locate_capture(name);
        // A damaged header is left for `doctor`.
        let Ok(capture) = location.clone().read_header() else { continue };
        if !capture.map_or_else(|| !location.is_locked(), |capture| has_ended(&capture.header)) {
            continue;
        }
        let Some(_lock) = location.lock_if_pending(operation)? else { continue };
        match location.clone().read_header()? {
            Some(mut capture) => {
                let (changed, unchanged) = capture.partition_entries()?;
                if !changed.is_empty() {
                    // An unsaved entry may have a hard link to the overwritten file.
                    let unsaved = changed.iter().filter(|entry| !entry.is_saved);
                    capture.remove_content(unchanged.iter().chain(unsaved))?;
                }
                capture.replace_entries(&changed)?;
                finalized.extend((!changed.is_empty()).then_some(capture));
                location.remove_marker()?;
            }
            None => location.remove_capture()?,
        }
    }
    Ok(finalized)
}

impl Capture {
    /// The entries whose path has changed, with `is_saved` and `after` set, and then the others.
    fn partition_entries(&self) -> Result<(Vec<SavedEntry>, Vec<SavedEntry>)> {
        let entries = self.read_entries()?;
        let states = parallel::map_items(entries.len() > PARALLEL_ENTRY_THRESHOLD, &entries, |entry| {
            let saved_path = self.get_saved_path(entry.get_path());
            let current = stat_path_no_follow(entry.get_path()).ok();
            let is_unchanged = current.is_some_and(|current| entry.is_current(&saved_path, &current));
            if is_unchanged {
                return Ok(None);
            }
            let mut entry = entry.clone();
            entry.after = current.map(|current| (current.size, current.mtime_ns));
            entry.is_saved = entry.is_content_intact(&saved_path) || entry.adopt_last_version(&saved_path);
            Ok(Some(entry))
        })?;
        let (mut changed, mut unchanged) = (Vec::new(), Vec::new());
        for (entry, state) in entries.into_iter().zip(states) {
            match state {
                Some(changed_entry) => changed.push(changed_entry),
                None => unchanged.push(entry),
            }
        }
        Ok((changed, unchanged))
    }

    /// The entries that the tool has changed so far. Writes nothing.
    pub fn list_changed_entries(&self) -> Result<Vec<SavedEntry>> {
        if self.is_pending() { Ok(self.partition_entries()?.0) } else { self.read_entries() }
    }
}
