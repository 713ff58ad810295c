//! Warnings about paths that are preserved for a tool call. They are absolute.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExternalWarning {
    NotPreserved {
        path: String,
        cause: String,
    },
    /// The turn `short_id` deleted `path`, and `other_count` other files or directories.
    Deleted {
        path: String,
        other_count: usize,
        short_id: String,
    },
    /// A deletion has freed no disk space.
    LargeCapture {
        bytes: u64,
    },
}

/// Why a restore doesn't bring back a preserved path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExternalCause {
    /// `--external` with the checkpoint `short_id` would.
    NotRequested {
        is_deleted: bool,
        /// Set for a directory.
        file_count: Option<u32>,
        is_revert: bool,
        short_id: String,
        /// The path, quoted for a shell, if the request names paths.
        path_argument: Option<String>,
        /// It was created after the checkpoint.
        is_new: bool,
    },
    ContentMissing,
    /// The user named it, and none of the selected tool calls preserved it.
    NotDestroyed,
    /// A revert would discard a later change.
    ChangedSince {
        short_id: String,
    },
    /// It is now of another kind, or has a symlink among its ancestors.
    Replaced,
    /// It has a SQLite journal that doesn't belong to the preserved version.
    DatabaseInUse,
    WriteFailed {
        message: String,
    },
    /// An undo keeps what the restore has recreated.
    Recreated,
}
