//! Follows the files of a revert through renames: later ones, and those that are themselves reverted.

use std::collections::BTreeMap;

use bstr::BString;

use super::path_history::PathHistories;
use super::selection::Revert;
use crate::base::error::Result;
use crate::diff::renames::pair_files;
use crate::diff::tree_diff::{EntryState, PathChange, diff_trees};
use crate::history::RecordIndex;
use crate::history::attribution::Interval;
use crate::model::{Oid, repo_path};

/// Maps each old path to its new path.
pub type Renames = BTreeMap<BString, BString>;

fn get_file_id(state: Option<EntryState>) -> Option<Oid> {
    if let Some(EntryState::File { id, .. }) = state { Some(id) } else { None }
}

fn list_deleted_files(changes: &[PathChange]) -> Vec<(BString, Oid)> {
    let deletions = changes.iter().filter(|change| change.after.is_none());
    deletions.filter_map(|change| Some((change.path.clone(), get_file_id(change.before)?))).collect()
}

/// The intervals around the one at `index` that share a turn with it. An agent may write a file's new copy
/// and delete the old one in separate steps, and a similar file from any other time is unrelated.
fn find_rename_window(intervals: &[Interval], index: usize) -> &[Interval] {
    let shares_turn = |interval: &&Interval| {
        interval
            .iter_active_turns()
            .any(|turn| intervals[index].iter_active_turns().any(|other| other == turn))
    };
    let earlier_count = intervals[..index].iter().rev().take_while(shares_turn).count();
    let later_count = intervals[index + 1..].iter().take_while(shares_turn).count();
    &intervals[index - earlier_count..=index + later_count]
}

