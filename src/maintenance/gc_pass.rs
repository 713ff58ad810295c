//! One pass of retention and compaction. The slow part runs without the write lock, so hooks aren't blocked.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;

use crate::base::error::{Error, ErrorCode, IoResultExt, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::bulk::BulkIndex;
use crate::external::maintenance::finalize_stale_captures;
use crate::git::pack::reader::Pack;
use crate::git_data::collect_vault_garbage;
use crate::history::History;
use crate::history::retention::originals::Provenance;
use crate::history::retention::{RetentionAction, RetentionPlan, RetentionPolicy};
use crate::model::Oid;
use crate::platform::{get_disk_space, get_time_ms, is_temp_path, remove_recursively};
use crate::store::DiskReserve;
use crate::store::layout::{BULK_CACHE_FILE, BULK_LOCK_FILE, GIT_INDEX_FILES, QUARANTINE_DIRECTORY};
use crate::store::objects::pack_set;
use crate::store::reachability::ReachableObjects;
use crate::store::repack::{self, PackSelection, RepackMode, Repacker};
use crate::store::rewrite::VersionEvictor;
use crate::store::{MaintenanceLock, PackWriter, Store, StoreTransaction};
use crate::worktree::stat_cache::StatCache;

pub(super) struct GcPass<'a> {
    pub store: &'a Store,
    pub operation: &'a OperationContext,
    pub maintenance_lock: &'a MaintenanceLock,
    pub mode: RepackMode,
}

pub(super) struct GcPassResult {
    pub plan: RetentionPlan,
    /// Whether some packs with garbage weren't rewritten, for lack of disk space.
    pub has_remaining_garbage: bool,
}

pub(super) fn lock_existing_store(store: &Store, operation: &OperationContext) -> Result<StoreTransaction> {
    store.begin_transaction_if_exists(operation)?.ok_or_else(|| {
        Error::new(ErrorCode::NotFound, "The store was removed during maintenance.", Hint::NothingToCollect)
    })
}

