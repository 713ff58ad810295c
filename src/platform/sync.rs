//! Flushes files and directories to stable storage. A file system that can't sync them is not an error.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::os;
use crate::base::error::{IoResultExt, Result};
use crate::base::parallel;

/// Up to this many files are synced individually. For more, syncing their whole file system is cheaper.
const MAX_INDIVIDUAL_SYNC_COUNT: usize = 24;
/// Replaces `MAX_INDIVIDUAL_SYNC_COUNT` above `DIRTY_KIB_THRESHOLD`: a file system sync also waits for other programs' writes.
const MAX_SYNC_COUNT_UNDER_WRITEBACK: usize = 256;
const DIRTY_KIB_THRESHOLD: u64 = 64 << 10;

/// Makes one open file or directory durable.
pub fn sync_file(file: &File) -> io::Result<()> {
    os::sync_file(file)
}

/// Makes the file or directory at `path` durable.
pub fn sync_path(path: &Path) -> Result<()> {
    os::open_nonblocking(path).and_then(|file| sync_file(&file)).with_io_context("sync", path)
}

/// Makes many files durable at about the cost of one sync.
pub struct SyncBatch {
    /// False if the OS can't sync a whole file system. Each file is then written to the device when added.
    defers_writes: bool,
    max_open_files: LazyLock<usize>,
    pending: Mutex<PendingSyncs>,
}

#[derive(Default)]
struct PendingSyncs {
    files: Vec<File>,
    /// One open file for each device that is synced as a whole.
    devices: BTreeMap<u64, File>,
}

impl Default for SyncBatch {
    fn default() -> Self {
        SyncBatch {
            defers_writes: os::CAN_SYNC_FILE_SYSTEM,
            max_open_files: LazyLock::new(get_max_open_files),
            pending: Mutex::default(),
        }
    }
}

impl SyncBatch {
    /// Adds a file or directory whose writes are complete.
    pub fn add_file(&self, file: File) -> io::Result<()> {
        if !self.defers_writes {
            os::write_to_device(&file)?;
        }
        let device = os::stat_file(&file)?.device;
        let mut pending = self.pending.lock();
        let file_count = pending.files.len();
        if self.defers_writes && (file_count < MAX_INDIVIDUAL_SYNC_COUNT || file_count < *self.max_open_files)
        {
            pending.files.push(file);
        } else if let Entry::Vacant(entry) = pending.devices.entry(device) {
            entry.insert(file);
        }
        // Otherwise `file` is closed after the lock is released, so that other threads don't wait for that.
        Ok(())
    }

    /// `add_file` for the file or directory at `path`.
    pub fn add_path(&self, path: &Path) -> io::Result<()> {
        self.add_file(os::open_nonblocking(path)?)
    }

    /// Returns once every added file is durable.
    pub fn sync_all(self) -> io::Result<()> {
        let PendingSyncs { files, devices } = self.pending.into_inner();
        devices.values().try_for_each(os::sync_device)?;
        // With all writes started first, the first sync commits the file system's journal for all files.
        files.iter().for_each(os::start_writeback);
        parallel::for_each_blocking_io(&files, |file| {
            match devices.contains_key(&os::stat_file(file)?.device) {
                true => Ok(()),
                false => os::write_to_device(file),
            }
        })
    }
}

fn get_max_open_files() -> usize {
    let descriptor_budget = os::get_open_file_limit().map_or(usize::MAX, |limit| limit as usize / 8);
    match os::get_dirty_kib() > Some(DIRTY_KIB_THRESHOLD) {
        true => MAX_SYNC_COUNT_UNDER_WRITEBACK.min(descriptor_budget),
        false => MAX_INDIVIDUAL_SYNC_COUNT,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_open_files_with_and_without_deferred_writes() {
        let cases: [(_, fn() -> usize, _); 3] =
            [(true, || 0, MAX_INDIVIDUAL_SYNC_COUNT), (true, || 100, 100), (false, || 100, 0)];
        for (defers_writes, get_limit, expected_count) in cases {
            let max_open_files = LazyLock::new(get_limit);
            let batch = SyncBatch { defers_writes, max_open_files, ..SyncBatch::default() };
            for _ in 0..101 {
                batch.add_file(tempfile::tempfile().unwrap()).unwrap();
            }
            let pending = batch.pending.lock();
            assert_eq!((pending.files.len(), pending.devices.len()), (expected_count, 1));
            drop(pending);
            batch.sync_all().unwrap();
        }
    }
}
