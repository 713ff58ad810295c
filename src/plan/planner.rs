//! Compares the current state with a target tree. Every kind of restore shares these safety rules: a path is
//! deleted only if the target covered it and recorded it as absent, and a path that can't be backed up is
//! never changed.

mod spelling;
#[cfg(test)]
mod tests;

use std::ops::BitAndAssign;

use bstr::BString;
use foldhash::HashSet;

use super::current_state::CurrentState;
use super::obstacles::ObstacleProbe;
use super::portability::{find_unsupported_entries, normalize_state};
use super::scope::{RECURSIVE_SCOPE, Scope, ScopeDepth};
use super::unrestored::{create_unrestored_path, get_obstacle_cause};
use crate::api::UnrestoredPath;
use crate::base::error::Result;
use crate::base::skip_reason::SkipReason;
use crate::base::unrestored::UnrestoredCause;
use crate::diff::tree_diff::{EntryState, PathChange};
use crate::model::{Node, Oid, SkippedEntry, Tree, repo_path};
use crate::platform::bytes_to_path;
use crate::worktree::sqlite::{self, Database};
use VisitOutcome::{Restored, Unrestored};

#[derive(Clone, Default)]
pub struct ChangeSet {
    /// Directories before their contents.
    pub changes: Vec<PathChange>,
    pub unrestored: Vec<UnrestoredPath>,
    /// Skipped paths that were read from disk, directories before their contents. They are added to the
    /// safety checkpoint.
    pub uncovered: Vec<(BString, Option<Node>)>,
}

pub struct Planner<'a> {
    current: &'a CurrentState<'a>,
    /// Databases at these paths (with `None`, all) may be replaced even if they appear to be in use.
    named_paths: Option<&'a [BString]>,
    /// A database that equals its version in this tree is unmodified since a restore, and may be replaced
    /// too.
    restored_tree: Option<Oid>,
    /// Skips obstacle checks, and the hashing of oversize files whose size differs.
    is_count_only: bool,
    obstacles: ObstacleProbe,
    change_set: ChangeSet,
}

/// The lengths of a `ChangeSet`'s lists, for discarding what was added afterwards.
#[derive(Clone, Copy)]
struct Savepoint {
    change_count: usize,
    unrestored_count: usize,
    uncovered_count: usize,
}

/// Whether the planned changes bring a path, with its descendants, to its target state.
#[derive(Clone, Copy, PartialEq)]
enum VisitOutcome {
    Restored,
    Unrestored,
}

impl BitAndAssign for VisitOutcome {
    fn bitand_assign(&mut self, outcome: VisitOutcome) {
        if outcome == Unrestored {
            *self = Unrestored;
        }
    }
}

/// Whether `doctor --repair` wrote `tree` in place of a lost one. It is no evidence that a name was absent.
fn is_lost_worktree(tree: &Tree) -> bool {
    let mut reasons = tree.entries.iter().map(|(_, node)| node.as_skipped().map(|entry| entry.reason));
    reasons.clone().all(|reason| matches!(reason, Some(SkipReason::Lost | SkipReason::Repository)))
        && reasons.any(|reason| reason == Some(SkipReason::Lost))
}

impl CurrentState<'_> {
    /// The changes that restore `scope` to `tree`. Valid only for counting.
    pub(super) fn plan_for_counting(&self, tree: Oid, scope: &Scope) -> Result<ChangeSet> {
        Planner { is_count_only: true, ..Planner::new(self, Some(&[]), None) }.plan_changes(tree, scope)
    }
}

impl<'a> Planner<'a> {
    pub fn new(
        current: &'a CurrentState<'a>,
        named_paths: Option<&'a [BString]>,
        restored_tree: Option<Oid>,
    ) -> Self {
        Planner {
            current,
            named_paths,
            restored_tree,
            is_count_only: false,
            obstacles: ObstacleProbe::default(),
            change_set: ChangeSet::default(),
        }
    }

    pub fn plan_changes(mut self, target: Oid, scope: &Scope) -> Result<ChangeSet> {
        self.visit_path(b"", Some(Node::Directory(self.current.tree)), Some(Node::Directory(target)), scope)?;
        Ok(self.change_set)
    }

