//! Finds and validates a project's root directory.

use std::path::{Component, Path, PathBuf};
use std::{env, io};

use crate::base::error::{Error, ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::hint::Hint;
use crate::git::repository::discover::{SearchCeiling, is_work_tree};
use crate::model::repo_path::is_vcs_directory_name;
use crate::platform::{ENVIRONMENT_PATHS, canonicalize_path};

/// Like `canonicalize`, but trailing components of `path` may be missing: a deleted project has a history.
pub fn resolve_real_path(path: &Path) -> Result<PathBuf> {
    if let Some(resolved) = ignore_not_found(canonicalize_path(path)).with_io_context("open", path)? {
        return Ok(resolved);
    }
    if path.is_relative() {
        let path = get_current_directory().with_io_context("find", "the current directory")?.join(path);
        // On Windows, `D:name` is still relative: to the current directory of that drive.
        return resolve_real_path(&std::path::absolute(&path).with_io_context("find", &path)?);
    }
    if path.parent().is_none() {
        // A drive that doesn't exist.
        return Ok(path.into());
    }
    let mut components = path.components();
    match (components.next_back(), resolve_real_path(components.as_path())) {
        (Some(Component::ParentDir), Ok(parent)) => Ok(parent.parent().unwrap_or(&parent).into()),
        (name, parent) => Ok(parent?.join(name.unwrap_or(Component::CurDir))),
    }
}

/// Falls back to `PWD` if an agent or a restore has deleted or replaced the current directory.
fn get_current_directory() -> io::Result<PathBuf> {
    env::current_dir().or_else(|error| {
        let shell_directory = ENVIRONMENT_PATHS.working_directory.clone().filter(|path| path.is_absolute());
        shell_directory.filter(|_| error.kind() == io::ErrorKind::NotFound).ok_or(error)
    })
}

pub struct RootResolver {
    ceiling: SearchCeiling,
}

impl RootResolver {
    pub fn new(user_home: Option<&Path>) -> RootResolver {
        RootResolver { ceiling: SearchCeiling::new(user_home) }
    }

    /// The Git work tree that contains `directory`. The search stops below the user's home directory.
    pub fn find_work_tree<'a>(&self, directory: &'a Path) -> Option<&'a Path> {
        self.ceiling.find_work_tree(directory)
    }

    /// The Git work tree that contains `directory`, else `directory`.
    pub fn find_workspace_root<'a>(&self, directory: &'a Path) -> &'a Path {
        self.find_work_tree(directory).unwrap_or(directory)
    }

    /// The nearest ancestor of `directory` that has a store or is a work tree, else `directory`.
    pub fn find_nearest_root<'a>(
        &self,
        directory: &'a Path,
        has_store: impl Fn(&Path) -> Result<bool>,
    ) -> Result<&'a Path> {
        for ancestor in self.ceiling.iter_ancestors(directory) {
            if has_store(ancestor)? || is_work_tree(ancestor) {
                return Ok(ancestor);
            }
        }
        Ok(directory)
    }

    pub fn validate_root(&self, root: &Path, rewind_home: &Path) -> Result<()> {
        let reason = if self.ceiling.is_home(root) {
            "it is your home directory, and saving all of that would fill the disk"
        } else if self.ceiling.is_home_or_ancestor(root) {
            "it contains far more than one project, and saving all of that would fill the disk"
        } else if root.starts_with(rewind_home) {
            "it is rewind's own data"
        } else if root.iter().any(|name| is_vcs_directory_name(name.as_encoded_bytes())) {
            "it is a repository's own data"
        } else {
            return Ok(());
        };
        let message = format!("{} can't be a project: {reason}.", root.display());
        Err(Error::new(ErrorCode::RootRefused, message, Hint::UseProjectDirectory))
    }
}
