//! Adds a checkpoint's bulk data to the target of a restore.
//!
//! The target takes the current node wherever bulk data is unchanged or newer, so the planner neither reads
//! nor deletes it.

mod graft;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use bstr::BString;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::PlanContext;
use super::unrestored::create_unrestored_path;
use crate::api::UnrestoredPath;
use crate::base::error::Result;
use crate::base::skip_reason::SkipReason;
use crate::base::unrestored::UnrestoredCause;
use crate::bulk::BulkIndex;
use crate::history::{CheckpointRef, History, RecordIndex};
use crate::model::record::RecordKind;
use crate::model::{Node, Oid, SkippedEntry, Tree, repo_path};
use crate::platform::{Directory, FileStat, FileType};
use crate::store::ObjectDatabase;
use crate::worktree::ScanResult;
use crate::worktree::sqlite::{find_databases, list_journal_paths};
use graft::{BulkEntryCache, BulkNode, graft_bulk_nodes, omit_absent_journal, to_tree_edit};

/// Shared by the plans and counts that are computed from one scan.
#[derive(Default)]
pub struct BulkCache {
    entries: BulkEntryCache,
    index: OnceLock<BulkIndex>,
    /// The target node for each stored directory, by path and tree.
    directories: Mutex<HashMap<(BString, Oid), Option<Node>>>,
}

impl BulkCache {
    /// Avoids reading the subtrees in which `scan`, a full scan, found no bulk data.
    pub fn set_scan(&self, scan: &ScanResult) {
        self.entries.set_scan(scan);
    }

    /// The tree of `checkpoint` with all of its bulk data.
    pub fn build_full_tree(
        &self,
        objects: &ObjectDatabase,
        history: &History,
        checkpoint: CheckpointRef,
    ) -> Result<Oid> {
        let tree = history.get_tree(checkpoint)?;
        graft_bulk_nodes(objects, tree, &self.entries.list_bulk_nodes(objects, history, checkpoint.index)?)
    }
}

pub struct BulkTarget {
    pub tree: Oid,
    /// Bulk data that wasn't stored, and has changed.
    pub unrestored: Vec<UnrestoredPath>,
}

struct BulkComparison<'a> {
    context: &'a PlanContext<'a>,
    checkpoint_time_ns: i64,
    unrestored: Vec<UnrestoredPath>,
}

