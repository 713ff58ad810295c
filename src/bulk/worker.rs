//! Runs queued jobs. Files are read without the write lock, into packs that are published in batches.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::BString;

use super::describe_capture_failure;
use super::index::{BulkIndex, IndexEntry};
use super::late_listing::list_deleted_entries;
use super::plan::{BulkCoverage, BulkSource, PathEdit, PlanLimits, ReadTask};
use super::queue::{BulkQueue, Job};
use super::reader::TaskReader;
use crate::base::bulk_warning::BulkWarning;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result};
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::base::progress::Phase;
use crate::base::skip_reason::SkipReason;
use crate::base::warning::Warning;
use crate::model::record::Record;
use crate::model::snapshot::SourceId;
use crate::model::{ObjectKind, Oid, SkippedEntry, repo_path};
use crate::platform::{create_private_directory, remove_recursively, rename_path};
use crate::store::layout::PACK_DIRECTORY;
use crate::store::objects::pack_set::{list_packs, sync_packs};
use crate::store::objects::pack_writer::PackDirectory;
use crate::store::{DiskReserve, MaintenanceLock, PackWriter, Store, StoreTransaction};
use crate::worktree::stat_cache::StatCache;

/// A kill loses at most one batch, which has this many bytes or one larger file.
const MAX_BATCH_BYTES: u64 = 128 << 20;
/// The fixed cost of a file, which limits the file count of a batch.
const FILE_COST_BYTES: u64 = 4096;
const DATABASE_LOCK_TIMEOUT: Duration = Duration::from_secs(2);

pub struct BulkWorker<'a> {
    pub source: BulkSource<'a>,
    pub store: &'a Store,
    /// Keeps garbage collection and `forget` away from objects that no record references yet.
    pub maintenance_lock: &'a MaintenanceLock,
    /// The record whose caller waits for this worker, so that its command hasn't started.
    pub waiting_record_id: Option<Oid>,
    pub operation: &'a OperationContext,
}

/// What a job has stored so far.
#[derive(Default)]
struct JobProgress {
    edits: Vec<PathEdit>,
    coverage: BulkCoverage,
    changed_directories: Vec<BString>,
    /// The first file that changed before it was read.
    first_changed_path: Option<String>,
}

/// The length of the first batch of `tasks`, which isn't empty.
fn get_batch_length(tasks: &[ReadTask]) -> usize {
    let mut bytes = 0;
    let fits_in_batch = |task: &&ReadTask| {
        bytes += task.sum_bytes() + FILE_COST_BYTES;
        bytes <= MAX_BATCH_BYTES
    };
    tasks.iter().take_while(fits_in_batch).count().max(1)
}

