//! Describes the commits that HEAD moved between.

use std::path::Path;

use super::Repository;

/// A missing repository or commit isn't an error: it has no description.
pub struct CommitReader(Option<Repository>);

pub struct CommitDescription {
    pub subject: String,
    /// The number of commits since the earlier one; 0 if it isn't a descendant of that.
    pub new_commit_count: usize,
}

impl CommitReader {
    pub fn open(work_tree: &Path) -> CommitReader {
        CommitReader(Repository::open(work_tree).ok())
    }

    /// `earlier_id` is `None` on a branch that had no commit.
    pub fn describe_commit(&self, id: &str, earlier_id: Option<&str>) -> Option<CommitDescription> {
        let git = &self.0.as_ref()?.git;
        let find_commit = |id: &str| git.find_commit_by_prefix(id).ok();
        let commit = find_commit(id)?;
        let count_commits =
            |earlier_id| match git.graph_ahead_behind(commit.id(), find_commit(earlier_id)?.id()) {
                Ok((ahead_count, 0)) => Some(ahead_count),
                _ => None,
            };
        Some(CommitDescription {
            subject: String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into_owned(),
            new_commit_count: earlier_id.map_or(Some(1), count_commits).unwrap_or(0),
        })
    }
}
