//! The targets of `bisect`: a temporary checkout of a checkpoint, and the reset that ends it.

use bstr::BString;

use super::{RestoreTarget, create_stack_changed_error};
use crate::api::{Action, PlanTitle};
use crate::base::error::Result;
use crate::history::CheckpointRef;
use crate::model::record::RecoveryAction;
use crate::model::{Node, Oid, repo_path};
use crate::plan::PlanContext;
use crate::plan::scope::{Scope, ScopeDepth};
use crate::store::TreeEdit;

impl PlanContext<'_> {
    pub(super) fn build_bisect_checkout_target(
        &self,
        id: Option<&str>,
        mut kept_paths: Vec<BString>,
    ) -> Result<RestoreTarget> {
        let Some(id) = id else {
            return Ok(RestoreTarget::new(
                Action::Bisect,
                PlanTitle::Bisect,
                self.current.tree,
                Scope::default(),
            ));
        };
        let checkpoint = self.history.resolve_selector(id)?;
        let target = self.build_checkpoint_target(checkpoint, self.history.get_tree(checkpoint)?, &[])?;
        // The planner leaves a path that the checkpoint skipped as it is.
        kept_paths.retain(|path| {
            !matches!(self.current.objects.lookup_path(target.tree, path), Ok(Some(Node::Skipped(_))))
        });
        let tree =
            self.keep_working_directory(self.graft_paths(target.tree, self.current.tree, &kept_paths)?)?;
        Ok(RestoreTarget { action: Action::Bisect, title: PlanTitle::Bisect, tree, ..target })
    }

    pub(super) fn build_bisect_reset_target(&self) -> Result<RestoreTarget> {
        let checkout =
            self.history.restores.get_unfinished().ok_or_else(|| create_stack_changed_error("bisect"))?;
        let checkpoint = CheckpointRef { index: checkout.start, turn: None, step: None };
        let target = self.build_checkpoint_target(checkpoint, self.history.get_tree(checkpoint)?, &[])?;
        // A path that the checkout added is removed even if it is no longer covered.
        let changed_paths = self.list_changed_paths(checkout)?;
        let added_paths = changed_paths
            .iter()
            .filter(|path| matches!(self.current.objects.lookup_path(target.tree, path), Ok(None)));
        let scope = Scope::from_depth(ScopeDepth::Covered).with_paths(added_paths, ScopeDepth::Recursive);
        Ok(RestoreTarget {
            action: Action::Bisect,
            title: PlanTitle::EndBisect,
            scope,
            named_paths: Some(changed_paths),
            recovery_action: Some(RecoveryAction::RollBack),
            ..target
        })
    }

    /// Adds the working directory to `tree` if it is missing, because the test command runs there.
    fn keep_working_directory(&self, tree: Oid) -> Result<Oid> {
        let (objects, mut edits) = (self.current.objects, Vec::new());
        for directory in repo_path::iter_ancestors(self.cwd).chain([self.cwd]) {
            match (objects.lookup_path(tree, directory)?, objects.lookup_path(self.current.tree, directory)?)
            {
                (None, Some(Node::Directory(id))) => {
                    edits.push((directory, TreeEdit::Directory(objects.read_tree(id)?.mode)))
                }
                (Some(Node::Directory(_)), _) => {}
                _ => break,
            }
        }
        objects.edit_tree(tree, edits)
    }
}
