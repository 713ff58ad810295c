//! What the rows of `list` changed, and the rows that aren't checkpoints.

use serde::{Deserialize, Serialize};

use super::change::Author;

declare_enums! {
    /// `changes` were made outside any turn, `commit` is any move of Git's HEAD, and `restore` includes
    /// reverts, undos and redos.
    pub enum HistoryEventKind { Changes, Commit, Restore }
}

declare_structs! {
    /// File counts. Directories are counted only if no file changed.
    #[derive(Default)]
    pub struct ChangeTotals {
        pub edited: u32,
        pub added: u32,
        pub deleted: u32,
        pub renamed: u32,
        /// Files outside the project that were overwritten or deleted.
        pub external: u32,
        /// How many of `external` were deleted.
        pub external_deleted: u32,
        /// At most 3 of the paths, in the order of the counts. Those that a search matched are preferred.
        pub paths: Vec<String>,
    }

    /// A row of `list` that takes no number.
    pub struct HistoryEvent {
        pub kind: HistoryEventKind,
        /// The checkpoint before it.
        pub id: String,
        /// The checkpoint after it; absent if there is none yet.
        pub end_id: Option<String>,
        pub label: String,
        /// Absent for a commit.
        pub author: Option<Author>,
        /// When it was first recorded: RFC 3339, in UTC.
        pub time: String,
        pub epoch_ms: i64,
        pub own_changes: Option<ChangeTotals>,
        /// The number of rows in `checkpoints` that are newer.
        pub position: u32,
    }
}

impl ChangeTotals {
    pub fn count_paths(&self) -> usize {
        (self.edited + self.added + self.deleted + self.renamed) as usize
    }
}
