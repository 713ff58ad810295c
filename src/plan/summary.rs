//! Counts a plan's changes by kind.

use crate::api::{ChangeGroup, ChangeKind, ChangeSummary};
use crate::diff::tree_diff::{EntryState, PathChange};
use crate::model::repo_path;

fn is_leaf(change: &PathChange) -> bool {
    [change.before, change.after]
        .into_iter()
        .flatten()
        .any(|state| EntryState::get_directory_mode(state).is_none())
}

/// The number of files and symlinks whose change is of `kind`.
pub fn count_files(changes: &[PathChange], kind: ChangeKind) -> u32 {
    changes.iter().filter(|change| change.get_kind() == kind && is_leaf(change)).count() as u32
}

pub fn summarize_changes(changes: &[PathChange], has_git_changes: bool, is_rollback: bool) -> ChangeSummary {
    if changes.is_empty() && has_git_changes {
        return ChangeSummary::GitOnly;
    }
    let has_files = changes.iter().any(is_leaf);
    let groups = [ChangeKind::Change, ChangeKind::Add, ChangeKind::Delete].into_iter().filter_map(|kind| {
        let mut matching =
            changes.iter().filter(|change| change.get_kind() == kind && is_leaf(change) == has_files);
        let first_path = repo_path::to_display_string(&matching.next()?.path);
        Some(ChangeGroup { effect: kind, first_path, count: matching.count() + 1 })
    });
    ChangeSummary::Computed { groups: groups.collect(), counts_directories: !has_files, is_rollback }
}