impl BulkWorker<'_> {
    /// Runs the jobs that are queued now, and returns their warnings. Only a cancellation is an error, and
    /// leaves its job in the queue. The next checkpoint queues what a failed job didn't store.
    pub fn run_jobs(&self) -> Result<Vec<Warning>> {
        let (queue, mut warnings) = (BulkQueue::new(self.store), Vec::new());
        for path in queue.list_jobs() {
            let result = BulkQueue::read_job(&path).and_then(|job| self.run_job(&queue, job, &mut warnings));
            let _ = remove_recursively(&queue.get_staging_directory());
            match result {
                Err(error) if matches!(error.code, ErrorCode::Aborted | ErrorCode::Timeout) => {
                    return Err(error);
                }
                Err(error) => warnings.push(describe_capture_failure(error)),
                Ok(()) => {}
            }
            remove_recursively(&path)?;
        }
        Ok(warnings)
    }

    fn run_job(&self, queue: &BulkQueue, mut job: Job, warnings: &mut Vec<Warning>) -> Result<()> {
        if job.tasks.is_empty() && job.unlisted_roots.is_empty() {
            return Ok(());
        }
        let (mut index, mut progress) =
            (BulkIndex::load_verified(self.store, self.operation)?, JobProgress::default());
        index.save_if_modified(&self.lock_store()?)?;
        if !job.unlisted_roots.is_empty() {
            let mut roots: Vec<_> = (job.unlisted_roots.iter())
                .map(|(path, is_directory)| {
                    (path.0.clone(), SkippedEntry::new(SkipReason::Pending, *is_directory))
                })
                .collect();
            roots.sort_by(|left, right| left.0.cmp(&right.0));
            let limits = PlanLimits {
                max_bytes: job.remaining_bytes,
                max_changed_ns: job.time_ns,
                operation: self.operation,
            };
            let mut plan = self.source.plan_capture(&roots, &index, limits)?;
            // Entries keep their content from garbage collection, and the hook couldn't tell which are obsolete.
            plan.keys.extend(&job.listed_keys);
            index.retain_keys(&plan.keys);
            index.save_if_modified(&self.lock_store()?)?;
            job.tasks.extend(plan.tasks);
            (progress.edits, progress.coverage) = (plan.edits, plan.coverage);
            progress.changed_directories = plan.changed_directories;
        }
        let result = self.store_tasks(queue, &job, &mut index, &mut progress);
        if let Some(record_id) = job.record_id {
            self.attach_edits(queue, record_id, progress.edits, &progress.changed_directories)?;
            warnings.extend(
                progress
                    .first_changed_path
                    .map(|first_path| BulkWarning::ChangedBeforeStored { first_path }.into()),
            );
        }
        warnings.extend(progress.coverage.describe_over_limit());
        let unreadable =
            progress.coverage.skipped.iter().find(|(_, entry)| entry.reason == SkipReason::Unreadable);
        warnings.extend(unreadable.map(|(path, _)| {
            BulkWarning::Unreadable { first_path: repo_path::to_display_string(path) }.into()
        }));
        result
    }

    fn store_tasks(
        &self,
        queue: &BulkQueue,
        job: &Job,
        index: &mut BulkIndex,
        progress: &mut JobProgress,
    ) -> Result<()> {
        let is_caller_waiting = job.record_id.is_some() && job.record_id == self.waiting_record_id;
        // A tool's hook adds a record, so no tool has run while the job's record is the last.
        let is_last_record =
            || self.store.read_last_record().ok().flatten().map(|record| record.id) == job.record_id;
        let accepts_later_version = |task: &ReadTask| is_caller_waiting || task.is_live && is_last_record();
        let (mut tasks, mut stored_count) = (&job.tasks[..], 0);
        while !tasks.is_empty() {
            let batch = tasks.split_off(..get_batch_length(tasks)).unwrap_or_default();
            let (objects, directory) = (self.store.open_objects(), self.create_staging_directory(queue)?);
            // The margin leaves space for checkpoints, which stop at the disk's reserve.
            let is_unstored = |task: &&ReadTask| index.get_entry(task.members[0].get_key()).is_none();
            let bytes: u64 = batch.iter().filter(is_unstored).map(ReadTask::sum_bytes).sum();
            directory.check_free_space(bytes + bytes.min(MAX_BATCH_BYTES)).map_err(describe_full_disk)?;
            let pack_writer =
                PackWriter::new(directory.clone(), Some(&objects)).with_operation(self.operation);
            let reader = TaskReader {
                root: self.source.root,
                queue,
                index,
                writer: &pack_writer,
                temp_directory: &directory.path,
                lock_timeout: DATABASE_LOCK_TIMEOUT,
                accepts_later_version: &accepts_later_version,
            };
            let results = parallel::map_items(true, batch, |task| {
                self.operation.check_cancelled().and_then(|()| reader.store_task(task))
            })?;
            pack_writer.flush_pending()?;
            let entries: Vec<_> =
                results.iter().flat_map(|result| result.index_entries.iter().copied()).collect();
            self.publish_packs(&directory.path, &entries)?;
            index.insert_entries(entries);
            for (task, result) in batch.iter().zip(results) {
                if result.edits.is_empty() && !task.is_recheck {
                    progress
                        .first_changed_path
                        .get_or_insert_with(|| repo_path::to_display_string(task.get_path()));
                }
                progress.coverage.add_unreadable_files(&result.edits);
                progress.edits.extend(result.edits);
            }
            stored_count += batch.len() as u64;
            self.operation.report_progress(Phase::Scan, stored_count, None);
        }
        Ok(())
    }

    fn lock_store(&self) -> Result<StoreTransaction> {
        let transaction = self.store.begin_transaction_if_exists(self.operation)?;
        transaction
            .ok_or_else(|| Error::from_io("lock", &self.store.path, std::io::ErrorKind::NotFound.into()))
    }

    /// An empty directory for new packs. In the pack directory, each would cost the next hook a checksum.
    fn create_staging_directory(&self, queue: &BulkQueue) -> Result<PackDirectory> {
        let path = queue.get_staging_directory();
        remove_recursively(&path)?;
        create_private_directory(&path)?;
        Ok(PackDirectory { path, reserve: DiskReserve::Keep })
    }

    /// Moves the packs in `staging_directory` into the store, and adds `entries` to the index file.
    fn publish_packs(&self, staging_directory: &Path, entries: &[(u64, IndexEntry)]) -> Result<()> {
        let mut packs: Vec<PathBuf> = Vec::new();
        for entry in fs::read_dir(staging_directory).with_io_context("list", staging_directory)? {
            let path = entry.with_io_context("list", staging_directory)?.path();
            packs.extend((path.extension() == Some("pack".as_ref())).then_some(path));
        }
        sync_packs(self.store, &packs)?;
        let transaction = self.lock_store()?;
        let (cache, _) = StatCache::load_verified(&transaction, self.operation)?;
        let mut index = BulkIndex::load_verified(self.store, self.operation)?;
        let pack_directory = self.store.get_file_path(PACK_DIRECTORY);
        // The index file first, because readers ignore one that has no pack.
        for path in packs.iter().flat_map(|pack| [pack.with_extension("idx"), pack.clone()]) {
            let target_path = pack_directory.join(path.file_name().unwrap_or_default());
            if !target_path.with_extension("pack").exists() {
                rename_path(&path, &target_path).with_io_context("write", &target_path)?;
            }
        }
        cache
            .save_pack_fingerprint(self.store.get_cache_path(), &list_packs(self.store)?.get_fingerprint())?;
        index.insert_entries(entries.iter().copied());
        index.save_if_modified(&transaction)
    }

    /// Applies `edits` to the bulk tree of the record `record_id`, unless that was removed.
    fn attach_edits(
        &self,
        queue: &BulkQueue,
        record_id: Oid,
        edits: Vec<PathEdit>,
        changed_directories: &[BString],
    ) -> Result<()> {
        let log = self.store.read_log()?;
        let mut records = log.records.iter().rev().skip_while(|record| record.id != record_id);
        let get_tree = |record: &Record| record.extra_trees.get_tree(&SourceId::Bulk);
        let Some(old_tree) = records.next().and_then(get_tree) else { return Ok(()) };
        let objects = self.store.open_objects();
        let listed_tree = objects.edit_tree(old_tree, edits)?;
        let earlier_trees: Vec<_> = records.filter_map(get_tree).collect();
        let deleted_entries =
            list_deleted_entries(&objects, listed_tree, &earlier_trees, changed_directories)?;
        let new_tree = objects.edit_tree(listed_tree, deleted_entries)?;
        if new_tree == old_tree {
            return Ok(());
        }
        let directory = self.create_staging_directory(queue)?;
        let pack_writer = PackWriter::new(directory.clone(), Some(&objects));
        objects.drain_overlay(&pack_writer)?;
        pack_writer.flush_pending()?;
        self.publish_packs(&directory.path, &[])?;
        // Otherwise the rewrite would sync these while hooks wait for the lock.
        sync_packs(self.store, &list_packs(self.store)?.list_unsynced())?;
        let update_record = |record: &mut Record| {
            if record.id == record_id {
                record.rewrite_trees(|source, tree| {
                    Ok(Some(if *source == SourceId::Bulk { new_tree } else { tree }))
                })?;
                // Other records may share the old commit.
                record.commit = Some(Oid::from_content(ObjectKind::Commit, &record.encode_commit()));
            }
            Ok(())
        };
        self.lock_store()?.rewrite_records(self.maintenance_lock, &self.store.open_objects(), update_record)
    }
}

/// The store's message says that checkpoints are paused, which they aren't.
fn describe_full_disk(mut error: Error) -> Error {
    if error.code == ErrorCode::DiskFull {
        error.message = "The disk has too little free space for them.".into();
    }
    error
}
