//! The use cases, which combine scanning, the store, history, plans and restores for the front ends.

mod background_capture;
mod background_maintenance;
mod background_process;
mod bisect;
mod bisect_search;
mod checkpoint;
mod coverage_notices;
mod deletion_notice;
pub mod discovery;
mod doctor;
mod events;
mod forget;
mod forget_external;
mod gc;
mod git_cleanup;
mod hinted_scan;
mod preserved_paths;
mod project_list;
mod query;
mod related_projects;
mod restore;
pub mod restore_notices;
mod tool_calls;

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use bstr::BString;

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::bulk::BulkSource;
use crate::config::Config;
use crate::maintenance::total_size::get_bulk_limit;
use crate::model::Oid;
use crate::platform::{bytes_to_path, to_slash_path};
use crate::store::{Store, StoreMetadata, StoreRegistry};
use crate::worktree::coverage::Coverage;
use crate::worktree::spelling::{SpellingMatcher, is_case_insensitive, is_path_listed, resolve_spelling};
use discovery::{RootResolver, resolve_real_path};

pub use background_capture::CAPTURE_COMMAND;
pub use bisect::{BisectOptions, TestResult};
pub use git_cleanup::GIT_CLEANUP_COMMAND;
pub use hinted_scan::WATCHER_COMMAND;
pub use query::{
    Comparison, DroppedChanges, DroppedTurns, ListQuery, ProjectReader, SelectedPrompt, SessionDetails,
    StepDetails, TurnDetails,
};

#[derive(Clone, Debug)]
pub struct ProjectOptions {
    /// The directory with rewind's config and stores.
    pub home: Option<PathBuf>,
    pub user_home: Option<PathBuf>,
    /// Config keys that override the config file's.
    pub config: Option<serde_json::Value>,
    /// The native executable. Background maintenance runs as `<executable> maintenance ARGS`.
    pub executable: Option<PathBuf>,
    /// The caller's working directory, if the caller is another process.
    pub working_directory: Option<PathBuf>,
}

impl ProjectOptions {
    /// `homes` has the values of `HOME` and `REWIND_HOME`. The core doesn't read the environment, because on
    /// a host's worker thread that would race with the host's writes to it.
    pub fn new(executable: Option<PathBuf>, homes: [Option<impl Into<PathBuf>>; 2]) -> ProjectOptions {
        let [user_home, home] = homes.map(|home| home.map(Into::into).filter(|home| home != ""));
        let user_home = user_home.or_else(std::env::home_dir);
        let home = home.or_else(|| Some(user_home.as_ref()?.join(".rewind")));
        let home = home.map(|home| std::path::absolute(&home).unwrap_or(home));
        ProjectOptions { home, user_home, config: None, executable, working_directory: None }
    }

    pub fn resolve_home(&self) -> Result<PathBuf> {
        resolve_real_path(self.home.as_ref().ok_or_else(|| {
            Error::new(
                ErrorCode::Config,
                "There is no home directory to store checkpoints in.",
                Hint::SetRewindHome,
            )
        })?)
    }

    /// `hookTimeoutSeconds`, or its default when the config can't be read.
    pub fn get_hook_timeout(&self) -> Duration {
        self.resolve_home()
            .and_then(|home| Config::load_layered(&home, self.config.as_ref()))
            .unwrap_or_default()
            .hook_timeout
    }
}

/// Identifies a project. Each operation reloads the config and the store, so a `Project` can be long-lived.
#[derive(Clone)]
pub struct Project {
    root: PathBuf,
    /// The directory that the project was opened in.
    working_directory: PathBuf,
    /// `working_directory`, relative to `root`.
    relative_directory: BString,
    home: PathBuf,
    options: ProjectOptions,
}

impl Project {
    /// For commands. The root is the nearest ancestor of `directory` with a store, else as in `open_workspace`.
    pub fn open(directory: &Path, options: &ProjectOptions) -> Result<Project> {
        let project = Project::open_with_resolver(directory, options, |resolver, directory, home| {
            let registry = StoreRegistry::new(home);
            Ok(resolver
                .find_nearest_root(directory, |ancestor| Ok(registry.find_store(ancestor)?.is_some()))?
                .into())
        })?;
        project.validate_project()
    }

    /// For hooks, plugins and capsules. The root is the Git work tree that contains `directory`, else `directory`.
    pub fn open_workspace(directory: &Path, options: &ProjectOptions) -> Result<Project> {
        Project::open_with_resolver(directory, options, |resolver, directory, _| {
            Ok(resolver.find_workspace_root(directory).into())
        })?
        .validate_project()
    }

    fn open_with_resolver(
        directory: &Path,
        options: &ProjectOptions,
        select_root: impl FnOnce(&RootResolver, &Path, &Path) -> Result<PathBuf>,
    ) -> Result<Project> {
        let (resolver, directory, home) = (
            RootResolver::new(options.user_home.as_deref()),
            resolve_real_path(directory)?,
            options.resolve_home()?,
        );
        let root = select_root(&resolver, &directory, &home)?;
        resolver.validate_root(&root, &home)?;
        Ok(Project::from_paths([root, directory, home], options.clone()))
    }

