//! Reports of `status`, `install` and the hosts' diagnosis.

use serde::Serialize;

use super::change::ChangeKind;
use super::history::SkippedPath;
use super::watcher::WatcherState;
use crate::base::hint::Hint;
use crate::base::warning::Warning;

declare_structs! {
    pub struct Failure {
        pub time: String,
        pub epoch_ms: i64,
        pub message: String,
    }

    pub struct Status {
        pub root: String,
        /// Where the store is, or will be.
        pub store: String,
        pub exists: bool,
        pub enabled: bool,
        pub bytes: i64,
        /// Prompts, runs and manual saves.
        pub checkpoints: u32,
        /// How many files are covered now.
        pub files: u32,
        /// The size of the bulk data and Git objects that are covered and not stored yet.
        pub pending_bytes: i64,
        /// The hosts whose settings register rewind's hooks or plugin, such as `codex`, and a custom host that has run.
        pub installed_hosts: Vec<String>,
        pub last_hook: Option<HookRun>,
        pub watcher: WatcherState,
        pub skipped: Vec<SkippedPath>,
        /// Newest first.
        pub failures: Vec<Failure>,
        pub can_undo: bool,
        pub can_redo: bool,
        pub warnings: Vec<Warning>,
    }

    pub struct HookRun {
        pub host: String,
        pub time: String,
        pub epoch_ms: i64,
    }
}

/// What `install` or `uninstall` did, or with `dry_run` would do.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Setup {
    pub dry_run: bool,
    pub hosts: Vec<HostSetup>,
    /// One error for each host that failed.
    #[serde(skip)]
    pub failures: Vec<crate::base::error::Error>,
}

#[derive(Debug, Serialize)]
pub struct HostSetup {
    pub host: &'static str,
    /// Such as "Claude Code".
    pub title: &'static str,
    /// Empty if the settings were already up to date.
    pub changes: Vec<FileChange>,
    /// What the user should know or do next, as sentences.
    pub notes: Vec<SetupNote>,
}

#[derive(Debug, Serialize)]
pub struct FileChange {
    pub path: String,
    pub effect: ChangeKind,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub host: &'static str,
    pub title: &'static str,
    pub installed: bool,
    pub last_run: Option<HookRun>,
    /// Empty if no problem was found.
    pub problems: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
    pub hint: Hint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    Disabled,
    Executable,
    Misconfigured,
    Missing,
    Modified,
    NeverRan,
    Outdated,
    Unreadable,
    Untrusted,
}

#[derive(Debug)]
pub enum SetupNote {
    NextStep(Hint),
    Obstacle(Finding),
    RestartHost {
        host_title: &'static str,
    },
    /// `uninstall` keeps a symlink that another plugin entry still uses.
    SharedLinkKept {
        path: String,
    },
    /// The hooks' executable was the newer build `version`, copied from `source`.
    ExecutableDowngraded {
        version: String,
        source: String,
    },
    /// A third party's skill at `path` has the name of the chat `command`.
    SkillConflict {
        path: String,
        command: String,
    },
}
