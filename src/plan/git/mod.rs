//! Plans the Git part of a restore: missing Git directories are rebuilt, and existing ones are changed only
//! with `--git`. `apply::git` executes the result after the files are restored.

mod planner;
mod ref_changes;
mod source;
mod types;

use bstr::BString;

use super::target::RestoreTarget;
use super::unrestored::create_unrestored_path;
use super::{PlanContext, ResolvedRequest};
use crate::api::{Action, UnrestoredPath};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::skip_reason::SkipReason;
use crate::base::unrestored::UnrestoredCause;
use crate::history::{CheckpointRef, RecordIndex};
use crate::model::record::RecoveryAction;
use crate::model::{Node, repo_path};
use crate::store::ignore_corruption;
use planner::GitPlanner;
use source::{GitSource, WorkTree};

pub use source::{is_absent, is_absent_or_empty, is_absent_or_truncated};
pub use types::{GitOperation, GitPlan, GitStep, RefUpdate};

impl PlanContext<'_> {
    /// Adds what it can't restore to `target.unrestored`, and removes the entries that it supersedes.
    pub(super) fn plan_git(&self, request: &ResolvedRequest, target: &mut RestoreTarget) -> Result<GitPlan> {
        let Some(checkpoint) = target.checkpoint else { return Ok(GitPlan::default()) };
        let mut planner = GitPlanner::new(self, self.history.records[checkpoint.index].id);
        match request {
            ResolvedRequest::Restore { keep_mine: false, include_git, .. } => {
                let paths = target.named_paths.as_deref().unwrap_or_default();
                let has_git_data =
                    self.plan_git_restore(&mut planner, checkpoint.index, target, paths, *include_git)?;
                if *include_git && !has_git_data {
                    let scope = if paths.is_empty() { "" } else { " within those paths" };
                    let message = format!("--git was given, but that checkpoint has no Git data{scope}.");
                    return Err(Error::new(ErrorCode::NotFound, message, Hint::NothingChanged));
                }
            }
            ResolvedRequest::Undo { .. } | ResolvedRequest::Redo { .. } => {
                self.plan_git_reversal(&mut planner, checkpoint, target)?
            }
            ResolvedRequest::Restore { .. }
            | ResolvedRequest::Revert { .. }
            | ResolvedRequest::RevertSession { .. } => self.suggest_git_restore(checkpoint.index, target)?,
            _ => {}
        }
        let GitPlanner { plan, unrestored, .. } = planner;
        target
            .unrestored
            .retain(|entry| !is_unsaved_repository(&entry.detail) || !plan.saved_paths.contains(&entry.path));
        target.unrestored.extend(unrestored);
        Ok(plan)
    }

    /// A corrupt source is omitted, so that it can't prevent the restore of the files.
    fn open_git_sources(&self, index: RecordIndex) -> Result<Vec<GitSource>> {
        let Some(snapshot) = self.history.records[index].get_snapshot() else { return Ok(Vec::new()) };
        let open_source = |(id, tree)| {
            ignore_corruption(GitSource::open(self.store, self.current.objects, id, tree))
                .map(Option::flatten)
                .transpose()
        };
        snapshot.iter_trees().filter_map(open_source).collect()
    }

    /// Returns whether the record `index` has Git data within `paths`.
    fn plan_git_restore(
        &self,
        planner: &mut GitPlanner,
        index: RecordIndex,
        target: &RestoreTarget,
        paths: &[BString],
        include_git: bool,
    ) -> Result<bool> {
        let is_selected = |work_tree: &&WorkTree| {
            let directory = repo_path::split_parent(&work_tree.dot_git).0;
            let node = self.current.objects.lookup_path(target.tree, directory);
            repo_path::matches_path_filter(&work_tree.dot_git, paths)
                && node.is_ok_and(|node| node.is_some_and(Node::is_directory))
        };
        let mut has_git_data = false;
        for source in self.open_git_sources(index)? {
            let step_count = planner.plan.steps.len();
            // Every rebuild is planned first, because that of a worktree also recreates its branch.
            let results: Vec<_> = source
                .work_trees
                .iter()
                .filter(is_selected)
                .map(|work_tree| (work_tree, planner.rebuild_work_tree(&source, work_tree, include_git)))
                .collect();
            for (work_tree, result) in results {
                has_git_data = true;
                let result = result.and_then(|needs_comparison| match needs_comparison {
                    true => planner.compare_repository((&source, work_tree), target.tree, include_git),
                    false => Ok(()),
                });
                match result {
                    Err(error) if !include_git => planner.record_failure(work_tree, error),
                    result => result?,
                }
            }
            if include_git || planner.plan.steps.len() > step_count {
                planner.unrestored.extend(source.iter_unsupported_paths());
            }
        }
        planner.plan.includes_refs = include_git;
        Ok(has_git_data)
    }

    /// `reversed` is the restore, undo or redo that is undone, redone, finished or rolled back.
    fn plan_git_reversal(
        &self,
        planner: &mut GitPlanner,
        reversed: CheckpointRef,
        target: &RestoreTarget,
    ) -> Result<()> {
        let (history, original) = (self.history, self.find_original_restore(reversed).index);
        let original_record = &history.records[original];
        let restored = history.restores.find_by_start(original).and_then(|restore| restore.target);
        let Some(restored) = restored.filter(|_| original_record.action == Some(Action::Restore)) else {
            return Ok(());
        };
        let is_finishing = target.recovery_action == Some(RecoveryAction::Finish);
        if is_finishing && original == reversed.index {
            planner.checkpoint_id = original_record.target.unwrap_or(original_record.id);
            return self
                .plan_git_restore(planner, restored, target, &[], original_record.includes_git)
                .map(drop);
        }
        let state_index = match is_finishing {
            true => history.find_restore_target(reversed.index).unwrap_or(original),
            false => reversed.index,
        };
        let (before_sources, state_sources) =
            (self.open_git_sources(original)?, self.open_git_sources(state_index)?);
        for after in self.open_git_sources(restored)? {
            let [before, state] = [&before_sources, &state_sources]
                .map(|sources| sources.iter().find(|source| source.id == after.id));
            for work_tree in &after.work_trees {
                if let (Some(before), Some(state), true) = (before, state, original_record.includes_git) {
                    planner.reverse_work_tree(state, [before, &after], work_tree)?;
                } else if before.is_none()
                    && work_tree.dot_git == ".git"
                    && target.action == Action::Undo
                    && !is_absent(&after.directory)
                {
                    // For a nested repository, the file planner reports the directory that is kept.
                    let cause = UnrestoredCause::RebuiltRepository;
                    planner.unrestored.push(create_unrestored_path(&work_tree.dot_git, cause));
                }
            }
        }
        Ok(())
    }

    /// Whether `entry` reports a `.git` as unsaved that the record `index` has Git data for.
    fn is_rebuildable(&self, index: RecordIndex, entry: &UnrestoredPath) -> Result<bool> {
        let has_work_tree =
            |source: &GitSource| source.work_trees.iter().any(|work_tree| work_tree.dot_git == entry.path);
        Ok(is_unsaved_repository(&entry.detail) && self.open_git_sources(index)?.iter().any(has_work_tree))
    }

    /// Whether a restore to the record `index` rebuilds a `.git` in `unrestored`, the file planner's result.
    pub fn has_deleted_repository(&self, index: RecordIndex, unrestored: &[UnrestoredPath]) -> Result<bool> {
        unrestored
            .iter()
            .try_fold(false, |is_found, entry| Ok(is_found || self.is_rebuildable(index, entry)?))
    }

    /// A revert doesn't rebuild a deleted `.git`, so its entry names the restore that does.
    fn suggest_git_restore(&self, index: RecordIndex, target: &mut RestoreTarget) -> Result<()> {
        for entry in &mut target.unrestored {
            if self.is_rebuildable(index, entry)? {
                let short_id = self.history.records[index].id.to_short_hex();
                *entry =
                    create_unrestored_path(entry.path.as_bytes(), UnrestoredCause::NeedsRestore { short_id });
            }
        }
        Ok(())
    }
}

fn is_unsaved_repository(cause: &UnrestoredCause) -> bool {
    use UnrestoredCause::{NeverSaved, UnsavedChange};
    matches!(cause, NeverSaved(SkipReason::Repository) | UnsavedChange { reason: SkipReason::Repository, .. })
}
