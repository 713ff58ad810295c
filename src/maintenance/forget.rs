//! Erases paths, or the entire history, from one store.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use bstr::BString;

use super::gc::GarbageCollector;
use super::total_size::measure_store_bytes;
use crate::api::GcReport;
use crate::apply;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::base::skip_reason::SkipReason;
use crate::git_data::list_sources_containing;
use crate::history::History;
use crate::history::labels::redact_record;
use crate::history::retention::Exemptions;
use crate::history::retention::originals::Provenance;
use crate::model::repo_path::{self, RepoPathBuf};
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid, SkippedEntry};
use crate::platform::{Directory, bytes_to_path, remove_recursively, to_slash_path};
use crate::store::layout::{
    BULK_QUEUE_DIRECTORY, CHANGE_INDEX_FILE, QUARANTINE_DIRECTORY, RESTORE_NOTICES_FILE,
};
use crate::store::objects::fingerprint::PackSetFingerprint;
use crate::store::repack::RepackMode;
use crate::store::{MaintenanceLock, ObjectDatabase, Store, StoreTransaction, TreeEdit};
use crate::worktree::spelling::{SpellingMatcher, resolve_spelling};

pub(super) struct ForgetResult {
    pub report: GcReport,
    /// The requested paths that at least one checkpoint contained.
    pub found_paths: BTreeSet<BString>,
}

pub(super) fn forget_history(collector: &GarbageCollector) -> Result<GcReport> {
    let GarbageCollector { store, operation, .. } = *collector;
    let report = collector.create_report();
    let Some(maintenance_lock) = store.lock_for_maintenance(operation)? else {
        return store.clear_missed_events().map(|()| report);
    };
    let mut transaction = store.begin_transaction(operation)?;
    apply::recover_interrupted_restore(&mut transaction)?;
    let removed_turns = History::read_from_store(store)?.turns.len() as u32;
    transaction.erase_store(&maintenance_lock)?;
    Ok(GcReport { removed_turns, bytes_after: measure_store_bytes(store) as i64, erased: true, ..report })
}

/// Erases `paths` from every checkpoint and excludes them from later ones, then collects their contents.
pub(super) fn forget_paths(collector: &GarbageCollector, paths: &[BString]) -> Result<ForgetResult> {
    let GarbageCollector { store, operation, .. } = *collector;
    let bytes_before = measure_store_bytes(store) as i64;
    let maintenance_lock = store.create_and_lock_for_maintenance(operation)?;
    let mut transaction = store.begin_transaction(operation)?;
    apply::recover_interrupted_restore(&mut transaction)?;
    let found_paths = erase_paths(&maintenance_lock, &mut transaction, paths, operation)?;
    drop(transaction);
    let report = collector.collect_garbage(&maintenance_lock, RepackMode::PruneAll, Exemptions::default())?;
    Ok(ForgetResult { report: GcReport { bytes_before, ..report }, found_paths })
}

/// The entries of `forgotten` that are within `paths`.
pub(super) fn list_resumed_entries(
    root: &Path,
    forgotten: &[RepoPathBuf],
    paths: &[BString],
) -> Vec<RepoPathBuf> {
    let is_resumed =
        |entry: &&RepoPathBuf| repo_path::matches_path_filter(&resolve_spelling(root, entry), paths);
    forgotten.iter().filter(is_resumed).cloned().collect()
}

/// Removes the entries within `paths` from the store's forgotten paths, and returns them.
pub(super) fn resume_paths(
    store: &Store,
    paths: &[BString],
    operation: &OperationContext,
) -> Result<Vec<RepoPathBuf>> {
    let Some(mut transaction) = store.begin_transaction_if_exists(operation)? else { return Ok(Vec::new()) };
    let resumed = list_resumed_entries(&store.root, &transaction.metadata.forgotten, paths);
    if !resumed.is_empty() {
        transaction.remove_cache()?;
        transaction
            .update_metadata(|metadata| metadata.forgotten.retain(|entry| !resumed.contains(entry)))?;
    }
    Ok(resumed)
}

