//! The part of a capture that runs under the write lock, within a hook's time limit.

use std::time::{Duration, Instant};

use super::clones::preserve_tasks;
use super::index::BulkIndex;
use super::plan::{BulkCoverage, BulkSource, CapturePlan, PathEdit, PlanLimits, ReadTask, sum_pending_bytes};
use super::queue::{BulkQueue, Job};
use super::reader::TaskReader;
use crate::base::error::{ErrorCode, Result};
use crate::base::operation::OperationContext;
use crate::base::skip_reason::SkipReason;
use crate::model::repo_path::RepoPathBuf;
use crate::model::{Node, Oid, Tree};
use crate::platform::{get_time_ns, remove_recursively};
use crate::store::layout::BULK_CACHE_FILE;
use crate::store::{DiskReserve, PackWriter, Store, StoreTransaction, TreeEdit};
use crate::worktree::ScanResult;

// A hook's deadlines, from the start of the capture. Building the tree takes about as long as the listing.
const LISTING_TIMEOUT: Duration = Duration::from_millis(300);
const READ_TIMEOUT: Duration = Duration::from_millis(400);
/// From the start of the cloning.
const CLONE_TIMEOUT: Duration = Duration::from_millis(150);
/// More data than this is left to the job, because reading a file isn't interrupted.
const MAX_READ_BYTES: u64 = 24 << 20;
const DATABASE_LOCK_TIMEOUT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CaptureMode {
    /// A hook, which leaves its job to the background process.
    Background,
    /// `save` or `run`, which runs its job after it releases the write lock.
    Foreground,
}

#[derive(Default)]
pub struct BulkCapture {
    /// `None` if the project has no bulk data. Its objects are stored.
    pub tree: Option<Oid>,
    pub coverage: BulkCoverage,
    job: Job,
}

impl BulkCapture {
    /// Captures the bulk data that `scan` skipped.
    pub fn create(
        source: BulkSource,
        scan: &ScanResult,
        transaction: &StoreTransaction,
        mode: CaptureMode,
        operation: &OperationContext,
    ) -> Result<BulkCapture> {
        let (store, roots) = (&transaction.store, source.list_roots(scan));
        if roots.is_empty() {
            // Otherwise its entries would keep their content from garbage collection.
            remove_recursively(&store.get_file_path(BULK_CACHE_FILE))?;
            return Ok(BulkCapture::default());
        }
        let (start_time, time_ns, queue) = (Instant::now(), get_time_ns(), BulkQueue::new(store));
        let listing_deadline = (mode == CaptureMode::Background).then_some(start_time + LISTING_TIMEOUT);
        let deadline = listing_deadline.into_iter().chain(operation.deadline).min();
        let operation = &OperationContext { deadline, ..operation.clone() };
        // After a timeout here, every listing times out too, and the job verifies the index.
        let (mut index, is_index_loaded) = match BulkIndex::load_verified(store, operation) {
            Err(error) if error.code == ErrorCode::Timeout => (BulkIndex::default(), false),
            result => (result?, true),
        };
        let limits = PlanLimits { max_bytes: source.max_bytes, max_changed_ns: i64::MAX, operation };
        let mut plan = source.plan_capture(&roots, &index, limits)?;
        if plan.unlisted_roots.is_empty() && !queue.has_jobs() {
            index.retain_keys(&plan.keys);
        }
        let objects = store.open_objects();
        let pack_writer = PackWriter::new(store.get_pack_directory(DiskReserve::Keep), Some(&objects));
        let reader = TaskReader {
            root: source.root,
            queue: &queue,
            index: &index,
            writer: &pack_writer,
            temp_directory: &store.path,
            lock_timeout: DATABASE_LOCK_TIMEOUT,
            // The agent doesn't run until the hook returns.
            accepts_later_version: &|_| true,
        };
        let mut index_entries = Vec::new();
        let mut read_bytes = 0;
        for task in std::mem::take(&mut plan.tasks) {
            read_bytes += task.sum_bytes();
            let is_within_limits = read_bytes <= MAX_READ_BYTES && start_time.elapsed() < READ_TIMEOUT;
            match is_within_limits.then(|| reader.store_task(&task)).transpose()? {
                Some(result) if !result.edits.is_empty() => {
                    plan.coverage.add_unreadable_files(&result.edits);
                    plan.edits.extend(result.edits);
                    index_entries.extend(result.index_entries);
                }
                _ => plan.tasks.push(task),
            }
        }
        index.insert_entries(index_entries);
        let tree = objects.edit_tree(Tree::default().write_to(&objects)?, std::mem::take(&mut plan.edits))?;
        if index.replace_last_tree(tree) {
            objects.drain_overlay(&pack_writer)?;
        }
        pack_writer.flush_pending()?;
        if is_index_loaded {
            // A failure only makes the next capture read the files again.
            let _ = index.save_if_modified(transaction);
        }
        preserve_tasks(source.root, &queue, &mut plan.tasks, Instant::now() + CLONE_TIMEOUT);
        let CapturePlan { tasks, unlisted_roots, remaining_bytes, keys, coverage, .. } = plan;
        let listed_keys = if unlisted_roots.is_empty() { Vec::new() } else { Vec::from_iter(keys) };
        let unlisted_roots =
            unlisted_roots.into_iter().map(|(path, entry)| (RepoPathBuf(path), entry.is_directory)).collect();
        let job = Job { record_id: None, time_ns, tasks, unlisted_roots, remaining_bytes, listed_keys };
        Ok(BulkCapture { tree: Some(tree), coverage, job })
    }

    /// Queues the remaining work, if there is any, for the record `record_id`, which has `tree`.
    pub fn enqueue_job(&mut self, transaction: &StoreTransaction, record_id: Option<Oid>) -> Result<()> {
        if self.job.tasks.is_empty() && self.job.unlisted_roots.is_empty() {
            return Ok(());
        }
        self.job.record_id = record_id;
        self.job.tasks.sort_by_key(|task: &ReadTask| !task.is_live);
        BulkQueue::new(&transaction.store).add_job(transaction, &self.job)
    }
}

impl BulkCoverage {
    pub(super) fn add_unreadable_files(&mut self, edits: &[PathEdit]) {
        for (path, edit) in edits {
            if let TreeEdit::Set(Node::Skipped(entry)) = edit
                && entry.reason == SkipReason::Unreadable
            {
                self.file_count = self.file_count.saturating_sub(1);
                self.skipped.push((path.clone(), *entry));
            }
        }
    }
}

/// What a capture would cover now, and how many bytes of that aren't stored yet. Writes nothing.
pub fn measure_bulk_data(
    source: BulkSource,
    scan: &ScanResult,
    store: &Store,
    operation: &OperationContext,
) -> Result<(BulkCoverage, u64)> {
    let (roots, queued_bytes) = (source.list_roots(scan), BulkQueue::new(store).get_pending_bytes());
    if roots.is_empty() {
        return Ok((BulkCoverage::default(), queued_bytes));
    }
    let limits = PlanLimits { max_bytes: source.max_bytes, max_changed_ns: i64::MAX, operation };
    let plan = source.plan_capture(&roots, &BulkIndex::load_verified(store, operation)?, limits)?;
    Ok((plan.coverage, sum_pending_bytes(&plan.tasks).max(queued_bytes)))
}
