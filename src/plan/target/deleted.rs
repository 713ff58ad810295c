//! The target of `restore --deleted`: only the paths that a checkpoint has and the project lacks.

use bstr::BString;

use super::RestoreTarget;
use crate::api::{PlanTitle, UnrestoredPath};
use crate::base::error::Result;
use crate::base::unrestored::UnrestoredCause;
use crate::diff::tree_diff::PathChange;
use crate::model::repo_path;
use crate::plan::PlanContext;
use crate::plan::scope::{Scope, ScopeDepth};
use crate::worktree::sqlite;

impl PlanContext<'_> {
    pub(super) fn restrict_to_deleted(&self, mut target: RestoreTarget) -> Result<RestoreTarget> {
        let change_set = self.current.plan_for_counting(target.tree, &target.scope)?;
        let is_deleted = |entry: &UnrestoredPath| {
            use UnrestoredCause::{DatabasePartlySaved, NeverSaved, UnsavedChange};
            matches!(entry.detail, NeverSaved(_) | UnsavedChange { .. } | DatabasePartlySaved)
                && self.current.stat_path(entry.path.as_bytes()).is_none()
        };
        target.unrestored.extend(change_set.unrestored);
        target.unrestored.retain(is_deleted);
        target.scope = Scope::from_paths(self.list_missing_paths(&change_set.changes), ScopeDepth::PathOnly);
        if let PlanTitle::Restore { target: name, is_before } = target.title {
            target.title = PlanTitle::RestoreDeleted { target: name, is_before };
        }
        Ok(target)
    }

    /// The additions in `changes` that can be made without changing anything that exists, parents first.
    pub(super) fn list_missing_paths(&self, changes: &[PathChange]) -> Vec<BString> {
        let (mut missing_paths, mut replaced_path) = (Vec::new(), None);
        for PathChange { path, before, .. } in changes {
            // A database is restored together with its sidecar files.
            let has_database = || {
                sqlite::strip_journal_suffix(path)
                    .or(path.strip_suffix(b"-shm"))
                    .is_some_and(|database| self.current.stat_path(database).is_some())
            };
            match before {
                Some(state) if state.get_directory_mode().is_none() => replaced_path = Some(path),
                None if !replaced_path.is_some_and(|file| repo_path::is_within(path, file))
                    && !has_database() =>
                {
                    missing_paths.push(path.clone())
                }
                _ => {}
            }
        }
        missing_paths
    }
}
