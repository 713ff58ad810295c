//! The text that a model receives in place of a denied command's output.

use super::Message;
use crate::base::denial::{Denial, DenialCause};

impl Message for Denial {
    fn format_message(&self, _prefix: &str) -> String {
        let consequence = match &self.cause {
            DenialCause::UserHome => "and with it the user's home directory. That couldn't be undone.".into(),
            DenialCause::DriveRoot => "which is an entire drive. That couldn't be undone.".into(),
            DenialCause::RewindHome => "and with it rewind's checkpoints. That couldn't be undone.".into(),
            DenialCause::NotPreserved { cause } => {
                format!("which is outside the project and couldn't be saved first. {cause}")
            }
        };
        let variable_note = (self.unset_variable.as_ref())
            .map(|name| format!(" The variable {name} isn't set, so it expands to nothing."));
        format!(
            "rewind denied this command, and no part of it ran: it would recursively delete {}, {consequence}{} \
             If the path is a mistake, correct it. If it is intended, ask the user to run the command; \
             don't delete the path another way.",
            self.path,
            variable_note.unwrap_or_default()
        )
    }
}
