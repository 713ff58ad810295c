//! Finds the bulk data that belongs to a checkpoint. Tool hooks store none, so a step uses another record's.

use bstr::BString;

use super::{History, RecordIndex};
use crate::base::error::Result;
use crate::base::skip_reason::SkipReason;
use crate::model::record::{Record, RecordKind};
use crate::model::snapshot::SourceId;
use crate::model::{Node, SkippedEntry};
use crate::store::{ObjectDatabase, ignore_corruption};
use crate::worktree::coverage::BULK_FILE_THRESHOLD_BYTES;
use crate::worktree::sqlite::list_journal_paths;

/// The node at exactly `path` in the bulk tree of `record`.
fn find_bulk_node(objects: &ObjectDatabase, record: &Record, path: &[u8]) -> Result<Option<Node>> {
    record.extra_trees.get_tree(&SourceId::Bulk).map_or(Ok(None), |tree| objects.lookup_path(tree, path))
}

fn is_tool_record(record: &Record) -> bool {
    matches!(record.kind, RecordKind::ToolStart | RecordKind::ToolEnd)
}

impl History {
    /// The nodes that replace `skipped`, the entry at `path` in the worktree's tree of the record at `index`.
    /// The first is for `path`, and is a skipped entry if the data wasn't stored. Any others are the journals
    /// that were stored with a database, which replace those of the worktree's tree.
    pub fn find_bulk_nodes(
        &self,
        objects: &ObjectDatabase,
        index: RecordIndex,
        path: &[u8],
        skipped: SkippedEntry,
    ) -> Result<Vec<(BString, Node)>> {
        let source = match skipped.reason {
            SkipReason::Oversize => self.find_file_source(objects, index, path, skipped)?,
            SkipReason::Log | SkipReason::LargeIgnoredDirectory => self.find_turn_source(index),
            _ => None,
        };
        let Some(source) = source else { return Ok(Vec::new()) };
        let node = find_bulk_node(objects, source, path)?;
        let Some(node) = node.filter(|node| node.is_directory() == skipped.is_directory) else {
            // A version that existed only between two tool calls.
            let is_pending = is_tool_record(source) && skipped.size > BULK_FILE_THRESHOLD_BYTES;
            let pending = Node::Skipped(SkippedEntry::new(SkipReason::Pending, false));
            return Ok(Vec::from_iter(is_pending.then(|| (path.into(), pending))));
        };
        let mut nodes = vec![(path.into(), node)];
        if skipped.reason == SkipReason::Oversize && node.get_content_id().is_some() {
            for journal in list_journal_paths(path) {
                nodes.extend(find_bulk_node(objects, source, &journal)?.map(|node| (journal, node)));
            }
        }
        Ok(nodes)
    }

    /// The nearest record that stored the version of `path` that `skipped` describes, else the one at `index`.
    fn find_file_source(
        &self,
        objects: &ObjectDatabase,
        index: RecordIndex,
        path: &[u8],
        skipped: SkippedEntry,
    ) -> Result<Option<&Record>> {
        let has_version = |record: &Record| -> Result<bool> {
            let is_stored = find_bulk_node(objects, record, path)?.and_then(Node::get_content_id).is_some();
            let Some(tree) = record.tree.filter(|_| is_stored) else { return Ok(false) };
            if objects.lookup_path(tree, path)? != Some(Node::Skipped(skipped)) {
                return Ok(false);
            }
            // A journal that was stored with the database replaces the one at `index`, which may have more commits.
            for journal in list_journal_paths(path) {
                if let Some(target_tree) = self.records[index].tree
                    && find_bulk_node(objects, record, &journal)?.is_some()
                    && objects.lookup_path(tree, &journal)? != objects.lookup_path(target_tree, &journal)?
                {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        let (earlier, later) = self.records.split_at(index + 1);
        for record in earlier.iter().rev().chain(later) {
            if ignore_corruption(has_version(record))? == Some(true) {
                return Ok(Some(record));
            }
        }
        Ok(self.records.get(index))
    }

    /// The record at `index` if it stores bulk data, else the last such record before a tool's record.
    fn find_turn_source(&self, index: RecordIndex) -> Option<&Record> {
        if !is_tool_record(&self.records[index]) {
            return self.records.get(index);
        }
        let turn = self.turns.iter().rfind(|turn| turn.records.binary_search(&index).is_ok())?;
        let earlier_records = turn.records.iter().rev().filter(|&&other| other < index);
        earlier_records.map(|&other| &self.records[other]).find(|record| !is_tool_record(record))
    }
}
