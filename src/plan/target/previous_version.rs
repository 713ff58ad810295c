//! The target of `restore -- PATH`: each path's newest saved version that differs from the current one.

use std::collections::BTreeMap;

use bstr::BString;

use super::RestoreTarget;
use crate::api::{Action, PlanTitle};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::history::CheckpointRef;
use crate::history::attribution::Interval;
use crate::model::repo_path::{self, RepoPathBuf};
use crate::model::{Node, Oid};
use crate::plan::request::PathVersion;
use crate::plan::scope::{Scope, ScopeDepth};
use crate::plan::{PlanContext, ResolvedRequest};

impl PlanContext<'_> {
    /// Sets each missing `PathVersion::id`, so that a confirmed plan restores the versions that it showed.
    pub(in crate::plan) fn pin_versions(&self, request: &mut ResolvedRequest) -> Result<()> {
        let ResolvedRequest::RestorePaths { versions } = request else { return Ok(()) };
        if versions.iter().all(|version| version.id.is_some()) {
            return Ok(());
        }
        let intervals = self.history.list_intervals(0, self.current.tree);
        for PathVersion { path: RepoPathBuf(path), id } in versions {
            let Some(checkpoint) = self.find_previous_version(&intervals, path)? else {
                return Err(self.create_no_version_error(path)?);
            };
            *id = Some(self.history.records[checkpoint.index].id.to_string());
        }
        Ok(())
    }

    /// The newest checkpoint whose version of `path` a restore would write.
    pub(super) fn find_previous_version(
        &self,
        intervals: &[Interval],
        path: &BString,
    ) -> Result<Option<CheckpointRef>> {
        let (objects, paths) = (self.current.objects, std::slice::from_ref(path));
        let scope = Scope::from_paths(paths, ScopeDepth::Covered);
        let mut is_different = |index| {
            let checkpoint = CheckpointRef { index, turn: None, step: None };
            let tree = self.build_bulk_target(checkpoint, paths)?.tree;
            if objects.lookup_path(tree, path)?.is_none_or(|node| node.as_skipped().is_some()) {
                return Ok(false);
            }
            let change_set = self.current.plan_for_counting(tree, &scope)?;
            // The planner reports a database that is in use, where it would otherwise change it.
            Ok(!change_set.changes.is_empty()
                || change_set.unrestored.iter().any(|entry| *path == entry.path))
        };
        let index =
            self.history.find_path_version(objects, intervals, self.current.tree, path, &mut is_different)?;
        index
            .map(|index| self.history.resolve_selector(&self.history.records[index].id.to_string()))
            .transpose()
    }

    fn create_no_version_error(&self, path: &BString) -> Result<Error> {
        let name = repo_path::to_display_string(path);
        let (message, hint) = match self.current.objects.lookup_path(self.current.tree, path)? {
            Some(Node::Skipped(skipped)) => (
                format!("No other version of {name} is saved ({}).", skipped.reason),
                Hint::ListUncoveredPaths,
            ),
            Some(_) => {
                (format!("No saved version of {name} differs from the current one."), Hint::ListTurnsForPath)
            }
            None => (format!("No checkpoint has saved {name}."), self.suggest_similar_paths(path)?),
        };
        Ok(Error::new(ErrorCode::NotFound, message, hint))
    }

    pub(super) fn build_previous_version_target(&self, versions: &[PathVersion]) -> Result<RestoreTarget> {
        let mut paths_by_id = BTreeMap::<_, Vec<_>>::new();
        for version in versions {
            paths_by_id
                .entry(version.id.as_deref().unwrap_or_default())
                .or_default()
                .push(version.path.0.clone());
        }
        let paths: Vec<_> = versions.iter().map(|version| version.path.0.clone()).collect();
        let title = PlanTitle::RestorePaths {
            first_path: paths.first().map(|path| repo_path::to_display_string(path)).unwrap_or_default(),
            other_count: paths.len().saturating_sub(1),
        };
        let scope = Scope::from_paths(&paths, ScopeDepth::Covered);
        let mut target = RestoreTarget::new(Action::Restore, title, self.current.tree, scope);
        let mut sources: Vec<(BString, Oid)> = Vec::new();
        for (id, paths) in &paths_by_id {
            let checkpoint = self.history.resolve_selector(id)?;
            let saved = self.build_bulk_target(checkpoint, paths)?;
            sources.extend(paths.iter().map(|path| (path.clone(), saved.tree)));
            target.unrestored.extend(saved.unrestored);
            target.authors.extend(self.list_authors(checkpoint.index, paths)?);
            target.checkpoint = (paths_by_id.len() == 1).then_some(checkpoint);
            target.source_trees.push(saved.tree);
        }
        // Ancestors first, so that a path inside a named directory gets its own version.
        sources.sort();
        for group in sources.chunk_by(|left, right| left.1 == right.1) {
            let paths: Vec<_> = group.iter().map(|(path, _)| path.clone()).collect();
            target.tree = self.graft_paths(target.tree, group[0].1, &paths)?;
        }
        Ok(RestoreTarget { named_paths: Some(paths), ..target })
    }
}
