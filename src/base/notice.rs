//! What a hook reports to the user, once per session.

use super::deletion_notice::DeletionNotice;
use super::error::Error;
use super::warning::Warning;

#[derive(Clone, Debug)]
pub enum Notice {
    Warning(Warning),
    UnprotectedTurn(Error),
    Deletions(DeletionNotice),
    /// An edit tool names `path`, which is outside `root`.
    ExternalPath {
        path: String,
        root: String,
    },
    /// The user went back in the conversation, and `command` reverts what the dropped turns left in the files.
    TurnsDropped {
        turn_count: usize,
        first_path: String,
        other_count: usize,
        command: String,
    },
    /// The text of earlier notices, which the host couldn't show then.
    Deferred(String),
    /// The session has moved to the project at `root`.
    ProjectChanged {
        root: String,
    },
}

impl Notice {
    /// A session receives only the first notice with each key. A key doesn't depend on message text.
    pub fn get_key(&self) -> String {
        match self {
            Notice::Warning(warning) => format!("warning {warning:?}"),
            Notice::UnprotectedTurn(error) => format!("unprotected-turn {}", error.code),
            Notice::ExternalPath { .. } => "external-path".into(),
            Notice::Deletions(notice) => format!("deletions {}", notice.short_id),
            Notice::TurnsDropped { command, .. } => format!("turns-dropped {command}"),
            Notice::Deferred(text) => format!("deferred {text}"),
            Notice::ProjectChanged { root } => format!("project-changed {root}"),
        }
    }
}
