//! The response to a chat command.

use std::fmt;

pub struct ChatResponse {
    /// Complete lines, colored if `Chat::color` is set. May be empty.
    pub text: String,
    /// One unstyled, non-empty line with the result or the next step.
    pub closing: String,
}

impl ChatResponse {
    /// The response to a command that changed no file.
    pub(super) fn from_text(text: String) -> ChatResponse {
        ChatResponse { text, closing: "No file was changed.".into() }
    }
}

impl fmt::Display for ChatResponse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.text.trim_end() {
            "" => formatter.write_str(&self.closing),
            text => write!(formatter, "{text}\n\n{}", self.closing),
        }
    }
}
