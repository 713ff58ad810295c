//! Detects git-ignored directories that exceed `MAX_IGNORED_FILES` or `MAX_IGNORED_BYTES`.

use std::sync::OnceLock;

use super::coverage::is_generated;
use super::tracked::is_linked_worktree;
use super::{MAX_DEPTH, MAX_FILES};
use crate::model::repo_path::is_vcs_directory_name;
use crate::platform::{Directory, FileType};

const MAX_IGNORED_FILES: u64 = 10_000;
const MAX_IGNORED_BYTES: u64 = 256 << 20;

#[derive(Default)]
struct DirectorySize {
    file_count: u64,
    bytes: u64,
}

/// An outermost git-ignored directory. It is measured only when a file in it is about to be read.
pub struct IgnoredDirectory<'a> {
    directory: &'a Directory,
    is_oversize: OnceLock<bool>,
}

impl<'a> IgnoredDirectory<'a> {
    pub fn new(directory: &'a Directory) -> Self {
        IgnoredDirectory { directory, is_oversize: OnceLock::new() }
    }

    pub fn exceeds_size_limit(&self) -> bool {
        *self.is_oversize.get_or_init(|| accumulate_size(self.directory, &mut DirectorySize::default(), 0))
    }

    pub fn is_known_oversize(&self) -> bool {
        self.is_oversize.get() == Some(&true)
    }
}

/// Adds `directory` to `size`, and returns true as soon as `size` exceeds a limit. Unreadable entries, which
/// the scan reports, and linked worktrees, which have their own rules, aren't counted.
fn accumulate_size(directory: &Directory, size: &mut DirectorySize, depth: usize) -> bool {
    let names = directory.list_names(MAX_FILES as usize).unwrap_or_default();
    if names.binary_search_by(|name| name.as_slice().cmp(b".git")).is_ok() && is_linked_worktree(directory) {
        return false;
    }
    names.iter().any(|name| match directory.stat_entry(name) {
        Ok(stat) if stat.kind != FileType::Directory => {
            size.file_count += 1;
            size.bytes += stat.size;
            size.file_count > MAX_IGNORED_FILES || size.bytes > MAX_IGNORED_BYTES
        }
        Ok(_) if depth < MAX_DEPTH && !is_generated(name) && !is_vcs_directory_name(name) => {
            directory.open_subdirectory(name).is_ok_and(|child| accumulate_size(&child, size, depth + 1))
        }
        _ => false,
    })
}
