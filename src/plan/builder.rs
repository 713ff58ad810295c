//! Runs the planner on a request's target and assembles the `Plan`.

use foldhash::{HashMap, HashSet};

use super::planner::{ChangeSet, Planner};
use super::scope::{Scope, ScopeDepth};
use super::summary::summarize_changes;
use super::target::RestoreTarget;
use super::{ConflictStrategy, ContentReader, Plan, PlanContext, ResolvedRequest};
use crate::api::{
    Action, Author, Change, ChangeKind, ChangeSummary, PlanReport, PlanTitle, UnrestoredPath,
    UnrestoredReason,
};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::unrestored::UnrestoredCause;
use crate::base::warning::{PlanWarning, Warning};
use crate::history::CheckpointRef;
use crate::history::attribution::ChangeAuthor;
use crate::model::Oid;
use crate::model::record::RecordKind;
use crate::platform::path_to_bytes;
use crate::worktree::sensitive::SensitivityClassifier;

impl PlanContext<'_> {
    /// The changes of a full restore to `tree`. Valid only for counting.
    pub fn count_changes(&self, tree: Oid) -> Result<ChangeSet> {
        self.current.plan_for_counting(tree, &Scope::from_depth(ScopeDepth::Covered))
    }

    pub fn create_plan(&self, mut request: ResolvedRequest) -> Result<Plan> {
        self.pin_versions(&mut request)?;
        let mut target = self.build_target(&request)?;
        let mut change_set = Planner::new(&self.current, target.named_paths.as_deref(), target.restored_tree)
            .plan_changes(target.tree, &target.scope)?;
        if request.get_conflict_strategy() == ConflictStrategy::Abort {
            ensure_merge_unobstructed(target.action, &change_set.unrestored)?;
        }
        target
            .unrestored
            .retain(|entry| !change_set.unrestored.iter().any(|planned| planned.path == entry.path));
        target.unrestored.append(&mut change_set.unrestored);
        let git = self.plan_git(&request, &mut target)?;
        let external = self.plan_external(&request, &mut target)?;
        let warning =
            if git.steps.is_empty() && external.writes.is_empty() || target.action != Action::Restore {
                self.find_plan_warning(&target, &change_set)?
            } else {
                None
            };
        let is_blocked = warning == Some(PlanWarning::UndoBlocked.into());
        target.warnings.extend(warning);
        target.unrestored.sort_by(|left, right| left.path.cmp(&right.path));
        target.unrestored.dedup_by(|left, right| left.path == right.path && left.reason == right.reason);

        let changes = self.build_report_changes(&target, &change_set)?;
        let reverses_restore =
            matches!(target.action, Action::Undo | Action::Redo) || target.recovery_action.is_some();
        let restore_id = target
            .checkpoint
            .filter(|_| reverses_restore)
            .map(|checkpoint| self.history.records[checkpoint.index].id);
        let has_markers =
            |entry: &UnrestoredPath| matches!(entry.detail, UnrestoredCause::Conflict { has_markers: true });
        let is_rollback = !matches!(target.title, PlanTitle::ApplyCapsule { .. })
            && !target.unrestored.iter().any(has_markers);
        let report = PlanReport {
            action: target.action,
            title: target.title,
            root: self.current.root.to_string_lossy().into_owned(),
            root_is_above: !self.cwd.is_empty(),
            target: target
                .checkpoint
                .map(|checkpoint| self.history.build_checkpoint(self.find_original_restore(checkpoint))),
            changes,
            git_changes: git.list_changes(),
            external_changes: external.changes.clone(),
            unrestored: target.unrestored,
            warnings: target.warnings,
            summary: match change_set.changes.is_empty() && !external.writes.is_empty() {
                true => ChangeSummary::ExternalOnly,
                false => summarize_changes(&change_set.changes, !git.steps.is_empty(), is_rollback),
            },
        };
        Ok(Plan {
            report,
            contents: ContentReader::new(self.current.objects),
            change_set,
            git,
            external,
            restore_id,
            recovery_action: target.recovery_action,
            is_blocked,
            root: path_to_bytes(self.current.root).into(),
            request,
        })
    }

    /// The warning, if any, that depends on the planner's result.
    fn find_plan_warning(&self, target: &RestoreTarget, change_set: &ChangeSet) -> Result<Option<Warning>> {
        let (Some(checkpoint), records) = (target.checkpoint, &self.history.records) else { return Ok(None) };
        let is_fixable = |entry: &UnrestoredPath| {
            matches!(
                entry.reason,
                UnrestoredReason::Obstructed | UnrestoredReason::Database | UnrestoredReason::Immovable
            )
        };
        Ok(match target.action {
            Action::Undo | Action::Redo
                if target.recovery_action.is_none() && target.unrestored.iter().any(is_fixable) =>
            {
                let id = records[checkpoint.index].id;
                // A retry that makes no progress must not block the stack forever.
                let is_failed_retry = change_set.changes.is_empty()
                    && records.iter().any(|record| record.is_blocked && record.restore_id == Some(id));
                Some(if is_failed_retry {
                    PlanWarning::UndoSkipped { short_id: id.to_short_hex() }.into()
                } else {
                    PlanWarning::UndoBlocked.into()
                })
            }
            Action::Restore if change_set.changes.is_empty() && target.unrestored.is_empty() => {
                self.find_last_differing_turn(checkpoint, &target.scope)?
            }
            Action::Restore | Action::Revert => self.detect_moved_paths(checkpoint, &change_set.changes),
            _ => None,
        })
    }

    /// The changes with their sensitivity and attributions, sorted by path.
    fn build_report_changes(&self, target: &RestoreTarget, change_set: &ChangeSet) -> Result<Vec<Change>> {
        let checkpoint_tree =
            target.checkpoint.and_then(|checkpoint| self.history.records[checkpoint.index].tree);
        let mut trees = vec![self.current.tree, target.tree];
        trees.extend(checkpoint_tree.filter(|tree| *tree != target.tree));
        trees.extend(&target.source_trees);
        let mut classifier = SensitivityClassifier::new(self.current.objects, self.current.coverage);
        if target.scope.depth != ScopeDepth::Covered && target.action != Action::Capsule {
            classifier.collect_moved_secrets(&trees, &change_set.changes)?;
        }
        let mut changes = classifier.classify_changes(&trees, &change_set.changes)?;
        // A capsule's scan covers only its paths.
        if self.shows_contents && target.action != Action::Capsule {
            self.mark_moved_secrets(&mut changes)?;
        }

        let index_by_path: HashMap<_, _> =
            change_set.changes.iter().enumerate().map(|(index, change)| (&change.path, index)).collect();
        let target_turn = target.checkpoint.and_then(|checkpoint| checkpoint.turn);
        let former_paths: HashMap<_, _> =
            target.renames.iter().map(|(old_path, new_path)| (new_path, old_path)).collect();
        let mut seen_authors = HashSet::default();
        for (path, author) in &target.authors {
            let Some(&index) = index_by_path.get(path) else { continue };
            // An editor saves files, and rarely deletes them.
            let may_be_saved_by_user = target.is_merge && changes[index].effect != ChangeKind::Add;
            let former_path = former_paths.get(path).copied().unwrap_or(path);
            let command_index = self.find_unrelated_command(author, path).filter(|&index| {
                may_be_saved_by_user && !self.history.command_names_path(index, former_path)
            });
            if seen_authors.insert((index, author.author, author.turn, command_index.is_some())) {
                let mut attribution = self.history.build_attribution(*author, target_turn);
                attribution.running_command = command_index.map(|record_index| {
                    let label = Some(self.history.get_label(record_index)).filter(|label| !label.is_empty());
                    label.or_else(|| self.history.records[record_index].tool.clone()).unwrap_or_default()
                });
                changes[index].attributions.push(attribution);
            }
        }
        // A merge across a rename copies lines from one path to the other.
        for (old_path, new_path) in &target.renames {
            let indexes = [new_path, old_path].map(|path| index_by_path.get(path).copied());
            let is_sensitive = indexes.iter().flatten().any(|&index| changes[index].sensitive)
                || classifier.is_sensitive(&trees, old_path)?
                || classifier.is_sensitive(&trees, new_path)?;
            indexes.into_iter().flatten().for_each(|index| changes[index].sensitive = is_sensitive);
        }
        changes.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(changes)
    }

    /// The start record of the command that `author` names, unless that command names `path`.
    fn find_unrelated_command(&self, author: &ChangeAuthor, path: &[u8]) -> Option<usize> {
        let index = self.history.turns[author.turn?].steps[author.step?].start;
        (author.author == Author::Command && !self.history.command_names_path(index, path)).then_some(index)
    }

    /// Follows a chain of undo and redo records from `checkpoint` to the restore that started it.
    pub(super) fn find_original_restore(&self, checkpoint: CheckpointRef) -> CheckpointRef {
        let records = &self.history.records;
        let find_reversed_restore = |checkpoint: &CheckpointRef| {
            records[checkpoint.index]
                .restore_id
                .filter(|_| records[checkpoint.index].kind == RecordKind::Restore)?;
            Some(CheckpointRef { index: self.history.find_restore_target(checkpoint.index)?, ..*checkpoint })
        };
        std::iter::successors(Some(checkpoint), find_reversed_restore).last().unwrap_or(checkpoint)
    }
}

/// A revert or capsule is applied completely or not at all, so an obstructed path is a conflict.
fn ensure_merge_unobstructed(action: Action, unrestored: &[UnrestoredPath]) -> Result<()> {
    let is_conflict = |entry: &&UnrestoredPath| match entry.reason {
        UnrestoredReason::Obstructed => matches!(action, Action::Revert | Action::Capsule),
        UnrestoredReason::Immovable => action == Action::Capsule,
        _ => false,
    };
    let conflicts: Vec<_> = unrestored.iter().filter(is_conflict).collect();
    let Some(first) = conflicts.first() else { return Ok(()) };
    let message = format!("Can't restore {}: {}.", first.path, first.detail);
    let paths = conflicts.iter().map(|entry| entry.path.clone()).collect();
    Err(Error::new(ErrorCode::Conflict, message, Hint::NothingChanged).with_paths(paths))
}
