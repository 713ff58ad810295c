//! Changes inside large ignored directories. They are in no worktree tree, and are known only from one
//! prompt or turn end to the next.

use super::attribution::ChangeAuthor;
use super::{History, RecordIndex};
use crate::api::Author;
use crate::base::error::Result;
use crate::diff::tree_diff::{PathChange, diff_trees};
use crate::model::record::{Record, RecordKind};
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid, repo_path};
use crate::store::ObjectDatabase;

pub struct BulkInterval {
    pub start: RecordIndex,
    pub end: RecordIndex,
    /// The worktree's trees at `start` and `end`.
    pub trees: [Oid; 2],
    pub author: ChangeAuthor,
    /// The turns that started a tool call in it.
    pub turns: Vec<usize>,
}

pub(super) fn get_bulk_root(record: &Record) -> Option<Node> {
    record.extra_trees.get_tree(&SourceId::Bulk).map(Node::Directory)
}

impl History {
    /// The intervals since the record at `start_index` in which bulk data changed, oldest first.
    pub fn list_bulk_intervals(&self, start_index: RecordIndex) -> Vec<BulkInterval> {
        use RecordKind::*;
        let boundaries: Vec<_> = (start_index..self.records.len())
            .filter_map(|index| {
                let record = &self.records[index];
                let is_boundary = matches!(record.kind, Prompt | Run | Save | TurnEnd | Interrupt | Restore);
                Some((index, record.tree.filter(|_| is_boundary && !record.is_partial())?))
            })
            .collect();
        let mut steps: Vec<_> = (0..self.turns.len())
            .flat_map(|turn| self.turns[turn].steps.iter().map(move |step| (step.start, turn)))
            .filter(|(index, _)| *index >= start_index)
            .collect();
        steps.sort_unstable();
        let create_interval = |pair: &[(RecordIndex, Oid)]| {
            let ((start, before), (end, after)) = (pair[0], pair[1]);
            if Some(get_bulk_root(&self.records[start])?) == get_bulk_root(&self.records[end]) {
                return None;
            }
            let [first, last] = [start, end].map(|limit| steps.partition_point(|(index, _)| *index < limit));
            let mut turns: Vec<_> = steps[first..last].iter().map(|(_, turn)| *turn).collect();
            turns.sort_unstable();
            turns.dedup();
            let (author, turn) = match (self.records[start].kind, &turns[..]) {
                (_, &[turn]) => (Author::Command, Some(turn)),
                (Restore, []) => (Author::Rewind, None),
                (Save | TurnEnd, []) if self.records[end].kind != TurnEnd => (Author::User, None),
                _ => (Author::Unsure, None),
            };
            let author = ChangeAuthor { author, turn, step: None };
            Some(BulkInterval { start, end, trees: [before, after], author, turns })
        };
        boundaries.windows(2).filter_map(create_interval).collect()
    }

    pub fn diff_bulk_interval(
        &self,
        objects: &ObjectDatabase,
        interval: &BulkInterval,
    ) -> Result<Vec<PathChange>> {
        let bulk_nodes = [interval.start, interval.end].map(|index| get_bulk_root(&self.records[index]));
        let worktree_nodes = interval.trees.map(|tree| Some(Node::Directory(tree)));
        let mut changes = Vec::new();
        collect_changes(objects, b"", bulk_nodes, worktree_nodes, &mut changes).map(|()| changes)
    }
}

/// Each array has the nodes at `path` before and after. The worktree's diff reports a directory that was
/// added or deleted as a whole, so its files are omitted here.
fn collect_changes(
    objects: &ObjectDatabase,
    path: &[u8],
    bulk_nodes: [Option<Node>; 2],
    worktree_nodes: [Option<Node>; 2],
    changes: &mut Vec<PathChange>,
) -> Result<()> {
    match worktree_nodes {
        [Some(Node::Directory(before)), Some(Node::Directory(after))] => {
            let [old_tree, new_tree] = bulk_nodes.map(|node| objects.read_tree_or_empty(node));
            let (old_tree, new_tree) = (old_tree?, new_tree?);
            let worktree_trees = [objects.read_tree(before)?, objects.read_tree(after)?];
            for (name, old_node, new_node) in old_tree.diff_entries(&new_tree) {
                let children = worktree_trees.each_ref().map(|tree| tree.get_entry(name));
                let child_path = repo_path::join_path(path, name);
                collect_changes(objects, &child_path, [old_node, new_node], children, changes)?;
            }
        }
        [Some(Node::Skipped(_)), Some(after)] => {
            // A directory that has shrunk is in the worktree's tree again.
            let after = after.get_tree_id().or(bulk_nodes[1].and_then(Node::get_tree_id));
            if let Some((before, after)) = bulk_nodes[0].and_then(Node::get_tree_id).zip(after) {
                let saved_changes = diff_trees(objects, before, after, &[])?.into_iter();
                changes.extend(
                    saved_changes.filter(|change| change.is_saved() && !change.path.is_empty()).map(
                        |change| PathChange { path: repo_path::join_path(path, &change.path), ..change },
                    ),
                );
            }
        }
        _ => {}
    }
    Ok(())
}
