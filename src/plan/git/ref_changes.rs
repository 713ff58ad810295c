//! Compares a checkpoint's refs with the current ones.

use std::collections::BTreeSet;

use super::types::RefUpdate;
use crate::base::unrestored::GitLoss;
use crate::git::repository::refs::{
    BRANCH_PREFIX, HEAD, RefDatabase, RefState, RefTarget, StashEntry, TAG_PREFIX,
};

const REMOTE_PREFIX: &str = "refs/remotes/";

pub struct RefComparison<'a> {
    pub database: &'a RefDatabase,
    pub current: &'a RefState,
    pub target: &'a RefState,
}

/// The states before and after the `restore --git` that an undo or redo reverses.
pub struct ReversedRefs {
    pub before: RefState,
    pub after: RefState,
}

impl RefComparison<'_> {
    /// Whether the object of `target` is missing, or no current ref reaches it.
    fn is_lost(&self, target: &RefTarget) -> bool {
        target.get_id().is_some_and(|id| {
            let tips = self.current.refs.values().chain(&self.current.head).filter_map(RefTarget::get_id);
            !self.database.is_reachable(id, &tips.collect::<Vec<_>>())
        })
    }

    /// Whether no ref would reach the commit of `restored` after a restore that moves no remote-tracking ref.
    fn is_lost_after_restore(&self, restored: &RefTarget) -> bool {
        let (current, target) = (&self.current.refs, &self.target.refs);
        let is_set = |name: &String| {
            target.contains_key(name) && !(name.starts_with(REMOTE_PREFIX) && current.contains_key(name))
        };
        let tips = current
            .iter()
            .filter(|(name, _)| !is_set(name))
            .chain(target.iter().filter(|(name, _)| is_set(name)));
        let tips: Vec<_> =
            tips.map(|(_, tip)| tip).chain(&self.target.head).filter_map(RefTarget::get_id).collect();
        restored.get_id().is_some_and(|id| !tips.contains(&id) && !self.database.is_reachable(id, &tips))
    }

    /// Whether an object that a ref or a stash entry of `target` names is missing.
    pub fn has_missing_objects(&self) -> bool {
        let ref_ids = self.target.refs.values().chain(&self.target.head).filter_map(RefTarget::get_id);
        ref_ids.chain(self.target.stash.iter().map(|entry| entry.id)).any(|id| !self.database.has_object(id))
    }

    /// The branches, tags, commits and stash entries of `target` that were destroyed.
    pub fn list_losses(&self) -> Vec<GitLoss> {
        let mut losses = Vec::new();
        for (name, target) in &self.target.refs {
            let current = self.current.refs.get(name);
            let is_lost = || match current == Some(target) {
                true => target.get_id().is_some_and(|id| !self.database.has_object(id)),
                false => self.is_lost(target),
            };
            if let Some(name) = name.strip_prefix(BRANCH_PREFIX).map(String::from) {
                losses.extend(match (current, is_lost()) {
                    (None, true) => Some(GitLoss::Branch { name }),
                    (None, false) => Some(GitLoss::MergedBranch { name }),
                    (Some(_), true) => Some(GitLoss::Commits { ref_name: name }),
                    (Some(_), false) => None,
                });
            } else if let Some(name) = name.strip_prefix(TAG_PREFIX).filter(|_| is_lost()) {
                losses.push(GitLoss::Tag { name: name.into() });
            }
        }
        if self.target.head.as_ref().is_some_and(|head| self.is_lost(head)) {
            losses.push(GitLoss::Commits { ref_name: HEAD.into() });
        }
        let is_dropped = |entry: &&StashEntry| {
            !self.current.has_stash_entry(entry.id) || !self.database.has_object(entry.id)
        };
        let count = self.target.stash.iter().filter(is_dropped).count();
        losses.extend((count > 0).then_some(GitLoss::Stashes { count }));
        losses
    }

    /// The refs to set, or with `None` to delete. Moving one of `other_checkouts` would leave that worktree's
    /// index stale, so it is moved only to recover commits or to reverse such a recovery. So is a
    /// remote-tracking ref, which describes a remote that the restore doesn't change.
    pub fn list_ref_updates(
        &self,
        reversed: Option<&ReversedRefs>,
        other_checkouts: &BTreeSet<String>,
    ) -> Vec<(String, Option<RefTarget>)> {
        let restored_refs = reversed.map_or(&self.target.refs, |reversed| &reversed.after.refs);
        let mut updates = Vec::new();
        for (name, restored) in restored_refs {
            let (current, target) = (self.current.refs.get(name), self.target.refs.get(name));
            let is_unshared = !other_checkouts.contains(name);
            let is_remote = name.starts_with(REMOTE_PREFIX);
            let is_updated = current != target
                && match reversed {
                    None if is_remote => current.is_none() || self.is_lost_after_restore(restored),
                    None => is_unshared || current.is_none() || self.is_lost(restored),
                    Some(ReversedRefs { before, .. }) => {
                        let original = before.refs.get(name);
                        let is_unmoved = current == original || current == Some(restored);
                        original != Some(restored)
                            && if is_remote {
                                is_unmoved
                            } else {
                                is_unshared || target.is_some() && is_unmoved
                            }
                    }
                };
            updates.extend(is_updated.then(|| (name.clone(), target.cloned())));
        }
        // A deletion may free a name that another ref needs as a directory.
        updates.sort_by_key(|(_, target)| target.is_some());
        updates
    }

    /// A ref in `update` that has moved since the reversed restore, or that `update` would delete while it
    /// stays checked out.
    pub fn find_used_ref<'u>(&self, reversed: &ReversedRefs, update: &'u RefUpdate) -> Option<&'u str> {
        let head = update.head.as_ref().or(self.current.head.as_ref());
        let is_used = |(name, target): &&(String, Option<RefTarget>)| {
            let current = self.current.refs.get(name);
            let is_moved = current.is_some()
                && [&reversed.before, &reversed.after].iter().all(|state| state.refs.get(name) != current);
            let is_head =
                |head: Option<&RefTarget>| head.and_then(RefTarget::get_symbolic_name) == Some(name);
            is_moved || target.is_none() && is_head(head) && !is_head(self.target.head.as_ref())
        };
        update.refs.iter().find(is_used).map(|(name, _)| name.as_str())
    }

    /// The stash of `target` with the newer entries on top, if that differs from the current stash.
    pub fn compute_stash_update(&self, reversed: Option<&ReversedRefs>) -> Option<Vec<StashEntry>> {
        let was_restored = |id| {
            reversed.is_some_and(|ReversedRefs { before, after }| {
                after.has_stash_entry(id) && !before.has_stash_entry(id)
            })
        };
        let mut entries = self.target.stash.clone();
        // An undo or redo doesn't add back an unrelated entry that was dropped since.
        entries.retain(|entry| {
            reversed.is_none() || was_restored(entry.id) || self.current.has_stash_entry(entry.id)
        });
        let is_newer =
            |entry: &&StashEntry| !self.target.has_stash_entry(entry.id) && !was_restored(entry.id);
        entries.extend(self.current.stash.iter().filter(is_newer).cloned());
        let is_equal =
            entries.iter().map(|entry| entry.id).eq(self.current.stash.iter().map(|entry| entry.id));
        (!is_equal).then_some(entries)
    }
}
