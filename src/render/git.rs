//! The Git changes of a plan.

use super::text::{MAX_LISTED_ITEMS, format_truncated_list};
use super::{RenderOptions, TextStyle, escape_text};
use crate::api::{GitChange, GitChangeKind};
use crate::git::repository::refs::BRANCH_PREFIX;

fn format_ref_name(name: &str) -> String {
    match (name.strip_prefix(BRANCH_PREFIX), name.strip_prefix("refs/tags/")) {
        (Some(branch), _) => format!("branch {branch}"),
        (_, Some(tag)) => format!("tag {tag}"),
        _ => name.into(),
    }
}

fn describe_change(change: &GitChange) -> String {
    use GitChangeKind::*;
    let ref_name = change.name.as_deref().map(format_ref_name).unwrap_or_default();
    match change.kind {
        Rebuild => "rebuilt as it was".into(),
        Repair => "its deleted files are recreated".into(),
        Objects => "missing objects are added".into(),
        CreateRef => format!("{ref_name} is recreated"),
        MoveRef => format!("{ref_name} is reset"),
        DeleteRef => format!("{ref_name} is removed"),
        Stash => "the stash is restored".into(),
        Head if change.name.is_none() => "HEAD is detached".into(),
        Head => format!("HEAD is switched to {ref_name}"),
        Index => "the staged state is restored".into(),
        MergeState => "the state of a merge or rebase is restored".into(),
    }
}

/// A section that lists `changes`. Empty if there are none.
pub fn format_git_changes(changes: &[GitChange], options: &RenderOptions) -> String {
    if changes.is_empty() {
        return String::new();
    }
    let format_line =
        |change: &GitChange| escape_text(format!("{}: {}", change.path, describe_change(change)));
    options.apply_style(TextStyle::Bold, "Git:")
        + "\n"
        + &format_truncated_list(changes, MAX_LISTED_ITEMS, format_line)
}
