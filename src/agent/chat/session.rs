//! A chat's project, turn numbers and render options.

use std::path::Path;

use super::turn_numbers::TurnNumbers;
use crate::api::{Checkpoint, ConversationFork};
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::project::{Project, ProjectOptions, ProjectReader, SelectedPrompt};
use crate::render::RenderOptions;
use crate::store::session_state::SessionState;

const MAX_DIFF_LINES: usize = 120;
const MAX_COLUMNS: usize = 100;

/// One session's chat.
pub struct Chat<'a> {
    /// The directory that the host was started in.
    pub directory: &'a Path,
    pub options: &'a ProjectOptions,
    pub host: &'a str,
    pub session: &'a str,
    /// The command prefix in this host, such as `$rewind`.
    pub command: &'a str,
    pub color: bool,
    /// Whether the host passes the paths of a restore to the model.
    pub informs_model: bool,
    /// This function and the following ones are injected, because this layer can't import `hosts`.
    pub list_installed_hosts: fn(&ProjectOptions) -> Vec<String>,
    pub check_fork_support: fn(&SelectedPrompt) -> Result<()>,
    pub fork_conversation: fn(&Project, &SelectedPrompt) -> Result<ConversationFork>,
}

impl Chat<'_> {
    /// The selector for `--session`. The default includes the host, as another host may use the same id.
    pub(super) fn select_session(&self, selector: Option<String>) -> String {
        selector.unwrap_or_else(|| format!("{}:{}", self.host, self.session))
    }

    pub(super) fn resolve_selector(&self, reader: &ProjectReader, selector: &str) -> Result<String> {
        self.read_turn_numbers()?.resolve_selector(reader, selector)
    }

    pub(super) fn read_turn_numbers(&self) -> Result<TurnNumbers> {
        Ok(TurnNumbers::from_session(&self.open_session_state()?))
    }

    /// Call it for every response that lists turns, so that later commands use the numbers that it shows.
    pub(super) fn store_turn_numbers(&self, turns: &[Checkpoint]) -> Result<()> {
        self.open_session_state().map(|state| TurnNumbers::from_checkpoints(turns).store_in_session(&state))
    }

    pub(super) fn open_project(&self) -> Result<Project> {
        Project::open_session(self.directory, self.options, self.host, self.session)
    }

    pub(super) fn open_reader(&self, operation: &OperationContext) -> Result<ProjectReader> {
        self.open_project()?.open_reader(operation)
    }

    pub(super) fn open_session_state(&self) -> Result<SessionState> {
        Ok(SessionState::new(&self.options.resolve_home()?, self.host, self.session))
    }

    pub(super) fn get_render_options(&self) -> RenderOptions {
        RenderOptions {
            color: self.color,
            command_prefix: self.command.into(),
            width: Some(MAX_COLUMNS),
            max_diff_lines: Some(MAX_DIFF_LINES),
            ..RenderOptions::default()
        }
    }
}
