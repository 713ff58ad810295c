//! What the front ends share of `restore --conversation`. `hosts` does the forking.

use crate::api::ConversationFork;
use crate::base::error::{Error, Result};
use crate::project::SelectedPrompt;
use crate::render;
use crate::store::session_state::SessionState;

impl ConversationFork {
    pub fn format_text(&self) -> String {
        let summary = match self.session {
            Some(_) => "Forked the conversation before that prompt. To open it",
            None => "That prompt began its conversation. To start a new one",
        };
        let (directory, command) = (render::escape_text(&self.directory), render::escape_text(&self.command));
        format!("{summary}, run this in {directory}:\n  {command}\n")
    }
}

/// The fork that follows the confirmation of a pending plan. Discard it whenever that plan is discarded.
pub struct PendingForkStore {
    session_state: SessionState,
    key: String,
}

impl PendingForkStore {
    pub fn new(session_state: SessionState, plan_key: &str) -> Self {
        PendingForkStore { session_state, key: format!("fork after {plan_key}") }
    }

    pub fn store_prompt(&self, prompt: &SelectedPrompt) -> Result<()> {
        self.session_state
            .write_value(&self.key, &serde_json::to_vec(prompt).map_err(Error::from_internal_failure)?)
    }

    pub fn take_prompt(&self) -> Option<SelectedPrompt> {
        serde_json::from_slice(&self.session_state.take_value(&self.key)?).ok()
    }
}
