//! The output of `diff --stat`.

use bstr::ByteSlice;
use serde::Serialize;

use super::diff::{DiffBody, build_diff_body, describe_metadata_change};
use super::prefetch::map_files;
use super::text::{get_max_width, pad_to_width};
use super::{FileChange, RenderOptions, TextStyle, format_count, group_file_changes};
use crate::api::Change;
use crate::base::error::Result;
use crate::plan::ContentReader;

const DEFAULT_COLUMNS: usize = 100;
const MAX_BAR_COLUMNS: usize = 30;
/// The indentation and separators of a row.
const SEPARATOR_COLUMNS: usize = 6;

#[derive(Serialize)]
pub struct LineCounts {
    path: String,
    /// Set for a rename.
    #[serde(rename = "from")]
    old_path: Option<String>,
    insertions: usize,
    deletions: usize,
    /// The reason why lines weren't counted, or a change of kind or mode.
    note: Option<String>,
}

impl LineCounts {
    fn get_total(&self) -> usize {
        self.insertions + self.deletions
    }
}

pub fn count_changed_lines(
    files: &[FileChange],
    contents: &ContentReader,
    options: &RenderOptions,
) -> Result<Vec<LineCounts>> {
    let count_file_lines = |file: &FileChange| {
        let (hunks, note) = match build_diff_body(file, contents, options)? {
            DiffBody::Hunks(hunks) => (hunks, describe_metadata_change(file)),
            DiffBody::Omitted(reason) => (Vec::new(), Some(reason)),
        };
        let [insertions, deletions] = ["\n+", "\n-"].map(|prefix| hunks.find_iter(prefix).count());
        let old_path = file.is_rename().then(|| file.from.path.clone());
        Ok(LineCounts { path: file.to.path.clone(), old_path, insertions, deletions, note })
    };
    map_files(files.to_vec(), contents, count_file_lines).collect()
}

/// One row per file with its inserted and deleted line counts, then the totals.
pub fn format_diffstat(
    changes: &[Change],
    contents: &ContentReader,
    options: &RenderOptions,
) -> Result<String> {
    let files = group_file_changes(changes, Some(contents));
    let file_counts = count_changed_lines(&files, contents, options)?;
    let names: Vec<_> = files.iter().map(FileChange::format_name).collect();

    let max_total = file_counts.iter().map(LineCounts::get_total).max().unwrap_or(0);
    let total_width = max_total.to_string().len();
    let available_width =
        options.width.unwrap_or(DEFAULT_COLUMNS).saturating_sub(total_width + SEPARATOR_COLUMNS);
    let name_width = get_max_width(&names).min(available_width * 2 / 3);
    // Both parts of a bar are rounded up, which can add one column.
    let bar_width = (available_width - name_width).clamp(2, MAX_BAR_COLUMNS) - 1;
    let scale_to_bar = |line_count: usize| {
        if max_total <= bar_width { line_count } else { (line_count * bar_width).div_ceil(max_total) }
    };

    let mut output = String::new();
    for (name, counts) in names.iter().zip(&file_counts) {
        let insertion_bar =
            options.apply_style(TextStyle::Added, "+".repeat(scale_to_bar(counts.insertions)));
        let deletion_bar =
            options.apply_style(TextStyle::Removed, "-".repeat(scale_to_bar(counts.deletions)));
        let note = options.apply_style(TextStyle::Dim, counts.note.as_deref().unwrap_or_default());
        let statistics = match counts.get_total() {
            0 if counts.note.is_some() => note,
            total => format!("{total:>total_width$} {insertion_bar}{deletion_bar} {note}"),
        };
        output += &format!("  {} | {}\n", pad_to_width(name, name_width), statistics.trim_end());
    }
    let insertions = format_count(file_counts.iter().map(|counts| counts.insertions).sum(), "line");
    let deletions: usize = file_counts.iter().map(|counts| counts.deletions).sum();
    Ok(output + &format!("{}, {insertions} added, {deletions} removed\n", format_count(files.len(), "file")))
}
