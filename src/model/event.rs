//! A host-independent agent event.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::shell_command::ShellCommand;

/// The host of `rewind run`, which records even when hooks are disabled.
pub const RUN_HOST: &str = "run";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    /// Stores the files and fills the stat cache, but adds no record.
    SessionStart,
    Prompt,
    /// `rewind run`: opens a turn and its one command. `TurnEnd` closes both.
    Run,
    ToolStart,
    ToolEnd,
    TurnEnd,
    /// Ends the turn, but a command may still be writing.
    Interrupt,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub kind: EventKind,
    pub host: String,
    pub session: String,
    /// The host's id for the turn. A prompt that repeats the open turn's id joins that turn.
    pub turn: Option<String>,
    /// A subagent's event, or a prompt that the host generated. It belongs to the session's latest turn.
    pub is_subagent: bool,
    /// The prompt, or a tool's command line.
    pub text: Option<String>,
    pub tool: Option<String>,
    /// Pairs a tool's end with its start; without it they pair by `tool`, oldest first.
    pub tool_call_id: Option<String>,
    /// The files that an edit tool names, absolute or relative to the directory the project was opened in.
    /// Empty for a tool that may write anywhere.
    pub paths: Vec<PathBuf>,
    /// Set for the start and the end of a tool that runs a shell command.
    pub command: Option<ShellCommand>,
}

impl Event {
    pub fn new(kind: EventKind, host: impl Into<String>, session: impl Into<String>) -> Self {
        Event {
            kind,
            host: host.into(),
            session: session.into(),
            turn: None,
            is_subagent: false,
            text: None,
            tool: None,
            tool_call_id: None,
            paths: Vec::new(),
            command: None,
        }
    }
}
