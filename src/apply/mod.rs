//! Applies a plan. This is the only module that writes to a project.
//!
//! Crash safety depends on this order: back up the displaced files, sync, write the journal, stage each new
//! entry beside its destination, sync, swap, sync, save concurrent writes, restore Git data and preserved paths, record the end,
//! and only then unlink.

mod backup;
mod cleanup;
mod export;
mod external;
mod git;
pub mod journal;
mod recovery;
mod stage;
mod swap;

use crate::api::UnrestoredPath;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result, catch_panic};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::progress::Phase;
use crate::base::warning::{ApplyWarning, Warning};
use crate::diff::tree_diff::EntryState;
use crate::model::record::{Record, RecordKind};
use crate::model::{Oid, repo_path};
use crate::plan::ChangeSet;
use crate::plan::external::ExternalPlan;
use crate::plan::git::GitPlan;
use crate::platform::Directory;
use crate::store::DiskReserve;
use crate::store::{ObjectDatabase, PackWriter, Store, StoreTransaction, get_directory_identity};
use cleanup::StagingEntry;
use journal::{Journal, OWNER_ALL};
use stage::PARALLEL_PATH_THRESHOLD;

pub use export::export_tree;
pub use git::{has_temporary_paths, remove_temporary_paths};
pub use recovery::{Recovery, recover_interrupted_restore};

struct RestoreTransaction<'a> {
    store: Store,
    objects: &'a ObjectDatabase,
    root: Directory,
    journal: Journal,
    /// The tree before the restore, including concurrent writes once they are saved.
    safety_tree: Oid,
    target_tree: Oid,
    use_parallel: bool,
    is_recovering: bool,
    /// Names the one quarantine directory of this transaction.
    start_time_ms: i64,
}

pub struct AppliedChanges {
    pub warnings: Vec<Warning>,
    /// Each `.git` whose steps failed, and each preserved path that could not be written.
    pub failures: Vec<UnrestoredPath>,
}

