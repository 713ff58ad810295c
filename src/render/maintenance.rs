//! The output of `doctor`, `gc` and `forget`.

use std::path::{Path, PathBuf};

use super::checkpoint::{abbreviate_id, format_headline, format_selector};
use super::text::{MAX_LISTED_ITEMS, format_truncated_list};
use super::{RenderOptions, TextStyle, escape_text, format_count, format_size, format_warnings};
use crate::api::{GcReport, IntegrityReport, ResumeResult};
use crate::platform::path_to_bytes;

pub fn format_integrity_report(report: &IntegrityReport, options: &RenderOptions) -> String {
    let health = if report.healthy {
        options.apply_style(TextStyle::Added, "healthy")
    } else {
        options.apply_style(TextStyle::Removed, "damaged")
    };
    let object_count = format_count(report.objects as usize, "object");
    let mut output =
        format!("The store is {health}: {object_count} checked in {}.\n", escape_text(&report.store));
    output += &format_truncated_list(&report.problems, MAX_LISTED_ITEMS, |problem| escape_text(problem));
    if !report.repairs.is_empty() {
        output += "Repaired:\n";
        output += &format_truncated_list(&report.repairs, MAX_LISTED_ITEMS, |repair| {
            options.format_message(repair)
        });
    }
    if !report.affected.is_empty() {
        output += "These checkpoints can't be restored completely:\n";
        output += &format_truncated_list(&report.affected, MAX_LISTED_ITEMS, |checkpoint| {
            format!(
                "{}  {}  {}",
                format_selector(checkpoint),
                options.apply_style(TextStyle::Id, abbreviate_id(&checkpoint.id)),
                format_headline(checkpoint)
            )
        });
    }
    output
}

pub fn format_gc_report(report: &GcReport, options: &RenderOptions) -> String {
    format_gc_result(report, false, options)
}

/// With `dry_run`, describes what a collection would do.
pub fn format_gc_result(report: &GcReport, dry_run: bool, options: &RenderOptions) -> String {
    let [erased, kept, removed] =
        if dry_run { ["would erase", "would keep", "would remove"] } else { ["erased", "kept", "removed"] };
    let (size_before, size_after) =
        (format_size(report.bytes_before as u64), format_size(report.bytes_after as u64));
    let sizes = format!("{size_before} → {}{size_after}", if dry_run { "about " } else { "" });
    let [turns, steps, versions] = [
        (report.removed_turns, "turn"),
        (report.removed_steps, "step"),
        (report.removed_versions, "large file version"),
    ]
    .map(|(count, noun)| format_count(count as usize, noun));
    let result = match (report.removed_turns + report.removed_steps, report.removed_versions) {
        _ if report.erased => format!("{erased} the entire history, {size_before}"),
        (0, 0) => format!("{kept} every checkpoint; {sizes}"),
        (_, 0) => format!("{removed} {turns} and {steps}; {sizes}"),
        _ => format!("{removed} {turns}, {steps} and {versions}; {sizes}"),
    };
    format!("{}: {result}.\n", escape_text(&report.root)) + &format_warnings(&report.warnings, options)
}

/// The removals that `gc` makes only after confirmation.
pub fn format_pending_removals(reports: &[&GcReport]) -> String {
    let lines = reports.iter().flat_map(|report| {
        report
            .unconfirmed
            .iter()
            .map(|removal| format!("  {}: {}\n", escape_text(&report.root), escape_text(removal.to_string())))
    });
    format!("These removals can't be undone, and need confirmation:\n{}", lines.collect::<String>())
}

pub fn format_resume_result(result: &ResumeResult, dry_run: bool) -> String {
    let path_list = format_truncated_list(&result.paths, MAX_LISTED_ITEMS, |path| escape_text(path));
    let verb = if dry_run { "would be" } else { "are" };
    format!(
        "From the next checkpoint of {} on, these {verb} saved again:\n{path_list}",
        escape_text(&result.root)
    )
}

pub fn format_forget_plan(root: &Path, paths: &[PathBuf]) -> String {
    let root = escape_text(path_to_bytes(root));
    let description = match paths {
        [] => format!("This erases every checkpoint of {root}.\n"),
        _ => {
            let path_list =
                format_truncated_list(paths, MAX_LISTED_ITEMS, |path| escape_text(path_to_bytes(path)));
            format!("This erases from every checkpoint of {root}, and stops saving:\n{path_list}")
        }
    };
    description + "It can't be undone. The project's files are unchanged.\n"
}
