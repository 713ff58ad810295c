//! Turns a request into a target tree and a scope. Each kind of request has its own file.

mod bisect;
mod capsule;
mod deleted;
mod graft;
mod missing_path;
mod previous_version;
mod restore;
mod revert;
mod undo;

use std::collections::BTreeMap;

use bstr::BString;

use super::scope::{Scope, ScopeDepth};
use super::{PlanContext, ResolvedRequest};
use crate::api::{Action, PlanTitle, UnrestoredPath};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::warning::Warning;
use crate::diff::tree_diff::{EntryState, diff_trees};
use crate::history::attribution::ChangeAuthor;
use crate::history::undo_stack::Restore;
use crate::history::{CheckpointRef, RecordIndex};
use crate::model::record::{RecordKind, RecoveryAction};
use crate::model::repo_path::{self, RepoPathBuf};
use crate::model::{Node, Oid};
use crate::store::{TreeEdit, ignore_corruption};
use revert::RevertOptions;

/// The target state of each path. `None` removes the path.
type TargetEntries = BTreeMap<BString, Option<EntryState>>;

pub(super) struct RestoreTarget {
    pub action: Action,
    pub title: PlanTitle,
    pub checkpoint: Option<CheckpointRef>,
    pub tree: Oid,
    pub scope: Scope,
    /// The paths that the user named. `None` treats every path as named.
    pub named_paths: Option<Vec<BString>>,
    /// For an undo or redo, the tree that the reversed restore produced.
    pub restored_tree: Option<Oid>,
    pub unrestored: Vec<UnrestoredPath>,
    /// The authors of the changes that are discarded, by path.
    pub authors: Vec<(BString, ChangeAuthor)>,
    pub warnings: Vec<Warning>,
    pub recovery_action: Option<RecoveryAction>,
    /// Whether it reverts agents' changes by merging.
    pub is_merge: bool,
    /// The turns and steps that a `revert` selects, oldest first.
    pub reverted: Vec<CheckpointRef>,
    /// Further trees that content is copied from. Their ignore rules make a path sensitive too.
    pub source_trees: Vec<Oid>,
    /// The current path of each file that is merged across a rename, by its original path.
    pub renames: BTreeMap<BString, BString>,
}

impl RestoreTarget {
    fn new(action: Action, title: PlanTitle, tree: Oid, scope: Scope) -> RestoreTarget {
        RestoreTarget {
            action,
            title,
            checkpoint: None,
            tree,
            scope,
            named_paths: None,
            restored_tree: None,
            unrestored: Vec::new(),
            authors: Vec::new(),
            warnings: Vec::new(),
            recovery_action: None,
            is_merge: false,
            reverted: Vec::new(),
            source_trees: Vec::new(),
            renames: BTreeMap::new(),
        }
    }
}

fn to_byte_paths(paths: &[RepoPathBuf]) -> Vec<BString> {
    paths.iter().map(|path| path.0.clone()).collect()
}

