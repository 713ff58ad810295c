//! Creates checkpoints: locks the store, snapshots the project's files and appends the record.

use std::io::ErrorKind;

use bstr::BString;

use super::Project;
use super::coverage_notices::{list_coverage_losses, list_scan_notices};
use super::hinted_scan::HintedScanRequest;
use crate::api::{SaveResult, SkippedPath};
use crate::apply;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::skip_reason::SkipReason;
use crate::base::warning::{ProjectWarning, Warning};
use crate::bulk::{BulkCapture, BulkQueue, CaptureMode, describe_capture_failure};
use crate::config::Config;
use crate::git::repository::head;
use crate::git_data::{CaptureRequest, capture_git_data};
use crate::history::MIN_ID_PREFIX_LENGTH;
use crate::model::record::{Record, RecordKind};
use crate::model::repo_path::RepoPathBuf;
use crate::model::snapshot::{Snapshot, SourceId};
use crate::model::{SkippedEntry, repo_path};
use crate::store::DiskReserve;
use crate::store::objects::pack_set::{self, PackSet};
use crate::store::{PackWriter, StoreTransaction};
use crate::worktree::baseline::{Baseline, get_scanned_tree};
use crate::worktree::{ScanOptions, ScanResult, ScanTrigger, Snapshotter};

/// Limits a save's label, because every reader parses the entire history file.
const MAX_LABEL_BYTES: usize = 4096;

pub fn truncate_utf8(text: &str, max_bytes: usize) -> String {
    text[..text.floor_char_boundary(max_bytes)].into()
}

pub fn to_skipped_path((path, entry): &(BString, SkippedEntry)) -> SkippedPath {
    let bytes = (entry.has_size_and_mtime() && !entry.is_directory).then_some(entry.size as i64);
    SkippedPath { path: repo_path::to_display_string(path), reason: entry.reason, bytes }
}

/// The store's write lock, and the state accumulated while it is held.
pub struct LockedProject {
    pub transaction: StoreTransaction,
    pub config: Config,
    pub warnings: Vec<Warning>,
    /// Set if recovery from an interrupted restore failed. That blocks restores, but not checkpoints.
    pub recovery_error: Option<Error>,
    pub pack_set: PackSet,
    /// What a tool is about to delete or overwrite. A scan checks these paths whatever its hint says.
    pub destructive_targets: Vec<RepoPathBuf>,
}

impl LockedProject {
    /// For scheduling maintenance without a checkpoint.
    pub(super) fn new(transaction: StoreTransaction, config: Config) -> Result<LockedProject> {
        let pack_set = pack_set::list_packs(&transaction.store)?;
        Ok(LockedProject {
            transaction,
            config,
            warnings: Vec::new(),
            recovery_error: None,
            pack_set,
            destructive_targets: Vec::new(),
        })
    }
}

pub struct CheckpointResult {
    /// If bulk data was captured, `file_count` and `skipped` account for it.
    pub scan: ScanResult,
    /// Whether jobs are queued that no process has been started for. `complete_capture` runs them.
    pub has_queued_jobs: bool,
}

fn get_scan_trigger(kind: RecordKind) -> ScanTrigger {
    match kind {
        RecordKind::ToolStart | RecordKind::ToolEnd => ScanTrigger::ToolHook,
        RecordKind::Prompt | RecordKind::TurnEnd | RecordKind::Interrupt => ScanTrigger::TurnHook,
        _ => ScanTrigger::Command,
    }
}

/// Whether a selector equal to `label` could be read as a turn or step number.
fn is_numeric_label(label: &str) -> bool {
    label.len() < MIN_ID_PREFIX_LENGTH && label.parse::<f64>().is_ok() && !label.contains(char::is_alphabetic)
}

impl Project {
    pub(super) fn lock_store(&self, config: Config, operation: &OperationContext) -> Result<LockedProject> {
        let mut transaction = self.resolve_store()?.begin_transaction(operation)?;
        transaction.update_root_metadata()?;
        let (recovery, recovery_error) = match apply::recover_interrupted_restore(&mut transaction) {
            Ok(recovery) => (recovery, None),
            Err(error) => (
                apply::Recovery { was_interrupted: false, warnings: vec![error.clone().into()] },
                Some(error),
            ),
        };
        let warnings = recovery
            .was_interrupted
            .then(|| ProjectWarning::RestoreInterrupted.into())
            .into_iter()
            .chain(recovery.warnings)
            .collect();
        Ok(LockedProject {
            transaction,
            config,
            warnings,
            recovery_error,
            pack_set: PackSet::default(),
            destructive_targets: Vec::new(),
        })
    }