impl Revert<'_> {
    /// Follows each path of `start_indexes` from its record to the current tree. Returns those that were renamed
    /// and still exist. Only a path for which `is_candidate` is true can be a new name.
    fn follow_renames(
        &self,
        intervals: &[Interval],
        start_indexes: impl Iterator<Item = (BString, RecordIndex)>,
        is_candidate: impl Fn(&BString) -> bool,
    ) -> Result<Renames> {
        let objects = self.current.objects;
        // The original path and the start index, by the latest path.
        let mut files: BTreeMap<_, _> =
            start_indexes.map(|(path, index)| (path.clone(), (path, index))).collect();
        if files.is_empty() {
            return Ok(Renames::new());
        }
        for (index, interval) in intervals.iter().enumerate() {
            let changes = self.history.diff_interval(objects, interval, &[])?;
            let mut missing_files = list_deleted_files(&changes);
            missing_files
                .retain(|(path, _)| files.get(path).is_some_and(|(_, start)| *start <= interval.start));
            if missing_files.is_empty() {
                continue;
            }
            let window = find_rename_window(intervals, index);
            let window_changes = (window.len() > 1)
                .then(|| diff_trees(objects, window[0].before, window[window.len() - 1].after, &[]));
            // The interval's own additions are preferred to those of its window.
            for changes in [changes].into_iter().chain(window_changes.transpose()?) {
                for (old_path, new_path) in
                    self.pair_missing_files(&missing_files, &changes, &is_candidate)?
                {
                    if files.get(&new_path).is_none_or(|(original, _)| *original == new_path) {
                        let file = files.remove(&old_path);
                        files.extend(file.map(|file| (new_path, file)));
                    }
                }
                missing_files.retain(|(path, _)| files.contains_key(path));
            }
        }
        let mut renames = Renames::new();
        for (path, (original_path, _)) in files {
            if path != original_path && objects.lookup_path(self.current.tree, &path)?.is_some() {
                renames.insert(original_path, path);
            }
        }
        Ok(renames)
    }

    /// The new paths of `missing_files` among the additions of `changes`. The other deletions compete for them,
    /// because a similar file that was renamed at the same time has the better claim to its own new path.
    fn pair_missing_files(
        &self,
        missing_files: &[(BString, Oid)],
        changes: &[PathChange],
        is_candidate: impl Fn(&BString) -> bool,
    ) -> Result<Renames> {
        if missing_files.is_empty() {
            return Ok(Renames::new());
        }
        let additions = changes.iter().filter(|change| change.before.is_none() && is_candidate(&change.path));
        let added_files: Vec<_> =
            additions.filter_map(|change| Some((change.path.clone(), get_file_id(change.after)?))).collect();
        let deleted_files: BTreeMap<_, _> =
            list_deleted_files(changes).into_iter().chain(missing_files.iter().cloned()).collect();
        let mut renames = pair_files(self.current.objects, &Vec::from_iter(deleted_files), &added_files)?;
        Ok(missing_files.iter().filter_map(|(path, _)| renames.remove_entry(path)).collect())
    }

    /// The current path of each file that the selection wrote and that was renamed afterwards.
    pub(super) fn find_later_renames(
        &self,
        intervals: &[Interval],
        histories: &PathHistories,
    ) -> Result<Renames> {
        let mut missing_files = Vec::new();
        for (path, history) in histories {
            let last_change = history.revertible.last().filter(|change| change.before != change.after);
            if last_change.is_some_and(|change| get_file_id(change.after).is_some())
                && self.current.objects.lookup_path(self.current.tree, path)?.is_none()
            {
                missing_files
                    .extend(history.unreverted.get_last_change().map(|change| (path.clone(), change.since)));
            }
        }
        // A file that the selection created is reverted under its own name.
        let is_candidate = |path: &BString| {
            histories
                .get(path)
                .and_then(|history| history.revertible.first())
                .is_none_or(|first| first.before.is_some())
        };
        self.follow_renames(intervals, missing_files.into_iter(), is_candidate)
    }

    /// The earlier names of the named files that didn't exist at `since`.
    pub(super) fn list_former_paths(&self, intervals: &[Interval]) -> Result<Vec<BString>> {
        let objects = self.current.objects;
        let Some(first) = intervals.first() else { return Ok(Vec::new()) };
        let mut new_paths = Vec::new();
        for path in self.paths {
            new_paths.extend(objects.lookup_path(first.before, path)?.is_none().then(|| path.clone()));
        }
        if new_paths.is_empty() {
            return Ok(new_paths);
        }
        let mut changed_paths = Vec::new();
        for interval in self.filter_selected_intervals(intervals) {
            let changes = self.history.diff_interval(objects, interval, &[])?;
            changed_paths.extend(changes.into_iter().map(|change| (change.path, interval.start)));
        }
        // Of equal paths, the last entry wins.
        let mut renames = self.follow_renames(intervals, changed_paths.into_iter().rev(), |_| true)?;
        renames.retain(|_, new_path| repo_path::matches_path_filter(new_path, &new_paths));
        Ok(renames.into_keys().collect())
    }

    /// The renames that the selection made, of files that have changed since. `later_renames` locates them.
    pub(super) fn find_reverted_renames(
        &self,
        histories: &PathHistories,
        later_renames: &Renames,
    ) -> Result<Renames> {
        let objects = self.current.objects;
        let get_current_state = |path: &BString| {
            let current_path = later_renames.get(path).unwrap_or(path);
            EntryState::from_node(objects, objects.lookup_path(self.current.tree, current_path)?)
        };
        // A later rename may have given a file its old name again.
        let reused_paths: foldhash::HashSet<_> = later_renames.values().collect();
        let is_deleted_by_selection = |path: &BString| {
            let last_change = histories.get(path).and_then(|history| history.revertible.last());
            last_change.is_some_and(|change| change.before.is_some() && change.after.is_none())
        };
        let (mut deleted_files, mut added_files, mut edited_paths) = (Vec::new(), Vec::new(), Vec::new());
        for (path, history) in histories {
            let Some((first, last)) = history.revertible.first().zip(history.revertible.last()) else {
                continue;
            };
            let unreverted = &history.unreverted;
            if is_deleted_by_selection(path)
                && (reused_paths.contains(path) || get_current_state(path)?.is_none())
            {
                let id = unreverted.get_last_change().and_then(|change| get_file_id(change.before));
                deleted_files.extend(id.map(|id| (path.clone(), id)));
            } else if first.before.is_none() && last.after.is_some() {
                let id = unreverted.get_first_change().and_then(|change| get_file_id(change.after));
                added_files.extend(id.map(|id| (path.clone(), id)));
                let state = get_current_state(path)?;
                let is_changed =
                    state != first.after || later_renames.get(path).is_some_and(is_deleted_by_selection);
                edited_paths.extend((get_file_id(state).is_some() && is_changed).then_some(path));
            }
        }
        if edited_paths.is_empty() {
            return Ok(Renames::new());
        }
        let mut renames = pair_files(objects, &deleted_files, &added_files)?;
        renames.retain(|old_path, new_path| {
            edited_paths.binary_search(&&*new_path).is_ok()
                && (!reused_paths.contains(old_path) || later_renames.get(new_path) == Some(old_path))
        });
        Ok(renames)
    }
}