/// Returns `ForgetResult::found_paths`.
fn erase_paths(
    maintenance_lock: &MaintenanceLock,
    transaction: &mut StoreTransaction,
    paths: &[BString],
    operation: &OperationContext,
) -> Result<BTreeSet<BString>> {
    let store = transaction.store.clone();
    transaction.update_metadata(|metadata| {
        for path in paths.iter().cloned().map(RepoPathBuf) {
            if !metadata.forgotten.contains(&path) {
                metadata.forgotten.push(path);
            }
        }
    })?;
    transaction.remove_cache()?;
    remove_recursively(&store.get_file_path(CHANGE_INDEX_FILE))?;
    remove_recursively(&store.get_file_path(BULK_QUEUE_DIRECTORY))?;
    // Quarantines any damaged pack now, so that `erase_from_quarantine` removes it.
    transaction.verify_pack_set(&PackSetFingerprint::default(), operation)?;

    let objects = store.open_objects();
    let records = transaction.repair_history(maintenance_lock)?;
    let erased_sources = list_sources_containing(&store, &objects, &records, paths)?;
    let mut eraser = PathEraser {
        objects: &objects,
        root: &store.root,
        paths,
        targets_by_source: BTreeMap::new(),
        found_paths: BTreeSet::new(),
        worktree_spellings: paths.iter().cloned().collect(),
    };
    transaction.rewrite_records(maintenance_lock, &objects, |record| {
        // Any command or prompt may have quoted the erased content.
        redact_record(record);
        let erase_from_tree = |source: &SourceId, tree| {
            Ok(eraser.erase_from_tree(source, tree)?.filter(|_| !erased_sources.contains(source)))
        };
        record.rewrite_trees(erase_from_tree).map(drop)
    })?;
    store.rewrite_missed_events(maintenance_lock, |record| {
        redact_record(record);
        true
    })?;
    let mut provenance = Provenance::read_from_store(&store)?;
    provenance.remove_paths(&Vec::from_iter(eraser.worktree_spellings));
    provenance.write_to_store(&store, maintenance_lock)?;
    erase_from_quarantine(&store, paths)?;
    let _ = fs::remove_file(store.get_file_path(RESTORE_NOTICES_FILE));
    Ok(eraser.found_paths)
}

/// A requested path that is inside a source's directory.
struct EraseTarget<'a> {
    requested_path: &'a BString,
    /// Relative to the source's directory.
    source_path: BString,
    matcher: Option<SpellingMatcher>,
}

/// Replaces `paths` with `Forgotten` entries in the trees of any source.
struct PathEraser<'a> {
    objects: &'a ObjectDatabase,
    root: &'a Path,
    paths: &'a [BString],
    /// Cached, because building a `SpellingMatcher` probes the file system.
    targets_by_source: BTreeMap<SourceId, Vec<EraseTarget<'a>>>,
    found_paths: BTreeSet<BString>,
    /// `paths`, and every other spelling of them in a worktree.
    worktree_spellings: BTreeSet<BString>,
}

impl PathEraser<'_> {
    /// `None` if the source's directory is itself within one of `paths`.
    fn erase_from_tree(&mut self, source: &SourceId, tree: Oid) -> Result<Option<Oid>> {
        let PathEraser { objects, root, paths, .. } = *self;
        let directory = source.resolve_directory(root);
        let to_absolute = |path: &BString| -> PathBuf { root.join(bytes_to_path(path)) };
        if *source != SourceId::Worktree
            && let Some(path) = paths.iter().find(|path| directory.starts_with(to_absolute(path)))
        {
            self.found_paths.insert(path.clone());
            return Ok(None);
        }
        let targets = self.targets_by_source.entry(source.clone()).or_insert_with(|| {
            let build_target = |requested_path| {
                let source_path = to_slash_path(to_absolute(requested_path).strip_prefix(&directory).ok()?);
                let matcher = SpellingMatcher::new(&directory, &source_path);
                Some(EraseTarget { requested_path, source_path, matcher })
            };
            paths.iter().filter_map(build_target).collect()
        });
        let mut edits = Vec::new();
        for target in targets {
            let spellings = match &target.matcher {
                Some(matcher) => matcher.find_spellings(objects, tree)?,
                None => vec![target.source_path.clone()],
            };
            for spelling in spellings {
                let (parent, name) = repo_path::split_parent(&spelling);
                let parent_tree = objects.read_tree_or_empty(objects.lookup_path(tree, parent)?)?;
                let Some(node) = parent_tree.get_entry(name) else { continue };
                self.found_paths.insert(target.requested_path.clone());
                if matches!(source, SourceId::Worktree | SourceId::Bulk) {
                    self.worktree_spellings.insert(spelling.clone());
                }
                let entry = SkippedEntry::new(SkipReason::Forgotten, node.is_directory());
                edits.push((spelling, TreeEdit::Set(Node::Skipped(entry))));
            }
        }
        // Deepest first, or an edit inside a forgotten directory would recreate that directory.
        edits.sort_by(|left, right| right.0.cmp(&left.0));
        if edits.is_empty() { Ok(Some(tree)) } else { objects.edit_tree(tree, edits).map(Some) }
    }
}

fn erase_from_quarantine(store: &Store, paths: &[BString]) -> Result<()> {
    let quarantine = store.get_file_path(QUARANTINE_DIRECTORY);
    let listing = ignore_not_found(fs::read_dir(&quarantine)).with_io_context("list", &quarantine)?;
    for entry in listing.into_iter().flatten() {
        let entry_path = entry.with_io_context("list", &quarantine)?.path();
        if !entry_path.is_dir() {
            // A damaged pack may contain any content.
            remove_recursively(&entry_path)?;
            continue;
        }
        // A directory contains replaced files under their project paths. `open_relative` follows no symlink.
        let has_parent_directory = |path: &&BString| {
            Directory::open(&entry_path)
                .and_then(|directory| directory.open_relative(repo_path::split_parent(path).0))
                .is_ok()
        };
        for path in paths.iter().filter(has_parent_directory) {
            remove_recursively(&entry_path.join(bytes_to_path(path)))?;
        }
    }
    Ok(())
}
