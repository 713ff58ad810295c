//! What a turn, a step or an event itself changed.

use std::path::Path;
use std::sync::Arc;

use bstr::BString;
use foldhash::HashSet;

use super::ProjectReader;
use crate::api::{Author, ChangeKind, ChangeTotals, Checkpoint};
use crate::base::error::{ErrorCode, Result};
use crate::diff::tree_diff::{EntryState, PathChange};
use crate::external::CaptureStore;
use crate::history::change_log::{ChangeLog, ChangeOwner};
use crate::history::renames::pair_renames;
use crate::history::{CheckpointRef, RecordIndex};
use crate::model::{Oid, repo_path};
use crate::plan::PlanContext;

const MAX_SAMPLE_PATHS: usize = 3;

/// A directory whose contents aren't saved stands for its files, so it doesn't count as a directory.
pub(super) fn is_directory_change(change: &PathChange) -> bool {
    [change.before, change.after].iter().flatten().all(|state| state.get_directory_mode().is_some())
}

fn format_path(change: &PathChange) -> String {
    let is_skipped_directory = change
        .after
        .or(change.before)
        .and_then(EntryState::as_skipped)
        .is_some_and(|entry| entry.is_directory);
    let suffix = if is_skipped_directory || is_directory_change(change) { "/" } else { "" };
    repo_path::to_display_string(&change.path) + suffix
}

