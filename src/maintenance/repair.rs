//! The steps of `doctor --repair` that need only the store.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;
use foldhash::HashSet;

use super::check::{IntegrityChecker, find_incomplete_git_data};
use crate::api::Repair;
use crate::base::error::{IoResultExt, Result};
use crate::base::operation::OperationContext;
use crate::base::skip_reason::SkipReason;
use crate::git_data::copy_pending_objects;
use crate::history::History;
use crate::history::retention::bulk_changes::{get_bulk_tree, list_changed_files};
use crate::model::record::{ContentLoss, Record};
use crate::model::repo_path::{self, RepoPathBuf};
use crate::model::snapshot::Snapshot;
use crate::model::{DEFAULT_DIRECTORY_MODE, Node, Oid, SkippedEntry, Tree};
use crate::platform::{Directory, FileType};
use crate::store::{
    DiskReserve, MaintenanceLock, ObjectDatabase, PackWriter, Store, StoreTransaction, ignore_corruption,
};
use crate::worktree::read_file::snapshot_file;

/// Recreates `rewind.json` if it is missing or damaged. No lock can be acquired until then.
pub fn repair_metadata(store: &Store) -> Result<Option<Repair>> {
    if ignore_corruption(store.read_metadata())?.is_some() {
        return Ok(None);
    }
    store.recreate_metadata(recover_forgotten_paths(store)?)?;
    Ok(Some(Repair::MetadataRewritten))
}

/// Stores again the Git object files and bulk content that were lost and that the project still has. Damaged
/// packs must have been salvaged.
pub fn recapture_lost_content(transaction: &StoreTransaction, operation: &OperationContext) -> Result<()> {
    let store = &transaction.store;
    copy_pending_objects(store, operation)?;
    let Ok(root) = Directory::open(&store.root) else { return Ok(()) };
    let objects = store.open_objects();
    let (mut lost_paths, mut previous_tree) = (BTreeSet::new(), None);
    for tree in store.read_log()?.records.iter().filter_map(get_bulk_tree) {
        for file in list_changed_files(&objects, previous_tree.replace(tree), Some(tree))? {
            if !file.after.map_or(Ok(true), |id| objects.is_content_packed(id))? {
                lost_paths.insert(file.path);
            }
        }
    }
    let pack_writer = PackWriter::new(store.get_pack_directory(DiskReserve::Use), Some(&objects));
    let pack_writer = pack_writer.with_operation(operation);
    for path in lost_paths {
        let (parent, name) = repo_path::split_parent(&path);
        let Ok(directory) = root.open_relative(parent) else { continue };
        let Ok(stat) = directory.stat_entry(name) else { continue };
        // Even a modified file may still have the lost chunks.
        snapshot_file((&directory, &path), stat, u64::MAX, None, &pack_writer)?;
    }
    pack_writer.flush_pending()
}

/// Marks the unreadable entries of every snapshot as lost, and rewrites lost commits.
pub fn mark_lost_content(
    maintenance_lock: &MaintenanceLock,
    transaction: &mut StoreTransaction,
    operation: &OperationContext,
) -> Result<()> {
    let store = transaction.store.clone();
    let (objects, records) = (store.open_objects(), store.read_log()?.records);
    let incomplete_ids = find_incomplete_git_data(&store, &objects, &records)?;
    let mut checker = IntegrityChecker::new(&objects, operation);
    let mut retained_trees = HashSet::default();
    for snapshot in records.iter().filter_map(Record::get_snapshot) {
        if checker.check_tree(snapshot.worktree)?.is_some() {
            retained_trees.extend(snapshot.iter_trees().map(|(_, tree)| tree));
        }
    }
    transaction.rewrite_records(maintenance_lock, &objects, |record| {
        let Some(mut snapshot) = record.get_snapshot() else { return Ok(()) };
        let mut has_loss = incomplete_ids.contains(&record.id);
        if checker.check_tree(snapshot.worktree)?.is_none() {
            let mut has_unique_tree = false;
            for (_, tree) in snapshot.iter_trees() {
                has_unique_tree |= checker.check_tree(tree)?.is_some() && retained_trees.insert(tree);
            }
            // A snapshot can't exist without a worktree, and dropping this one would lose an intact extra tree.
            if has_unique_tree {
                snapshot.worktree = write_lost_worktree(&store, &objects, &records)?;
                record.set_snapshot(Some(Snapshot { is_partial: true, ..snapshot }));
                has_loss = true;
            }
        }
        if record.rewrite_trees(|_, tree| checker.check_tree(tree))? || has_loss {
            record.set_content_loss(match record.tree {
                Some(_) => ContentLoss::FilesDamaged,
                None => ContentLoss::SnapshotDamaged,
            });
        }
        Ok(())
    })
}

/// A tree that marks as lost every top-level name that the project has or had, so that no diff shows a deletion.
fn write_lost_worktree(store: &Store, objects: &ObjectDatabase, records: &[Record]) -> Result<Oid> {
    let mut entries = BTreeMap::new();
    let mut insert_entry = |name: &BString, is_directory| {
        let reason =
            if repo_path::is_vcs_directory_name(name) { SkipReason::Repository } else { SkipReason::Lost };
        entries.insert(name.clone(), Node::Skipped(SkippedEntry::new(reason, is_directory)));
    };
    let mut mode = DEFAULT_DIRECTORY_MODE;
    for id in records.iter().filter_map(|record| record.tree) {
        let Some(tree) = ignore_corruption(objects.read_tree(id))? else { continue };
        tree.entries.iter().for_each(|(name, node)| insert_entry(name, node.is_directory()));
        mode = tree.mode;
    }
    if let Ok(root) = Directory::open(&store.root) {
        for name in root.list_names(usize::MAX).with_io_context("list", &store.root)? {
            insert_entry(&name, root.stat_entry(&name).is_ok_and(|stat| stat.kind == FileType::Directory));
        }
    }
    Tree { mode, entries: entries.into_iter().collect() }.write_to(objects)
}

/// The paths that the checkpoints' worktrees mark as forgotten.
fn recover_forgotten_paths(store: &Store) -> Result<Vec<RepoPathBuf>> {
    let objects = store.open_objects();
    let records = History::read_from_store(store)?.records;
    let mut pending_directories: Vec<_> =
        records.iter().filter_map(|record| Some((BString::default(), record.tree?))).collect();
    let mut visited = HashSet::default();
    let mut forgotten = BTreeSet::new();
    while let Some((directory, id)) = pending_directories.pop() {
        if !visited.insert((directory.clone(), id)) {
            continue;
        }
        for (name, node) in &ignore_corruption(objects.read_tree(id))?.unwrap_or_default().entries {
            if let Some(subtree) = node.get_tree_id() {
                pending_directories.push((repo_path::join_path(&directory, name), subtree));
            } else if node.as_skipped().is_some_and(|entry| entry.reason == SkipReason::Forgotten) {
                forgotten.insert(repo_path::join_path(&directory, name));
            }
        }
    }
    // A path that the newest checkpoint saved was resumed.
    if let Some(tree) = records.iter().rev().find_map(|record| record.tree) {
        forgotten.retain(
            |path| !matches!(objects.lookup_path(tree, path), Ok(Some(node)) if node.as_skipped().is_none()),
        );
    }
    Ok(forgotten.into_iter().map(RepoPathBuf).collect())
}
