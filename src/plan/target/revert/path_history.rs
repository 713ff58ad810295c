//! Collects, for each path, the changes that a revert takes back.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;

use super::selection::Revert;
use super::unreverted::{RevertibleChange, UnrevertedChanges};
use crate::api::{Author, UnrestoredPath};
use crate::base::error::Result;
use crate::base::parallel;
use crate::base::unrestored::UnrestoredCause;
use crate::diff::tree_diff::{PathChange, diff_trees_with_uncovered};
use crate::history::RecordIndex;
use crate::history::attribution::{Interval, NestedProject};
use crate::history::uncertainty::UncertaintyReason;
use crate::model::record::Record;
use crate::model::repo_path;
use crate::plan::scope::{Scope, ScopeDepth};
use crate::plan::unrestored::create_unrestored_path;

const PARALLEL_INTERVAL_THRESHOLD: usize = 16;

#[derive(Default)]
pub struct PathHistory {
    pub unreverted: UnrevertedChanges,
    /// `unreverted`, coalesced after all intervals are processed.
    pub revertible: Vec<RevertibleChange>,
    /// Changes of unknown authorship that aren't reverted. `unsure_cause` is their highest-ranked cause.
    pub unsure: UnrevertedChanges,
    pub unsure_cause: Option<UncertaintyReason>,
    /// The last record that saved the path, if it went out of coverage during one of the turns.
    last_covered_index: Option<RecordIndex>,
}

pub type PathHistories = BTreeMap<BString, PathHistory>;

impl Revert<'_> {
    /// The `intervals` in which the selection may have changed files, and the restores.
    pub(super) fn filter_selected_intervals<'i>(&self, intervals: &'i [Interval]) -> Vec<&'i Interval> {
        let selects_all_turns = self.selection.whole_turns.len() == self.history.turns.len();
        let is_selected = |interval: &&Interval| {
            interval.iter_active_turns().any(|turn| self.selection.overlaps_turn(turn))
                || interval.is_restore()
                || selects_all_turns && interval.has_missing_records()
        };
        intervals.iter().filter(is_selected).collect()
    }

    pub(super) fn build_path_histories(
        &self,
        intervals: &[Interval],
        path_filter: &[BString],
    ) -> Result<PathHistories> {
        let intervals = self.filter_selected_intervals(intervals);
        let diffs =
            parallel::map_items(intervals.len() > PARALLEL_INTERVAL_THRESHOLD, &intervals, |interval| {
                diff_trees_with_uncovered(self.current.objects, interval.before, interval.after, path_filter)
            })?;
        let mut path_histories = PathHistories::new();
        for (interval, (changes, uncovered_paths)) in intervals.into_iter().zip(diffs) {
            if interval.is_restore() {
                let target_index = self.history.find_restore_target(interval.start);
                for change in changes {
                    path_histories.entry(change.path).and_modify(|path_history| {
                        path_history.unreverted.apply_restore(self.history, interval.start, target_index);
                        path_history.unsure.apply_restore(self.history, interval.start, target_index);
                    });
                }
                continue;
            }
            for path in uncovered_paths {
                path_histories.entry(path).or_default().last_covered_index.get_or_insert(interval.start);
            }
            for PathChange { path, before, after } in
                changes.into_iter().filter(|change| repo_path::matches_path_filter(&change.path, path_filter))
            {
                let author = self.history.find_author(interval, &path);
                let cause = (author.author == Author::Unsure)
                    .then(|| self.explain_unsure_change(interval, &path))
                    .flatten();
                let is_included = cause.is_some_and(|cause| self.includes_unsure_change(&path, cause));
                let history = path_histories.entry(path).or_default();
                let change =
                    RevertibleChange { before, after, source: interval.before, since: interval.start };
                if self.selection.contains_author(&author) || is_included {
                    history.unreverted.add_change(author, change);
                } else if cause.is_some() {
                    history.unsure.add_change(author, change);
                    history.unsure_cause = history.unsure_cause.max(cause);
                }
            }
        }
        path_histories
            .values_mut()
            .for_each(|history| history.revertible = history.unreverted.coalesce_changes());
        Ok(path_histories)
    }

    /// `None` if only steps are selected in `interval`, and none of them could write `path`.
    fn explain_unsure_change(&self, interval: &Interval, path: &[u8]) -> Option<UncertaintyReason> {
        let is_selected =
            |turn| self.selection.contains_step(turn, self.history.find_candidate_step(interval, path, turn));
        (self.selection.steps.is_empty() || interval.iter_active_turns().any(is_selected))
            .then(|| self.history.explain_unsure_change(interval, path, is_selected))
    }

    /// A nested project has its own agent, so `include_unsure` applies to it only if `paths` names it.
    fn includes_unsure_change(&self, path: &[u8], cause: UncertaintyReason) -> bool {
        let is_named = |nested: &NestedProject| {
            repo_path::is_within(path, &nested.path)
                && self.paths.iter().any(|named_path| repo_path::is_within(named_path, &nested.path))
        };
        self.include_unsure
            && (cause != UncertaintyReason::NestedProject
                || self.history.nested_projects.iter().any(is_named))
    }

    /// A change made after a path left coverage has no known author, so it is reported and not reverted.
    pub(super) fn find_uncovered_changes(
        &self,
        path_histories: &PathHistories,
    ) -> Result<Vec<UnrestoredPath>> {
        let (mut paths_by_record, mut unrestored) =
            (BTreeMap::<RecordIndex, BTreeSet<&[u8]>>::new(), Vec::new());
        for (path, index) in
            path_histories.iter().filter_map(|(path, history)| Some((path, history.last_covered_index?)))
        {
            paths_by_record.entry(index).or_default().insert(path);
        }
        for (index, mut uncovered_paths) in paths_by_record {
            let Record { id, tree: Some(tree), .. } = self.history.records[index] else { continue };
            let change_set = self
                .current
                .plan_for_counting(tree, &Scope::from_paths(&uncovered_paths, ScopeDepth::Covered))?;
            for change in change_set
                .changes
                .iter()
                .filter(|change| repo_path::matches_path_filter(&change.path, self.paths))
            {
                let changed_path = repo_path::iter_ancestors(&change.path)
                    .chain([&change.path[..]])
                    .find(|path| uncovered_paths.remove(*path));
                unrestored.extend(changed_path.map(|path| {
                    create_unrestored_path(
                        path,
                        UnrestoredCause::CoverageLost { short_id: id.to_short_hex() },
                    )
                }));
            }
        }
        Ok(unrestored)
    }
}