    /// Stores the current files, except bulk data. With a `record`, appends it as their checkpoint.
    pub(super) fn store_files(
        &self,
        locked: &mut LockedProject,
        record: Option<&mut Record>,
        reserve: DiskReserve,
        operation: &OperationContext,
    ) -> Result<ScanResult> {
        self.store_sources(locked, record, reserve, None, operation).map(|result| result.scan)
    }

    /// `store_files`, which with a `bulk_mode` also captures bulk data.
    fn store_sources(
        &self,
        locked: &mut LockedProject,
        record: Option<&mut Record>,
        reserve: DiskReserve,
        bulk_mode: Option<CaptureMode>,
        operation: &OperationContext,
    ) -> Result<CheckpointResult> {
        let LockedProject { transaction, config, warnings, destructive_targets, .. } = locked;
        let store = transaction.store.clone();
        let mut snapshotter = Snapshotter::open(&store, transaction, operation)?;
        if snapshotter.has_found_damage() {
            warnings.push(ProjectWarning::StoreSalvaged.into());
        }
        let (objects, coverage) = (store.open_objects(), self.build_coverage(config, &transaction.metadata));
        let pack_writer = PackWriter::new(store.get_pack_directory(reserve), Some(&objects));
        let baseline = Baseline::new(&store, &objects);
        let trigger = record.as_ref().map(|record| get_scan_trigger(record.kind)).unwrap_or_default();
        let options = ScanOptions {
            baseline: Some(&baseline),
            trigger,
            targets: record.as_ref().and_then(|record| record.paths.as_deref()).unwrap_or_default(),
            hint: None,
        };
        let request = HintedScanRequest {
            transaction,
            config,
            coverage: &coverage,
            pack_writer: &pack_writer,
            record: record.as_deref(),
            destructive_targets,
            options,
        };
        let mut scan = self.scan_with_hint(&mut snapshotter, request, warnings)?;
        let (queue, bulk_mode) = (BulkQueue::new(&store), bulk_mode.filter(|_| scan.tree.is_ok()));
        let mut bulk = bulk_mode.and_then(|mode| {
            let source = self.create_bulk_source(config, &coverage);
            let result = BulkCapture::create(source, &scan, transaction, mode, operation);
            result.map_err(|error| warnings.push(describe_capture_failure(error))).ok()
        });
        let (mut record_id, mut has_pending_objects) = (None, false);
        if let (Some(record), Ok(tree)) = (record, &scan.tree) {
            let previous = transaction.last_record.as_ref();
            if snapshotter.may_have_lost_coverage(&scan, previous.and_then(get_scanned_tree)) {
                warnings.extend(list_coverage_losses(config, &baseline, &scan));
            }
            warnings.extend(self.list_forgotten_writes(&transaction.metadata.forgotten, previous, record));
            let mut snapshot = Snapshot::new(*tree);
            if let Some(bulk_tree) = bulk.as_ref().and_then(|bulk| bulk.tree) {
                snapshot.set_tree(SourceId::Bulk, bulk_tree);
            }
            if config.capture_git {
                let (objects, coverage, scan) = (&objects, &coverage, &scan);
                let request =
                    CaptureRequest { transaction, objects, reserve, coverage, scan, trigger, operation };
                let capture = capture_git_data(&request);
                capture.trees.into_iter().for_each(|(source, tree)| snapshot.set_tree(source, tree));
                warnings.extend(capture.warnings);
                has_pending_objects = capture.has_pending_objects;
            }
            record.set_snapshot(Some(snapshot));
            transaction.commit_record(record, &pack_writer)?;
            record_id = Some(record.id);
        } else {
            pack_writer.flush_pending()?;
        }
        locked.pack_set = snapshotter.commit_cache(&scan, &pack_writer);
        warnings.extend(list_scan_notices(&scan));
        scan.tree.clone()?;
        if has_pending_objects {
            warnings.extend(queue.add_empty_job(transaction).err().map(Warning::from));
        }
        if let Some(bulk) = &mut bulk {
            warnings.extend(bulk.enqueue_job(transaction, record_id).err().map(describe_capture_failure));
            bulk.coverage.merge_into(config, &mut scan.file_count, &mut scan.skipped);
            // Hosts don't show the reply to a session start.
            if record_id.is_some() {
                warnings.extend(bulk.coverage.describe_over_limit());
                warnings.extend(queue.take_warnings(transaction));
            }
        }
        let has_queued_jobs = has_pending_objects || bulk_mode.is_some() && queue.has_jobs();
        Ok(CheckpointResult { scan, has_queued_jobs })
    }

