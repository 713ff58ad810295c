//! Applies `forget` and `forget --resume` to every store that may contain the paths.
//!
//! Enclosing and nested projects save the same files, as did an earlier directory at the same path.

use std::path::Path;

use bstr::BString;

use super::forget::{self, ForgetResult};
use super::gc::GarbageCollector;
use crate::api::GcReport;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::git_data_warning::GitDataWarning;
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::warning::{MaintenanceWarning, OtherProject, Warning};
use crate::config::Config;
use crate::external::maintenance::erase_from_all_stores;
use crate::git_data::list_sources_containing;
use crate::model::repo_path::{self, RepoPathBuf};
use crate::model::snapshot::SourceId;
use crate::platform::{bytes_to_path, to_slash_path};
use crate::store::{Store, StoreRegistry};
use crate::worktree::spelling::resolve_spelling;
use crate::worktree::sqlite;

/// Another project's store that may contain some of the paths.
struct OverlappingStore {
    store: Store,
    /// Relative to `store.root`.
    paths: Vec<BString>,
    /// For each of `paths`, its index in `ForgetScope::paths`.
    scope_indexes: Vec<usize>,
}

pub struct ForgetScope<'a> {
    home: &'a Path,
    store: Store,
    /// The requested paths, then the sidecar files of any database among them. Empty for the entire history.
    paths: Vec<BString>,
    requested_count: usize,
    overlapping_stores: Vec<OverlappingStore>,
    /// One for each related history that is left unchanged.
    kept_history_warnings: Vec<Warning>,
}

impl<'a> ForgetScope<'a> {
    pub fn new(home: &'a Path, store: Store, requested_paths: Vec<BString>) -> Result<Self> {
        let root = &store.root;
        let sidecar_paths = requested_paths.iter().flat_map(|path| sqlite::list_sidecar_files(root, path));
        let paths: Vec<_> = requested_paths.iter().cloned().chain(sidecar_paths).collect();
        let absolute_paths: Vec<_> = paths.iter().map(|path| root.join(bytes_to_path(path))).collect();
        let is_related = |other_root: &Path| other_root.starts_with(root) || root.starts_with(other_root);
        let mut related_stores = StoreRegistry::new(home).filter_by_root(is_related)?;
        related_stores.retain(|related_store| related_store.path != store.path);

        let mut overlapping_stores = Vec::new();
        let mut kept_history_warnings = Vec::new();
        for related_store in related_stores {
            if paths.is_empty() || absolute_paths.iter().any(|path| related_store.root.starts_with(path)) {
                let project = describe_other_project(root, &related_store);
                let store_path = related_store.path.display().to_string();
                kept_history_warnings
                    .push(MaintenanceWarning::OtherHistoryKept { project, store_path }.into());
                continue;
            }
            let (scope_indexes, paths): (Vec<_>, Vec<BString>) = absolute_paths
                .iter()
                .enumerate()
                .filter_map(|(index, path)| {
                    Some((index, to_slash_path(path.strip_prefix(&related_store.root).ok()?)))
                })
                .unzip();
            if !paths.is_empty() {
                overlapping_stores.push(OverlappingStore { store: related_store, paths, scope_indexes });
            }
        }
        let requested_count = requested_paths.len();
        Ok(ForgetScope { home, store, paths, requested_count, overlapping_stores, kept_history_warnings })
    }

    fn get_sidecar_paths(&self) -> &[BString] {
        &self.paths[self.requested_count..]
    }

    /// What `forget_paths` would do beyond the requested paths, for the user to confirm.
    pub fn list_warnings(self) -> Result<Vec<Warning>> {
        let mut warnings = Vec::new();
        if !self.get_sidecar_paths().is_empty() {
            let paths =
                self.get_sidecar_paths().iter().map(|path| repo_path::to_display_string(path)).collect();
            warnings.push(MaintenanceWarning::DatabaseSideFiles { paths }.into());
        }
        for overlapping in &self.overlapping_stores {
            let project = describe_other_project(&self.store.root, &overlapping.store);
            warnings.push(MaintenanceWarning::OtherHistoryIncluded(project).into());
        }
        warnings.extend(list_repository_warnings(&self.store, &self.paths)?);
        for OverlappingStore { store, paths, .. } in &self.overlapping_stores {
            warnings.extend(list_repository_warnings(store, paths)?);
        }
        warnings.extend(self.kept_history_warnings);
        Ok(warnings)
    }

