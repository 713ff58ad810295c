//! The arguments and steps of `list` and `diff` that the command line and chat commands have in common.

use std::path::PathBuf;

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::project::{Comparison, ListQuery, ProjectReader};

#[derive(clap::Args, Clone, Default)]
pub struct SearchArguments {
    /// List the deleted paths that can be restored, instead of turns
    #[arg(long, conflicts_with = "all")]
    pub deleted: bool,
    /// Only turns whose prompt or changed paths contain TEXT, ignoring case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub grep: Option<String>,
    /// Only turns that added or removed TEXT in a file
    #[arg(short = 'S', value_name = "TEXT", allow_hyphen_values = true)]
    pub content: Option<String>,
    /// Only turns since WHEN: 2h, 3d, today, yesterday or 2026-01-31
    #[arg(long, value_name = "WHEN")]
    pub since: Option<String>,
}

impl SearchArguments {
    /// Adds these filters to `query`.
    pub fn build_query(&self, query: ListQuery) -> ListQuery {
        let SearchArguments { grep, content, since, .. } = self.clone();
        ListQuery { grep, content, since, ..query }
    }
}

/// The comparison for `diff A..B`, or `None` if `selector` isn't a range. `map_selector` converts each end.
pub fn compare_range(
    reader: &ProjectReader,
    selector: &str,
    paths: &[PathBuf],
    keep_mine: bool,
    map_selector: impl Fn(&str) -> Result<String>,
) -> Result<Option<Comparison>> {
    let Some((from, to)) = reader.split_range(selector) else { return Ok(None) };
    if keep_mine {
        let message = format!("--keep-mine can't be combined with the range {selector}.");
        return Err(Error::new(ErrorCode::Usage, message, Hint::DiffSession));
    }
    let to = to.map(&map_selector).transpose()?;
    reader.compare_checkpoints(&map_selector(from)?, to.as_deref(), paths).map(Some)
}

/// If `diff A B` failed with `error` because B is a selector and not a path, suggests `A..B`.
pub fn suggest_range(error: Error, reader: &ProjectReader, selector: &str, paths: &[PathBuf]) -> Error {
    match paths.first().and_then(|path| path.to_str()) {
        Some(other)
            if error.code == ErrorCode::NotFound
                && reader.is_selector(selector)
                && reader.is_selector(other) =>
        {
            let range = format!("{selector}..{other}");
            Error {
                hint: Hint::UseRange { range: shlex::try_quote(&range).unwrap_or_default().into() },
                ..error
            }
        }
        _ => error,
    }
}
