//! The output of `diff A..B`, `diff --session` and `show --session`.

use std::iter::once;

use super::list::format_rows;
use super::text::{MAX_LISTED_ITEMS, format_truncated_list};
use super::turn::format_unsure_paths;
use super::{RenderOptions, TextStyle, escape_text, format_diffstat, group_file_changes, iter_diff_chunks};
use crate::api::{Checkpoint, ComparisonReport};
use crate::base::error::Result;
use crate::project::Comparison;

/// With `max_diff_lines` set, only this many of a session's turns are listed.
const MAX_LIMITED_TURNS: usize = 15;

/// The changes that a diff of `report` omits, and those whose author is unsure.
pub fn format_comparison_notes(report: &ComparisonReport, options: &RenderOptions) -> String {
    let unsaved_rows = format_truncated_list(&report.unsaved, MAX_LISTED_ITEMS, |path| {
        options.apply_style(TextStyle::Warning, format!("{}: changed; contents not saved", escape_text(path)))
    });
    unsaved_rows + &format_unsure_paths(&report.changes, options)
}

/// The title, `turns`, and the diff or, with `is_stat`, the line counts. The chunks are computed lazily.
pub fn iter_comparison_chunks<'a>(
    comparison: &'a Comparison,
    turns: &[Checkpoint],
    is_stat: bool,
    options: &'a RenderOptions,
) -> impl Iterator<Item = Result<String>> + use<'a> {
    let Comparison { report, contents } = comparison;
    let mut header = options.apply_style(TextStyle::Bold, escape_text(&report.title)) + "\n";
    if !turns.is_empty() {
        let row_count = options.max_diff_lines.map_or(turns.len(), |_| turns.len().min(MAX_LIMITED_TURNS));
        header += &format!("\n{}", format_rows(&turns[..row_count], &[], options));
        if row_count < turns.len() {
            header += &options.format_tip(&format!("… and {} older.", turns.len() - row_count));
        }
    }
    header += &format_comparison_notes(report, options);
    if report.changes.is_empty() && report.unsaved.is_empty() {
        header += "\nNo file changed.\n";
    }
    let diffstat = (is_stat && !report.changes.is_empty())
        .then(|| format_diffstat(&report.changes, contents, options).map(|text| format!("\n{text}")));
    let files = if is_stat { Vec::new() } else { group_file_changes(&report.changes, Some(contents)) };
    let truncation_hint = "The same command in a terminal shows everything.".into();
    once(Ok(header)).chain(diffstat).chain(iter_diff_chunks(files, contents, options, truncation_hint))
}
