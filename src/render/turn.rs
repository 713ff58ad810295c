//! The output of `show`: a turn's label, then the diff of each step.

use std::iter::once;

use super::checkpoint::format_metadata_line;
use super::diff::format_full_diff_hint;
use super::text::{MAX_LISTED_ITEMS, format_truncated_list};
use super::{
    RenderOptions, TextStyle, abbreviate_id, escape_lines, escape_text, format_diffstat,
    format_external_changes, format_headline, format_selector, group_file_changes, iter_diff_chunks,
    truncate_to_width,
};
use crate::api::{Author, Change, CheckpointKind};
use crate::base::error::Result;
use crate::project::{StepDetails, TurnDetails};

const MAX_LABEL_LINES: usize = 20;
const MAX_LABEL_COLUMNS: usize = 2000;

/// `options.max_diff_lines` applies to all steps together.
pub fn format_turn(turn: &TurnDetails, options: &RenderOptions) -> Result<String> {
    let mut output = format_turn_header(turn, options);
    let mut step_options = options.clone();
    for (index, step) in turn.steps.iter().enumerate() {
        if index > 0 && step_options.max_diff_lines == Some(0) {
            let id = abbreviate_id(&turn.checkpoint.id);
            output += &format!("\nLater steps are omitted. In a terminal, `rewind show {id}` shows them.\n");
            break;
        }
        let text: String = iter_step_chunks(step, turn, &step_options).collect::<Result<_>>()?;
        if let Some(remaining_lines) = &mut step_options.max_diff_lines {
            *remaining_lines = remaining_lines.saturating_sub(text.lines().count());
        }
        output += &text;
    }
    Ok(output)
}

/// `format_turn` in lazily computed chunks, for `options` without `max_diff_lines`.
pub fn iter_turn_chunks<'a>(
    turn: &'a TurnDetails,
    options: &'a RenderOptions,
) -> impl Iterator<Item = Result<String>> + 'a {
    once(Ok(format_turn_header(turn, options)))
        .chain(turn.steps.iter().flat_map(|step| iter_step_chunks(step, turn, options)))
}

/// The header, then the line counts of all steps together.
pub fn format_turn_stat(turn: &TurnDetails, options: &RenderOptions) -> Result<String> {
    let (header, changes) = (format_turn_header(turn, options), turn.join_changes());
    if changes.is_empty() {
        return Ok(header);
    }
    let diffstat = format_diffstat(&changes, &turn.contents, options)?;
    Ok(format!("{header}\n{diffstat}{}", format_unsure_paths(&changes, options)))
}

fn format_turn_header(turn: &TurnDetails, options: &RenderOptions) -> String {
    let checkpoint = &turn.checkpoint;
    let selector = format_selector(checkpoint);
    let title = match checkpoint.kind {
        CheckpointKind::Prompt | CheckpointKind::Run | CheckpointKind::End => format!("Turn {selector}"),
        CheckpointKind::Save => format!("Save {selector}"),
        CheckpointKind::Step => format!("Step {selector}"),
        CheckpointKind::Restore => "Restore".into(),
    };
    let title = options.apply_style(TextStyle::Bold, title);
    let session =
        checkpoint.session.as_ref().map_or(String::new(), |id| format!(" · session {}", escape_text(id)));
    let label =
        if checkpoint.paths.is_empty() { checkpoint.label.clone() } else { format_headline(checkpoint) };
    let label_lines: Vec<_> = label.trim().lines().collect();
    let label = format_truncated_list(&label_lines, MAX_LABEL_LINES, |line| {
        truncate_to_width(&escape_lines(line), MAX_LABEL_COLUMNS)
    });
    let external_changes = match &turn.external_changes[..] {
        [] => String::new(),
        changes => format!("\n{}", format_external_changes(changes, options)),
    };
    let note = if !checkpoint.protected {
        "\nIt wasn't protected, so not all that it changed is known.\n"
    } else if external_changes.is_empty() && turn.steps.iter().all(|step| step.changes.is_empty()) {
        if turn.is_filtered { "\nIt changed none of those paths.\n" } else { "\nIt changed no files.\n" }
    } else {
        ""
    };
    format!(
        "{title}  {}{session}\n{label}{note}{external_changes}",
        format_metadata_line(checkpoint, options)
    )
}

fn iter_step_chunks<'a>(
    step: &'a StepDetails,
    turn: &'a TurnDetails,
    options: &'a RenderOptions,
) -> impl Iterator<Item = Result<String>> + 'a {
    let files = group_file_changes(&step.changes, Some(&turn.contents));
    let truncation_hint = format_full_diff_hint(&format!("show {}", abbreviate_id(&turn.checkpoint.id)));
    once(Ok(format_step_header(step, options))).chain(iter_diff_chunks(
        files,
        &turn.contents,
        options,
        truncation_hint,
    ))
}

/// The step's title, and the paths whose author is unknown.
fn format_step_header(step: &StepDetails, options: &RenderOptions) -> String {
    let title = match &step.step {
        Some(checkpoint) => format!("Step {}  {}", format_selector(checkpoint), format_headline(checkpoint)),
        None if step.changes.iter().any(|change| has_author(change, Author::Command)) => {
            "In large ignored directories".into()
        }
        None => "While no tool ran".into(),
    };
    let title =
        options.apply_style(TextStyle::Id, truncate_to_width(&title, options.width.unwrap_or(usize::MAX)));
    format!("\n{title}\n{}", format_unsure_paths(&step.changes, options))
}

fn has_author(change: &Change, author: Author) -> bool {
    change.attributions.iter().any(|attribution| attribution.author == author)
}

pub(super) fn format_unsure_paths(changes: &[Change], options: &RenderOptions) -> String {
    let unsure_changes: Vec<_> = changes.iter().filter(|change| has_author(change, Author::Unsure)).collect();
    format_truncated_list(&unsure_changes, MAX_LISTED_ITEMS, |change| {
        options
            .apply_style(TextStyle::Warning, format!("{}: author unsure", escape_text(change.get_raw_path())))
    })
}