    fn create_savepoint(&self) -> Savepoint {
        let ChangeSet { changes, unrestored, uncovered } = &self.change_set;
        Savepoint {
            change_count: changes.len(),
            unrestored_count: unrestored.len(),
            uncovered_count: uncovered.len(),
        }
    }

    fn truncate_to_savepoint(&mut self, savepoint: Savepoint) {
        self.change_set.changes.truncate(savepoint.change_count);
        self.change_set.unrestored.truncate(savepoint.unrestored_count);
        self.change_set.uncovered.truncate(savepoint.uncovered_count);
    }

    fn record_unrestored(&mut self, path: &[u8], cause: UnrestoredCause) -> Result<VisitOutcome> {
        self.change_set.unrestored.push(create_unrestored_path(path, cause));
        Ok(Unrestored)
    }

    fn visit_path(
        &mut self,
        path: &[u8],
        mut current: Option<Node>,
        target: Option<Node>,
        scope: &Scope,
    ) -> Result<VisitOutcome> {
        if current == target {
            return Ok(Restored);
        }
        if let Some(Node::Skipped(skipped)) = target {
            return self.visit_unsaved_path(path, current, skipped);
        }
        if let Some(Node::Skipped(skipped)) = current {
            if target.is_none() && scope.depth == ScopeDepth::Covered {
                return if skipped.reason == SkipReason::LiveState {
                    Ok(Unrestored)
                } else {
                    self.record_unrestored(path, UnrestoredCause::NewUncoveredPath(skipped.reason))
                };
            }
            current = self.read_skipped_path(path, skipped, target)?;
            if let Some(Node::Skipped(skipped)) = current {
                return self.record_unrestored(path, UnrestoredCause::BackupImpossible(skipped.reason));
            }
            self.change_set.uncovered.push((path.into(), current));
        }
        let objects = self.current.objects;
        let (before, after) = (
            EntryState::from_node(objects, current)?,
            EntryState::from_node(objects, target)?.map(normalize_state),
        );
        let (savepoint, is_in_scope) = (self.create_savepoint(), scope.depth != ScopeDepth::AncestorOnly);
        let (was_directory, will_be_directory) =
            (current.and_then(Node::get_tree_id).is_some(), target.and_then(Node::get_tree_id).is_some());
        let is_changing = before != after && (is_in_scope || will_be_directory && !was_directory);
        if was_directory
            && will_be_directory
            && current != target
            && scope.depth == ScopeDepth::Covered
            && let Some(worktree_scope) = self.find_worktree_scope(path, current)?
        {
            return self.visit_worktree(path, current, target, &worktree_scope);
        }
        if is_changing {
            let change = PathChange { path: path.into(), before, after };
            let obstacle = (!self.is_count_only)
                .then(|| self.obstacles.find_obstacle(self.current.root, &change))
                .flatten();
            if let Some(obstacle) = obstacle {
                self.record_unrestored(path, get_obstacle_cause(obstacle))?;
                // The entries of an immovable directory can still be restored or removed.
                if was_directory
                    && (will_be_directory || target.is_none())
                    && is_in_scope
                    && !self.contains_repository(current, target)?
                {
                    self.visit_children(
                        path,
                        &*objects.read_tree_or_empty(current)?,
                        &*objects.read_tree_or_empty(target)?,
                        scope,
                    )?;
                }
                return Ok(Unrestored);
            }
            self.change_set.changes.push(change);
        }
        if !was_directory && !will_be_directory || current == target {
            return Ok(if is_in_scope || before == after { Restored } else { Unrestored });
        }
        let (current_tree, target_tree) =
            (objects.read_tree_or_empty(current)?, objects.read_tree_or_empty(target)?);
        if will_be_directory || !is_in_scope {
            let outcome = self.visit_children(path, &current_tree, &target_tree, scope)?;
            // Create an ancestor directory only if a descendant is created.
            if is_changing && !is_in_scope && self.change_set.changes.len() == savepoint.change_count + 1 {
                self.change_set.changes.pop();
            }
            return Ok(if will_be_directory { outcome } else { Unrestored });
        }

        let contains_repository = self.contains_repository(current, target)?;
        let obstructs_target = target.is_some() || scope.depth == ScopeDepth::Recursive;
        let scope =
            if obstructs_target && scope.depth == ScopeDepth::Covered { &RECURSIVE_SCOPE } else { scope };
        if !contains_repository && self.visit_children(path, &current_tree, &target_tree, scope)? == Restored
        {
            return Ok(Restored);
        }
        if obstructs_target {
            self.truncate_to_savepoint(savepoint);
            self.record_unrestored(path, UnrestoredCause::BlockingDirectory)
        } else if contains_repository {
            self.truncate_to_savepoint(savepoint);
            self.record_unrestored(path, UnrestoredCause::NewRepository)
        } else {
            // Remove the removable entries, and keep the directory for the others.
            self.change_set.changes.remove(savepoint.change_count);
            Ok(Unrestored)
        }
    }

