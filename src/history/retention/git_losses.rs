//! Finds the last checkpoints that have commits, branches, tags or stashes which the project then lost.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::RetentionPolicy;
use super::originals::{GitHolder, is_event_checkpoint};
use crate::base::error::{ErrorCode, Result};
use crate::base::operation::OperationContext;
use crate::git::repository::refs::{
    BRANCH_PREFIX, HEAD, RefDatabase, RefState, RefTarget, STASH_REF, TAG_PREFIX,
};
use crate::git_data::read_stored_refs;
use crate::history::History;
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid};
use crate::platform::bytes_to_path;
use crate::store::{ObjectDatabase, ignore_corruption};

/// The entries of a Git directory that can affect `list_tips`.
const REF_ENTRIES: [&str; 6] = [HEAD, "refs", "packed-refs", "logs/refs/stash", "reftable", "worktrees"];

/// A ref's name and its object. `HEAD` stands for a detached checkout, and `STASH_REF` for each stash entry.
type Tip = (String, git2::Oid);

fn list_tips(state: &RefState) -> HashSet<Tip> {
    let is_local = |name: &str| name.starts_with(BRANCH_PREFIX) || name.starts_with(TAG_PREFIX);
    let refs = state.refs.iter().map(|(name, target)| (&**name, target)).filter(|(name, _)| is_local(name));
    refs.chain(state.head.iter().map(|head| (HEAD, head)))
        .filter_map(|(name, target)| Some((name.into(), target.get_id()?)))
        .chain(state.stash.iter().map(|entry| (STASH_REF.into(), entry.id)))
        .collect()
}

/// Whether the repository on disk, whose refs are `state`, still has `tip`.
fn has_tip((database, state): &(RefDatabase, RefState), (name, id): &Tip) -> bool {
    if name == STASH_REF {
        return state.has_stash_entry(*id);
    }
    let own_id = state.refs.get(name).and_then(RefTarget::get_id);
    let list_ids = || Vec::from_iter(state.refs.values().chain(&state.head).filter_map(RefTarget::get_id));
    (own_id.is_some() || name == HEAD)
        && (own_id.is_some_and(|own_id| database.is_reachable(*id, &[own_id]))
            || database.is_reachable(*id, &list_ids()))
}

struct LossFinder<'a> {
    objects: &'a ObjectDatabase,
    /// The tips that a newer checkpoint accounts for, by Git directory.
    seen_tips: HashSet<(PathBuf, Tip)>,
}

impl LossFinder<'_> {
    fn read_tips(&self, directory: Option<Node>) -> Result<HashSet<Tip>> {
        let Some(tree) = directory.and_then(Node::get_tree_id) else { return Ok(HashSet::default()) };
        let mut tips = list_tips(&read_stored_refs(self.objects, tree)?);
        for (_, worktree) in
            &self.objects.read_tree_or_empty(self.objects.lookup_path(tree, b"worktrees")?)?.entries
        {
            if let Some(id) = worktree.get_tree_id() {
                tips.extend(list_tips(&read_stored_refs(self.objects, id)?));
            }
        }
        Ok(tips)
    }

    fn lookup_entry(&self, directory: Option<Node>, path: &[u8]) -> Result<Option<Node>> {
        directory.and_then(Node::get_tree_id).map_or(Ok(None), |tree| self.objects.lookup_path(tree, path))
    }

    /// Whether `before` has a tip that both `after` and the Git directory at `path` lack. Includes submodules.
    fn detect_loss(&mut self, path: &Path, before: Option<Node>, after: Option<Node>) -> Result<bool> {
        if before == after || !before.is_some_and(Node::is_directory) {
            return Ok(false);
        }
        let is_repository =
            self.lookup_entry(before, HEAD.as_bytes())?.is_some_and(|head| !head.is_directory());
        let mut has_loss = false;
        // Otherwise this is `modules`, or a component of a submodule's name.
        for (name, child) in &self.objects.read_tree_or_empty(before)?.entries {
            if !is_repository || name == "modules" {
                has_loss |= self.detect_loss(
                    &path.join(bytes_to_path(name)),
                    Some(*child),
                    self.lookup_entry(after, name)?,
                )?;
            }
        }
        let mut has_ref_change = false;
        for name in REF_ENTRIES.map(str::as_bytes) {
            has_ref_change |= self.lookup_entry(before, name)? != self.lookup_entry(after, name)?;
        }
        if is_repository && has_ref_change {
            let current = LazyCell::new(|| {
                let database = RefDatabase::open(path).ok()?;
                database.read_state().ok().map(|state| (database, state))
            });
            for tip in self.read_tips(before)?.difference(&self.read_tips(after)?) {
                has_loss |= self.seen_tips.insert((path.into(), tip.clone()))
                    && !current.as_ref().is_some_and(|current| has_tip(current, tip));
            }
        }
        Ok(has_loss)
    }
}

impl History {
    /// The holders whose loss is within `retentionDays`. `root` is the project's directory.
    pub fn find_git_holders(
        &self,
        objects: &ObjectDatabase,
        root: &Path,
        policy: &RetentionPolicy,
        operation: &OperationContext,
    ) -> Result<Vec<GitHolder>> {
        let indexes: Vec<_> =
            (0..self.records.len()).filter(|&index| is_event_checkpoint(&self.records[index])).collect();
        let (mut finder, mut holders) = (LossFinder { objects, seen_tips: HashSet::default() }, Vec::new());
        for (index, loss_index) in indexes.windows(2).rev().map(|pair| (pair[0], pair[1])) {
            operation.check_cancelled()?;
            let (record, next_record) = (&self.records[index], &self.records[loss_index]);
            if policy.is_expired(next_record.time) {
                continue;
            }
            for (source, tree) in Vec::<(SourceId, Oid)>::from(record.extra_trees.clone()) {
                let SourceId::GitData(path) = &source else { continue };
                let after = next_record.extra_trees.get_tree(&source).map(Node::Directory);
                let result =
                    finder.detect_loss(&source.resolve_directory(root), Some(Node::Directory(tree)), after);
                // Refs that can't be parsed may have anything.
                let result =
                    result.or_else(|error| if error.code == ErrorCode::Git { Ok(true) } else { Err(error) });
                if ignore_corruption(result)? == Some(true) {
                    holders.push(GitHolder { path: path.0.clone(), index, loss_index });
                }
            }
        }
        Ok(holders)
    }
}
