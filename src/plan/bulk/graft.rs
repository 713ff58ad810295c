//! Replaces the skipped entries of a checkpoint's worktree tree with its bulk data.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bstr::{BStr, BString};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::base::error::Result;
use crate::base::skip_reason::SkipReason;
use crate::history::{History, RecordIndex};
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid, SkippedEntry, repo_path};
use crate::store::{ObjectDatabase, TreeEdit, ignore_corruption};
use crate::worktree::ScanResult;

type SkippedEntries = Arc<Vec<(BString, SkippedEntry)>>;

/// The skipped entries below each tree that may have bulk data. Checkpoints share most subtrees.
#[derive(Default)]
pub struct BulkEntryCache {
    entries_by_tree: Mutex<HashMap<Oid, SkippedEntries>>,
    scan: OnceLock<ScannedTree>,
}

/// A subtree that equals its counterpart in `tree` has bulk data only if it is in `bulk_ancestors`.
struct ScannedTree {
    tree: Oid,
    /// The paths of the directories in `tree` that have bulk data below them.
    bulk_ancestors: HashSet<BString>,
}

fn may_have_bulk_data(skipped: SkippedEntry) -> bool {
    matches!(skipped.reason, SkipReason::Oversize | SkipReason::Log | SkipReason::LargeIgnoredDirectory)
}

#[derive(Clone, Copy)]
pub struct BulkNode {
    /// `None` for a database journal that didn't exist.
    pub saved: Option<Node>,
    /// The entry in the worktree's tree. `None` for a journal that was stored with its database.
    pub skipped: Option<SkippedEntry>,
}

pub type BulkNodes = BTreeMap<BString, BulkNode>;

impl BulkEntryCache {
    /// `scan` must be a full scan.
    pub fn set_scan(&self, scan: &ScanResult) {
        let Ok(tree) = scan.tree else { return };
        let bulk_paths = scan.skipped.iter().filter(|(_, skipped)| may_have_bulk_data(*skipped));
        let ancestors = bulk_paths.flat_map(|(path, _)| repo_path::iter_ancestors(path).chain([&b""[..]]));
        self.scan
            .get_or_init(|| ScannedTree { tree, bulk_ancestors: ancestors.map(BString::from).collect() });
    }

    /// `scanned_tree` is the scan's subtree at `path`, which is the path of `tree`.
    fn list_entries(
        &self,
        objects: &ObjectDatabase,
        path: &[u8],
        tree: Oid,
        scanned_tree: Option<Oid>,
    ) -> Result<SkippedEntries> {
        if let Some(entries) = self.entries_by_tree.lock().get(&tree) {
            return Ok(entries.clone());
        }
        let lacks_bulk_data = |scan: &ScannedTree| !scan.bulk_ancestors.contains(BStr::new(path));
        if scanned_tree == Some(tree) && self.scan.get().is_some_and(lacks_bulk_data) {
            return Ok(SkippedEntries::default());
        }
        // A corrupt subtree is reported by the code that needs it.
        let scanned_directory =
            ignore_corruption(objects.read_tree_or_empty(scanned_tree.map(Node::Directory)))?
                .unwrap_or_default();
        let mut entries = Vec::new();
        for (name, node) in &objects.read_tree(tree)?.entries {
            match *node {
                Node::Skipped(skipped) if may_have_bulk_data(skipped) => {
                    entries.push((name.clone(), skipped))
                }
                Node::Directory(subtree) => {
                    let scanned_subtree = scanned_directory.get_entry(name).and_then(Node::get_tree_id);
                    let children = self.list_entries(
                        objects,
                        &repo_path::join_path(path, name),
                        subtree,
                        scanned_subtree,
                    );
                    let children = ignore_corruption(children)?.unwrap_or_default();
                    entries.extend(
                        children.iter().map(|(path, skipped)| (repo_path::join_path(name, path), *skipped)),
                    );
                }
                _ => {}
            }
        }
        Ok(self.entries_by_tree.lock().entry(tree).or_insert(Arc::new(entries)).clone())
    }

    /// The bulk data of the record at `index`, by path.
    pub fn list_bulk_nodes(
        &self,
        objects: &ObjectDatabase,
        history: &History,
        index: RecordIndex,
    ) -> Result<BulkNodes> {
        let mut nodes = BulkNodes::new();
        let has_bulk_data =
            history.records.iter().any(|record| record.extra_trees.get_tree(&SourceId::Bulk).is_some());
        let Some(tree) = history.records[index].tree.filter(|_| has_bulk_data) else { return Ok(nodes) };
        let scanned_tree = self.scan.get().map(|scan| scan.tree);
        for (path, skipped) in self.list_entries(objects, b"", tree, scanned_tree)?.iter() {
            let found = ignore_corruption(history.find_bulk_nodes(objects, index, path, *skipped))?;
            for (found_path, node) in found.into_iter().flatten() {
                if found_path == *path {
                    nodes
                        .entry(found_path)
                        .or_insert(BulkNode { saved: Some(node), skipped: Some(*skipped) });
                } else {
                    nodes.insert(found_path, BulkNode { saved: omit_absent_journal(node), skipped: None });
                }
            }
        }
        Ok(nodes)
    }
}

/// A bulk tree marks a journal that its database didn't have as `LiveState`.
pub fn omit_absent_journal(node: Node) -> Option<Node> {
    Some(node).filter(|node| node.as_skipped().is_none_or(|skipped| skipped.reason != SkipReason::LiveState))
}

pub fn to_tree_edit(node: Option<Node>) -> TreeEdit {
    node.map_or(TreeEdit::Remove, TreeEdit::Set)
}

pub fn graft_bulk_nodes(objects: &ObjectDatabase, tree: Oid, nodes: &BulkNodes) -> Result<Oid> {
    objects.edit_tree(tree, nodes.iter().map(|(path, node)| (path, to_tree_edit(node.saved))))
}
