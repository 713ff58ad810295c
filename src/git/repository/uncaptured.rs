//! Lists the staged and untracked paths, which a diff against the index doesn't show.

use std::path::Path;

use bstr::ByteSlice;
use git2::{Status, StatusOptions};

use super::{Repository, create_read_error};
use crate::base::error::Result;

#[derive(Default)]
pub struct UncapturedPaths {
    pub staged: Vec<String>,
    /// A directory without tracked files is one entry, which ends in a slash.
    pub untracked: Vec<String>,
}

/// `prefix` is a directory of `work_tree` with a trailing slash, or empty.
pub fn list_uncaptured_paths(work_tree: &Path, prefix: &[u8]) -> Result<UncapturedPaths> {
    let Repository { mut git, .. } = Repository::open(work_tree)?;
    let mut options = StatusOptions::new();
    // Without `update_index(false)`, libgit2 rewrites the user's index.
    options.include_untracked(true).exclude_submodules(true).update_index(false);
    let statuses = git
        .set_workdir(work_tree, false)
        .and_then(|()| git.statuses(Some(&mut options)))
        .map_err(|error| create_read_error("status", error))?;
    let list_paths = |mask: Status| {
        let entries = statuses
            .iter()
            .filter(|entry| entry.status().intersects(mask) && entry.path_bytes().starts_with(prefix));
        entries.map(|entry| entry.path_bytes().to_str_lossy().into_owned()).collect()
    };
    let staged_mask =
        Status::INDEX_NEW | Status::INDEX_MODIFIED | Status::INDEX_DELETED | Status::INDEX_TYPECHANGE;
    Ok(UncapturedPaths { staged: list_paths(staged_mask), untracked: list_paths(Status::WT_NEW) })
}
