//! Brings back the bulk data that a revert's selection destroyed. Bulk data is never merged.

use bstr::BString;

use super::selection::Revert;
use crate::base::error::Result;
use crate::base::unrestored::UnrestoredCause;
use crate::history::{CheckpointRef, RecordIndex};
use crate::model::{Oid, repo_path};
use crate::plan::PlanContext;
use crate::plan::scope::{Scope, ScopeDepth};
use crate::plan::target::RestoreTarget;
use crate::plan::unrestored::create_unrestored_path;

fn create_checkpoint_ref(index: RecordIndex) -> CheckpointRef {
    CheckpointRef { index, turn: None, step: None }
}

/// Removes the entries that call `path` unsaved, because the worktree's tree skips it.
fn remove_unsaved_entries(target: &mut RestoreTarget, path: &[u8]) {
    let display_path = repo_path::to_display_string(path);
    target.unrestored.retain(|entry| {
        entry.path != display_path || !matches!(entry.detail, UnrestoredCause::UnsavedChange { .. })
    });
}

impl PlanContext<'_> {
    /// Restores `replaced_paths`, and the files that the turns deleted inside a bulk directory. Other changes
    /// to bulk data have no known author, so they are only reported.
    pub(super) fn revert_bulk_data(
        &self,
        revert: &Revert,
        replaced_paths: &[(BString, RecordIndex)],
        target: &mut RestoreTarget,
    ) -> Result<()> {
        let objects = self.current.objects;
        let mut changed_paths =
            self.list_bulk_changes(revert.since, &revert.selection.whole_turns, revert.paths)?;
        for (path, index) in replaced_paths {
            let paths = std::slice::from_ref(path);
            let saved = self.build_bulk_target(create_checkpoint_ref(*index), paths)?;
            if objects.lookup_path(saved.tree, path)?.is_some_and(|node| node.as_skipped().is_none()) {
                remove_unsaved_entries(target, path);
                changed_paths.remove(path);
                target.unrestored.extend(saved.unrestored);
                self.add_to_target(target, saved.tree, paths)?;
            }
        }
        for (path, (start, end)) in changed_paths {
            remove_unsaved_entries(target, &path);
            let paths = std::slice::from_ref(&path);
            let saved_tree = self.build_bulk_target(create_checkpoint_ref(start), paths)?.tree;
            let mut changes = self
                .current
                .plan_for_counting(saved_tree, &Scope::from_paths(paths, ScopeDepth::Covered))?
                .changes;
            let mut deleted_paths = Vec::new();
            if self.current.stat_path(&path).is_some() {
                let end = end.filter(|end| self.history.records[end.index].tree.is_some());
                let end_tree =
                    end.map(|end| self.bulk_cache.build_full_tree(objects, self.history, end)).transpose()?;
                for missing_path in self.list_missing_paths(&changes) {
                    if repo_path::matches_path_filter(&missing_path, revert.paths)
                        && deleted_paths
                            .last()
                            .is_none_or(|parent: &BString| !repo_path::is_within(&missing_path, parent))
                        && end_tree
                            .map_or(Ok(None), |tree| objects.lookup_path(tree, &missing_path))?
                            .is_none()
                    {
                        deleted_paths.push(missing_path);
                    }
                }
                self.add_to_target(target, saved_tree, &deleted_paths)?;
            }
            let deleted_scope = Scope::from_paths(&deleted_paths, ScopeDepth::Covered);
            changes.retain(|change| {
                repo_path::matches_path_filter(&change.path, revert.paths)
                    && repo_path::iter_components(&change.path)
                        .try_fold(&deleted_scope, Scope::get_child)
                        .is_none()
            });
            if !changes.is_empty() {
                let short_id = self.history.records[start].id.to_short_hex();
                target
                    .unrestored
                    .push(create_unrestored_path(&path, UnrestoredCause::NeedsRestore { short_id }));
            }
        }
        Ok(())
    }

    fn add_to_target(&self, target: &mut RestoreTarget, source_tree: Oid, paths: &[BString]) -> Result<()> {
        target.tree = self.graft_paths(target.tree, source_tree, paths)?;
        target.scope = std::mem::take(&mut target.scope).with_paths(paths, ScopeDepth::Covered);
        Ok(())
    }
}
