//! The text of a plan: header, file list, diff and footer.

use std::iter::once;

use super::checkpoint::format_metadata_line;
use super::diff::format_full_diff_hint;
use super::external::format_external_changes;
use super::file_list::format_file_list;
use super::git::format_git_changes;
use super::messages::format_first_and_count;
use super::text::{MAX_LISTED_ITEMS, format_truncated_list};
use super::{
    FileChange, RenderOptions, TextStyle, abbreviate_id, escape_text, format_headline, format_warnings,
    group_file_changes, iter_diff_chunks, truncate_to_width,
};
use crate::api::{Action, Author, Change, ChangeKind, CheckpointKind, PlanReport, PlanTitle, UnrestoredPath};
use crate::base::error::Result;
use crate::base::warning::Warning;
use crate::plan::Plan;

const DEFAULT_HEADER_COLUMNS: usize = 120;

/// The complete plan, without a confirmation prompt.
pub fn format_plan(plan: &Plan, options: &RenderOptions) -> Result<String> {
    Ok(iter_plan_chunks(plan, options).collect::<Result<String>>()?
        + &format_plan_footer(&plan.report, options))
}

/// The header and file list, then each file's diff. Excludes the footer.
pub fn iter_plan_chunks<'a>(
    plan: &'a Plan,
    options: &'a RenderOptions,
) -> impl Iterator<Item = Result<String>> + 'a {
    let report = &plan.report;
    let files = group_file_changes(&report.changes, Some(&plan.contents));
    let truncation_hint = match (&report.target, report.action) {
        (Some(target), Action::Restore) => {
            format_full_diff_hint(&format!("diff {}", abbreviate_id(&target.id)))
        }
        (Some(target), Action::Revert) => {
            format_full_diff_hint(&format!("show {}", abbreviate_id(&target.id)))
        }
        _ => "In a terminal, --dry-run shows it all.".into(),
    };
    let header = format_plan_header(report, options) + &format_file_list(&files, plan, options);
    once(Ok(header)).chain(iter_diff_chunks(files, &plan.contents, options, truncation_hint))
}

/// The plan's title, and its target's label, id and age.
pub fn format_plan_header(report: &PlanReport, options: &RenderOptions) -> String {
    let mut lines = Vec::new();
    if report.root_is_above {
        let text = format!("In {}, above this directory", escape_text(&report.root));
        lines.push(options.apply_style(TextStyle::Warning, text));
    }
    lines.push(options.apply_style(TextStyle::Bold, options.format_message(&report.title)));
    if let Some(target) = &report.target {
        let label_width = options.width.unwrap_or(DEFAULT_HEADER_COLUMNS).saturating_sub(2);
        lines.push(format!("  {}", truncate_to_width(&format_headline(target), label_width)));
        lines.push(format!("  {}", format_metadata_line(target, options)));
    }
    lines.join("\n") + "\n"
}

/// The unrestored paths, warnings and summary, which must be visible at the confirmation prompt.
pub fn format_plan_footer(report: &PlanReport, options: &RenderOptions) -> String {
    let summary = if !report.changes.is_empty()
        || !report.git_changes.is_empty()
        || !report.external_changes.is_empty()
    {
        options.format_message(&report.summary) + "."
    } else if report.unrestored.iter().any(|unrestored| unrestored.incomplete) {
        "No change can be applied.".into()
    } else if !report.unrestored.is_empty() {
        "Only the skipped paths differ, so no file changes.".into()
    } else {
        "Nothing to change.".into()
    };
    format!(
        "\n{}{}{}{}\n",
        format_git_changes(&report.git_changes, options)
            + &format_external_changes(&report.external_changes, options),
        format_unrestored_paths(&report.unrestored, &report.warnings, options),
        format_user_change_warning(report, options),
        options.apply_style(TextStyle::Bold, summary)
    )
}

/// A line that names the user's own changes that a restore discards. Empty if there are none.
fn format_user_change_warning(report: &PlanReport, options: &RenderOptions) -> String {
    // These ask for deleted files, and have no `--keep-mine`.
    let is_recovery =
        matches!(report.title, PlanTitle::RestoreDeleted { .. } | PlanTitle::RestorePaths { .. });
    let is_user_change = |change: &&Change| {
        !FileChange::from_change(change).is_directory()
            && (!is_recovery || change.effect != ChangeKind::Add)
            && change.attributions.iter().any(|attribution| attribution.author == Author::User)
    };
    let user_changes: Vec<_> = report.changes.iter().filter(is_user_change).collect();
    let (Action::Restore, Some(first_change)) = (report.action, user_changes.first()) else {
        return String::new();
    };
    let paths = format_first_and_count(&escape_text(first_change.get_raw_path()), user_changes.len() - 1);
    let suggestion = if !is_recovery && should_suggest_keep_mine(report, &user_changes) {
        format!("; {} keeps them", options.keep_mine_action)
    } else {
        String::new()
    };
    options.apply_style(TextStyle::Warning, format!("This discards your own changes to {paths}{suggestion}."))
        + "\n"
}

/// A restore to a turn's end recovers that turn's result. `--keep-mine` defeats that if the user deleted part
/// of the result, or if there is no later agent change for it to revert.
fn should_suggest_keep_mine(report: &PlanReport, user_changes: &[&Change]) -> bool {
    if report.target.as_ref().is_none_or(|target| target.kind != CheckpointKind::End) {
        return true;
    }
    let mut attributions = report.changes.iter().flat_map(|change| &change.attributions);
    attributions.any(|attribution| matches!(attribution.author, Author::Edit | Author::Command))
        && user_changes.iter().all(|change| change.effect != ChangeKind::Add)
}

/// The paths that are skipped by design, those that can't be restored, and `warnings`.
pub fn format_unrestored_paths(
    paths: &[UnrestoredPath],
    warnings: &[Warning],
    options: &RenderOptions,
) -> String {
    let (failed, skipped): (Vec<_>, Vec<_>) = paths.iter().partition(|unrestored| unrestored.incomplete);
    let sections =
        [("Skipped:", TextStyle::Bold, skipped), ("Can't be restored:", TextStyle::Removed, failed)];
    let mut output = String::new();
    for (heading, style, paths) in sections.iter().filter(|(_, _, paths)| !paths.is_empty()) {
        output += &(options.apply_style(*style, heading) + "\n");
        output += &format_truncated_list(paths, MAX_LISTED_ITEMS, |unrestored| {
            format!("{}: {}", escape_text(&unrestored.path), options.format_message(&unrestored.detail))
        });
    }
    output + &format_warnings(warnings, options)
}
