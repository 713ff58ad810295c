//! A plan's list of files, with the authors of the changes that it discards.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};
use unicode_width::UnicodeWidthStr;

use super::files::format_change_counts;
use super::text::{MAX_PATH_COLUMNS, compute_padding, format_truncated_list, get_max_width, pad_to_width};
use super::{FileChange, RenderOptions, TextStyle, escape_text, format_count, truncate_to_width};
use crate::api::{Attribution, Author, Change, PlanReport};
use crate::plan::Plan;

/// More files than this are summarized by directory.
const MAX_LISTED_FILES: usize = 40;
const MAX_OTHER_AUTHOR_FILES: usize = 8;
const MAX_FILES_NOT_IN_GIT: usize = 8;
const MAX_COMMAND_COLUMNS: usize = 30;
const MAX_AUTHORS_PER_FILE: usize = 3;
const MAX_DIRECTORY_ROWS: usize = 15;
const MAX_DIRECTORY_DEPTH: usize = 4;

pub(super) fn format_file_list(files: &[FileChange], plan: &Plan, options: &RenderOptions) -> String {
    let report = &plan.report;
    let format_rows = |files: &[FileChange], max_count| {
        let name_width = compute_name_width(&files[..files.len().min(max_count)]);
        format_truncated_list(files, max_count, |file| format_file_row(file, name_width, report, options))
    };
    if files.is_empty() {
        return String::new();
    }
    if files.len() <= MAX_LISTED_FILES {
        return format!("\n{}", format_rows(files, MAX_LISTED_FILES));
    }
    let mut output =
        format!("\n{}{}", format_files_not_in_git(plan), format_directory_summary(files, options));
    let mut other_author_files: Vec<_> = files
        .iter()
        .filter(|file| file.iter_attributions().any(|attribution| is_other_author(attribution, report)))
        .copied()
        .collect();
    // The user's own changes come first.
    other_author_files.sort_by_cached_key(|file| {
        !file.iter_attributions().any(|attribution| attribution.author == Author::User)
    });
    if !other_author_files.is_empty() {
        output += "Among them, changes by other authors:\n";
        output += &format_rows(&other_author_files, MAX_OTHER_AUTHOR_FILES);
    }
    output
}

/// A summary by directory would hide these, which matter most.
fn format_files_not_in_git(plan: &Plan) -> String {
    let mut changes = plan.iter_files_not_in_git();
    let format_row = |change: &Change| format!("  {}\n", escape_text(change.get_raw_path()));
    match changes.by_ref().take(MAX_FILES_NOT_IN_GIT).map(format_row).collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!("Brings back what Git can't:\n{rows}{}", changes.next().map_or("", |_| "  …\n")),
    }
}

/// The width of the name column: the 90th percentile, so that a few long names don't widen every row.
pub fn compute_name_width(files: &[FileChange]) -> usize {
    let mut widths: Vec<_> =
        files.iter().take(MAX_LISTED_FILES).map(|file| file.format_name().width()).collect();
    widths.sort_unstable();
    widths.get(widths.len() * 9 / 10).map_or(0, |&width| width.min(MAX_PATH_COLUMNS))
}

/// The verb, the name padded to `name_width`, and the authors of the changes that the plan discards.
pub fn format_file_row(
    file: &FileChange,
    name_width: usize,
    report: &PlanReport,
    options: &RenderOptions,
) -> String {
    let (verb, style) = file.get_verb();
    let verb = options.apply_style(style, format!("{verb:6}"));
    let (name, authors) = (file.format_name(), format_authors(file, report, options));
    let padding = if authors.is_empty() { String::new() } else { compute_padding(&name, name_width) + "  " };
    format!("{verb}  {name}{padding}{authors}")
}

/// Whether the author is the user, unknown, or a session other than that of the plan's target.
fn is_other_author(attribution: &Attribution, report: &PlanReport) -> bool {
    match attribution.author {
        Author::User | Author::Unsure => true,
        Author::Rewind => false,
        Author::Edit | Author::Command => {
            attribution.is_other_session
                && report.target.as_ref().is_some_and(|target| target.session.is_some())
        }
    }
}

