//! What earlier checkpoints saved, for coverage decisions that must outlive the stat cache.

use std::sync::OnceLock;

use super::coverage::{MARKER_FILES, is_default_exclusion};
use crate::base::error::Result;
use crate::model::record::{Record, RecordKind};
use crate::model::{Node, Oid};
use crate::store::{ObjectDatabase, Store};

/// The newest checkpoint. Its tree is looked up on first use, which an ordinary scan never reaches.
pub struct Baseline<'a> {
    store: &'a Store,
    objects: &'a ObjectDatabase,
    tree: OnceLock<Option<Oid>>,
}

/// The tree of `record`, unless it belongs to a restore, whose trees can differ from what a scan covers.
pub fn get_scanned_tree(record: &Record) -> Option<Oid> {
    use RecordKind::*;
    record.tree.filter(|_| !matches!(record.kind, Restore | RestoreTarget | ConcurrentWrites | Done | Failed))
}

impl<'a> Baseline<'a> {
    pub fn new(store: &'a Store, objects: &'a ObjectDatabase) -> Self {
        Baseline { store, objects, tree: OnceLock::new() }
    }

    fn get_tree(&self) -> Option<Oid> {
        *self.tree.get_or_init(|| {
            let last_tree = self.store.read_last_record().ok().flatten().as_ref().and_then(get_scanned_tree);
            last_tree.or_else(|| self.store.read_log().ok()?.records.iter().rev().find_map(get_scanned_tree))
        })
    }

    /// The node at `path`, if it is a saved file or a directory with one. Damaged trees count as empty.
    pub fn find_saved_node(&self, path: &[u8]) -> Option<Node> {
        let node = self.objects.lookup_path(self.get_tree()?, path).ok()??;
        self.contains_file(node).ok()?.then_some(node)
    }

    fn contains_file(&self, node: Node) -> Result<bool> {
        for (_, child) in &self.objects.read_tree_or_empty(Some(node))?.entries {
            if self.contains_file(*child)? {
                return Ok(true);
            }
        }
        Ok(node.get_content_id().is_some())
    }

    /// Whether the directory at `path` had saved files, and no marker file excluded the others.
    pub(super) fn has_covered_directory(&self, path: &[u8]) -> bool {
        let tree = self
            .find_saved_node(path)
            .and_then(Node::get_tree_id)
            .and_then(|id| self.objects.read_tree(id).ok());
        tree.is_some_and(|tree| {
            let mut reasons =
                MARKER_FILES.iter().filter_map(|marker| Some(tree.get_entry(marker)?.as_skipped()?.reason));
            !reasons.any(is_default_exclusion)
        })
    }
}
