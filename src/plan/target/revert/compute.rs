//! Reverts the selected changes by three-way merge, preserving all other changes.

use std::collections::BTreeMap;

use bstr::BString;

use super::path_history::{PathHistories, PathHistory};
use super::renames::Renames;
use super::selection::Revert;
use super::unreverted::RevertibleChange;
use crate::api::UnrestoredPath;
use crate::base::error::Result;
use crate::base::skip_reason::SkipReason;
use crate::base::unrestored::UnrestoredCause;
use crate::diff::merge::{MergeResult, merge_entries};
use crate::diff::tree_diff::EntryState;
use crate::history::RecordIndex;
use crate::history::attribution::ChangeAuthor;
use crate::model::repo_path;
use crate::plan::target::TargetEntries;
use crate::plan::unrestored::{create_unrestored_path, create_unsure_path};

/// A text conflict. `change` is the one that can't be reverted.
pub struct TextConflict {
    pub marked_state: EntryState,
    pub change: RevertibleChange,
}

#[derive(Default)]
pub struct RevertResult {
    pub entries: TargetEntries,
    /// The modes of deleted directories that `entries` needs as ancestors.
    pub directories: TargetEntries,
    pub unrestored: Vec<UnrestoredPath>,
    /// The authors of the reverted changes, by path.
    pub authors: Vec<(BString, ChangeAuthor)>,
    /// Paths that can't be merged. One is in `entries` only if it gets conflict markers.
    pub conflicts: BTreeMap<BString, Option<TextConflict>>,
    /// The current path of each file that is merged across a rename, by its original path.
    pub renames: Renames,
    /// Bulk data that the selection deleted or overwrote and that is unchanged since, with the preceding record.
    pub replaced_bulk_paths: Vec<(BString, RecordIndex)>,
}

impl RevertResult {
    pub fn list_conflict_entries(&self) -> Vec<UnrestoredPath> {
        let create_entry = |path: &BString| {
            create_unrestored_path(
                path,
                UnrestoredCause::Conflict { has_markers: self.entries.contains_key(path) },
            )
        };
        self.conflicts.keys().map(create_entry).collect()
    }

    fn add_conflict(&mut self, path: BString, conflict: Option<TextConflict>) {
        self.entries.remove(&path);
        self.conflicts.insert(path, conflict);
    }
}

/// The changes to revert in one file, oldest first.
struct FileRevert<'a> {
    current_path: &'a BString,
    /// Differs from `current_path` if one of `changes` is a rename.
    target_path: &'a BString,
    changes: &'a [RevertibleChange],
    history: &'a PathHistory,
}