    /// Stores every source that the kind of `record` calls for, and starts the background work that is due.
    /// Maintenance is also scheduled after a `DiskFull` or `Timeout` error.
    pub(super) fn create_checkpoint(
        &self,
        locked: &mut LockedProject,
        record: Option<&mut Record>,
        mode: CaptureMode,
        operation: &OperationContext,
    ) -> Result<CheckpointResult> {
        let is_tool_hook =
            record.as_ref().is_some_and(|record| get_scan_trigger(record.kind) == ScanTrigger::ToolHook);
        let mut result =
            self.store_sources(locked, record, DiskReserve::Keep, (!is_tool_hook).then_some(mode), operation);
        if let (Ok(checkpoint), CaptureMode::Background) = (&result, mode) {
            self.start_watcher(&locked.transaction.store, &locked.config, checkpoint.scan.scanned_file_count);
        }
        match &mut result {
            // The jobs need the maintenance lock, and schedule maintenance when they end.
            Ok(checkpoint) if checkpoint.has_queued_jobs => {
                if let (CaptureMode::Background, Some(executable)) = (mode, &self.options.executable) {
                    self.spawn_capture_process(locked, executable);
                    checkpoint.has_queued_jobs = false;
                }
                return result;
            }
            Ok(_) => {}
            Err(error) if matches!(error.code, ErrorCode::DiskFull | ErrorCode::Timeout) => {
                locked.pack_set = pack_set::list_packs(&locked.transaction.store)?
            }
            Err(_) => return result,
        }
        self.schedule_maintenance(locked);
        result
    }

    /// A record of `kind` with the current time, Git HEAD and root identity.
    pub(super) fn create_record(&self, kind: RecordKind, locked: &LockedProject) -> Record {
        Record {
            head: head::read_head(&self.root),
            root_identity: locked.transaction.metadata.identity,
            ..Record::new(kind)
        }
    }

    pub fn save_checkpoint(&self, label: Option<&str>, operation: &OperationContext) -> Result<SaveResult> {
        if label.is_some_and(|label| label.len() > MAX_LABEL_BYTES) {
            return Err(Error::new(
                ErrorCode::Limit,
                format!("A label can have up to {MAX_LABEL_BYTES} bytes."),
                Hint::ShortenLabel,
            ));
        }
        self.require_root()?;
        let mut locked = self.lock_store(self.load_config()?, operation)?;
        let mut record = Record {
            label: label.unwrap_or_default().into(),
            ..self.create_record(RecordKind::Save, &locked)
        };
        let CheckpointResult { scan, has_queued_jobs } =
            self.create_checkpoint(&mut locked, Some(&mut record), CaptureMode::Foreground, operation)?;
        let LockedProject { transaction, mut warnings, .. } = locked;
        let store = transaction.store.clone();
        drop(transaction);
        if has_queued_jobs {
            match self.complete_capture(&store, Some(record.id), operation) {
                Err(error) if error.code == ErrorCode::Aborted => return Err(error),
                result => {
                    warnings.extend(result.unwrap_or_else(|error| vec![describe_capture_failure(error)]))
                }
            }
        }
        if label.is_some_and(is_numeric_label) {
            warnings.push(ProjectWarning::NumericLabel.into());
        }
        let is_reported = |(_, entry): &&(BString, SkippedEntry)| {
            entry.has_size_and_mtime()
                || matches!(
                    entry.reason,
                    SkipReason::Special | SkipReason::LargeIgnoredDirectory | SkipReason::OverBulkLimit
                )
        };
        Ok(SaveResult {
            id: record.id.to_string(),
            root: self.format_root(),
            label: label.map(Into::into),
            files: scan.file_count as u32,
            skipped: scan.skipped.iter().filter(is_reported).map(to_skipped_path).collect(),
            warnings,
        })
    }

    fn require_root(&self) -> Result<()> {
        if self.root.is_dir() {
            Ok(())
        } else {
            Err(Error::from_io("save", &self.root, ErrorKind::NotFound.into()))
        }
    }
}
