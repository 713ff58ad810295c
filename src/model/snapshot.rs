//! The trees that one checkpoint stores: the worktree's, and one for each further source.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::repo_path::RepoPathBuf;
use super::{ObjectKind, Oid};
use crate::base::error::Result;
use crate::platform::bytes_to_path;

/// Identifies the directory that a tree was captured from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SourceId {
    /// The project root.
    Worktree,
    /// A Git directory. The path is relative to the project root, or absolute if it is outside the project.
    GitData(RepoPathBuf),
    /// The project root again, with only the bulk paths, which are skipped entries in the worktree's tree.
    Bulk,
}

impl SourceId {
    /// The directory that the paths in this source's tree are relative to.
    pub fn resolve_directory(&self, project_root: &Path) -> PathBuf {
        match self {
            SourceId::Worktree | SourceId::Bulk => project_root.into(),
            SourceId::GitData(path) => project_root.join(bytes_to_path(path)),
        }
    }
}

/// The order determines the parents of a commit, so it is part of the store format.
impl Ord for SourceId {
    fn cmp(&self, other: &Self) -> Ordering {
        fn get_sort_key(source: &SourceId) -> (u8, &[u8]) {
            match source {
                SourceId::Worktree => (0, b""),
                SourceId::GitData(path) => (1, path),
                SourceId::Bulk => (2, b""),
            }
        }
        get_sort_key(self).cmp(&get_sort_key(other))
    }
}

impl PartialOrd for SourceId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The trees of the sources other than `SourceId::Worktree`. Serialized as a list of pairs, because a JSON
/// key can't hold a path that isn't UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(SourceId, Oid)>", into = "Vec<(SourceId, Oid)>")]
pub struct ExtraTrees(BTreeMap<SourceId, Oid>);

impl From<Vec<(SourceId, Oid)>> for ExtraTrees {
    fn from(trees: Vec<(SourceId, Oid)>) -> Self {
        ExtraTrees(trees.into_iter().collect())
    }
}

impl From<ExtraTrees> for Vec<(SourceId, Oid)> {
    fn from(trees: ExtraTrees) -> Self {
        trees.0.into_iter().collect()
    }
}

/// A parent of a checkpoint's commit that holds one extra tree. It makes that tree reachable for stock Git,
/// while the checkpoint's own tree stays exactly the worktree.
pub struct SourceCommit {
    pub id: Oid,
    pub bytes: Vec<u8>,
}

impl ExtraTrees {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get_tree(&self, source: &SourceId) -> Option<Oid> {
        self.0.get(source).copied()
    }

    /// A commit depends only on its source and tree, so checkpoints share it and its id needn't be recorded.
    pub fn iter_commits(&self) -> impl Iterator<Item = SourceCommit> {
        self.0.iter().map(|(source, tree)| {
            let signature = "rewind <> 0 +0000";
            let message = encode_printable_json(source);
            let bytes = format!("tree {tree}\nauthor {signature}\ncommitter {signature}\n\n{message}\n");
            SourceCommit { id: Oid::from_content(ObjectKind::Commit, bytes.as_bytes()), bytes: bytes.into() }
        })
    }
}

/// JSON with every control character escaped, because `git log` and `cat` print it.
pub(super) fn encode_printable_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("model types serialize infallibly");
    if !json.contains(char::is_control) {
        return json;
    }
    let escape_character = |character: char| match character.is_control() {
        true => format!("\\u{:04x}", u32::from(character)),
        false => character.into(),
    };
    json.chars().map(escape_character).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub worktree: Oid,
    /// A format 1 reader would collect these trees as garbage, so `StoreTransaction` upgrades the store before
    /// it writes a record that has one.
    pub extra_trees: ExtraTrees,
    /// Whether only selected paths were scanned, so that `worktree` says nothing about the others.
    pub is_partial: bool,
}

impl Snapshot {
    pub fn new(worktree: Oid) -> Snapshot {
        Snapshot { worktree, extra_trees: ExtraTrees::default(), is_partial: false }
    }

    pub fn set_tree(&mut self, source: SourceId, tree: Oid) {
        match source {
            SourceId::Worktree => self.worktree = tree,
            source => drop(self.extra_trees.0.insert(source, tree)),
        }
    }

    /// Every tree, the worktree's first. Code that retains, checks or rewrites content must use this.
    pub fn iter_trees(&self) -> impl Iterator<Item = (&SourceId, Oid)> {
        let extra_trees = self.extra_trees.0.iter().map(|(source, tree)| (source, *tree));
        std::iter::once((&SourceId::Worktree, self.worktree)).chain(extra_trees)
    }

    /// Replaces each tree with the result of `map_tree`, where `None` removes the tree. Returns `None` if the
    /// worktree's is removed, since a snapshot can't exist without it.
    pub fn map_trees(
        &self,
        mut map_tree: impl FnMut(&SourceId, Oid) -> Result<Option<Oid>>,
    ) -> Result<Option<Snapshot>> {
        let mut mapped = Snapshot { is_partial: self.is_partial, ..Snapshot::new(self.worktree) };
        for (source, tree) in self.iter_trees() {
            match map_tree(source, tree)? {
                Some(tree) => mapped.set_tree(source.clone(), tree),
                None if *source == SourceId::Worktree => return Ok(None),
                None => {}
            }
        }
        Ok(Some(mapped))
    }
}