impl PlanContext<'_> {
    fn compare_bulk_data(&self, index: RecordIndex) -> BulkComparison<'_> {
        let checkpoint_time_ns = self.history.records[index].time * 1_000_000;
        BulkComparison { context: self, checkpoint_time_ns, unrestored: Vec::new() }
    }

    /// The tree of `checkpoint` with the bulk data within `paths` that has changed since.
    pub fn build_bulk_target(&self, checkpoint: CheckpointRef, paths: &[BString]) -> Result<BulkTarget> {
        let (objects, tree) = (self.current.objects, self.history.get_tree(checkpoint)?);
        let nodes = self.bulk_cache.entries.list_bulk_nodes(objects, self.history, checkpoint.index)?;
        let (mut comparison, mut edits) = (self.compare_bulk_data(checkpoint.index), Vec::new());
        for (path, node) in &nodes {
            // The planner restores a database together with its journals, so each needs its stored node.
            let mut is_database = node.skipped.is_none() || path.ends_with(b"-wal");
            for journal in
                list_journal_paths(path).iter().filter(|_| !node.saved.is_some_and(Node::is_directory))
            {
                is_database |= nodes.get(journal).is_some_and(|journal| journal.saved.is_some())
                    || objects.lookup_path(tree, journal)?.is_some()
                    || self.current.stat_path(journal).is_some();
            }
            if is_database && node.saved.and_then(Node::as_skipped).is_none() {
                edits.push((path, to_tree_edit(node.saved)));
            } else if is_path_selected(path, paths) {
                let current = self.find_scanned_node(path)?;
                edits.push((path, to_tree_edit(comparison.select_top_level_node(path, current, *node)?)));
            }
        }
        let mut unrestored = comparison.unrestored;
        unrestored.retain(|entry| is_path_selected(entry.path.as_bytes(), paths));
        Ok(BulkTarget { tree: objects.edit_tree(tree, edits)?, unrestored })
    }

    /// The current node at `path`, without reading it if the scan skipped it.
    fn find_scanned_node(&self, path: &[u8]) -> Result<Option<Node>> {
        let (parent, name) = repo_path::split_parent(path);
        let parent = self.current.resolve_path(parent)?.into_node();
        Ok(self.current.objects.read_tree_or_empty(parent)?.get_entry(name))
    }

    /// Each stored bulk path within `paths` that changed during one of `turns`, after the record `since`. The
    /// value is the record before the first such turn, and the last one's end if it has bulk data.
    pub(super) fn list_bulk_changes(
        &self,
        since: RecordIndex,
        turns: &[usize],
        paths: &[BString],
    ) -> Result<BTreeMap<BString, (RecordIndex, Option<CheckpointRef>)>> {
        let (history, mut changed_paths) = (self.history, BTreeMap::new());
        let list_nodes =
            |index| self.bulk_cache.entries.list_bulk_nodes(self.current.objects, history, index);
        for &turn in turns {
            let (start, end) = (history.get_turn_ref(turn).index.max(since), history.find_turn_end(turn));
            if history.get_turn_start_record(turn).kind == RecordKind::Save
                || end.is_some_and(|end| end.index < start)
            {
                continue;
            }
            // A tool's record has no bulk data of its own, so it can't show that a directory is unchanged.
            let end = end.filter(|end| history.records[end.index].kind != RecordKind::ToolEnd);
            let end_nodes = end.map(|end| list_nodes(end.index)).transpose()?.unwrap_or_default();
            for (path, node) in list_nodes(start)? {
                if node.skipped.is_some()
                    && node.saved.is_some_and(|saved| saved.as_skipped().is_none())
                    && end_nodes.get(&path).is_none_or(|end_node| end_node.saved != node.saved)
                    && is_path_selected(&path, paths)
                {
                    changed_paths.entry(path).or_insert((start, end)).1 = end;
                }
            }
        }
        Ok(changed_paths)
    }
}

fn is_path_selected(path: &[u8], paths: &[BString]) -> bool {
    paths.is_empty() || paths.iter().any(|named_path| repo_path::is_overlapping(path, named_path))
}

