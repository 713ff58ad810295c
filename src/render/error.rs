//! Errors and warnings, with their `error:`, `hint:` and `warning:` labels.

use super::conflict::format_conflict_hunk;
use super::messages::format_cause;
use super::text::{MAX_LISTED_ITEMS, format_truncated_list};
use super::{Message, RenderOptions, TextStyle, escape_text};
use crate::base::error::Error;
use crate::base::hint::Hint;
use crate::base::notice::Notice;
use crate::base::warning::Warning;

/// The message, the affected paths, any conflicting hunks and the hint. A single path that the message contains isn't repeated.
pub fn format_error(error: &Error, options: &RenderOptions) -> String {
    let paths = match &error.paths[..] {
        [path] if error.message.contains(path) => &[],
        paths => paths,
    };
    let hunks: String = match &error.hint {
        Hint::ResolveConflicts(conflicts) => {
            conflicts.hunks.iter().map(|hunk| format_conflict_hunk(hunk, options)).collect()
        }
        _ => String::new(),
    };
    format!(
        "{} {}\n{}{hunks}{} {}\n",
        options.apply_style(TextStyle::Removed, "error:"),
        escape_text(format_cause(&error.message, &error.warnings, &options.command_prefix)),
        format_truncated_list(paths, MAX_LISTED_ITEMS, |path| { escape_text(path) }),
        options.apply_style(TextStyle::Accent, "hint:"),
        options.format_message(&error.hint),
    )
}

pub fn format_warnings(warnings: &[impl Message], options: &RenderOptions) -> String {
    let format_line = |warning| {
        format!(
            "{} {}\n",
            options.apply_style(TextStyle::Warning, "warning:"),
            options.format_message(warning)
        )
    };
    warnings.iter().map(format_line).collect()
}

pub fn format_notices(notices: &[Notice], options: &RenderOptions) -> String {
    let to_warning = |notice: &Notice| Warning::Stored(notice.format_text(&options.command_prefix));
    format_warnings(&notices.iter().map(to_warning).collect::<Vec<_>>(), options)
}
