//! The exceptions to default exclusions: files that Git tracks, and directories that were covered before a
//! marker file appeared.

use std::sync::atomic::Ordering::Relaxed;

use super::{DirectoryContext, Walk, find_child};
use crate::base::skip_reason::SkipReason;
use crate::model::{Node, repo_path};
use crate::worktree::ScanTrigger;
use crate::worktree::coverage::{CoverageDecision, MARKER_FILES, is_default_exclusion, is_generated};
use crate::worktree::stat_cache::{CacheEntry, DirectoryHeader};
use crate::worktree::trust::NO_FINGERPRINT;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DecisionSource {
    /// `is_tracked` is valid while Git's index is unchanged.
    Cached,
    Recomputed,
}

impl Walk<'_> {
    /// Updates `is_tracked` and `is_work_tree` in the `decision` for the child `name`.
    pub(super) fn update_tracking(
        &self,
        parent: &DirectoryContext,
        name: &[u8],
        decision: &mut CoverageDecision,
        is_directory: bool,
        source: DecisionSource,
    ) {
        if !parent.rules.is_overridable(*decision) {
            (decision.is_tracked, decision.is_work_tree) = (false, false);
            return;
        }
        let (was_tracked, is_recomputed) = (decision.is_tracked, source == DecisionSource::Recomputed);
        match parent.repository {
            Some(repository) => {
                parent.uses_index.store(true, Relaxed);
                let fingerprint = repository.get_index_fingerprint();
                if is_recomputed
                    || fingerprint == NO_FINGERPRINT
                    || fingerprint != parent.cached_header.index_fingerprint
                {
                    let path = repo_path::join_path(parent.rules.path, name);
                    // An unreadable index doesn't end coverage.
                    decision.is_tracked = repository.tracks_path(&path, is_directory).unwrap_or(was_tracked);
                }
            }
            None => decision.is_tracked = false,
        }
        // Output directories are often clones or worktrees, such as `dist` on a deployment branch.
        if !is_directory || decision.is_tracked || is_generated(name) {
            decision.is_work_tree = false;
        } else if is_recomputed || was_tracked || self.options.trigger != ScanTrigger::ToolHook {
            decision.is_work_tree =
                parent.rules.directory.stat_entry(&repo_path::join_path(name, b".git")).is_ok();
        }
    }

    /// Updates `has_marker` in the `decision` for the directory at `path`. A marker file has no effect in a
    /// directory that was covered when it appeared.
    pub(super) fn update_marker(
        &self,
        parent: &DirectoryContext,
        path: &[u8],
        decision: &mut CoverageDecision,
        cached_header: Option<&DirectoryHeader>,
        children: &[CacheEntry],
    ) {
        let markers = MARKER_FILES.map(|name| find_child(children, name).map(|marker| marker.node));
        let was_covered = || match cached_header {
            Some(header) => {
                let mut skipped_markers = markers.iter().filter_map(|marker| (*marker)??.as_skipped());
                header.totals.file_count > 0
                    && !skipped_markers.any(|skipped| is_default_exclusion(skipped.reason))
            }
            None => self.options.baseline.is_some_and(|baseline| baseline.has_covered_directory(path)),
        };
        let has_marker = markers.iter().any(Option::is_some)
            && !decision.is_force_included
            && decision.skip_reason.is_none()
            && (decision.has_marker || !was_covered());
        if has_marker != decision.has_marker {
            decision.has_marker = has_marker;
            self.update_tracking(
                parent,
                repo_path::split_parent(path).1,
                decision,
                true,
                DecisionSource::Recomputed,
            );
        }
    }

    /// Adds the directory at `path`, of whose `children` only tracked ones are saved, to the result.
    pub(super) fn report_partial_directory(&self, path: &[u8], reason: SkipReason, children: &[CacheEntry]) {
        let is_saved = |target: &[u8]| {
            let (directory, name) = repo_path::split_parent(target);
            directory == path
                && children
                    .iter()
                    .any(|child| *child.name == *name && child.node.and_then(Node::get_content_id).is_some())
        };
        let mut result = self.result.lock();
        result.partial_directories.push((path.into(), reason));
        let saved_targets = self.options.targets.iter().filter(|target| is_saved(target));
        result.saved_targets.extend(saved_targets.map(|target| target.0.clone()));
    }
}
