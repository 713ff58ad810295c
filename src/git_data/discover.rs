//! Finds the Git directories of the repositories that a scan met.

use std::fs;
use std::path::Path;

use bstr::BString;

use crate::base::skip_reason::SkipReason;
use crate::git::repository::discover::find_common_directory;
use crate::model::SkippedEntry;
use crate::model::repo_path::{is_within, split_parent};
use crate::platform::{bytes_to_path, to_slash_path};

/// A Git directory that isn't inside another one.
pub struct Repository {
    /// Relative to the project root, or absolute if it is outside the project.
    pub path: BString,
    /// The project paths of the `.git` files and symlinks that point into it.
    pub git_files: Vec<BString>,
}

/// `skipped` is `ScanResult::skipped`. A `.git` directory costs no system call.
pub fn discover_repositories(
    root: &Path,
    skipped: &[(BString, SkippedEntry)],
    is_excluded: impl Fn(&[u8]) -> bool,
) -> Vec<Repository> {
    let mut candidates = Vec::new();
    for (path, entry) in skipped {
        let (work_tree, name) = split_parent(path);
        if entry.reason != SkipReason::Repository || name != b".git" {
            continue;
        }
        if entry.is_directory {
            candidates.push(Repository { path: path.clone(), git_files: Vec::new() });
        } else if !is_excluded(path) {
            let target = resolve_git_file(root, work_tree);
            candidates
                .extend(target.map(|target| Repository { path: target, git_files: vec![path.clone()] }));
        }
    }
    candidates.sort_by_key(|candidate| candidate.path.len());
    let mut repositories: Vec<Repository> = Vec::new();
    for candidate in candidates {
        match repositories.iter_mut().find(|outer| is_within(&candidate.path, &outer.path)) {
            Some(outer) => outer.git_files.extend(candidate.git_files),
            None => repositories.push(candidate),
        }
    }
    repositories
}

/// `None` unless the target is a Git directory: a `.git` file can name any path.
fn resolve_git_file(root: &Path, work_tree: &[u8]) -> Option<BString> {
    let directory = find_common_directory(&root.join(bytes_to_path(work_tree)))?;
    let has_entry = |name: &&str| fs::symlink_metadata(directory.join(name)).is_ok();
    let is_git_directory = ["HEAD", "objects", "refs"].iter().all(has_entry) && !root.starts_with(&directory);
    is_git_directory.then(|| to_slash_path(directory.strip_prefix(root).unwrap_or(&directory)))
}
