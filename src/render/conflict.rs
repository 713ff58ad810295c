//! The conflicting hunks of a revert.

use super::{RenderOptions, TextStyle, escape_lines, escape_text};
use crate::base::revert_conflict::ConflictHunk;

pub(super) fn format_conflict_hunk(hunk: &ConflictHunk, options: &RenderOptions) -> String {
    let format_marker = |marker| format!("  {}\n", options.apply_style(TextStyle::Dim, marker));
    let format_side = |lines: &[String], style| -> String {
        lines.iter().map(|line| format!("  {}\n", options.apply_style(style, escape_lines(line)))).collect()
    };
    [
        options.apply_style(TextStyle::Bold, format!("{}:{}", escape_text(&hunk.path), hunk.line)) + "\n",
        format_marker("<<<<<<< current"),
        format_side(&hunk.current, TextStyle::Removed),
        format_marker("======="),
        format_side(&hunk.reverted, TextStyle::Added),
        format_marker(">>>>>>> reverted"),
    ]
    .concat()
}
