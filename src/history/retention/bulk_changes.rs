//! Compares the files of two bulk trees.

use bstr::BString;

use crate::base::error::Result;
use crate::model::record::Record;
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid, repo_path};
use crate::store::{ObjectDatabase, ignore_corruption};

/// The content ids of a path in two trees. `None` for anything but a stored file.
pub struct FileChange {
    pub path: BString,
    pub before: Option<Oid>,
    pub after: Option<Oid>,
}

pub fn get_bulk_tree(record: &Record) -> Option<Oid> {
    record.extra_trees.get_tree(&SourceId::Bulk)
}

/// Unlike `diff_trees`, this treats a skipped entry or an unreadable tree as absent, so that it reports every
/// version that `after` doesn't retain.
pub fn list_changed_files(
    objects: &ObjectDatabase,
    before: Option<Oid>,
    after: Option<Oid>,
) -> Result<Vec<FileChange>> {
    let mut changes = Vec::new();
    let mut pending = vec![(BString::default(), [before, after].map(|tree| tree.map(Node::Directory)))];
    while let Some((path, nodes)) = pending.pop() {
        let trees = nodes.map(|node| node.and_then(Node::get_tree_id));
        if trees[0] != trees[1] {
            let read_tree = |node| ignore_corruption(objects.read_tree_or_empty(node));
            let (before, after) =
                (read_tree(nodes[0])?.unwrap_or_default(), read_tree(nodes[1])?.unwrap_or_default());
            let entries = before.diff_entries(&after);
            pending.extend(
                entries.map(|(name, before, after)| (repo_path::join_path(&path, name), [before, after])),
            );
        }
        let [before, after] =
            nodes.map(|node| if let Some(Node::File { id, .. }) = node { Some(id) } else { None });
        if before != after {
            changes.push(FileChange { path, before, after });
        }
    }
    Ok(changes)
}