    /// Whether `current` is a directory with a repository that `target` would remove.
    fn contains_repository(&self, current: Option<Node>, target: Option<Node>) -> Result<bool> {
        let entries = &self.current.objects.read_tree_or_empty(current)?.entries;
        Ok(target.and_then(Node::get_tree_id).is_none()
            && entries.iter().any(|(name, _)| repo_path::is_vcs_directory_name(name)))
    }

    /// If `path` is a nested linked worktree that isn't itself named, returns the scope of the named paths in
    /// it. Such a worktree has its own branch and, usually, its own agent.
    fn find_worktree_scope(&self, path: &[u8], current: Option<Node>) -> Result<Option<Scope>> {
        let named_paths = self.named_paths.unwrap_or_default();
        let has_git_file = self
            .current
            .objects
            .read_tree_or_empty(current)?
            .get_entry(b".git")
            .is_some_and(|node| !node.is_directory());
        if path.is_empty()
            || !has_git_file
            || named_paths.iter().any(|named_path| named_path == path)
            || !self.current.is_linked_worktree(path)
        {
            return Ok(None);
        }
        let nested_paths =
            named_paths.iter().filter_map(|named_path| named_path.strip_prefix(path)?.strip_prefix(b"/"));
        Ok(Some(Scope::from_paths(nested_paths, ScopeDepth::Covered)))
    }

    fn visit_worktree(
        &mut self,
        path: &[u8],
        current: Option<Node>,
        target: Option<Node>,
        scope: &Scope,
    ) -> Result<VisitOutcome> {
        if self.visit_path(path, current, target, scope)? == Restored {
            return Ok(Restored);
        }
        self.record_unrestored(path, UnrestoredCause::LinkedWorktree)
    }

    fn read_skipped_path(
        &self,
        path: &[u8],
        skipped: SkippedEntry,
        target: Option<Node>,
    ) -> Result<Option<Node>> {
        if self.is_count_only
            && skipped.reason == SkipReason::Oversize
            && target
                .and_then(Node::get_content_id)
                .map(|id| self.current.objects.get_content_size(id))
                .transpose()?
                != Some(skipped.size)
        {
            return Ok(Some(Node::File { id: Oid::UNKNOWN, mode: 0 }));
        }
        self.current.read_skipped_path(path, skipped)
    }

    /// The target skipped `path`, so it isn't changed. Reports it if it is known to differ.
    fn visit_unsaved_path(
        &mut self,
        path: &[u8],
        current: Option<Node>,
        skipped: SkippedEntry,
    ) -> Result<VisitOutcome> {
        if matches!(skipped.reason, SkipReason::LiveState | SkipReason::Special | SkipReason::OutOfScope) {
            return Ok(Restored);
        }
        let has_stat_changed = || {
            self.current
                .stat_path(path)
                .is_some_and(|stat| (stat.size, stat.mtime_ns) != (skipped.size, skipped.mtime_ns))
        };
        if skipped.reason == SkipReason::Lost {
            self.record_unrestored(path, UnrestoredCause::NeverSaved(skipped.reason))?;
        } else if current.is_none_or(|current| {
            current.is_directory() != skipped.is_directory
                || skipped.has_size_and_mtime() && has_stat_changed()
        }) {
            self.record_unrestored(
                path,
                UnrestoredCause::UnsavedChange { reason: skipped.reason, is_deleted: current.is_none() },
            )?;
        }
        Ok(Restored)
    }

