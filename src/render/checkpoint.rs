//! The fields that identify a checkpoint, and the output of `save` and `export`.

use super::messages::format_first_and_count;
use super::status::format_skipped_paths;
use super::{
    RenderOptions, TextStyle, escape_text, format_count, format_time, format_warnings, truncate_to_width,
};
use crate::api::{Checkpoint, CheckpointKind, ExportResult, SaveResult};

pub(super) const SHORT_ID_LENGTH: usize = 8;
const MAX_HEADLINE_COLUMNS: usize = 200;
const MAX_HOST_COLUMNS: usize = 16;

pub fn abbreviate_id(id: &str) -> &str {
    id.get(..SHORT_ID_LENGTH).unwrap_or(id)
}

/// "3" for a turn, "3.2" for a step, "3.end" for a turn's end, or "-" for a checkpoint with no number.
pub fn format_selector(checkpoint: &Checkpoint) -> String {
    match (checkpoint.number, checkpoint.step) {
        (Some(turn), Some(step)) => format!("{turn}.{step}"),
        (Some(turn), None) if checkpoint.kind == CheckpointKind::End => format!("{turn}.end"),
        (Some(turn), None) => turn.to_string(),
        (None, _) => "-".into(),
    }
}

/// The paths of an edit, or else the first line of the label, escaped and truncated.
pub fn format_headline(checkpoint: &Checkpoint) -> String {
    if let [first_path, other_paths @ ..] = &checkpoint.paths[..] {
        let paths = format_first_and_count(&escape_text(first_path), other_paths.len());
        return truncate_to_width(&format!("Edit {paths}"), MAX_HEADLINE_COLUMNS);
    }
    match checkpoint.label.trim_start().lines().next() {
        Some(line) => {
            let line = &line[..line.floor_char_boundary(MAX_HEADLINE_COLUMNS * char::MAX_LEN_UTF8)];
            truncate_to_width(&escape_text(line.trim_end().replace('\t', " ")), MAX_HEADLINE_COLUMNS)
        }
        None if checkpoint.kind == CheckpointKind::Prompt => "(no text)".into(),
        None => "(no label)".into(),
    }
}

/// The host's name, or "save" or "rewind" for a checkpoint that no host created.
pub fn format_origin(checkpoint: &Checkpoint) -> String {
    match (&checkpoint.host, checkpoint.kind) {
        (_, CheckpointKind::Save) => "save".into(),
        (_, CheckpointKind::Restore) | (None, _) => "rewind".into(),
        (Some(host), _) => truncate_to_width(&escape_text(host), MAX_HOST_COLUMNS),
    }
}

/// The id, origin and time, as in "1f3a9c2e · codex · 5m ago".
pub(super) fn format_metadata_line(checkpoint: &Checkpoint, options: &RenderOptions) -> String {
    let id = options.apply_style(TextStyle::Id, abbreviate_id(&checkpoint.id));
    format!("{id} · {} · {}", format_origin(checkpoint), format_time(checkpoint.epoch_ms, options))
}

pub fn format_save_result(result: &SaveResult, options: &RenderOptions) -> String {
    let label = result.label.as_ref().map_or(String::new(), |label| format!(" \"{}\"", escape_text(label)));
    let id = abbreviate_id(&result.id);
    let styled_id = options.apply_style(TextStyle::Id, id);
    let file_count = format_count(result.files as usize, "file");
    format!("Saved {styled_id}{label}: {file_count} in {}.\n", escape_text(&result.root))
        + &format_skipped_paths("Not saved:", &result.skipped, options)
        + &format_warnings(&result.warnings, options)
        + &options.format_tip(&format!("`{} restore {id}` restores it.", options.command_prefix))
}

pub fn format_export_result(result: &ExportResult, options: &RenderOptions) -> String {
    let file_count = format_count(result.files as usize, "file");
    let id = options.apply_style(TextStyle::Id, abbreviate_id(&result.checkpoint.id));
    format!("Exported {file_count} from {id} to {}.\n", escape_text(&result.output_directory))
        + &format_skipped_paths("Not in the checkpoint:", &result.skipped, options)
}
