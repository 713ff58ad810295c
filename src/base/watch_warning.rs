//! Warnings about the watcher.

/// How long a miss disables the watcher.
pub const MISS_RETRY_DELAY_HOURS: u64 = 24;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchWarning {
    MissedChange { path: String },
    LimitReached,
    UnsupportedFileSystem,
    Failed { cause: String },
}