    fn visit_children(
        &mut self,
        directory: &[u8],
        current_tree: &Tree,
        target_tree: &Tree,
        scope: &Scope,
    ) -> Result<VisitOutcome> {
        let mut outcome = Restored;
        let unlisted_node = (directory.is_empty() && is_lost_worktree(target_tree))
            .then(|| Node::Skipped(SkippedEntry::new(SkipReason::Lost, false)));
        let (objects, is_reversal) = (self.current.objects, self.restored_tree.is_some());
        let directory_path = self.current.root.join(bytes_to_path(directory));
        let mut unsupported =
            find_unsupported_entries(objects, &directory_path, current_tree, target_tree, is_reversal)?;
        let mut databases = match unlisted_node {
            Some(_) => Vec::new(),
            None => sqlite::find_databases(objects, current_tree, target_tree)?,
        };
        databases.retain(|database| !unsupported.contains_key(database.members[0].as_slice()));
        for database in &databases {
            outcome &= self.visit_database(directory, database, current_tree, target_tree, scope)?;
        }
        let is_outside_databases = |name: &[u8]| {
            !databases.iter().any(|database| database.members.iter().any(|member| member == name))
        };
        let mut pairs = self.find_spelling_pairs(directory, current_tree, target_tree);
        pairs
            .retain(|pair| is_outside_databases(pair.current_name) && is_outside_databases(pair.stored_name));
        for pair in &pairs {
            outcome &= self.visit_spelling_pair(directory, pair, (current_tree, target_tree), scope)?;
        }
        let paired_names: HashSet<&[u8]> =
            pairs.iter().flat_map(|pair| [&**pair.current_name, &**pair.stored_name]).collect();
        let is_unvisited = |name: &[u8]| is_outside_databases(name) && !paired_names.contains(name);
        for (name, current, target) in
            current_tree.diff_entries(target_tree).filter(|(name, ..)| is_unvisited(name))
        {
            let target = target.or(unlisted_node);
            outcome &= match (scope.get_child(name), unsupported.remove(name)) {
                (Some(_), Some(cause)) => {
                    self.record_unrestored(&repo_path::join_path(directory, name), cause)?
                }
                (Some(scope), None) => {
                    self.visit_path(&repo_path::join_path(directory, name), current, target, scope)?
                }
                (None, _) => Unrestored,
            };
        }
        Ok(outcome)
    }

    /// Restores a database and its sidecar files together or not at all.
    fn visit_database(
        &mut self,
        directory: &[u8],
        database: &Database,
        current_tree: &Tree,
        target_tree: &Tree,
        scope: &Scope,
    ) -> Result<VisitOutcome> {
        let members = &database.members;
        if members.iter().all(|name| current_tree.get_entry(name) == target_tree.get_entry(name)) {
            return Ok(Restored);
        }
        if members.iter().all(|name| scope.get_child(name).is_none()) {
            return Ok(Unrestored);
        }
        let paths = members.each_ref().map(|name| repo_path::join_path(directory, name));
        let savepoint = self.create_savepoint();
        let is_saved =
            members.iter().all(|name| target_tree.get_entry(name).and_then(Node::as_skipped).is_none());
        let mut outcome = Restored;
        for (name, path) in members.iter().zip(&paths) {
            outcome &= self.visit_path(
                path,
                current_tree.get_entry(name),
                target_tree.get_entry(name),
                &Scope::from_depth(ScopeDepth::PathOnly),
            )?;
        }
        let is_complete = is_saved && outcome == Restored;
        let is_named =
            self.named_paths.is_none_or(|named_paths| named_paths.iter().any(|path| paths.contains(path)));
        let is_unmodified = self.restored_tree.is_some_and(|tree| {
            let is_same = |(name, path): (&BString, &BString)| {
                self.current
                    .objects
                    .lookup_path(tree, path)
                    .is_ok_and(|restored_node| restored_node == current_tree.get_entry(name))
            };
            members.iter().zip(&paths).all(is_same)
        });
        let is_unchanged = self.change_set.changes.len() == savepoint.change_count
            && self.change_set.unrestored.len() == savepoint.unrestored_count;
        if is_unchanged || is_complete && (is_named || is_unmodified || !database.is_in_use) {
            return Ok(Restored);
        }
        self.truncate_to_savepoint(savepoint);
        let cause =
            if is_complete { UnrestoredCause::DatabaseInUse } else { UnrestoredCause::DatabasePartlySaved };
        self.record_unrestored(&paths[0], cause)
    }
}