/// Applies `change_set`, which was planned against `current_tree`, and then `git_plan`. `record` becomes the
/// safety checkpoint. After any error except `Incomplete`, the files are unchanged.
pub fn apply_changes(
    transaction: &mut StoreTransaction,
    objects: &ObjectDatabase,
    current_tree: Oid,
    change_set: &ChangeSet,
    (git_plan, external_plan): (&GitPlan, &ExternalPlan),
    record: &mut Record,
    operation: &OperationContext,
) -> Result<AppliedChanges> {
    let store = transaction.store.clone();
    git::ensure_backed_up(&store, objects, git_plan, record)?;
    let is_root_missing = !store.root.exists();
    std::fs::create_dir_all(&store.root).with_io_context("create", &store.root)?;
    let root = Directory::open(&store.root).with_io_context("open", &store.root)?;
    let pack = PackWriter::new(store.get_pack_directory(DiskReserve::Use), None);
    let safety_tree =
        backup::back_up_displaced_files(&root, objects, current_tree, change_set, &pack, operation)?;
    let target_tree = objects.edit_tree(
        safety_tree,
        change_set.changes.iter().map(|change| (&change.path, EntryState::to_edit(change.after))),
    )?;
    objects.persist_overlay(&pack)?;
    record.tree = Some(safety_tree);
    transaction.prepare_record(record, &pack)?;
    let mut target_record = Record {
        tree: Some(target_tree),
        restore_id: Some(record.id),
        // Lets later plans distinguish this directory from one that another program created.
        root_identity: is_root_missing.then(|| get_directory_identity(&store.root)).flatten(),
        ..Record::new(RecordKind::RestoreTarget)
    };
    // An undo or a recovery reads from these trees what the restore has set.
    target_record.extra_trees =
        git_plan.steps.iter().map(|step| (step.source.clone(), step.source_tree)).collect::<Vec<_>>().into();
    transaction.prepare_record(&mut target_record, &pack)?;
    let journal = Journal::new(record.id, objects, safety_tree, &change_set.changes)?;
    pack.flush_pending()?;
    external::back_up_replaced_files(&store, external_plan, record.id, operation)?;
    transaction.append_records(&[record, &target_record])?;

    let mut restore_transaction = RestoreTransaction {
        store,
        objects,
        root,
        journal,
        safety_tree,
        target_tree,
        use_parallel: change_set.changes.len() > PARALLEL_PATH_THRESHOLD,
        is_recovering: false,
        start_time_ms: crate::platform::get_time_ms(),
    };
    let (mut renames, mut warnings, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    let file_count = change_set
        .changes
        .iter()
        .filter(|change| change.after.and_then(EntryState::get_content_id).is_some())
        .count();
    let result = catch_panic(|| {
        transaction.sync_store()?;
        restore_transaction.journal.write_to_store(&restore_transaction.store)?;
        restore_transaction.set_directory_modes(|modes, _| modes.get_temporary_mode())?;
        restore_transaction.stage_entries(file_count as u64, operation)?;
        operation.check_cancelled()?;
        // Cancellation is ignored from here on: finishing is faster than rolling back.
        restore_transaction.journal.start_swapping(&restore_transaction.store)?;
        operation.report_progress(Phase::Swap, 0, None);
        restore_transaction.swap_entries(&mut renames, &mut warnings)?;
        restore_transaction.set_directory_modes(|modes, _| modes.target | OWNER_ALL)?;
        let staging_entries = restore_transaction.save_concurrent_writes(transaction, &mut warnings)?;
        failures = git::apply_git_plan(&restore_transaction.store, objects, git_plan);
        failures.extend(external::apply_external_plan(&restore_transaction.store, external_plan));
        restore_transaction.record_end(transaction, RecordKind::Done).map(|()| staging_entries)
    });
    match result {
        Ok(staging_entries) => {
            match restore_transaction.remove_staging_files(&staging_entries, |modes, _| modes.target) {
                Ok(cleanup_warnings) => warnings.extend(cleanup_warnings),
                Err(error) => warnings.push(ApplyWarning::CleanupFailed { cause: error.message }.into()),
            }
            Ok(AppliedChanges { warnings, failures })
        }
        Err(error) => Err(restore_transaction.roll_back(transaction, &renames, error)),
    }
}

impl RestoreTransaction<'_> {
    /// Durably stores all content under a staging name that isn't in the store yet.
    fn save_concurrent_writes(
        &mut self,
        transaction: &mut StoreTransaction,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<StagingEntry>> {
        let pack = PackWriter::new(self.store.get_pack_directory(DiskReserve::Use), None);
        let (staging_entries, concurrent_writes) = self.inspect_staging_entries(&pack)?;
        let Some((first_path, _)) = concurrent_writes.first() else {
            if pack.has_written() {
                pack.flush_pending().and_then(|()| transaction.sync_store())?;
            }
            return Ok(staging_entries);
        };
        let (first_path, id) = (repo_path::to_display_string(first_path), self.journal.id);
        let tree = self
            .objects
            .edit_tree(self.safety_tree, concurrent_writes.iter().map(|(path, edit)| (path, *edit)))?;
        self.objects.persist_overlay(&pack)?;
        transaction.commit_record(
            &mut Record {
                tree: Some(tree),
                restore_id: Some(id),
                ..Record::new(RecordKind::ConcurrentWrites)
            },
            &pack,
        )?;
        transaction.sync_store()?;
        self.safety_tree = tree;
        let other_count = concurrent_writes.len() - 1;
        warnings.push(
            ApplyWarning::ConcurrentWrite { first_path, other_count, short_id: id.to_short_hex() }.into(),
        );
        Ok(staging_entries)
    }

    fn record_end(&self, transaction: &mut StoreTransaction, kind: RecordKind) -> Result<()> {
        let mut end_record = Record { restore_id: Some(self.journal.id), ..Record::new(kind) };
        transaction.assign_sequence_number(&mut end_record);
        transaction.append_records(&[&end_record])?;
        transaction.sync_history()
    }

    fn remove_staging_files(
        &self,
        staging_entries: &[StagingEntry],
        select_mode: impl Fn(&journal::DirectoryModes, u16) -> u16,
    ) -> Result<Vec<Warning>> {
        let warnings = self.remove_staging_entries(staging_entries)?;
        self.set_directory_modes(select_mode)?;
        Journal::remove_from_store(&self.store).map(|()| warnings)
    }

    fn roll_back(
        &mut self,
        transaction: &mut StoreTransaction,
        renames: &[swap::CompletedRename],
        error: Error,
    ) -> Error {
        if let Err(rollback_error) = self.reverse_renames(renames) {
            let message = format!("{} The rollback also failed: {}", error.message, rollback_error.message);
            return Error::new(ErrorCode::Incomplete, message, Hint::UndoOrRedoFailedRestore)
                .with_source(rollback_error);
        }
        // If any of this fails, the journal remains and the next command recovers.
        let mut warnings = Vec::new();
        let _ = self.record_end(transaction, RecordKind::Failed);
        let cleanup_result =
            self.save_concurrent_writes(transaction, &mut warnings).and_then(|staging_entries| {
                self.remove_staging_files(&staging_entries, |modes, _| modes.original)
            });
        warnings.extend(cleanup_result.unwrap_or_default());
        // The messages of these two codes, from `OperationContext::check_cancelled`, already report the
        // rollback.
        if !matches!(error.code, ErrorCode::Aborted | ErrorCode::Timeout) {
            warnings.insert(0, ApplyWarning::RolledBack.into());
        }
        error.with_warnings(warnings)
    }
}
