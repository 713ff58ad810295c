//! The process that releases a restore's Git locks if the restore is killed, so that Git works without
//! another rewind command.

use std::ffi::OsString;
use std::io::{self, PipeWriter};

use super::Project;
use super::background_process::initialize_background_process;
use crate::apply::{has_temporary_paths, remove_temporary_paths};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::plan::git::{GitOperation, GitPlan};
use crate::store::Store;

pub const GIT_CLEANUP_COMMAND: &str = "release-git-locks";

impl Project {
    /// Starts the process if `plan` takes a Git lock. It runs once the result is dropped or this process dies.
    /// If it can't be started, the next checkpoint releases the locks.
    pub(super) fn spawn_git_cleanup(&self, store: &Store, plan: &GitPlan) -> Option<PipeWriter> {
        let mut operations = plan.steps.iter().map(|step| &step.operation);
        operations.find(|operation| {
            matches!(operation, GitOperation::Update(_) | GitOperation::CreateBranch { .. })
        })?;
        let (executable, (reader, writer)) = (self.options.executable.as_ref()?, io::pipe().ok()?);
        self.spawn_background_process(executable, GIT_CLEANUP_COMMAND, store, &[], reader)
            .ok()
            .map(|()| writer)
    }

    /// Runs `GIT_CLEANUP_COMMAND`. `args` follow the command name, as in `spawn_background_process`.
    pub fn run_git_cleanup(args: &[OsString]) -> Result<()> {
        let [_home, store_path, root, ..] = args else {
            let message = format!("`{GIT_CLEANUP_COMMAND}` is an internal command.");
            return Err(Error::new(ErrorCode::Usage, message, Hint::NothingChanged));
        };
        initialize_background_process(&[]);
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        let store = Store { path: store_path.into(), root: root.into() };
        if has_temporary_paths(&store)
            && let Some(transaction) = store.begin_transaction_if_exists(&OperationContext::default())?
        {
            remove_temporary_paths(&transaction.store)?;
        }
        Ok(())
    }
}
