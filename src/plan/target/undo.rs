//! The target of `undo` and `redo`: the paths that a restore changed, as they were before it.

use super::{RestoreTarget, create_stack_changed_error};
use crate::api::{Action, Author, PlanTitle};
use crate::base::error::Result;
use crate::base::warning::PlanWarning;
use crate::history::{CheckpointRef, RecordIndex};
use crate::model::record::{RecordKind, RecoveryAction};
use crate::plan::PlanContext;
use crate::plan::scope::{Scope, ScopeDepth};

impl PlanContext<'_> {
    /// `action` is `Undo` or `Redo`. Fails unless the restore `id` is still on top of that stack.
    pub(super) fn build_undo_target(&self, action: Action, id: &str) -> Result<RestoreTarget> {
        let history = self.history;
        let (restore, command, recovery_action) = match action {
            Action::Undo => (history.restores.peek_undo(), "undo", RecoveryAction::RollBack),
            _ => (history.restores.peek_redo(), "redo", RecoveryAction::Finish),
        };
        let restore = restore
            .filter(|restore| history.records[restore.start].id.to_string() == id)
            .ok_or_else(|| create_stack_changed_error(command))?;
        let record = &history.records[restore.start];
        let checkpoint = CheckpointRef { index: restore.start, turn: None, step: None };
        let recovery_action = history.restores.get_unfinished().map(|_| recovery_action);
        let (title, tree_index) = match recovery_action {
            Some(RecoveryAction::Finish) => {
                (PlanTitle::FinishInterruptedRestore, restore.target.unwrap_or(restore.before))
            }
            Some(RecoveryAction::RollBack) => (PlanTitle::UndoInterruptedRestore, restore.before),
            None if action == Action::Redo => (PlanTitle::Redo, restore.before),
            None if record.action == Some(Action::Revert) => (PlanTitle::UndoRevert, restore.before),
            None => (PlanTitle::UndoRestore, restore.before),
        };
        let scope = Scope::from_paths(self.list_changed_paths(restore)?, ScopeDepth::PathOnly);
        let tree = history.get_tree(CheckpointRef { index: tree_index, ..checkpoint })?;
        let mut target = RestoreTarget {
            checkpoint: Some(checkpoint),
            recovery_action,
            ..RestoreTarget::new(action, title, tree, scope)
        };
        if action == Action::Undo && self.has_turn_after(restore.start) {
            target.warnings.push(PlanWarning::TurnsSinceRestore.into());
        }
        if recovery_action.is_none() {
            target.named_paths = Some(Vec::new());
            target.restored_tree = restore.target.and_then(|index| history.records[index].tree);
            if record.action != Some(Action::Capsule) {
                target.authors = self.list_authors(restore.start, &[])?;
                target.authors.retain(|(_, author)| author.author != Author::Rewind);
            }
        }
        Ok(target)
    }

    fn has_turn_after(&self, index: RecordIndex) -> bool {
        (0..self.history.turns.len()).any(|turn| {
            self.history.turns[turn].get_start_index() > index
                && self.history.get_turn_start_record(turn).kind != RecordKind::Save
        })
    }
}
