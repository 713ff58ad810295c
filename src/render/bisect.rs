//! The output of `bisect`.

use std::path::Path;

use super::checkpoint::format_metadata_line;
use super::{
    RenderOptions, TextStyle, abbreviate_id, escape_text, format_count, format_headline, format_selector,
    format_warnings,
};
use crate::api::BisectResult;
use crate::base::warning::BisectWarning;
use crate::platform::path_to_bytes;

pub fn format_bisect_plan(root: &Path, command: &str) -> String {
    format!(
        "This restores the files of {} to earlier turns, and each time runs:\n  {}\n\
         Afterwards, or on Ctrl-C, they are as they are now. Pause agents and don't edit meanwhile.\n",
        escape_text(path_to_bytes(root)),
        escape_text(command),
    )
}

pub fn format_bisect_result(result: &BisectResult, options: &RenderOptions) -> String {
    let (turn, prefix) = (&result.checkpoint, &options.command_prefix);
    let heading = options.apply_style(
        TextStyle::Bold,
        format!("The command first fails after turn {}", format_selector(turn)),
    );
    let id = abbreviate_id(&turn.id);
    let tip = match result.warnings.contains(&BisectWarning::PassedAtTurnEnd.into()) {
        true => format!("`{prefix} list` shows the changes after it, as a row without a number."),
        false => format!("`{prefix} show {id}` shows the turn; `{prefix} revert {id}` reverts it."),
    };
    format_warnings(&result.warnings, options)
        + &format!("{heading}\n  {}\n  {}\n", format_headline(turn), format_metadata_line(turn, options))
        + &format!("Found in {}. The files are as they were.\n", format_count(result.runs as usize, "run"))
        + &options.format_tip(&tip)
}
