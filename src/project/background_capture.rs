//! Completes the capture of bulk data and Git objects: in a detached process for a hook, else in the caller's.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use super::background_process::initialize_background_process;
use super::checkpoint::LockedProject;
use super::{Project, ProjectOptions};
use crate::base::error::{Error, ErrorCode, Result, catch_panic};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::warning::Warning;
use crate::bulk::{BulkQueue, BulkWorker, describe_capture_failure};
use crate::git_data;
use crate::model::Oid;
use crate::platform::{FileLock, build_private_open_options};
use crate::store::Store;
use crate::store::layout::BULK_LOCK_FILE;

/// The hidden command that the detached process runs.
pub const CAPTURE_COMMAND: &str = "store-pending";

impl Project {
    /// Starts the detached process, unless one is running. That one exits only while it holds the write lock
    /// and the queue is empty, so it can't miss a job.
    pub(super) fn spawn_capture_process(&self, locked: &mut LockedProject, executable: &Path) {
        let store = &locked.transaction.store;
        let spawn_process = || -> io::Result<()> {
            let lock_path = store.get_file_path(BULK_LOCK_FILE);
            let lock_file =
                build_private_open_options().write(true).create(true).truncate(false).open(lock_path)?;
            let Some(lock) = FileLock::try_acquire_for_child(lock_file)? else { return Ok(()) };
            self.spawn_background_process(executable, CAPTURE_COMMAND, store, &[], lock)
        };
        if let Err(error) = spawn_process() {
            locked.warnings.push(describe_capture_failure(Error::from_io("start", executable, error)));
        }
    }

    /// Runs `CAPTURE_COMMAND`. `args` follow the command name, as in `spawn_background_process`.
    pub fn run_capture_process(args: &[OsString], options: &ProjectOptions) -> Result<()> {
        let [home, store_path, root, config_overrides @ ..] = args else {
            let message = format!("`{CAPTURE_COMMAND}` is an internal command.");
            return Err(Error::new(ErrorCode::Usage, message, Hint::FinishCheckpoint));
        };
        let config = initialize_background_process(config_overrides);
        let paths = [root.into(), root.into(), home.into()];
        let project = Project::from_paths(paths, ProjectOptions { config, ..options.clone() });
        let store = Store { path: store_path.into(), root: root.into() };
        let Some(process_lock) = FileLock::inherit_from_parent(&store.get_file_path(BULK_LOCK_FILE)) else {
            return Ok(());
        };
        let (queue, operation) = (BulkQueue::new(&store), OperationContext::default());
        loop {
            let result = catch_panic(|| project.run_queued_jobs(&store, None, &operation));
            let Some(transaction) = store.begin_transaction_if_exists(&operation)? else { return Ok(()) };
            let has_failed = result.is_err();
            queue.add_warnings(
                &transaction,
                result.unwrap_or_else(|error| vec![describe_capture_failure(error)]),
            )?;
            if has_failed || queue.remove_files_if_empty(&transaction)? {
                drop(process_lock);
                project.schedule_maintenance(&mut LockedProject::new(transaction, project.load_config()?)?);
                return Ok(());
            }
        }
    }

    /// Runs the queued jobs, or waits for the detached process to. `record_id` is the caller's checkpoint.
    pub(super) fn complete_capture(
        &self,
        store: &Store,
        record_id: Option<Oid>,
        operation: &OperationContext,
    ) -> Result<Vec<Warning>> {
        let mut warnings = self.run_queued_jobs(store, record_id, operation)?;
        let Some(transaction) = store.begin_transaction_if_exists(operation)? else { return Ok(warnings) };
        let queue = BulkQueue::new(store);
        warnings.extend(queue.take_warnings(&transaction));
        queue.remove_files_if_empty(&transaction)?;
        let mut locked = LockedProject::new(transaction, self.load_config()?)?;
        self.schedule_maintenance(&mut locked);
        Ok(warnings.into_iter().chain(locked.warnings).collect())
    }

    fn run_queued_jobs(
        &self,
        store: &Store,
        waiting_record_id: Option<Oid>,
        operation: &OperationContext,
    ) -> Result<Vec<Warning>> {
        let Some(maintenance_lock) = &store.lock_for_maintenance(operation)? else { return Ok(Vec::new()) };
        let config = &self.load_config()?;
        let coverage = &self.build_coverage(config, &store.read_metadata()?.unwrap_or_default());
        let source = self.create_bulk_source(config, coverage);
        let mut warnings =
            BulkWorker { source, store, maintenance_lock, waiting_record_id, operation }.run_jobs()?;
        if config.capture_git {
            warnings.extend(git_data::copy_pending_objects(store, operation).err().map(Warning::from));
        }
        Ok(warnings)
    }
}
