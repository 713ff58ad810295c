//! Why a plan doesn't restore a path.

use super::external_warning::ExternalCause;
use super::skip_reason::SkipReason;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnrestoredCause {
    /// The checkpoint skipped the path.
    NeverSaved(SkipReason),
    /// The checkpoint skipped the path, and it has since changed or been deleted.
    UnsavedChange {
        reason: SkipReason,
        is_deleted: bool,
    },
    /// An edit tool wrote to a path that the checkpoint skipped.
    UnsavedEdit(SkipReason),
    /// An edit tool named a skipped path that doesn't exist now.
    MissingEditTarget(SkipReason),
    /// The path became uncovered during the turn, and differs from its version in the checkpoint `short_id`.
    CoverageLost {
        short_id: String,
    },
    NewUncoveredPath(SkipReason),
    NewRepository,
    LinkedWorktree,
    /// The current entry can't be backed up, so it can't be replaced.
    BackupImpossible(SkipReason),
    /// A directory at the path contains an entry that must be kept.
    BlockingDirectory,
    DatabaseInUse,
    DatabasePartlySaved,
    /// A revert conflicts with a later change.
    Conflict {
        has_markers: bool,
    },
    UnsureAuthor(AttributionGap),
    MountPoint,
    Immutable,
    ImmutableParent,
    ReadOnlyMount,
    ForeignOwner,
    ForeignParent,
    InUse,
    ImpossibleName,
    /// Another entry of the directory has the same name in another case.
    CaseCollision,
    /// The entry is restored under its current name, which the file system treats as equal to `stored_name`.
    SpellingKept {
        stored_name: String,
    },
    SymlinkForbidden,
    /// Bulk data or a `.git` that a revert doesn't change, and that the checkpoint `short_id` has.
    NeedsRestore {
        short_id: String,
    },
    GitLosses {
        losses: Vec<GitLoss>,
        short_id: String,
    },
    /// A linked worktree that the checkpoint doesn't cover no longer exists. It had `head` checked out.
    GitWorktreeRemoved {
        head: String,
        /// Git still lists it, so it may have been missing at the checkpoint too.
        is_registered: bool,
    },
    /// Object files that exist with the wrong content.
    GitObjectsOverwritten {
        file_count: usize,
    },
    /// An undo or redo of `--git` would discard what was done on `ref_name` since.
    GitRefChanged {
        ref_name: String,
    },
    GitObjectsUnsaved {
        missing_count: usize,
        short_id: String,
    },
    /// `.git` was a file and is now a directory, or the reverse.
    GitDirectoryReplaced,
    GitDirectoryBehindSymlink,
    GitFailure {
        message: String,
    },
    /// An undo keeps the `.git` that the restore rebuilt.
    RebuiltRepository,
    External(ExternalCause),
}

/// Git state that a checkpoint has and that the repository no longer has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GitLoss {
    /// Part of the Git directory was deleted, or all of one outside the project.
    Repository,
    Stashes {
        count: usize,
    },
    /// The ref exists, and no ref reaches the commit that it named.
    Commits {
        ref_name: String,
    },
    Branch {
        name: String,
    },
    Tag {
        name: String,
    },
    /// A version that only the index had.
    StagedFile {
        path: String,
    },
    /// A deleted branch whose commits another ref reaches.
    MergedBranch {
        name: String,
    },
}

/// Why a change can't be attributed to a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AttributionGap {
    NoToolRunning,
    NestedProject,
    MissingCheckpoint,
    UnfinishedTool,
    ConcurrentSession { turn_number: u32 },
}
