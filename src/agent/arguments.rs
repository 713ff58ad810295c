//! Arguments that the command line, chat commands, tools and the API have in common.

use std::path::PathBuf;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::selector::NumericSelector;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::history::MIN_ID_PREFIX_LENGTH;
use crate::plan::{ConflictStrategy, Request};

/// Selects the changes of a restore by their author. The default selects all.
#[derive(clap::Args, Clone, Copy, Default)]
pub struct AuthorFilter {
    /// Include only the changes that agents made
    #[arg(long)]
    pub keep_mine: bool,
    /// With --keep-mine, also include changes whose author is unknown
    #[arg(long, requires = "keep_mine")]
    pub include_unsure: bool,
}

impl AuthorFilter {
    pub fn build_restore_request(self, selector: String, paths: Vec<PathBuf>) -> Request {
        let AuthorFilter { keep_mine, include_unsure } = self;
        Request::Restore {
            selector,
            paths,
            keep_mine,
            include_unsure,
            include_git: false,
            include_external: false,
            only_deleted: false,
            conflict_strategy: ConflictStrategy::Abort,
        }
    }
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct ConflictOptions {
    /// Write conflict markers where a later change conflicts
    #[arg(long)]
    pub merge: bool,
    /// Revert only the files that have no conflict
    #[arg(long, conflicts_with = "merge")]
    pub skip_conflicts: bool,
}

impl ConflictOptions {
    pub fn to_strategy(self) -> Result<ConflictStrategy> {
        match (self.merge, self.skip_conflicts) {
            (false, false) => Ok(ConflictStrategy::Abort),
            (true, false) => Ok(ConflictStrategy::Merge),
            (false, true) => Ok(ConflictStrategy::Skip),
            (true, true) => {
                let message = "The options merge and skipConflicts can't be combined.";
                Err(Error::new(ErrorCode::Usage, message, Hint::NothingChanged))
            }
        }
    }
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct RestoreOptions {
    #[command(flatten)]
    pub author_filter: AuthorFilter,
    #[command(flatten)]
    pub conflict_options: ConflictOptions,
    /// Only bring back what is missing
    #[arg(long, conflicts_with = "keep_mine")]
    pub deleted: bool,
    /// Also set Git's refs, stash, HEAD and index as they were; newer refs stay
    #[arg(long, conflicts_with = "keep_mine")]
    pub git: bool,
    /// Also bring back what those turns destroyed outside the project
    #[arg(long)]
    pub external: bool,
}

impl RestoreOptions {
    /// Without `selector`, the request restores the previous version of `paths`, and takes no option.
    pub fn build_request(self, selector: Option<String>, paths: Vec<PathBuf>) -> Result<Request> {
        let RestoreOptions { author_filter, conflict_options, deleted, git, external } = self;
        let strategy = conflict_options.to_strategy()?;
        let has_option = author_filter.keep_mine || git || external || strategy != ConflictStrategy::Abort;
        match selector {
            Some(selector) => {
                let request =
                    author_filter.build_restore_request(selector, paths).with_conflict_strategy(strategy);
                Ok(request.with_only_deleted(deleted).with_git(git).with_external(external))
            }
            None if deleted => {
                let message = "`restore --deleted` requires a selector.";
                Err(Error::new(ErrorCode::Usage, message, Hint::ListTurnsForDeletedPath))
            }
            None if paths.is_empty() || has_option => Err(create_missing_selector_error("restore")),
            None => Ok(Request::RestorePaths { paths }),
        }
    }
}

#[derive(clap::Args, Clone, Copy, Default)]
pub struct RevertOptions {
    /// Also revert changes whose author is unknown
    #[arg(long)]
    pub include_unsure: bool,
    #[command(flatten)]
    pub conflict_options: ConflictOptions,
    /// Also bring back what those turns destroyed outside the project
    #[arg(long)]
    pub external: bool,
}

impl RevertOptions {
    pub fn build_request(self, selectors: Vec<String>, paths: Vec<PathBuf>) -> Result<Request> {
        if selectors.is_empty() {
            return Err(create_missing_selector_error("revert"));
        }
        let RevertOptions { include_unsure, conflict_options, external: include_external } = self;
        Ok(Request::Revert {
            selectors,
            paths,
            include_unsure,
            include_external,
            conflict_strategy: conflict_options.to_strategy()?,
        })
    }

    pub fn build_session_request(self, session: String, paths: Vec<PathBuf>) -> Result<Request> {
        let RevertOptions { include_unsure, conflict_options, external: include_external } = self;
        Ok(Request::RevertSession {
            session,
            paths,
            include_unsure,
            include_external,
            conflict_strategy: conflict_options.to_strategy()?,
        })
    }
}

fn create_missing_selector_error(subcommand: &str) -> Error {
    let hint = Hint::AddSelector { subcommand: subcommand.into() };
    Error::new(ErrorCode::Usage, format!("`{subcommand}` requires a selector."), hint)
}

/// Splits the `arguments` before `--` into selectors and paths. After the first, a selector is a number or an id.
pub fn split_selectors(mut arguments: Vec<PathBuf>) -> (Vec<String>, Vec<PathBuf>) {
    let is_selector = |argument: &&PathBuf| {
        let text = argument.to_string_lossy();
        // A short word of the letters a to f, such as "facade", is a path.
        let min_length = if text.contains(|character: char| character.is_ascii_digit()) {
            MIN_ID_PREFIX_LENGTH
        } else {
            8
        };
        NumericSelector::parse(&text).is_some()
            || text.len() >= min_length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let selector_count = arguments.len().min(1) + arguments.iter().skip(1).take_while(is_selector).count();
    let paths = arguments.split_off(selector_count);
    (arguments.iter().map(|selector| selector.to_string_lossy().into_owned()).collect(), paths)
}

/// An absent `paths` selects every path, so a list that the caller's filter has emptied must be rejected.
pub fn deserialize_nonempty_paths<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Vec<PathBuf>, D::Error> {
    let paths = Vec::<PathBuf>::deserialize(deserializer)?;
    if paths.is_empty() || paths.iter().any(|path| path.as_os_str().is_empty()) {
        return Err(D::Error::custom("`paths` is empty or has an empty entry; omit it to select all paths"));
    }
    Ok(paths)
}
