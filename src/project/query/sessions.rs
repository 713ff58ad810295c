//! The queries `sessions` and `show --session`.

use std::path::PathBuf;

use super::ProjectReader;
use super::compare::Comparison;
use super::search::ListQuery;
use crate::api::{Checkpoint, SessionSummary};
use crate::base::error::Result;

pub struct SessionDetails {
    /// Newest first, with their own changes.
    pub turns: Vec<Checkpoint>,
    pub comparison: Comparison,
}

impl ProjectReader {
    /// The most recently active session first. It doesn't scan.
    pub fn list_sessions(&self) -> Vec<SessionSummary> {
        self.history.list_sessions()
    }

    /// What `session` did within `paths`, unless that is empty.
    pub fn show_session(&self, session: &str, paths: &[PathBuf]) -> Result<SessionDetails> {
        let comparison = self.compare_session(session, paths)?;
        let query =
            ListQuery { session: Some(session.into()), paths: paths.to_vec(), ..ListQuery::default() };
        Ok(SessionDetails { turns: self.list_history(&query)?.checkpoints, comparison })
    }

    /// The number of `History::find_last_changing_turn`. It doesn't scan.
    pub fn find_last_changing_turn(&self) -> Option<u32> {
        self.history.find_last_changing_turn().map(|turn| self.history.get_turn_number(turn))
    }
}