impl PlanContext<'_> {
    pub(super) fn build_target(&self, request: &ResolvedRequest) -> Result<RestoreTarget> {
        use ResolvedRequest::*;
        let conflict_strategy = request.get_conflict_strategy();
        let to_options = |paths, &include_unsure| RevertOptions {
            paths: to_byte_paths(paths),
            include_unsure,
            conflict_strategy,
        };
        match request {
            Restore { id, paths, keep_mine: false, .. } => {
                let target = self.build_restore_target(id, &to_byte_paths(paths))?;
                if request.is_deleted_only() { self.restrict_to_deleted(target) } else { Ok(target) }
            }
            Restore { id, paths, keep_mine: true, include_unsure, .. } => {
                self.build_keep_mine_target(id, to_options(paths, include_unsure))
            }
            RestorePaths { versions } => self.build_previous_version_target(versions),
            Revert { ids, paths, include_unsure, .. } => {
                self.build_turn_revert_target(ids, to_options(paths, include_unsure))
            }
            RevertSession { host, session, paths, include_unsure, .. } => {
                self.build_session_revert_target(host, session, to_options(paths, include_unsure))
            }
            Undo { id } => self.build_undo_target(Action::Undo, id),
            Redo { id } => self.build_undo_target(Action::Redo, id),
            Capsule { name, patch, is_forward } => self.build_capsule_target(name, patch, *is_forward),
            BisectCheckout { id, kept_paths } => {
                self.build_bisect_checkout_target(id.as_deref(), to_byte_paths(kept_paths))
            }
            BisectReset => self.build_bisect_reset_target(),
        }
    }

    fn list_all_turns(&self) -> Vec<usize> {
        (0..self.history.turns.len()).collect()
    }

    /// The author of each change to `paths` after the record `since`. Empty if an intermediate checkpoint is
    /// corrupt, which must not prevent a restore.
    fn list_authors(&self, since: RecordIndex, paths: &[BString]) -> Result<Vec<(BString, ChangeAuthor)>> {
        let attributed_changes = ignore_corruption(self.history.attribute_changes(
            self.current.objects,
            since,
            self.current.tree,
            paths,
        ))?;
        Ok(attributed_changes.into_iter().flatten().map(|(change, author)| (change.path, author)).collect())
    }

    /// Whether `checkpoint` is the state before the turn, step or restore that it is named after.
    fn is_before_action(&self, checkpoint: CheckpointRef) -> bool {
        let kind = self.history.records[checkpoint.index].kind;
        (checkpoint.turn.is_some() && kind != RecordKind::Save || kind == RecordKind::Restore)
            && !self.history.is_turn_end(checkpoint)
    }

    /// The current tree with `entries` replaced. `directories` gives the modes of their missing ancestors.
    fn build_edited_target(
        &self,
        action: Action,
        title: PlanTitle,
        directories: &TargetEntries,
        entries: &TargetEntries,
    ) -> Result<RestoreTarget> {
        let mut all_entries = entries.clone();
        all_entries.extend(directories.clone());
        // An edit below an uncovered directory needs that directory's mode and other entries.
        let mut uncovered_directories = TargetEntries::new();
        for directory in entries.keys().flat_map(|path| repo_path::iter_ancestors(path)) {
            if self
                .current
                .objects
                .lookup_path(self.current.tree, directory)?
                .and_then(Node::as_skipped)
                .is_some()
            {
                uncovered_directories.insert(directory.into(), None);
            }
        }
        let mut edits = Vec::new();
        for directory in uncovered_directories.keys() {
            edits.extend(
                self.current
                    .resolve_path(directory)?
                    .into_node()
                    .map(|node| (directory, TreeEdit::Set(node))),
            );
        }
        edits.extend(all_entries.iter().map(|(path, state)| (path, EntryState::to_edit(*state))));
        let tree = self.current.objects.edit_tree(self.current.tree, edits)?;
        Ok(RestoreTarget::new(action, title, tree, Scope::from_paths(entries.keys(), ScopeDepth::PathOnly)))
    }

    /// The paths that `restore` changed, or would have changed had it finished.
    fn list_changed_paths(&self, restore: &Restore) -> Result<Vec<BString>> {
        let [before, after] = [Some(restore.before), restore.target]
            .map(|index| index.and_then(|index| self.history.records[index].tree));
        let (before, after) =
            before.zip(after).ok_or_else(|| Error::from_corruption("that restore's checkpoint is lost"))?;
        Ok(diff_trees(self.current.objects, after, before, &[])?
            .into_iter()
            .map(|change| change.path)
            .collect())
    }
}

fn create_stack_changed_error(command: &str) -> Error {
    let message = format!("Another restore has happened since this {command} was planned.");
    Error::new(ErrorCode::PlanChanged, message, Hint::ReviewNewPlan)
}
