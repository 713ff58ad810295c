//! Applies a `ScanHint` to the walk.
//!
//! A hint says nothing about a volatile entry, which can change without an event in its directory. Such an
//! entry and its ancestors are visited in every scan.

use std::sync::atomic::Ordering::Relaxed;

use super::{DirectoryContext, Walk, find_child};
use crate::base::skip_reason::SkipReason;
use crate::model::{Node, repo_path};
use crate::platform::{Directory, FileStat, FileType};
use crate::worktree::PARALLEL_FILE_THRESHOLD;
use crate::worktree::coverage::REWINDIGNORE;
use crate::worktree::hints::{ChangedPaths, HintMode};
use crate::worktree::stat_cache::CacheEntry;
use crate::worktree::trust::{NO_FINGERPRINT, Recheck};

/// Whether `entry` is volatile, or is a directory with a volatile descendant.
pub(super) fn is_volatile(entry: &CacheEntry) -> bool {
    match entry.node {
        None => true,
        Some(Node::Directory(_)) => entry.totals.has_volatile_entries,
        // The capture of Git data needs every `.git`. A directory that a marker excludes isn't watched.
        Some(Node::Skipped(skipped)) => {
            matches!(skipped.reason, SkipReason::Repository | SkipReason::Unreadable)
                || entry.decision.has_marker
                || entry.decision.is_work_tree
        }
        Some(Node::Link(_)) if *entry.name == *REWINDIGNORE => true,
        Some(_) => {
            entry.has_silent_writers
                || entry.file_fingerprint == NO_FINGERPRINT
                || entry.recheck != Recheck::Never
        }
    }
}

/// A write is reported only for the name that it used.
pub(super) fn has_other_links(stat: &FileStat) -> bool {
    stat.kind == FileType::File && stat.link_count > 1
}

impl DirectoryContext<'_> {
    fn is_index_needed(&self, child: &CacheEntry) -> bool {
        self.repository.is_some() && (child.totals.uses_index || self.rules.is_overridable(child.decision))
    }

    /// Whether the hint says that `child` is as cached.
    fn is_unchanged_by_hint(&self, child: &CacheEntry) -> bool {
        let is_index_unchanged = || {
            let fingerprint = self.repository.map(|repository| repository.get_index_fingerprint());
            fingerprint != Some(NO_FINGERPRINT) && fingerprint == Some(self.cached_header.index_fingerprint)
        };
        self.changed_paths.is_some_and(|paths| paths.get_child(&child.name).is_empty())
            && !is_volatile(child)
            && (!self.is_index_needed(child) || is_index_unchanged())
    }

    /// The entry's own name isn't in the hint, so its kind, mode and content should be as cached.
    fn lacks_hint(&self, child: &CacheEntry) -> bool {
        self.changed_paths.is_some_and(|paths| paths.get_child(&child.name).is_empty())
    }
}

impl<'a> Walk<'a> {
    pub(super) fn has_hint_mode(&self, mode: HintMode) -> bool {
        self.options.hint.is_some_and(|hint| hint.mode == mode)
    }

    /// The hint for the `children` of `directory`, which is at `path`. `None` if any of them may have changed.
    pub(super) fn find_changed_paths<'b>(
        &'b self,
        parent: Option<&DirectoryContext<'b>>,
        (directory, path): (&Directory, &[u8]),
        children: &[CacheEntry],
    ) -> Option<&'b ChangedPaths> {
        let paths = match parent {
            Some(parent) => parent.changed_paths?.get_child(repo_path::split_parent(path).1),
            None => self.options.hint?.changed_paths,
        };
        // A file system that ignores case can report an entry under a spelling that it doesn't list.
        let is_alias = |name| find_child(children, name).is_none() && directory.stat_entry(name).is_ok();
        paths.filter_partial().filter(|paths| !paths.iter_names().any(is_alias))
    }

    /// Whether `child` needs no visit. If so, marks in `parent` what a visit would have.
    pub(super) fn try_skip_entry(&self, parent: &DirectoryContext, child: &CacheEntry) -> bool {
        let can_skip = self.has_hint_mode(HintMode::SkipUnchanged) && parent.is_unchanged_by_hint(child);
        if can_skip && parent.is_index_needed(child) {
            parent.uses_index.store(true, Relaxed);
        }
        can_skip
    }

    /// Whether a hinted walk has enough work to use threads, including that for `children`.
    pub(super) fn is_hinted_walk_large(&self, parent: &DirectoryContext, children: &[CacheEntry]) -> bool {
        let visit_count = children.iter().filter(|child| !parent.is_unchanged_by_hint(child)).count() as u64;
        self.visit_count.fetch_add(visit_count, Relaxed) + visit_count > PARALLEL_FILE_THRESHOLD
    }

    /// Whether a change that the visit of `child` finds would contradict the hint.
    pub(super) fn should_verify_entry(&self, parent: &DirectoryContext, child: &CacheEntry) -> bool {
        self.has_hint_mode(HintMode::Verify)
            && parent.lacks_hint(child)
            && match child.node {
                None | Some(Node::Directory(_)) => true,
                Some(Node::Skipped(_)) => false,
                Some(_) => !is_volatile(child),
            }
    }

    /// Reports `child`, which differs from `cached_node`, unless only its coverage or a descendant changed.
    pub(super) fn report_unhinted_change(
        &self,
        parent: &DirectoryContext,
        child: &CacheEntry,
        cached_node: Option<Node>,
    ) {
        if !matches!(
            (cached_node, child.node),
            (_, Some(Node::Skipped(_))) | (Some(Node::Directory(_)), Some(Node::Directory(_)))
        ) {
            self.result.lock().unhinted_changes.push(repo_path::join_path(parent.rules.path, &child.name));
        }
    }

    /// Reports the directory of `context`, from which entries were removed, if the hint names none.
    pub(super) fn verify_removals(&self, context: &DirectoryContext) {
        if self.has_hint_mode(HintMode::Verify) && context.changed_paths.is_some_and(ChangedPaths::is_empty) {
            self.result.lock().unhinted_changes.push(context.rules.path.into());
        }
    }

    /// Called for a file with several hard links. If the hint names it, its other names may have changed too.
    pub(super) fn report_linked_file(&self, parent: &DirectoryContext, child: &CacheEntry) {
        if self.options.hint.is_some() && !parent.lacks_hint(child) {
            self.result.lock().has_linked_change = true;
        }
    }
}
