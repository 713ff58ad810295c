//! The error for a named path that a request can't find.

use bstr::BString;

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::{Hint, LastVersion};
use crate::model::repo_path;
use crate::plan::PlanContext;
use crate::platform::quote_shell_argument;
use crate::store::ignore_corruption;

impl PlanContext<'_> {
    /// Says when `path` last existed, or suggests similar paths.
    pub(super) fn create_missing_path_error(&self, path: &BString) -> Result<Error> {
        let message = format!(
            "{} is neither in that checkpoint nor in the project.",
            repo_path::to_display_string(path)
        );
        let intervals = self.history.list_intervals(0, self.current.tree);
        let hint = match ignore_corruption(self.find_previous_version(&intervals, path))?.flatten() {
            Some(checkpoint) => Hint::RestoreLastVersion(Box::new(LastVersion {
                checkpoint: self.history.format_name(checkpoint),
                is_before: self.is_before_action(checkpoint),
                path_argument: self.format_path_argument(path),
            })),
            None => self.suggest_similar_paths(path)?,
        };
        Ok(Error::new(ErrorCode::NotFound, message, hint))
    }

    pub(super) fn suggest_similar_paths(&self, path: &[u8]) -> Result<Hint> {
        let similar_paths = self.history.find_similar_paths(self.current.objects, self.current.tree, path);
        let paths: Vec<_> = ignore_corruption(similar_paths)?
            .iter()
            .flatten()
            .map(|path| self.format_path_argument(path))
            .collect();
        Ok(if paths.is_empty() { Hint::UseLiteralPaths } else { Hint::UseSimilarPath { paths } })
    }

    /// `path` relative to the working directory, quoted for a shell.
    pub(super) fn format_path_argument(&self, path: &[u8]) -> String {
        let common_count = repo_path::iter_components(path)
            .zip(repo_path::iter_components(self.cwd))
            .take_while(|(left, right)| left == right)
            .count();
        let parent_components = repo_path::iter_components(self.cwd).skip(common_count).map(|_| &b".."[..]);
        let relative_path =
            bstr::join("/", parent_components.chain(repo_path::iter_components(path).skip(common_count)));
        quote_shell_argument(if relative_path.is_empty() { b"." } else { &relative_path })
    }
}
