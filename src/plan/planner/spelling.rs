//! Plans an entry whose name in the target differs from the current one only in case or normalization form,
//! on a file system that treats the two as one name.

use bstr::{BStr, BString, ByteSlice};
use foldhash::HashMap;

use super::Planner;
use super::VisitOutcome::{self, Restored, Unrestored};
use crate::base::error::Result;
use crate::base::unrestored::UnrestoredCause;
use crate::model::{Node, Tree, repo_path};
use crate::plan::scope::{Scope, ScopeDepth};
use crate::platform::bytes_to_path;
use crate::store::TreeEdit;
use crate::worktree::spelling::fold_name;

pub struct SpellingPair<'t> {
    pub current_name: &'t BStr,
    /// Absent from the current tree.
    pub stored_name: &'t BStr,
}

impl Planner<'_> {
    /// Each name that only `target_tree` has, and that opens another entry of `current_tree` on disk.
    pub(super) fn find_spelling_pairs<'t>(
        &self,
        directory: &[u8],
        current_tree: &'t Tree,
        target_tree: &'t Tree,
    ) -> Vec<SpellingPair<'t>> {
        let list_names = |tree: &'t Tree| tree.entries.iter().map(|(name, _)| name.as_bstr());
        let mut added_names =
            list_names(target_tree).filter(|name| current_tree.get_entry(name).is_none()).peekable();
        if self.is_count_only || current_tree.entries.is_empty() || added_names.peek().is_none() {
            return Vec::new();
        }
        let mut current_names: HashMap<BString, _> =
            list_names(current_tree).map(|name| (fold_name(name, true), name)).collect();
        let directory = self.current.root.join(bytes_to_path(directory));
        let create_pair = |stored_name: &'t BStr| {
            let folded_name = fold_name(stored_name, true);
            current_names.get(&folded_name)?;
            directory.join(bytes_to_path(stored_name)).symlink_metadata().ok()?;
            Some(SpellingPair { current_name: current_names.remove(&folded_name)?, stored_name })
        };
        added_names.filter_map(create_pair).collect()
    }

    /// Replaces the entry as a whole if that frees its name. Otherwise restores it under its current name.
    pub(super) fn visit_spelling_pair(
        &mut self,
        directory: &[u8],
        SpellingPair { current_name, stored_name }: &SpellingPair,
        (current_tree, target_tree): (&Tree, &Tree),
        scope: &Scope,
    ) -> Result<VisitOutcome> {
        // Either spelling names the entry.
        let scopes = [current_name, stored_name].map(|name| scope.get_child(name));
        let Some(scope) = scopes.into_iter().flatten().cloned().reduce(Scope::merge) else {
            return Ok(Unrestored);
        };
        let [current_path, stored_path] =
            [current_name, stored_name].map(|name| repo_path::join_path(directory, name));
        let (current, stored) = (current_tree.get_entry(current_name), target_tree.get_entry(stored_name));
        let is_unsaved = stored.and_then(Node::as_skipped).is_some();
        let target = match (target_tree.get_entry(current_name), stored) {
            (None, _) if is_unsaved => return self.visit_path(&current_path, current, stored, &scope),
            (None, _) => {
                let savepoint = self.create_savepoint();
                if self.visit_path(&current_path, current, None, &scope)? == Restored {
                    return self.visit_path(&stored_path, None, stored, &scope);
                }
                self.truncate_to_savepoint(savepoint);
                stored
            }
            // A revert keeps the current spelling for entries that were added later.
            (Some(kept), _) => {
                match stored.map(|stored| self.merge_directories(kept, stored)).transpose()?.flatten() {
                    Some(merged @ Node::Directory(_)) => Some(merged),
                    _ => {
                        self.visit_path(&current_path, current, Some(kept), &scope)?;
                        return self.record_unrestored(&stored_path, UnrestoredCause::CaseCollision);
                    }
                }
            }
        };
        let outcome = self.visit_path(&current_path, current, target, &scope)?;
        if scope.depth == ScopeDepth::AncestorOnly
            || outcome == Unrestored && !current.is_some_and(Node::is_directory)
        {
            return Ok(Unrestored);
        }
        self.record_unrestored(
            &current_path,
            UnrestoredCause::SpellingKept { stored_name: stored_name.to_string() },
        )
    }

    /// The union of two directories. `None` if either isn't one, or they have different content at one path.
    fn merge_directories(&self, kept: Node, stored: Node) -> Result<Option<Node>> {
        let objects = self.current.objects;
        let (Node::Directory(kept_id), Node::Directory(stored_id)) = (kept, stored) else {
            return Ok((kept == stored).then_some(kept));
        };
        let (kept_tree, stored_tree, mut edits) =
            (objects.read_tree(kept_id)?, objects.read_tree(stored_id)?, Vec::new());
        for (name, node) in &stored_tree.entries {
            let merged = match kept_tree.get_entry(name) {
                Some(kept_node) => self.merge_directories(kept_node, *node)?,
                None => Some(*node),
            };
            let Some(merged) = merged else { return Ok(None) };
            edits.push((name, TreeEdit::Set(merged)));
        }
        Ok(Some(Node::Directory(objects.edit_tree(kept_id, edits)?)))
    }
}
