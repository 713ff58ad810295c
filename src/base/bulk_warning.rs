//! Warnings about bulk data.

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BulkWarning {
    /// `first_path` ends in a slash if it is a directory.
    OverLimit {
        first_path: String,
        other_count: usize,
    },
    Unreadable {
        first_path: String,
    },
    ChangedBeforeStored {
        first_path: String,
    },
    CaptureFailed {
        cause: String,
    },
}