impl BulkComparison<'_> {
    fn select_top_level_node(
        &mut self,
        path: &[u8],
        current: Option<Node>,
        BulkNode { saved, skipped }: BulkNode,
    ) -> Result<Option<Node>> {
        let (Some(saved), Some(skipped)) = (saved, skipped) else { return Ok(saved) };
        let stat = self.context.current.stat_path(path);
        let is_unchanged = skipped.has_size_and_mtime()
            && current == Some(Node::Skipped(skipped))
            && (saved.as_skipped().is_some() || !self.has_changed_since_checkpoint(stat));
        if is_unchanged {
            return Ok(current);
        }
        if let Some(unsaved) = saved.as_skipped().filter(|_| skipped.has_size_and_mtime()) {
            self.record_unsaved_change(path, unsaved, current);
            return Ok(Some(saved));
        }
        self.select_node(path, current, stat, saved)
    }

    fn has_changed_since_checkpoint(&self, stat: Option<FileStat>) -> bool {
        stat.is_none_or(|stat| stat.ctime_ns > self.checkpoint_time_ns)
    }

    fn record_unsaved_change(&mut self, path: &[u8], unsaved: SkippedEntry, current: Option<Node>) {
        let cause = UnrestoredCause::UnsavedChange { reason: unsaved.reason, is_deleted: current.is_none() };
        self.unrestored.push(create_unrestored_path(path, cause));
    }

    /// The target node at `path`, which is `current` if nothing there is to be restored.
    fn select_node(
        &mut self,
        path: &[u8],
        current: Option<Node>,
        stat: Option<FileStat>,
        saved: Node,
    ) -> Result<Option<Node>> {
        let (Some(current_node), Some(stat)) = (current, stat) else { return Ok(Some(saved)) };
        let PlanContext { current: state, bulk_cache, store, .. } = self.context;
        let is_log = path.ends_with(b".log");
        let is_kept = match saved {
            Node::Skipped(unsaved) => {
                let is_bulk = matches!(unsaved.reason, SkipReason::Pending | SkipReason::OverBulkLimit);
                let has_changed = !is_log && self.has_changed_since_checkpoint(Some(stat));
                if is_bulk && has_changed {
                    self.record_unsaved_change(path, unsaved, current);
                }
                unsaved.reason == SkipReason::Lost && !has_changed
            }
            Node::Directory(tree) if stat.kind == FileType::Directory => {
                return self.select_directory(path, current_node, tree);
            }
            Node::File { id, .. } if is_log && stat.kind == FileType::File => {
                stat.size >= state.objects.get_content_size(id)?
            }
            Node::File { id, .. } | Node::Link(id) => match current_node {
                Node::Skipped(skipped) if stat.kind != FileType::Directory => {
                    let index = bulk_cache.index.get_or_init(|| BulkIndex::load_unverified(store));
                    match index.find_node(path, &stat) {
                        Some(indexed) => indexed == saved,
                        None => {
                            stat.size == state.objects.get_content_size(id)?
                                && state.read_skipped_path(path, skipped)? == Some(saved)
                        }
                    }
                }
                _ => false,
            },
            Node::Directory(_) => false,
        };
        Ok(if is_kept { current } else { Some(saved) })
    }

    fn select_directory(&mut self, path: &[u8], current: Node, saved_tree: Oid) -> Result<Option<Node>> {
        let PlanContext { current: state, bulk_cache, .. } = self.context;
        let (cache_key, unrestored_count) = ((path.into(), saved_tree), self.unrestored.len());
        if let Some(node) = bulk_cache.directories.lock().get(&cache_key) {
            return Ok(*node);
        }
        let listing = match current {
            Node::Skipped(skipped) => state.read_skipped_path(path, skipped)?,
            node => Some(node),
        };
        let directory = Directory::open(state.root).and_then(|root| root.open_relative(path));
        let (Some(Node::Directory(current_tree)), Ok(directory)) = (listing, directory) else {
            return Ok(Some(Node::Directory(saved_tree)));
        };
        let (current_tree, saved_tree) =
            (state.objects.read_tree(current_tree)?, state.objects.read_tree(saved_tree)?);
        let mut entries: BTreeMap<_, _> =
            current_tree.entries.iter().map(|(name, node)| (name.clone(), Some(*node))).collect();
        for (name, saved) in &saved_tree.entries {
            let child = current_tree.get_entry(name);
            let node = match omit_absent_journal(*saved) {
                Some(saved) => {
                    let stat = directory.stat_entry(name).ok();
                    self.select_node(&repo_path::join_path(path, name), child, stat, saved)?
                }
                None => child,
            };
            entries.insert(name.clone(), node);
        }
        // A newer journal would corrupt a restored database, so all members take their stored state.
        for database in find_databases(state.objects, &current_tree, &saved_tree)? {
            let get_saved = |name: &BString| saved_tree.get_entry(name).and_then(omit_absent_journal);
            let is_changed = |name: &BString| {
                let current = current_tree.get_entry(name);
                entries.get(name).copied().flatten() != current
                    || get_saved(name).is_some() != current.is_some()
            };
            let mut content_members = database.members.iter().filter(|name| !name.ends_with(b"-shm"));
            if get_saved(&database.members[0]).is_some() && content_members.any(is_changed) {
                entries.extend(database.members.iter().map(|name| (name.clone(), get_saved(name))));
            }
        }
        let entries = entries.into_iter().filter_map(|(name, node)| Some((name, node?))).collect();
        let tree = Tree { mode: saved_tree.mode, entries };
        let node = Some(if tree == *current_tree {
            current
        } else {
            Node::Directory(tree.write_to(state.objects)?)
        });
        if self.unrestored.len() == unrestored_count {
            bulk_cache.directories.lock().insert(cache_key, node);
        }
        Ok(node)
    }
}
