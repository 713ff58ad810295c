//! The settings that a front end passes to every renderer.

use super::messages::TERMINAL_PREFIX;
use super::{Message, TextStyle, escape_text};

/// The default has no colour and no limits, and hides sensitive contents.
#[derive(Clone, Debug)]
pub struct RenderOptions {
    pub color: bool,
    /// Lists are truncated to this many columns. Diffs never are.
    pub width: Option<usize>,
    /// Whether to show the contents of sensitive files.
    pub show_ignored: bool,
    /// The approximate number of lines after which a diff is truncated. `Some(0)` omits the diff.
    pub max_diff_lines: Option<usize>,
    /// The command prefix in hints: `rewind`, `$rewind` or `/rewind`.
    pub command_prefix: String,
    /// How the user selects a restore that keeps their own changes: a flag or a key sequence.
    pub keep_mine_action: &'static str,
    /// The reference time for ages, in milliseconds since the epoch.
    pub now_ms: i64,
}

impl Default for RenderOptions {
    fn default() -> Self {
        RenderOptions {
            color: false,
            width: None,
            show_ignored: false,
            max_diff_lines: None,
            command_prefix: TERMINAL_PREFIX.into(),
            keep_mine_action: "--keep-mine",
            now_ms: jiff::Timestamp::now().as_millisecond(),
        }
    }
}

impl RenderOptions {
    /// Styles `text` if `color` is set. `text` must be escaped and have no newline.
    pub fn apply_style(&self, style: TextStyle, text: impl AsRef<str>) -> String {
        match text.as_ref() {
            text if self.color && !text.is_empty() => style.apply_to(text),
            text => text.into(),
        }
    }

    /// The escaped text of `message`, with `command` as its command prefix.
    pub(super) fn format_message(&self, message: &impl Message) -> String {
        escape_text(message.format_message(&self.command_prefix))
    }

    /// Escapes `text`, a suggested next step, and formats it as a dimmed line.
    pub fn format_tip(&self, text: &str) -> String {
        self.apply_style(TextStyle::Dim, escape_text(text)) + "\n"
    }
}