impl GcPass<'_> {
    pub fn apply_policy(&self, policy: &RetentionPolicy) -> Result<GcPassResult> {
        let GcPass { store, operation, maintenance_lock, mode } = *self;
        let objects = store.open_objects();

        // First, because it frees space without writing a pack.
        finalize_stale_captures(store, operation);
        policy.get_capture_retention().collect_garbage(store, maintenance_lock)?;

        // Read a consistent state under the write lock.
        let mut transaction = lock_existing_store(store, operation)?;
        let cached_nodes = StatCache::load_verified(&transaction, operation)?.0.list_nodes();
        let logged_records = transaction.repair_history(maintenance_lock)?;
        let mut packs = objects.reload_packs()?;
        let loose_files = repack::list_loose_files(store)?;
        let is_storing_bulk_data = store.is_locked(BULK_LOCK_FILE);
        drop(transaction);

        // Plan retention, and copy the reachable objects.
        let logged_count = logged_records.len();
        let mut history = History::new(logged_records, store.read_missed_events()?);
        history.pinned_record_ids = policy.get_capture_retention().list_pinned_records(store);
        let mut reachable = ReachableObjects::new(&objects);
        let mut provenance = Provenance::read_from_store(store)?;
        // While bulk data is being stored, the newest records may still gain theirs.
        if !is_storing_bulk_data {
            provenance.analyze_bulk_data(&history, &objects, operation)?;
        }
        provenance.analyze_history(&history, &objects, policy, operation)?;
        provenance.git_holders = history.find_git_holders(&objects, &store.root, policy, operation)?;
        let plan = history.plan_retention(policy, &provenance, &mut reachable)?;
        let mut retained_records = history.list_retained_records(&plan.actions);
        if plan.count_evicted_versions() > 0 {
            let pack_writer = &PackWriter::new(store.get_pack_directory(DiskReserve::Use), None);
            VersionEvictor {
                objects: &objects,
                pack_writer,
                operation,
                evicted_blobs: &plan.evicted_blobs,
                evicted_bulk_versions: &plan.bulk_evictions.versions,
            }
            .evict_versions(&mut retained_records)?;
            packs = objects.reload_packs()?;
            reachable = ReachableObjects::new(&objects);
            retained_records.iter().rev().try_for_each(|record| reachable.add_record(record))?;
        }
        provenance.remove_evicted_originals(&reachable);
        cached_nodes.into_iter().try_for_each(|node| reachable.add_node(node))?;
        // After a session start, only the bulk index references the bulk data.
        let retains_bulk_index = policy.get_released_versions().is_none();
        let add_bulk_index = |reachable: &mut ReachableObjects| match retains_bulk_index {
            true => {
                BulkIndex::load_unverified(store).iter_nodes().try_for_each(|node| reachable.add_node(node))
            }
            false => Ok(()),
        };
        add_bulk_index(&mut reachable)?;
        let PackSelection { source_packs, leaves_garbage } =
            repack::select_packs(&packs, &reachable, mode, self.get_available_bytes()?);
        let is_source_pack = |path: &Path| source_packs.iter().any(|pack| pack.path == path);
        let copy_objects = |packs: &[Arc<Pack>], reachable: &ReachableObjects, start_index: usize| {
            let retained_packs: Vec<_> =
                packs.iter().filter(|pack| !is_source_pack(&pack.path)).cloned().collect();
            Repacker {
                store,
                objects: &objects,
                operation,
                retained_packs: &retained_packs,
                source_packs: &source_packs,
            }
            .copy_objects(reachable, &reachable.order[start_index..])
        };
        let mut written_packs = copy_objects(&packs, &reachable, 0)?;
        let mut unsynced_packs = pack_set::list_packs(store)?.list_unsynced();
        unsynced_packs.retain(|path| !is_source_pack(path));
        pack_set::sync_packs(store, &unsynced_packs)?;

        // Checkpoints added since the first lock may reference objects that were unreachable then.
        let mut transaction = lock_existing_store(store, operation)?;
        let (cache, verification) = StatCache::load_verified(&transaction, operation)?;
        if verification.found_damage {
            return Err(Error::from_corruption("a pack changed while it was being compacted"));
        }
        let new_records: Vec<_> = store.read_log()?.records.into_iter().skip(logged_count).collect();
        let copied_count = reachable.order.len();
        new_records.iter().try_for_each(|record| reachable.add_record(record))?;
        cache.list_nodes().into_iter().try_for_each(|node| reachable.add_node(node))?;
        add_bulk_index(&mut reachable)?;
        written_packs.extend(copy_objects(&objects.reload_packs()?, &reachable, copied_count)?);

        // The provenance is written before the records that it was derived from are removed.
        provenance.write_to_store(store, maintenance_lock)?;
        retained_records.extend(new_records);
        transaction.replace_history(maintenance_lock, &retained_records)?;
        if !retains_bulk_index {
            remove_recursively(&store.get_file_path(BULK_CACHE_FILE))?;
        }
        // A rewritten pack can be identical to its source, and then has the same name.
        let obsolete_packs: Vec<_> = source_packs
            .iter()
            .map(|pack| pack.path.clone())
            .filter(|path| !written_packs.contains(path))
            .collect();
        let orphan_files = self.remove_packs(&transaction, &cache, &obsolete_packs)?;
        self.remove_unused_files(&transaction, &loose_files, orphan_files, policy.config.get_retention_ms())?;
        collect_vault_garbage(&transaction, operation)?;
        // This needs free space, so it follows the removal of the packs.
        self.remove_dropped_missed_events(&history, &plan)?;
        Ok(GcPassResult { plan, has_remaining_garbage: leaves_garbage })
    }

    /// The bytes that compaction may write before it frees any.
    fn get_available_bytes(&self) -> Result<u64> {
        let space = get_disk_space(&self.store.path).with_io_context("measure", &self.store.path)?;
        Ok(if space.total == 0 { u64::MAX } else { space.free / 2 })
    }

    /// Removes `obsolete_packs` from the fingerprint of `cache`, then from disk. Returns the pack directory's
    /// orphan files.
    fn remove_packs(
        &self,
        transaction: &StoreTransaction,
        cache: &StatCache,
        obsolete_packs: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let mut pack_set = pack_set::list_packs(&transaction.store)?;
        pack_set.packs.retain(|pack| !obsolete_packs.contains(&pack.path));
        cache.save_pack_fingerprint(self.store.get_cache_path(), &pack_set.get_fingerprint())?;
        obsolete_packs.iter().try_for_each(|path| pack_set::remove_pack(path))?;
        Ok(pack_set.orphan_files)
    }

    /// With both locks held, every temporary file belongs to a killed process.
    fn remove_unused_files(
        &self,
        transaction: &StoreTransaction,
        loose_files: &[PathBuf],
        orphan_files: Vec<PathBuf>,
        retention_ms: i64,
    ) -> Result<()> {
        let store = &transaction.store;
        let iter_children = |directory: &Path| {
            fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
        };
        let temp_files = iter_children(&store.path).filter(|path| is_temp_path(path));
        let stale_indexes = GIT_INDEX_FILES.map(|name| store.get_file_path(name));
        let expired_entries = iter_children(&store.get_file_path(QUARANTINE_DIRECTORY)).filter(|path| {
            parse_quarantine_time(path).is_some_and(|time| get_time_ms() - time > retention_ms)
        });
        let unused_paths =
            loose_files.iter().cloned().chain(orphan_files).chain(temp_files).chain(stale_indexes);
        for path in unused_paths.chain(expired_entries) {
            remove_recursively(&path)?;
        }
        for directory in loose_files.iter().filter_map(|path| path.parent()) {
            let _ = fs::remove_dir(directory);
        }
        Ok(())
    }

    fn remove_dropped_missed_events(&self, history: &History, plan: &RetentionPlan) -> Result<()> {
        let dropped_ids: HashSet<Oid> = std::iter::zip(&history.records, &plan.actions)
            .filter(|(_, action)| **action == RetentionAction::Drop)
            .map(|(record, _)| record.id)
            .collect();
        self.store.rewrite_missed_events(self.maintenance_lock, |record| !dropped_ids.contains(&record.id))
    }
}

/// A quarantined entry's name starts with its time in milliseconds, followed by a hyphen.
fn parse_quarantine_time(path: &Path) -> Option<i64> {
    path.file_name()?.to_str()?.split('-').next()?.parse().ok()
}