impl ProjectReader {
    /// The context at the end of the change log. Without a history, it doesn't scan and its tree is never read.
    pub(super) fn create_log_context(&self) -> Result<PlanContext<'_>> {
        let Some(last_tree) = self.history.find_last_tree() else {
            return Ok(self.create_plan_context(Oid::UNKNOWN));
        };
        Ok(self.create_plan_context(match self.get_current_tree() {
            // The history of a project that has outgrown the limits is still useful.
            Err(error) if error.code == ErrorCode::Limit => last_tree,
            tree => tree?,
        }))
    }

    /// The changes since the record at `start_index`. The entire log is cached.
    pub(super) fn load_change_log(&self, start_index: RecordIndex) -> Result<Arc<ChangeLog>> {
        if self.history.find_last_tree().is_none() {
            return Ok(Arc::default());
        }
        let (context, objects) = (self.create_log_context()?, &self.objects);
        if start_index == 0 {
            return context.load_change_log();
        }
        self.history
            .load_change_log(objects, start_index, context.current.tree, &self.operation)
            .map(Arc::new)
    }

    /// Counts the net changes of the entries at `indexes`. `paths` prefers those at `matched_indexes`.
    pub(super) fn compute_totals(
        &self,
        log: &ChangeLog,
        indexes: impl IntoIterator<Item = usize>,
        matched_indexes: &[usize],
    ) -> ChangeTotals {
        let mut changes = log.compute_net_changes(indexes);
        if !changes.iter().all(is_directory_change) {
            changes.retain(|change| !is_directory_change(change));
        }
        let matched_paths: HashSet<&BString> =
            matched_indexes.iter().map(|&index| &log.entries[index].change.path).collect();
        let rename_sources = pair_renames(&self.objects, &changes);
        let source_indexes: HashSet<_> = rename_sources.values().collect();
        let (mut totals, mut samples) = (ChangeTotals::default(), Vec::new());
        for (index, change) in changes.iter().enumerate().filter(|(index, _)| !source_indexes.contains(index))
        {
            let source = rename_sources.get(&index).map(|&source_index| &changes[source_index]);
            let (kind_order, count) = match change.get_kind() {
                _ if source.is_some() => (3, &mut totals.renamed),
                ChangeKind::Change => (0, &mut totals.edited),
                ChangeKind::Add => (1, &mut totals.added),
                ChangeKind::Delete => (2, &mut totals.deleted),
            };
            *count += 1;
            let is_matched =
                source.into_iter().chain([change]).any(|side| matched_paths.contains(&side.path));
            // `*count` selects one path of each kind before the second of any.
            samples.push((!is_matched, *count, change.get_kind() != ChangeKind::Delete, (kind_order, index)));
        }
        samples.sort_unstable();
        let mut samples: Vec<_> =
            samples.into_iter().take(MAX_SAMPLE_PATHS).map(|(.., sample)| sample).collect();
        samples.sort_unstable();
        totals.paths = samples.into_iter().map(|(_, index)| format_path(&changes[index])).collect();
        totals
    }

    /// Sets `own_changes` and `unsure_changes` of `row`, which is the row of `owner`.
    pub(super) fn fill_totals(
        &self,
        log: &ChangeLog,
        row: &mut Checkpoint,
        owner: ChangeOwner,
        matched_indexes: &[usize],
    ) {
        let (unsure_indexes, own_indexes): (Vec<_>, Vec<_>) = log
            .get_owned_indexes(owner)
            .iter()
            .copied()
            .partition(|&index| log.entries[index].author.author == Author::Unsure);
        row.own_changes = Some(self.compute_totals(log, own_indexes, matched_indexes));
        row.unsure_changes = Some(self.compute_totals(log, unsure_indexes, matched_indexes))
            .filter(|totals| totals.count_paths() > 0);
    }

    /// The checkpoints of the tool calls that changed paths outside the project, or uncovered ones.
    pub(super) fn list_capture_locations(&self) -> Result<Vec<CheckpointRef>> {
        let captures = CaptureStore::new(&self.store).list_captures()?;
        Ok(captures.iter().filter_map(|capture| self.history.locate_capture(&capture.header)).collect())
    }

    /// Adds the changes of `checkpoint_ref` that are in no tree to `own_changes` of `row`.
    pub(super) fn add_external_totals(
        &self,
        row: &mut Checkpoint,
        checkpoint_ref: CheckpointRef,
    ) -> Result<()> {
        let Some(totals) = &mut row.own_changes else { return Ok(()) };
        let has_tree_changes = totals.count_paths() > 0;
        for change in self.list_external_changes(checkpoint_ref)? {
            let is_external = Path::new(&change.path).is_absolute();
            if is_external && change.effect == ChangeKind::Delete {
                totals.external_deleted += change.files.max(1);
            }
            *match change.effect {
                _ if is_external => &mut totals.external,
                // A tree has an entry for an uncovered path, so its deletion may be counted already.
                _ if has_tree_changes => continue,
                ChangeKind::Delete => &mut totals.deleted,
                _ => &mut totals.edited,
            } += change.files.max(1);
            if totals.paths.len() < MAX_SAMPLE_PATHS {
                totals.paths.push(change.path);
            }
        }
        Ok(())
    }

    /// Sets `own_changes` and `unsure_changes` of `row`. The first call loads the entire change log.
    pub fn fill_own_changes(&self, row: &mut Checkpoint) -> Result<()> {
        let checkpoint_ref = self.history.resolve_selector(&row.id)?;
        if let Some(owner) = self.history.get_change_owner(checkpoint_ref) {
            self.fill_totals(&*self.load_change_log(0)?, row, owner, &[]);
        }
        self.add_external_totals(row, checkpoint_ref)
    }

    /// The paths that the turn `id` changed or, with `is_event`, that the event after the checkpoint `id` did.
    pub fn list_changed_paths(&self, id: &str, is_event: bool) -> Result<Vec<String>> {
        let (checkpoint_ref, log) = (self.history.resolve_selector(id)?, self.load_change_log(0)?);
        let owner = match is_event {
            true => Some(ChangeOwner::Event(checkpoint_ref.index)),
            false => self.history.get_change_owner(checkpoint_ref),
        };
        let indexes = owner.map_or(&[][..], |owner| log.get_owned_indexes(owner));
        Ok(indexes
            .iter()
            .map(|&index| repo_path::to_display_string(&log.entries[index].change.path))
            .collect())
    }
}
