//! Finds the index entries whose files may have changed, by `lstat` alone. libgit2's own comparison lists
//! every directory on one thread, which is several times slower.

use std::io;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::index::IndexEntry;
use crate::base::error::{IoResultExt, Result};
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::platform::{Directory, FileStat, FileType, is_executable, is_unresolved_path};

const BATCH_SIZE: usize = 1024;

pub struct DirtyCandidate<'a> {
    pub entry: &'a IndexEntry<'a>,
    /// `None` if the path doesn't exist, or a symlink or file has replaced one of its directories.
    pub stat: Option<FileStat>,
    /// True if `stat` equals the entry's cached stat data, but the entry is racily clean or has size 0.
    pub stat_matches: bool,
}

pub fn find_dirty_candidates<'a>(
    work_tree: &Path,
    entries: &'a [IndexEntry],
    index_mtime_ns: i64,
    operation: &OperationContext,
) -> Result<Vec<DirtyCandidate<'a>>> {
    let check_batch = |batch: &&'a [IndexEntry]| {
        operation.check_cancelled()?;
        let mut directories = DirectoryStack::new(work_tree)?;
        let mut candidates = Vec::new();
        for entry in batch.iter().filter(|entry| entry.needs_comparison()) {
            let stat =
                directories.stat_path(&entry.path).with_io_context("read", entry.path.to_path_lossy())?;
            let stat_matches = stat.as_ref().is_some_and(|stat| matches_stat(entry, stat));
            // Git zeroes the size of an entry that it doesn't trust.
            if !stat_matches || entry.mtime_ns >= index_mtime_ns || entry.size == 0 {
                candidates.push(DirtyCandidate { entry, stat, stat_matches });
            }
        }
        Ok(candidates)
    };
    let batches: Vec<_> = entries.chunks(BATCH_SIZE).collect();
    Ok(parallel::map_items(true, &batches, check_batch)?.into_iter().flatten().collect())
}

fn matches_stat(entry: &IndexEntry, stat: &FileStat) -> bool {
    let mode = match stat.kind {
        FileType::Symlink => 0o120000,
        FileType::File if is_executable(stat.mode) => 0o100755,
        FileType::File => 0o100644,
        FileType::Directory | FileType::Special => return false,
    };
    (entry.mtime_ns, entry.ctime_ns) == (stat.mtime_ns, stat.ctime_ns)
        && (entry.mode, entry.size, entry.inode) == (mode, stat.size as u32, stat.inode as u32)
}

/// Handles to the ancestor directories of the most recent path, opened without following symlinks.
struct DirectoryStack {
    /// Each directory's path with a trailing slash, outermost first, and its handle unless it is missing.
    levels: Vec<(BString, Option<Directory>)>,
}

impl DirectoryStack {
    fn new(work_tree: &Path) -> Result<Self> {
        let handle = Directory::open(work_tree).with_io_context("open", work_tree)?;
        Ok(DirectoryStack { levels: vec![(BString::default(), Some(handle))] })
    }

    fn stat_path(&mut self, path: &[u8]) -> io::Result<Option<FileStat>> {
        while self.levels.pop_if(|(directory, _)| !path.starts_with(directory)).is_some() {}
        loop {
            let Some((directory, Some(handle))) = self.levels.last() else { return Ok(None) };
            let relative_path = &path[directory.len()..];
            let Some(length) = relative_path.find_byte(b'/') else {
                return ignore_missing_path(handle.stat_entry(relative_path));
            };
            let child = ignore_missing_path(handle.open_subdirectory(&relative_path[..length]))?;
            self.levels.push((path[..=directory.len() + length].into(), child));
        }
    }
}

fn ignore_missing_path<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_unresolved_path(&error) => Ok(None),
        result => result.map(Some),
    }
}
