//! Builds the error for a revert's conflicts: the paths, their later authors, the hunks and the next step.

use bstr::BString;

use super::compute::{RevertResult, TextConflict};
use super::selection::Revert;
use crate::api::Author;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::revert_conflict::{ConflictHunk, RevertConflicts};
use crate::diff::text_merge::extract_first_hunk;
use crate::diff::tree_diff::{EntryState, PathChange};
use crate::history::attribution::ChangeAuthor;
use crate::model::repo_path;
use crate::plan::PlanContext;
use crate::store::objects::content::MAX_PATCH_CONTENT_BYTES;
use crate::worktree::sensitive::SensitivityClassifier;

const MAX_LISTED_PATHS: usize = 12;
const MAX_LISTED_HUNKS: usize = 3;
const MAX_LISTED_AUTHORS: usize = 3;
const MAX_PROMPT_CHARACTERS: usize = 50;
const UNKNOWN_AUTHOR: &str = "someone else";

impl PlanContext<'_> {
    /// `arguments` is the command line that repeats the request, without its options and paths.
    pub(super) fn create_conflict_error(
        &self,
        revert: &Revert,
        result: &RevertResult,
        arguments: String,
    ) -> Result<Error> {
        let conflicts: Vec<_> = result.conflicts.keys().cloned().collect();
        let mut other_changes = self.history.attribute_changes(
            self.current.objects,
            revert.since,
            self.current.tree,
            &conflicts,
        )?;
        other_changes.retain(|(_, author)| !revert.selection.contains_author(author));
        // Newest first.
        let list_authors = |path: &BString| -> Vec<ChangeAuthor> {
            let changes =
                other_changes.iter().rev().filter(|(change, _)| repo_path::is_within(path, &change.path));
            changes.map(|(_, author)| *author).collect()
        };
        let mut descriptions: Vec<_> = conflicts
            .iter()
            .take(MAX_LISTED_PATHS)
            .map(|path| self.describe_conflict(path, &list_authors(path)))
            .collect();
        if conflicts.len() > MAX_LISTED_PATHS {
            descriptions.push(format!("and {} more", conflicts.len() - MAX_LISTED_PATHS));
        }
        // Only a turn can be reverted: the user's edits and restores can't.
        let is_changed_only_by_turns = |path: &BString| {
            let authors = list_authors(path);
            !authors.is_empty() && authors.iter().all(|author| author.turn.is_some())
        };
        let hint = Hint::ResolveConflicts(Box::new(RevertConflicts {
            request_arguments: arguments + if revert.include_unsure { " --include-unsure" } else { "" },
            path_arguments: revert.paths.iter().map(|path| self.format_path_argument(path)).collect(),
            has_conflict_free_paths: !result.replaced_bulk_paths.is_empty()
                || result
                    .entries
                    .keys()
                    .any(|path| !conflicts.iter().any(|conflict| repo_path::is_overlapping(conflict, path))),
            has_text_conflicts: result.conflicts.values().any(Option::is_some),
            is_changed_only_by_turns: conflicts.iter().all(is_changed_only_by_turns),
            hunks: self.list_conflict_hunks(result)?,
        }));
        let message = format!("Can't revert without a conflict: {}.", descriptions.join("; "));
        let error = Error::new(ErrorCode::Conflict, message, hint);
        Ok(error.with_paths(conflicts.iter().map(|path| repo_path::to_display_string(path)).collect()))
    }

    fn list_conflict_hunks(&self, result: &RevertResult) -> Result<Vec<ConflictHunk>> {
        let (objects, mut hunks) = (self.current.objects, Vec::new());
        let text_conflicts =
            result.conflicts.iter().filter_map(|(path, conflict)| Some((path, conflict.as_ref()?)));
        for (path, TextConflict { marked_state, change }) in text_conflicts.take(MAX_LISTED_HUNKS) {
            let current_state =
                EntryState::from_node(objects, objects.lookup_path(self.current.tree, path)?)?;
            let rename = result.renames.iter().find(|(_, new_path)| *new_path == path);
            let versions = [
                PathChange { path: path.clone(), before: current_state, after: Some(*marked_state) },
                PathChange {
                    path: rename.map_or(path, |(old_path, _)| old_path).clone(),
                    before: change.before,
                    after: change.after,
                },
            ];
            let trees = [self.current.tree, change.source];
            let mut classifier = SensitivityClassifier::new(objects, self.current.coverage);
            classifier.collect_moved_secrets(&trees, &versions)?;
            let mut versions = classifier.classify_changes(&trees, &versions)?;
            self.mark_moved_secrets(&mut versions)?;
            let is_sensitive = versions.iter().any(|version| version.sensitive);
            if let Some(id) = marked_state.get_content_id().filter(|_| !is_sensitive) {
                let marked_text = objects.read_content(id, MAX_PATCH_CONTENT_BYTES)?;
                hunks.extend(extract_first_hunk(repo_path::to_display_string(path), &marked_text));
            }
        }
        Ok(hunks)
    }

    fn describe_conflict(&self, path: &[u8], authors: &[ChangeAuthor]) -> String {
        let mut names = Vec::new();
        for name in authors.iter().map(|author| self.describe_author(author)) {
            if names.len() < MAX_LISTED_AUTHORS && !names.contains(&name) {
                names.push(name);
            }
        }
        let names = if names.is_empty() { UNKNOWN_AUTHOR.into() } else { names.join(" and ") };
        format!("{} was changed later by {names}", repo_path::to_display_string(path))
    }

    fn describe_author(&self, author: &ChangeAuthor) -> String {
        match (author.turn, author.author) {
            (Some(turn), _) => {
                let label = self.history.get_label(self.history.turns[turn].get_start_index());
                let prompt: String =
                    label.lines().take(1).flat_map(str::chars).take(MAX_PROMPT_CHARACTERS).collect();
                format!("turn {} (\"{prompt}\")", self.history.get_turn_number(turn))
            }
            (None, Author::User) => "you".into(),
            (None, Author::Rewind) => "a restore".into(),
            (None, _) => UNKNOWN_AUTHOR.into(),
        }
    }
}