fn format_authors(file: &FileChange, report: &PlanReport, options: &RenderOptions) -> String {
    let mut attributions: Vec<_> = file.iter_attributions().collect();
    let marked_turns: Vec<_> = attributions
        .iter()
        .filter(|attribution| attribution.running_command.is_some())
        .map(|attribution| attribution.turn)
        .collect();
    attributions.retain(|attribution| {
        attribution.author != Author::Command
            || attribution.running_command.is_some()
            || !marked_turns.contains(&attribution.turn)
    });
    attributions.sort_by_key(|attribution| {
        (!is_other_author(attribution, report), attribution.turn, attribution.author)
    });
    let mut authors: Vec<_> = attributions
        .into_iter()
        .map(|attribution| format_attribution(attribution, report, options))
        .collect();
    authors.dedup();
    if authors.len() > MAX_AUTHORS_PER_FILE {
        authors.splice(MAX_AUTHORS_PER_FILE.., [options.apply_style(TextStyle::Dim, "…")]);
    }
    authors.join(", ")
}

fn format_attribution(attribution: &Attribution, report: &PlanReport, options: &RenderOptions) -> String {
    let is_highlighted = is_other_author(attribution, report);
    let turn = attribution.turn.map_or("a turn".into(), |number| format!("turn {number}"));
    if let Some(command) = &attribution.running_command {
        let command = truncate_to_width(&escape_text(command), MAX_COMMAND_COLUMNS);
        return options
            .apply_style(TextStyle::Warning, format!("{turn}: changed while `{command}` ran; may be yours"));
    }
    let text = match attribution.author {
        Author::User => "your change".into(),
        Author::Unsure => "author unsure".into(),
        Author::Rewind => "an earlier restore".into(),
        _ if is_highlighted => format!("{turn} of another session"),
        Author::Edit => format!("edit in {turn}"),
        Author::Command => format!("command in {turn}"),
    };
    options.apply_style(if is_highlighted { TextStyle::Warning } else { TextStyle::Dim }, text)
}

/// One row per directory, at the greatest depth that needs at most `MAX_DIRECTORY_ROWS` rows.
fn format_directory_summary(files: &[FileChange], options: &RenderOptions) -> String {
    let paths: Vec<BString> = files.iter().map(|file| file.to.get_raw_path()).collect();
    let group_at_depth = |depth: usize| {
        let mut groups: BTreeMap<&[u8], Vec<&FileChange>> = BTreeMap::new();
        for (path, file) in paths.iter().zip(files) {
            let prefix_length = path.find_iter("/").take(depth).last().map_or(0, |index| index + 1);
            groups.entry(&path[..prefix_length]).or_default().push(file);
        }
        groups
    };
    let mut groups: Vec<_> = (2..=MAX_DIRECTORY_DEPTH)
        .map(group_at_depth)
        .take_while(|groups| groups.len() <= MAX_DIRECTORY_ROWS)
        .last()
        .unwrap_or_else(|| group_at_depth(1))
        .into_iter()
        .map(|(directory, files)| {
            (if directory.is_empty() { "./".into() } else { escape_text(directory) }, files)
        })
        .collect();
    groups.sort_by_key(|(_, files)| std::cmp::Reverse(files.len()));
    let name_width = get_max_width(groups.iter().take(MAX_DIRECTORY_ROWS).map(|(directory, _)| directory));
    let rows = format_truncated_list(&groups, MAX_DIRECTORY_ROWS, |(directory, files)| {
        let directory = options.apply_style(TextStyle::Bold, pad_to_width(directory, name_width));
        format!("{directory}  {}", format_change_counts(files.iter().copied()))
    });
    format!("{}, by directory:\n{rows}", format_count(files.len(), "file"))
}
