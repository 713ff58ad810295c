//! The result of applying a plan.

use super::text::format_count;
use super::{RenderOptions, TextStyle, escape_text, format_unrestored_paths, group_file_changes};
use crate::api::{Action, ChangeKind, Outcome, PlanTitle, UnrestoredPath};
use crate::base::skip_reason::SkipReason;
use crate::base::unrestored::UnrestoredCause;
use crate::render::messages::format_first_and_count;

/// The unrestored paths and warnings, then `format_outcome_summary`.
pub fn format_outcome(outcome: &Outcome, options: &RenderOptions) -> String {
    format_unrestored_paths(&outcome.unrestored, &outcome.warnings, options)
        + &format_outcome_summary(outcome, options)
}

/// What was done, and the command that rolls it back.
pub fn format_outcome_summary(outcome: &Outcome, options: &RenderOptions) -> String {
    if outcome.changes.is_empty() && outcome.git_changes.is_empty() && outcome.external_changes.is_empty() {
        return "No file was changed.\n".into();
    }
    let (verb, inverse_command) = match outcome.action {
        Action::Restore | Action::Bisect => ("Restored", "undo"),
        Action::Capsule if matches!(outcome.title, PlanTitle::ApplyCapsule { .. }) => ("Applied", "undo"),
        Action::Revert | Action::Capsule => ("Reverted", "undo"),
        Action::Undo => ("Undone", "redo"),
        Action::Redo => ("Redone", "undo"),
    };
    let is_regenerable = |entry: &&UnrestoredPath| {
        entry.detail == UnrestoredCause::UnsavedChange { reason: SkipReason::Generated, is_deleted: true }
    };
    let (regenerable, failed): (Vec<_>, Vec<_>) =
        outcome.unrestored.iter().filter(|entry| entry.incomplete).partition(is_regenerable);
    let heading = if outcome.complete || failed.is_empty() && !regenerable.is_empty() {
        options.apply_style(TextStyle::Added, format!("{verb}:"))
    } else {
        options.apply_style(TextStyle::Warning, format!("{verb} in part:"))
    };
    let advice = match &regenerable[..] {
        [] => String::new(),
        [entry] => format!(" {} isn't saved: reinstall or rebuild it.", escape_text(&entry.path)),
        [first, others @ ..] => {
            format!(
                " {} aren't saved: reinstall or rebuild them.",
                format_first_and_count(&escape_text(&first.path), others.len())
            )
        }
    };
    format!(
        "{heading} {}.{advice}\nTo roll this back, run `{} {inverse_command}`.\n",
        format_effects(outcome),
        options.command_prefix
    )
}

/// Such as "brought back 598 files and reset 2".
fn format_effects(outcome: &Outcome) -> String {
    let (mut added, mut changed, mut deleted, mut renamed) = (0, 0, 0, 0);
    let files = group_file_changes(&outcome.changes, None);
    for file in &files {
        match file.to.effect {
            _ if file.is_rename() => renamed += 1,
            ChangeKind::Add => added += 1,
            ChangeKind::Change => changed += 1,
            ChangeKind::Delete => deleted += 1,
        }
    }
    let is_forward = matches!(outcome.title, PlanTitle::ApplyCapsule { .. });
    let (add_verb, change_verb) = if is_forward { ("added", "edited") } else { ("brought back", "reset") };
    let noun = if files.iter().any(|file| file.is_directory()) { "path" } else { "file" };
    let counts = [(add_verb, added), (change_verb, changed), ("removed", deleted), ("renamed", renamed)];
    let format_clause = |(index, (verb, count)): (usize, (&str, usize))| match index {
        0 => format!("{verb} {}", format_count(count, noun)),
        _ => format!("{verb} {count}"),
    };
    let mut clauses: Vec<_> =
        counts.into_iter().filter(|(_, count)| *count > 0).enumerate().map(format_clause).collect();
    clauses.extend((!outcome.git_changes.is_empty()).then(|| "set Git data".into()));
    if !outcome.external_changes.is_empty() {
        let preserved_count = outcome.external_changes.iter().map(|change| change.files as usize).sum();
        clauses.push(format!("wrote {}", format_count(preserved_count, "preserved file")));
    }
    match clauses.pop().unwrap_or_default() {
        last if clauses.is_empty() => last,
        last => format!("{} and {last}", clauses.join(", ")),
    }
}
