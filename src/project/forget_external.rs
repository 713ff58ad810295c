//! The paths outside the project that `forget` and `restore` accept.

use std::path::{Path, PathBuf};

use super::Project;
use super::discovery::resolve_real_path;
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::external::maintenance::contains_path;
use crate::model::repo_path::RepoPathBuf;
use crate::platform::path_to_bytes;

impl Project {
    /// `path` as a capture would list it: a symlink among its ancestors is resolved, but not `path` itself.
    fn to_capture_path(&self, path: &Path) -> Result<PathBuf> {
        let path = self.working_directory.join(path);
        match path.parent().zip(path.file_name()) {
            Some((parent, name)) => Ok(resolve_real_path(parent)?.join(name)),
            None => resolve_real_path(&path),
        }
    }

    /// Splits off the `paths` outside the project that it has preserved or forgotten, and makes those absolute.
    pub(super) fn split_external_paths(&self, paths: &[PathBuf]) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let (store, mut other_paths, mut external_paths) = (self.resolve_store()?, Vec::new(), Vec::new());
        let forgotten = store.read_metadata()?.unwrap_or_default().forgotten_external;
        for path in paths {
            let is_outside = self.to_repo_path(path).is_err() && *path != Path::new("");
            match is_outside.then(|| self.to_capture_path(path)).transpose()? {
                Some(path)
                    if forgotten.contains(&path_to_bytes(&path).into()) || contains_path(&store, &path) =>
                {
                    external_paths.push(path)
                }
                _ => other_paths.push(path.clone()),
            }
        }
        Ok((other_paths, external_paths))
    }

    /// Adds the absolute `paths` to those that are never preserved, or removes them.
    pub(super) fn set_forgotten(
        &self,
        paths: &[PathBuf],
        is_forgotten: bool,
        operation: &OperationContext,
    ) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let paths: Vec<RepoPathBuf> = paths.iter().map(|path| path_to_bytes(path).into()).collect();
        self.resolve_store()?.begin_transaction(operation)?.update_metadata(|metadata| {
            metadata.forgotten_external.retain(|path| !paths.contains(path));
            metadata.forgotten_external.extend(paths.iter().filter(|_| is_forgotten).cloned());
        })
    }
}
