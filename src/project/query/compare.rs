//! The queries `diff A..B` and `diff --session`.

use std::path::PathBuf;

use foldhash::HashMap;

use super::ProjectReader;
use crate::api::{Change, ChangeKind, ComparisonReport, Entry, EntryKind};
use crate::base::error::Result;
use crate::diff::tree_diff::diff_trees;
use crate::history::change_log::ChangeOwner;
use crate::model::repo_path;
use crate::plan::ContentReader;
use crate::plan::secrets::SecretTracker;
use crate::worktree::sensitive::SensitivityClassifier;

pub struct Comparison {
    pub report: ComparisonReport,
    pub contents: ContentReader,
}

fn is_same_entry(left: &Option<Entry>, right: &Option<Entry>) -> bool {
    let [left, right] =
        [left, right].map(|entry| entry.as_ref().map(|entry| (entry.kind, entry.mode, &entry.id)));
    left == right
}

fn is_saved(change: &Change) -> bool {
    // An unsaved directory has no mode.
    let is_saved_entry =
        |entry: &Entry| entry.id.is_some() || entry.kind == EntryKind::Directory && entry.mode != 0;
    change.before.iter().chain(&change.after).all(is_saved_entry)
}

/// Joins each change to the previous one of its path, unless another author changed the path in between.
/// `changes` is ordered oldest first. The result is sorted by path.
pub(super) fn join_changes(changes: impl IntoIterator<Item = Change>) -> Vec<Change> {
    let (mut joined, mut indexes_by_path) = (Vec::<Change>::new(), HashMap::<_, usize>::default());
    for change in changes {
        let path = change.get_raw_path();
        match indexes_by_path.get(&path).map(|&index| &mut joined[index]) {
            Some(previous) if is_same_entry(&previous.after, &change.before) => {
                previous.effect = match (&previous.before, &change.after) {
                    (None, _) => ChangeKind::Add,
                    (_, None) => ChangeKind::Delete,
                    _ => ChangeKind::Change,
                };
                previous.after = change.after;
                previous.sensitive |= change.sensitive;
                previous.attributions.extend(change.attributions);
                previous.attributions.dedup_by_key(|attribution| (attribution.author, attribution.turn));
            }
            _ => {
                indexes_by_path.insert(path, joined.len());
                joined.push(change);
            }
        }
    }
    joined.retain(|change| !is_same_entry(&change.before, &change.after) || !is_saved(change));
    joined.sort_by(|left, right| left.path.cmp(&right.path));
    joined
}

impl ProjectReader {
    fn create_comparison(&self, title: String, changes: Vec<Change>) -> Comparison {
        let (changes, unsaved_changes): (Vec<_>, Vec<_>) = changes.into_iter().partition(is_saved);
        let unsaved = unsaved_changes.into_iter().map(|change| change.path).collect();
        Comparison {
            report: ComparisonReport { title, changes, unsaved },
            contents: ContentReader::new(&self.objects),
        }
    }

    /// Splits `A..B`. `B` is `None` in `A..`. A save's label that contains `..` isn't a range.
    pub fn split_range<'a>(&self, selector: &'a str) -> Option<(&'a str, Option<&'a str>)> {
        let (from, to) = selector.split_once("..").filter(|(from, _)| !from.is_empty())?;
        self.history
            .resolve_selector(selector)
            .is_err()
            .then_some((from, Some(to).filter(|to| !to.is_empty())))
    }

    /// Whether `text` selects a checkpoint.
    pub fn is_selector(&self, text: &str) -> bool {
        self.history.resolve_selector(text).is_ok()
    }

    /// The changes within `paths` from the checkpoint `from` to `to`, or to the current files.
    pub fn compare_checkpoints(&self, from: &str, to: Option<&str>, paths: &[PathBuf]) -> Result<Comparison> {
        let (history, objects, current_tree) = (&self.history, &self.objects, self.get_current_tree()?);
        let from = history.resolve_selector(from)?;
        let to = to.map(|selector| history.resolve_selector(selector)).transpose()?;
        let build_full_tree = |checkpoint| self.bulk_cache.build_full_tree(objects, history, checkpoint);
        let (before, after) = match to {
            Some(to) => (build_full_tree(from)?, build_full_tree(to)?),
            // A scan doesn't read bulk data, so it is compared by size and modification time.
            None => (history.get_tree(from)?, current_tree),
        };
        let paths = self.project.to_repo_paths(paths)?;
        let mut path_changes = diff_trees(objects, before, after, &paths)?;
        path_changes.retain(|change| repo_path::matches_path_filter(&change.path, &paths));
        let (mut classifier, trees) =
            (SensitivityClassifier::new(objects, &self.coverage), [before, after, current_tree]);
        classifier.collect_moved_secrets(&trees, &path_changes)?;
        let mut changes = classifier.classify_changes(&trees, &path_changes)?;
        self.create_plan_context(current_tree).mark_moved_secrets(&mut changes)?;
        let format_name = |checkpoint| match history.get_change_owner(checkpoint) {
            Some(ChangeOwner::Turn(_) | ChangeOwner::Step { .. }) => {
                format!("before {}", history.format_name(checkpoint))
            }
            _ => history.format_name(checkpoint).to_string(),
        };
        let title = format!("Changes from {} to {}", format_name(from), to.map_or("now".into(), format_name));
        Ok(self.create_comparison(title, changes))
    }

    /// The changes within `paths` that the turns of `session` made, or may have made.
    pub fn compare_session(&self, session: &str, paths: &[PathBuf]) -> Result<Comparison> {
        let (history, paths) = (&self.history, self.project.to_repo_paths(paths)?);
        let (host, id) = history.select_session(session)?;
        let turns: Vec<_> = (0..history.turns.len())
            .filter(|&turn| history.get_session_key(turn) == (Some(host), Some(id)))
            .collect();
        let log = self.load_change_log(0)?;
        if let Some(error) = &log.damage {
            return Err(error.clone());
        }
        let mut indexes: Vec<usize> =
            turns.iter().flat_map(|&turn| log.get_owned_indexes(ChangeOwner::Turn(turn))).copied().collect();
        indexes.retain(|&index| repo_path::matches_path_filter(&log.entries[index].change.path, &paths));
        indexes.sort_unstable();
        indexes.dedup();
        let (mut secrets, mut changes) = (SecretTracker::new(&self.create_log_context()?, &log), Vec::new());
        for index in indexes {
            let entry = &log.entries[index];
            let attributions = vec![history.build_attribution(entry.author, turns.first().copied())];
            changes.push(Change {
                attributions,
                sensitive: secrets.is_sensitive(index)?,
                ..entry.change.to_change()
            });
        }
        Ok(self.create_comparison(format!("Changes of session {host}:{id}"), join_changes(changes)))
    }
}