impl Revert<'_> {
    pub fn compute_revert(&self) -> Result<RevertResult> {
        let mut reverted = RevertResult::default();
        let intervals = self.history.list_intervals(self.since, self.current.tree);
        let path_filter = [self.list_paths_with_sidecars()?, self.list_former_paths(&intervals)?].concat();
        let path_histories = self.build_path_histories(&intervals, &path_filter)?;
        let later_renames = self.find_later_renames(&intervals, &path_histories)?;
        let reverted_renames = self.find_reverted_renames(&path_histories, &later_renames)?;
        let paired_paths: foldhash::HashSet<_> = reverted_renames.iter().flat_map(<[_; 2]>::from).collect();

        // The changes under a file's current name are newer than those under its former name.
        let mut unpaired_histories: Vec<_> = path_histories
            .iter()
            .filter(|(path, history)| !history.revertible.is_empty() && !paired_paths.contains(path))
            .collect();
        unpaired_histories.sort_by_key(|(path, _)| later_renames.contains_key(*path));
        for (path, history) in unpaired_histories {
            let current_path = later_renames.get(path).unwrap_or(path);
            let file =
                FileRevert { current_path, target_path: current_path, changes: &history.revertible, history };
            self.revert_file(file, &mut reverted)?;
        }
        for (old_path, new_path) in &reverted_renames {
            let (old_history, history) = (&path_histories[old_path], &path_histories[new_path]);
            let mut changes = old_history.revertible.clone();
            changes.last_mut().expect("a rename has a deletion").after = history.revertible[0].after;
            changes.extend_from_slice(&history.revertible[1..]);
            let current_path = later_renames.get(new_path).unwrap_or(new_path);
            self.revert_file(
                FileRevert { current_path, target_path: old_path, changes: &changes, history },
                &mut reverted,
            )?;
            reverted
                .authors
                .extend(old_history.unreverted.iter_authors().map(|author| (old_path.clone(), author)));
            reverted.renames.insert(old_path.clone(), current_path.clone());
        }
        reverted.renames.extend(later_renames);
        for (path, history) in &path_histories {
            if let Some(cause) = history.unsure_cause
                && self.has_unsure_change(path, history, &reverted)?
            {
                reverted.unrestored.push(create_unsure_path(self.history, path, cause));
            }
        }
        reverted.unrestored.extend(self.find_uncovered_changes(&path_histories)?);
        let mut blocked_paths = self.find_inconsistent_databases(&path_histories, &reverted.entries)?;
        blocked_paths.extend(self.add_missing_directories(&path_histories, &mut reverted)?);
        for path in blocked_paths {
            // A rename whose destination is blocked must not delete its source.
            if let Some(current_path) = reverted.renames.get(&path) {
                reverted.entries.remove(current_path);
            }
            reverted.add_conflict(path, None);
        }
        Ok(reverted)
    }

    /// Fills `reverted.directories`. Returns the entries that are below a file or symlink.
    fn add_missing_directories(
        &self,
        path_histories: &PathHistories,
        reverted: &mut RevertResult,
    ) -> Result<Vec<BString>> {
        let mut blocked_paths = Vec::new();
        for (path, _) in reverted.entries.iter().filter(|(_, state)| state.is_some()) {
            for directory in repo_path::iter_ancestors(path) {
                let state = match reverted.entries.get(directory) {
                    Some(state) => *state,
                    None => EntryState::from_node(
                        self.current.objects,
                        self.current.resolve_path(directory)?.into_node(),
                    )?,
                };
                if matches!(state, Some(EntryState::File { .. } | EntryState::Link(_))) {
                    blocked_paths.push(path.clone());
                    break;
                }
                if let (None, Some(first)) =
                    (state, path_histories.get(path).and_then(|history| history.revertible.first()))
                {
                    let original_state = EntryState::from_node(
                        self.current.objects,
                        self.current.objects.lookup_path(first.source, directory)?,
                    )?;
                    reverted.directories.insert(directory.into(), original_state);
                }
            }
        }
        Ok(blocked_paths)
    }

    /// Whether a change of unknown authorship to `path` would remain after the revert.
    fn has_unsure_change(
        &self,
        path: &BString,
        history: &PathHistory,
        reverted: &RevertResult,
    ) -> Result<bool> {
        let objects = self.current.objects;
        let final_state = match reverted.entries.get(path) {
            Some(state) => *state,
            None => EntryState::from_node(objects, objects.lookup_path(self.current.tree, path)?)?,
        };
        for change in history.unsure.coalesce_changes() {
            if merge_entries(objects, change.after, final_state, change.before)?
                != MergeResult::Clean(final_state)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Adds `file` to the entries, unrestored paths or conflicts of `reverted`, unless it needs no change.
    fn revert_file(&self, file: FileRevert, reverted: &mut RevertResult) -> Result<()> {
        let FileRevert { current_path: path, target_path, changes, history } = file;
        if reverted.conflicts.contains_key(path) && !reverted.entries.contains_key(path) {
            return Ok(());
        }
        let objects = self.current.objects;
        // A file that a turn made uncovered is compared by size and mtime only.
        let current_node = match changes.last().and_then(|last| last.after?.as_skipped()) {
            Some(_) => objects.lookup_path(self.current.tree, path)?,
            None => self.current.resolve_path(path)?.into_node(),
        };
        let current_state = EntryState::from_node(objects, current_node)?;
        let mut state = reverted.entries.get(path).copied().unwrap_or(current_state);
        let mut conflict = None;
        for change in changes.iter().rev().filter(|change| change.before != change.after) {
            if let Some(cause) = find_unsaved_cause(change, state) {
                if changes.len() == 1
                    && state == change.after
                    && change.before.and_then(EntryState::as_skipped).is_some()
                {
                    reverted.replaced_bulk_paths.push((path.clone(), change.since));
                }
                reverted.unrestored.push(create_unrestored_path(path, cause));
                return Ok(());
            }
            match merge_entries(objects, change.after, state, change.before)? {
                MergeResult::Clean(merged_state) => state = merged_state,
                MergeResult::Marked(marked_state) => {
                    conflict = Some(TextConflict { marked_state, change: change.clone() });
                    if !self.writes_markers {
                        reverted.add_conflict(path.clone(), conflict);
                        return Ok(());
                    }
                    state = Some(marked_state);
                }
                MergeResult::Unmergeable => {
                    reverted.add_conflict(path.clone(), None);
                    return Ok(());
                }
            }
        }
        if conflict.is_some() {
            reverted.conflicts.insert(target_path.clone(), conflict);
        }
        if state != current_state || target_path != path {
            reverted.entries.insert(path.clone(), None);
            reverted.entries.insert(target_path.clone(), state);
            reverted
                .authors
                .extend(history.unreverted.iter_authors().map(|author| (target_path.clone(), author)));
        }
        Ok(())
    }
}

/// Why `change` can't be merged into `state`, if one of the three versions wasn't saved.
fn find_unsaved_cause(change: &RevertibleChange, state: Option<EntryState>) -> Option<UnrestoredCause> {
    let get_skipped = |state: Option<EntryState>| state.and_then(EntryState::as_skipped);
    match (change.before, get_skipped(change.after), get_skipped(state)) {
        (Some(EntryState::Unsaved(skipped)), ..) => {
            Some(UnrestoredCause::UnsavedChange { reason: skipped.reason, is_deleted: state.is_none() })
        }
        (None, Some(skipped), _) if state.is_some() => {
            Some(UnrestoredCause::NewUncoveredPath(skipped.reason))
        }
        (_, after, Some(skipped))
            if after.is_none() || matches!(skipped.reason, SkipReason::Unreadable | SkipReason::Special) =>
        {
            Some(UnrestoredCause::BackupImpossible(skipped.reason))
        }
        _ => None,
    }
}
