//! Lists the paths that were preserved for a tool call. Their contents are never shown.

use std::path::Path;

use super::text::{MAX_LISTED_ITEMS, format_count, format_truncated_list};
use super::{RenderOptions, TextStyle, escape_text};
use crate::api::{ChangeKind, ExternalChange};

fn format_change(change: &ExternalChange) -> String {
    let verb = match change.effect {
        ChangeKind::Add => "recreated",
        ChangeKind::Change => "overwritten",
        ChangeKind::Delete => "deleted",
    };
    let (suffix, count) = match change.is_directory {
        true => ("/", format!(" ({})", format_count(change.files as usize, "file"))),
        false => ("", String::new()),
    };
    let note = if change.saved { "" } else { "; not saved completely" };
    format!("{}{suffix}: {verb}{count}{note}", escape_text(&change.path))
}

/// A section for the `changes` outside the project, and one for those inside. Empty if there are none.
pub fn format_external_changes(changes: &[ExternalChange], options: &RenderOptions) -> String {
    let (outside, inside): (Vec<_>, Vec<_>) =
        changes.iter().partition(|change| Path::new(&change.path).is_absolute());
    let sections =
        [("Outside the project:", outside), ("Not in a checkpoint, and saved before the tool ran:", inside)];
    let format_section = |(heading, changes): &(&str, Vec<&ExternalChange>)| {
        options.apply_style(TextStyle::Bold, heading)
            + "\n"
            + &format_truncated_list(changes, MAX_LISTED_ITEMS, |change| format_change(change))
    };
    sections.iter().filter(|(_, changes)| !changes.is_empty()).map(format_section).collect()
}
