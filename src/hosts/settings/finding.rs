//! Constructors for the findings that all hosts share.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::json;
use crate::api::{Finding, FindingKind};
use crate::base::hint::Hint;

impl Finding {
    pub(in crate::hosts) fn new(kind: FindingKind, message: String, hint: Hint) -> Self {
        Finding { kind, message, hint }
    }

    pub(in crate::hosts) fn from_disabling_key(key: &str, path: &Path) -> Self {
        let message = format!("`{key}` in {} turns rewind's hooks off.", path.display());
        Finding::new(FindingKind::Disabled, message, Hint::RemoveSetting)
    }

    /// `paths` are settings files in order of precedence: the first that sets `disableAllHooks` applies.
    pub(in crate::hosts) fn find_disable_all_hooks(paths: impl IntoIterator<Item = PathBuf>) -> Option<Self> {
        let key = "disableAllHooks";
        let (is_disabled, path) =
            paths.into_iter().find_map(|path| Some((json::read_or_null(&path)[key].as_bool()?, path)))?;
        is_disabled.then(|| Finding::from_disabling_key(key, &path))
    }

    /// For a `key` in a system-wide file, which only an administrator can change.
    pub(in crate::hosts) fn from_disabling_policy(key: &str, path: &Path) -> Self {
        Finding { hint: Hint::AskAdministrator, ..Finding::from_disabling_key(key, path) }
    }

    pub(in crate::hosts) fn from_read_error(host_title: &str, path: &Path, error: impl Display) -> Self {
        let message = format!("{host_title} can't read {}: {error}.", path.display());
        Finding::new(FindingKind::Unreadable, message, Hint::FixSettingsToRunHooks)
    }
}
