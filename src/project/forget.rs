//! The `forget` and `forget --resume` use cases.

use std::path::PathBuf;

use super::Project;
use crate::api::{GcReport, ResumeResult};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::warning::Warning;
use crate::external::maintenance::erase_from_all_stores;
use crate::maintenance::forget_scope::ForgetScope;
use crate::maintenance::gc::GarbageCollector;

impl Project {
    fn resolve_forget_scope(&self, paths: &[PathBuf]) -> Result<ForgetScope<'_>> {
        let repo_paths = self.to_repo_paths(paths)?;
        if repo_paths.iter().any(|path| path.is_empty()) {
            return Err(Error::new(
                ErrorCode::Usage,
                "That path is the whole project.",
                Hint::OmitPathToForgetAll,
            ));
        }
        ForgetScope::new(&self.home, self.resolve_store()?, repo_paths)
    }

    /// What `forget_paths` would do beyond `paths`, for the user to confirm.
    pub fn list_forget_warnings(&self, paths: &[PathBuf]) -> Result<Vec<Warning>> {
        match self.split_external_paths(paths)? {
            (paths, external_paths) if paths.is_empty() && !external_paths.is_empty() => Ok(Vec::new()),
            (paths, _) => self.resolve_forget_scope(&paths)?.list_warnings(),
        }
    }

    /// Erases `paths` from every history that has them. If `paths` is empty, erases the project's history.
    pub fn forget_paths(&self, paths: &[PathBuf], operation: &OperationContext) -> Result<GcReport> {
        let (config, store) = (self.load_config()?, self.resolve_store()?);
        let (paths, external_paths) = self.split_external_paths(paths)?;
        let scope = self.resolve_forget_scope(&paths)?;
        if external_paths.is_empty() {
            return scope.forget_paths(&config, operation);
        }
        let collector = GarbageCollector { home: &self.home, store: &store, config: &config, operation };
        let bytes_before = collector.create_report().bytes_before;
        self.set_forgotten(&external_paths, true, operation)?;
        erase_from_all_stores(&self.home, &external_paths, operation)?;
        let report = if paths.is_empty() {
            collector.create_report()
        } else {
            scope.forget_paths(&config, operation)?
        };
        Ok(GcReport { bytes_before, ..report })
    }

    /// Saves forgotten `paths` again from the next checkpoint on, in every history that `forget` changed.
    pub fn resume_paths(
        &self,
        paths: &[PathBuf],
        dry_run: bool,
        operation: &OperationContext,
    ) -> Result<ResumeResult> {
        if paths.is_empty() {
            let hint = Hint::NamePathsToResume;
            return Err(Error::new(ErrorCode::Usage, "`forget --resume` needs at least one path.", hint));
        }
        let (project_paths, external_paths) = self.split_external_paths(paths)?;
        let scope = ForgetScope::new(&self.home, self.resolve_store()?, self.to_repo_paths(&project_paths)?)?;
        let mut paths = match (project_paths.is_empty(), dry_run) {
            (true, _) => Vec::new(),
            (false, true) => scope.preview_resume()?,
            (false, false) => scope.resume_paths(operation)?,
        };
        if !dry_run {
            self.set_forgotten(&external_paths, false, operation)?;
        }
        paths.extend(external_paths.iter().map(|path| path.display().to_string()));
        Ok(ResumeResult { root: self.format_root(), paths })
    }
}
