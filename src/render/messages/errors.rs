//! The text and JSON of errors, and the text of hook notices.

use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Message, TERMINAL_PREFIX};
use crate::base::error::Error;
use crate::base::hint::Hint;
use crate::base::notice::Notice;
use crate::base::warning::Warning;

/// An error's `message`, followed by its `warnings`.
pub fn format_cause(message: &str, warnings: &[Warning], prefix: &str) -> String {
    warnings.iter().fold(message.into(), |text, warning| text + " " + &warning.format_message(prefix))
}

impl Message for Error {
    fn format_message(&self, prefix: &str) -> String {
        format!(
            "{} {}",
            format_cause(&self.message, &self.warnings, prefix),
            self.hint.format_message(prefix)
        )
    }
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let message = format_cause(&self.message, &self.warnings, TERMINAL_PREFIX);
        let mut json = json!({ "code": self.code.to_string(), "message": message, "hint": self.hint, "paths": self.paths });
        if let Hint::ResolveConflicts(conflicts) = &self.hint {
            json["hunks"] = json!(conflicts.hunks);
        }
        json.serialize(serializer)
    }
}

impl Message for Notice {
    fn format_message(&self, prefix: &str) -> String {
        format!("rewind: {}", self.format_text(prefix))
    }
}

impl Notice {
    /// The message without the program's name, for rewind's own output.
    pub fn format_text(&self, prefix: &str) -> String {
        match self {
            Notice::Warning(warning) => warning.format_message(prefix),
            Notice::Deletions(notice) => notice.format_message(prefix),
            Notice::UnprotectedTurn(error) => format!(
                "this turn is not protected. {} This is reported once; `{prefix} list` marks each such turn.",
                error.format_message(prefix)
            ),
            Notice::ExternalPath { path, root } => format!(
                "{path} is outside the project, {root}, and captureExternal is off, so the agent's edits there can't be undone. This \
                 is reported once, and applies to every path outside the project."
            ),
            Notice::TurnsDropped { turn_count, first_path, other_count, command } => format!(
                "the files still have the changes of {}: {}. `{command}` shows the plan to revert them.",
                crate::render::format_count(*turn_count, "dropped turn"),
                super::format_first_and_count(first_path, *other_count)
            ),
            Notice::Deferred(text) => text.clone(),
            Notice::ProjectChanged { root } => {
                format!("the project is now {root}. Run rewind there to see its turns.")
            }
        }
    }
}