    /// Fails if `working_directory` doesn't exist, so that a mistyped path can't select an enclosing project. If the
    /// project has a store, a deleted root is accepted, and so is the caller's deleted current directory.
    fn require_directory(&self, is_current_directory: impl FnOnce() -> bool) -> Result<()> {
        if self.working_directory.is_dir()
            || (self.working_directory == self.root || is_current_directory())
                && self.resolve_store()?.read_metadata()?.is_some()
        {
            return Ok(());
        }
        let message = format!("There is no directory {}.", self.working_directory.display());
        let hint =
            self.find_moved_root().map_or(Hint::NameDeletedProject, |root| Hint::ProjectMoved { root });
        Err(Error::new(ErrorCode::NotFound, message, hint))
    }

    fn validate_project(self) -> Result<Project> {
        let working_directory = self.options.working_directory.as_deref().unwrap_or(".".as_ref());
        self.require_directory(|| {
            resolve_real_path(working_directory).is_ok_and(|current| current == self.working_directory)
        })?;
        self.load_config().map(|_| self)
    }

    /// The resolved root, working directory and rewind home: the arguments of `from_paths`.
    pub(crate) fn to_paths(&self) -> [PathBuf; 3] {
        [self.root.clone(), self.working_directory.clone(), self.home.clone()]
    }

    /// Rebuilds a project that another process opened, without repeating the root search.
    pub(crate) fn from_paths(
        [root, working_directory, home]: [PathBuf; 3],
        options: ProjectOptions,
    ) -> Project {
        let relative_directory = working_directory.strip_prefix(&root).map(to_slash_path).unwrap_or_default();
        Project { root, working_directory, relative_directory, home, options }
    }

    pub fn get_root(&self) -> &Path {
        &self.root
    }

    fn format_root(&self) -> String {
        self.root.to_string_lossy().into_owned()
    }

    fn load_config(&self) -> Result<Config> {
        Config::load_layered(&self.home, self.options.config.as_ref())
    }

    fn resolve_store(&self) -> Result<Store> {
        StoreRegistry::new(&self.home).resolve_store(&self.root)
    }

    fn build_coverage(&self, config: &Config, metadata: &StoreMetadata) -> Coverage {
        let home = self.home.strip_prefix(&self.root).ok().map(to_slash_path);
        // A forgotten file may have been recreated under another spelling.
        let spellings =
            metadata.forgotten.iter().flat_map(|path| [path.0.clone(), resolve_spelling(&self.root, path)]);
        let mut forgotten: Vec<_> = spellings.collect();
        forgotten.dedup();
        Coverage::for_file_system(config, home, forgotten, is_case_insensitive(&self.root))
    }

    fn create_bulk_source<'a>(&'a self, config: &'a Config, coverage: &'a Coverage) -> BulkSource<'a> {
        BulkSource { root: &self.root, config, coverage, max_bytes: get_bulk_limit(&self.home, config) }
    }

    fn get_relative_directory(&self) -> &[u8] {
        &self.relative_directory
    }

    /// Converts a user's `path` to a path relative to `root`, with its on-disk spelling. Symlinks inside the
    /// project aren't followed, since one may be the path to restore.
    fn to_repo_path(&self, path: &Path) -> Result<BString> {
        Ok(resolve_spelling(&self.root, &self.to_relative_path(path)?))
    }

    /// `to_repo_path`, with the user's spelling.
    fn to_relative_path(&self, path: &Path) -> Result<BString> {
        let mut absolute_path = PathBuf::new();
        for component in self.working_directory.join(path).components() {
            if component == Component::ParentDir {
                absolute_path.pop();
            } else {
                absolute_path.push(component);
            }
        }
        let is_root = |directory: &&Path| {
            *directory == self.root
                || resolve_real_path(directory).is_ok_and(|resolved| resolved == self.root)
        };
        let root = if absolute_path.starts_with(&self.root) {
            Some(&*self.root)
        } else {
            absolute_path.ancestors().filter(is_root).last()
        };
        let relative_path = root
            .and_then(|root| absolute_path.strip_prefix(root).ok())
            .filter(|_| path != bytes_to_path(b""));
        relative_path.map(to_slash_path).ok_or_else(|| {
            let message =
                format!("\"{}\" isn't a path in the project, {}.", path.display(), self.root.display());
            Error::new(ErrorCode::Usage, message, Hint::UseRelativePaths)
        })
    }

    /// `to_repo_path` for a `path` in `tree`. Where the file system ignores case or Unicode form, the
    /// result has the checkpoint's spelling first, then the one on disk if that exists and differs.
    pub fn resolve_in_tree(&self, path: &Path, tree: Oid) -> Result<Vec<BString>> {
        let (disk_path, objects) = (self.to_repo_path(path)?, self.resolve_store()?.open_objects());
        if !matches!(objects.lookup_path(tree, &disk_path), Ok(None)) {
            // A tree from a case-sensitive file system may have both spellings.
            let typed_path = self.to_relative_path(path)?;
            let has_typed_path = matches!(objects.lookup_path(tree, &typed_path), Ok(Some(_)));
            return Ok(vec![if has_typed_path { typed_path } else { disk_path }]);
        }
        let matcher = SpellingMatcher::new(&self.root, &disk_path);
        let mut paths = matcher.map_or(Ok(Vec::new()), |matcher| matcher.find_spellings(&objects, tree))?;
        if paths.is_empty() || is_path_listed(&self.root, &disk_path) {
            paths.push(disk_path);
        }
        Ok(paths)
    }

    fn to_repo_paths(&self, paths: &[PathBuf]) -> Result<Vec<BString>> {
        paths.iter().map(|path| self.to_repo_path(path)).collect()
    }
}
