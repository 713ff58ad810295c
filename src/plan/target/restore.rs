//! The target of `restore`: a checkpoint's tree, entirely or at the named paths.

use bstr::BString;

use super::RestoreTarget;
use crate::api::{Action, PlanTitle};
use crate::base::error::Result;
use crate::base::unrestored::UnrestoredCause;
use crate::history::CheckpointRef;
use crate::model::{Node, Oid};
use crate::plan::PlanContext;
use crate::plan::scope::{Scope, ScopeDepth};
use crate::plan::unrestored::create_unrestored_path;
use crate::platform::bytes_to_path;

impl PlanContext<'_> {
    pub(super) fn build_restore_target(&self, id: &str, paths: &[BString]) -> Result<RestoreTarget> {
        let checkpoint = self.history.resolve_selector(id)?;
        // An absolute path is outside the project, and left to `plan_external`.
        let project_paths: Vec<_> =
            paths.iter().filter(|path| !bytes_to_path(path).is_absolute()).cloned().collect();
        if project_paths.is_empty() && !paths.is_empty() {
            let target = self.build_checkpoint_target(checkpoint, self.current.tree, &[])?;
            return Ok(RestoreTarget { named_paths: Some(paths.to_vec()), ..target });
        }
        let paths = &project_paths[..];
        if paths.is_empty() {
            self.prefetch_target(self.history.get_tree(checkpoint)?);
        }
        let authors = self.list_authors(checkpoint.index, paths)?;
        let full_tree = self.bulk_cache.build_full_tree(self.current.objects, self.history, checkpoint)?;
        let target = self.build_checkpoint_target(checkpoint, full_tree, paths)?;
        let bulk_target = self.build_bulk_target(checkpoint, paths)?;
        let mut target = RestoreTarget { authors, tree: bulk_target.tree, ..target };
        target.unrestored.extend(bulk_target.unrestored);
        let uncovered_edits =
            self.find_uncovered_edits(checkpoint.index, &self.list_all_turns(), paths, Some(full_tree))?;
        target.unrestored.extend(
            uncovered_edits.into_iter().filter(|entry| !paths.iter().any(|path| *path == entry.path)),
        );
        Ok(target)
    }

    /// Call this before the first single-threaded comparison of `tree` with the current tree.
    fn prefetch_target(&self, tree: Oid) {
        self.current
            .objects
            .prefetch_trees([self.current.tree, tree].map(|tree| Some(Node::Directory(tree))));
    }

    /// `tree`, which is that of `checkpoint`, limited to `paths` unless that is empty.
    pub(super) fn build_checkpoint_target(
        &self,
        checkpoint: CheckpointRef,
        tree: Oid,
        paths: &[BString],
    ) -> Result<RestoreTarget> {
        let objects = self.current.objects;
        let scope = if paths.is_empty() {
            self.prefetch_target(tree);
            Scope::from_depth(ScopeDepth::Covered)
        } else {
            Scope::from_paths(paths, ScopeDepth::Covered)
        };
        let mut unrestored = Vec::new();
        for path in paths {
            match objects.lookup_path(tree, path)? {
                Some(Node::Skipped(skipped)) => {
                    unrestored.push(create_unrestored_path(path, UnrestoredCause::NeverSaved(skipped.reason)))
                }
                None if objects.lookup_path(self.current.tree, path)?.is_none() => {
                    return Err(self.create_missing_path_error(path)?);
                }
                _ => {}
            }
        }
        let title = PlanTitle::Restore {
            target: self.history.format_name(checkpoint),
            is_before: self.is_before_action(checkpoint),
        };
        Ok(RestoreTarget {
            checkpoint: Some(checkpoint),
            named_paths: Some(paths.to_vec()),
            unrestored,
            ..RestoreTarget::new(Action::Restore, title, tree, scope)
        })
    }
}
