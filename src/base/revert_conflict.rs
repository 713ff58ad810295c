//! The details of a revert that failed with conflicts.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RevertConflicts {
    /// The request's arguments up to its paths, quoted for a shell: `revert 1f3a9c2e --include-unsure`.
    pub request_arguments: String,
    /// The named paths, quoted for a shell, and relative to the working directory.
    pub path_arguments: Vec<String>,
    pub has_conflict_free_paths: bool,
    pub has_text_conflicts: bool,
    /// Whether turns made every later change. Only those can be reverted.
    pub is_changed_only_by_turns: bool,
    /// Sensitive files have none.
    pub hunks: Vec<ConflictHunk>,
}

/// The first conflict in one file. Each side is truncated.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ConflictHunk {
    pub path: String,
    /// 1-based, in the file that `--merge` would write.
    pub line: usize,
    pub current: Vec<String>,
    pub reverted: Vec<String>,
}
