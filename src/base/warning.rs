//! Conditions that the user should know of, and that don't fail the operation.
//!
//! `render::messages` formats them. A `path` is relative to the project's root.

use super::bulk_warning::BulkWarning;
use super::checkpoint_name::CheckpointName;
use super::external_warning::ExternalWarning;
use super::git_data_warning::GitDataWarning;
use super::hint::{DiscardedWrites, Hint};
use super::skip_reason::SkipReason;
use super::storage_warning::StorageWarning;
use super::unrestored::UnrestoredCause;
use super::watch_warning::WatchWarning;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Warning {
    Coverage(CoverageWarning),
    Project(ProjectWarning),
    Plan(PlanWarning),
    Apply(ApplyWarning),
    Bisect(BisectWarning),
    Maintenance(MaintenanceWarning),
    Bulk(BulkWarning),
    Watch(WatchWarning),
    Storage(StorageWarning),
    GitData(GitDataWarning),
    External(ExternalWarning),
    /// The displayed parts of an `Error` that the operation recovered from.
    NonfatalError {
        message: String,
        warnings: Vec<Warning>,
        hint: Hint,
    },
    /// A warning that was read back from `upkeep.json`, which stores formatted text.
    Stored(String),
}

/// Paths that a checkpoint doesn't save.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CoverageWarning {
    UnreadablePaths {
        first_path: String,
        has_others: bool,
    },
    UncoveredEdit {
        path: String,
        reason: SkipReason,
        remedy: CoverageRemedy,
    },
    UnreadableGitIndex {
        work_tree: String,
    },
    /// `remedy` applies to `first_path`, which ends in a slash if it is a directory.
    CoverageLost {
        first_path: String,
        other_count: usize,
        reason: SkipReason,
        remedy: Option<CoverageRemedy>,
    },
    /// `path_argument` is `path` quoted for a shell, and relative to the working directory.
    ForgottenPathWritten {
        path: String,
        path_argument: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CoverageRemedy {
    RaiseMaxFileBytes,
    /// Lines for `.rewindignore`.
    AddPatterns(Vec<String>),
}

/// The state of a project and its history.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProjectWarning {
    RestoreInterrupted,
    RestoreRunning,
    HistoryDamaged,
    CheckpointDamaged,
    StoreSalvaged,
    HooksDisabled,
    Moved {
        root: String,
    },
    /// Hooks record in the enclosing project at `root`.
    RecordedInAncestor {
        root: String,
    },
    /// The directory has no history, and these projects below it do.
    ContainsProjects {
        paths: Vec<String>,
    },
    /// A path filter that matches nothing, now or in the history.
    UnknownPath {
        path: String,
        similar_paths: Vec<String>,
    },
    /// A save's label looks like a list number, which takes precedence as a selector.
    NumericLabel,
    /// A chat's list numbers are no longer those of its last list.
    ListNumbersShifted,
    /// `run` failed before it started the command.
    CommandNotRun,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PlanWarning {
    BranchSwitched {
        from: GitHead,
        to: GitHead,
    },
    HeadMoved {
        from: GitHead,
        to: GitHead,
    },
    RootMissing,
    RootRecreated,
    /// An undo or redo can't restore every path, so it stays on the stack.
    UndoBlocked,
    /// A blocked undo or redo of the restore `short_id` was repeated, and is removed from the stack.
    UndoSkipped {
        short_id: String,
    },
    TurnsSinceRestore,
    SessionTruncated,
    /// A revert edits a file under its later name.
    RenameFollowed {
        old_path: String,
        new_path: String,
        other_count: usize,
    },
    /// Paths that are removed as new although they are older than the target.
    MovedIntoProject {
        first_path: String,
        other_count: usize,
    },
    /// The restore changes nothing, but one to this checkpoint would.
    LastDifference {
        name: CheckpointName,
        short_id: String,
    },
    /// The confirmed plan was outdated, and a new one follows.
    Replanned,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GitHead {
    pub branch: Option<String>,
    pub commit: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplyWarning {
    RolledBack,
    /// Another process wrote these paths during the restore; the checkpoint `short_id` has its versions.
    ConcurrentWrite {
        first_path: String,
        other_count: usize,
        short_id: String,
    },
    /// Another process created `path` between two renames.
    RecreatedDuringSwap {
        path: String,
    },
    OldEntryKept {
        path: String,
        kept_path: String,
    },
    /// `kept_path` is absolute.
    OpenFileMoved {
        path: String,
        kept_path: String,
    },
    CleanupFailed {
        cause: String,
    },
    AgentsNotNotified {
        cause: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BisectWarning {
    Running,
    /// A turn starts while a bisect is running.
    TurnWillBeDiscarded,
    Unrestored {
        path: String,
        cause: UnrestoredCause,
    },
    PassedAtTurnEnd,
    /// The results of the turns from this one up to the reported one couldn't be tested.
    SkippedTurns {
        oldest_turn_number: u32,
    },
    ConcurrentTurn {
        turn_number: u32,
    },
    WritesDiscarded(DiscardedWrites),
}

/// From `gc`, `forget` and background maintenance.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MaintenanceWarning {
    SpawnFailed {
        cause: String,
    },
    /// Wraps the `NonfatalError` of a background collection.
    CollectionFailed(Box<Warning>),
    RecentTurnsRemoved,
    RecentVersionsRemoved,
    /// `root_argument` is the missing root, quoted for a shell.
    RootMissing {
        root_argument: String,
    },
    /// `forget` doesn't change the store at `store_path`, which may have the same files.
    OtherHistoryKept {
        project: OtherProject,
        store_path: String,
    },
    OtherHistoryIncluded(OtherProject),
    OtherHistoryErased(OtherProject),
    DatabaseSideFiles {
        paths: Vec<String>,
    },
    PathNeverSaved {
        path: String,
    },
}

/// A project whose history covers some of this project's paths.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OtherProject {
    /// A directory that was at this project's root earlier.
    Predecessor,
    At {
        root: String,
    },
}

macro_rules! impl_from_subject {
    ($($variant:ident($subject:ty)),*) => {$(
        impl From<$subject> for Warning {
            fn from(warning: $subject) -> Self {
                Warning::$variant(warning)
            }
        }
    )*};
}

impl_from_subject!(
    Coverage(CoverageWarning),
    Project(ProjectWarning),
    Plan(PlanWarning),
    Apply(ApplyWarning),
    Bisect(BisectWarning),
    GitData(GitDataWarning),
    Storage(StorageWarning),
    External(ExternalWarning),
    Bulk(BulkWarning),
    Maintenance(MaintenanceWarning)
);