    /// Erases the paths from every history that has them, or without paths the project's entire history.
    pub fn forget_paths(self, config: &Config, operation: &OperationContext) -> Result<GcReport> {
        StoreRegistry::new(self.home).remove_orphan_directories();
        let collector = GarbageCollector { home: self.home, store: &self.store, config, operation };
        let ForgetResult { mut report, mut found_paths } = if self.paths.is_empty() {
            ForgetResult { report: forget::forget_history(&collector)?, found_paths: Default::default() }
        } else {
            forget::forget_paths(&collector, &self.paths)?
        };
        let absolute_paths: Vec<_> =
            self.paths.iter().map(|path| self.store.root.join(bytes_to_path(path))).collect();
        for erased in erase_from_all_stores(self.home, &absolute_paths, operation)? {
            found_paths.extend(
                absolute_paths.iter().position(|path| *path == erased).map(|index| self.paths[index].clone()),
            );
        }
        for OverlappingStore { store, paths, scope_indexes } in &self.overlapping_stores {
            let result = forget::forget_paths(&GarbageCollector { store, ..collector }, paths)?;
            if !result.found_paths.is_empty() {
                let project = describe_other_project(&self.store.root, store);
                report.warnings.push(MaintenanceWarning::OtherHistoryErased(project).into());
            }
            let found =
                paths.iter().zip(scope_indexes).filter(|(path, _)| result.found_paths.contains(*path));
            found_paths.extend(found.map(|(_, &index)| self.paths[index].clone()));
        }
        for path in self.paths[..self.requested_count].iter().filter(|path| !found_paths.contains(*path)) {
            let path = repo_path::to_display_string(path);
            report.warnings.push(MaintenanceWarning::PathNeverSaved { path }.into());
        }
        report.warnings.extend(self.kept_history_warnings);
        Ok(report)
    }

    /// Validates the requested paths, and returns what `resume_paths` would.
    pub fn preview_resume(&self) -> Result<Vec<String>> {
        let forgotten = self.store.read_metadata()?.unwrap_or_default().forgotten;
        for path in &self.paths[..self.requested_count] {
            self.check_resumable(path, &forgotten)?;
        }
        Ok(self.format_resumed_paths(&forget::list_resumed_entries(
            &self.store.root,
            &forgotten,
            &self.paths,
        )))
    }

    /// Includes the paths in checkpoints again, in every store. Returns this project's resumed paths.
    pub fn resume_paths(&self, operation: &OperationContext) -> Result<Vec<String>> {
        self.preview_resume()?;
        let resumed = forget::resume_paths(&self.store, &self.paths, operation)?;
        for overlapping in &self.overlapping_stores {
            forget::resume_paths(&overlapping.store, &overlapping.paths, operation)?;
        }
        Ok(self.format_resumed_paths(&resumed))
    }

    /// Omits sidecar files, which may never have existed.
    fn format_resumed_paths(&self, resumed: &[RepoPathBuf]) -> Vec<String> {
        let reported = resumed.iter().filter(|path| !self.get_sidecar_paths().contains(&path.0));
        reported.map(|path| repo_path::to_display_string(path)).collect()
    }

    fn check_resumable(&self, path: &[u8], forgotten: &[RepoPathBuf]) -> Result<()> {
        let mut overlapping_entries: Vec<_> =
            forgotten.iter().map(|entry| resolve_spelling(&self.store.root, entry)).collect();
        overlapping_entries.retain(|entry| repo_path::is_overlapping(entry, path));
        let path = repo_path::to_display_string(path);
        if overlapping_entries.is_empty() {
            let message = format!("{path} isn't a forgotten path, so there is nothing to resume.");
            return Err(Error::new(ErrorCode::NotFound, message, Hint::ListUncoveredPaths));
        }
        match overlapping_entries.iter().find(|entry| !repo_path::matches_path_filter(entry, &self.paths)) {
            Some(ancestor) => {
                let ancestor = repo_path::to_display_string(ancestor);
                let message = format!("{path} is inside {ancestor}, which was forgotten as a whole.");
                Err(Error::new(ErrorCode::Usage, message, Hint::ResumeAncestor))
            }
            None => Ok(()),
        }
    }
}

/// One warning for each repository whose saved Git data is erased because it contains one of `paths`.
fn list_repository_warnings(store: &Store, paths: &[BString]) -> Result<Vec<Warning>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let objects = store.open_pinned_objects()?;
    let sources = list_sources_containing(store, &objects, &store.read_log()?.records, paths)?;
    let to_warning = |source: SourceId| {
        let directory = source.resolve_directory(&store.root).display().to_string();
        GitDataWarning::ForgetErasesRepository { directory }.into()
    };
    Ok(sources.into_iter().map(to_warning).collect())
}

fn describe_other_project(root: &Path, other_store: &Store) -> OtherProject {
    if other_store.root == root {
        OtherProject::Predecessor
    } else {
        OtherProject::At { root: other_store.root.display().to_string() }
    }
}
