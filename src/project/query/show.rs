//! The `show` query: the changes of one turn, step or restore.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::ProjectReader;
use super::compare::join_changes;
use crate::api::{Author, Change, Checkpoint, ExternalChange};
use crate::base::error::Result;
use crate::diff::tree_diff::{EntryState, PathChange, diff_trees};
use crate::history::CheckpointRef;
use crate::history::attribution::ChangeAuthor;
use crate::model::{Oid, SkippedEntry, repo_path};
use crate::plan::ContentReader;
use crate::worktree::sensitive::SensitivityClassifier;

/// The changes of one turn, by step.
pub struct TurnDetails {
    pub checkpoint: Checkpoint,
    pub steps: Vec<StepDetails>,
    pub external_changes: Vec<ExternalChange>,
    pub contents: ContentReader,
    /// Whether `retain_changes` was called.
    pub is_filtered: bool,
}

impl TurnDetails {
    /// Keeps the changes that satisfy `predicate`, and the steps that have one. Removes `external_changes`.
    pub fn retain_changes(&mut self, predicate: impl Fn(&Change) -> bool) {
        self.steps.iter_mut().for_each(|step| step.changes.retain(&predicate));
        self.steps.retain(|step| !step.changes.is_empty());
        self.external_changes.clear();
        self.is_filtered = true;
    }

    /// The changes of all steps, with those that continue each other joined.
    pub fn join_changes(&self) -> Vec<Change> {
        join_changes(self.steps.iter().flat_map(|step| step.changes.iter().cloned()))
    }
}

#[derive(serde::Serialize)]
pub struct StepDetails {
    /// `None` for changes made while none of the turn's tools was running, or in large ignored directories.
    pub step: Option<Checkpoint>,
    pub changes: Vec<Change>,
}

impl ProjectReader {
    pub fn show_turn(&self, selector: &str) -> Result<TurnDetails> {
        self.show_turn_paths(selector, &[])
    }

    /// `list_turn_changes` within `paths`, unless that is empty, with each checkpoint's counts filled in.
    pub fn show_turn_paths(&self, selector: &str, paths: &[PathBuf]) -> Result<TurnDetails> {
        let (mut details, paths) = (self.list_turn_changes(selector)?, self.project.to_repo_paths(paths)?);
        if !paths.is_empty() {
            details.retain_changes(|change| repo_path::matches_path_filter(&change.get_raw_path(), &paths));
        }
        let steps = details.steps.iter_mut().filter_map(|step| step.step.as_mut());
        steps.chain([&mut details.checkpoint]).try_for_each(|row| self.fill_change_counts(row))?;
        Ok(details)
    }

    pub fn list_turn_changes(&self, selector: &str) -> Result<TurnDetails> {
        let (history, checkpoint_ref) = (&self.history, self.history.resolve_selector(selector)?);
        let checkpoint_ref = checkpoint_ref
            .turn
            .filter(|_| history.is_turn_end(checkpoint_ref))
            .map_or(checkpoint_ref, |turn| history.get_turn_ref(turn));
        let mut classifier = SensitivityClassifier::new(&self.objects, &self.coverage);
        let target_tree = history
            .restores
            .find_by_start(checkpoint_ref.index)
            .and_then(|restore| history.records[restore.target?].tree);
        let mut steps = match target_tree {
            Some(target_tree) => {
                let changes =
                    self.list_changes(&mut classifier, history.get_tree(checkpoint_ref)?, target_tree)?;
                vec![StepDetails {
                    step: None,
                    changes: changes.into_iter().map(|(_, change)| change).collect(),
                }]
            }
            None => self.list_step_details(&mut classifier, checkpoint_ref)?,
        };
        self.create_log_context()?.mark_moved_secrets(steps.iter_mut().flat_map(|step| &mut step.changes))?;
        Ok(TurnDetails {
            checkpoint: history.build_checkpoint(checkpoint_ref),
            steps,
            external_changes: self.list_external_changes(checkpoint_ref)?,
            contents: ContentReader::new(&self.objects),
            is_filtered: false,
        })
    }

    fn list_changes(
        &self,
        classifier: &mut SensitivityClassifier,
        before: Oid,
        after: Oid,
    ) -> Result<Vec<(PathChange, Change)>> {
        let path_changes = diff_trees(&self.objects, before, after, &[])?;
        let changes =
            classifier.classify_changes(&[before, after, self.get_current_tree()?], &path_changes)?;
        Ok(path_changes.into_iter().zip(changes).collect())
    }

    fn list_step_details(
        &self,
        classifier: &mut SensitivityClassifier,
        checkpoint_ref: CheckpointRef,
    ) -> Result<Vec<StepDetails>> {
        let (history, Some(turn)) = (&self.history, checkpoint_ref.turn) else { return Ok(Vec::new()) };
        let is_selected = |step: Option<usize>| checkpoint_ref.step.is_none() || checkpoint_ref.step == step;
        let mut changes: BTreeMap<Option<usize>, Vec<Change>> = BTreeMap::new();
        for interval in history.list_intervals(checkpoint_ref.index, self.get_current_tree()?) {
            if interval.iter_active_turns().all(|other_turn| other_turn != turn) {
                continue;
            }
            for (path_change, change) in self.list_changes(classifier, interval.before, interval.after)? {
                let change_author = history.find_author(&interval, &path_change.path);
                let step = match change_author.author {
                    Author::Unsure => history.find_candidate_step(&interval, &path_change.path, turn),
                    _ => change_author.step,
                };
                if change_author.turn.is_none_or(|other_turn| other_turn == turn) && is_selected(step) {
                    let attributions = vec![history.build_attribution(change_author, checkpoint_ref.turn)];
                    changes.entry(step).or_default().push(Change { attributions, ..change });
                }
            }
        }
        // An edit to an uncovered path is in no tree diff, so it is added from the paths that the tool named.
        for step in history.iter_step_refs(turn) {
            let Some(tree) = history.records[step.index].tree else { continue };
            let step_changes = changes.entry(step.step).or_default();
            for (path, entry) in history.list_uncovered_paths(&self.objects, step.index, tree)? {
                let unsaved_state = Some(EntryState::Unsaved(SkippedEntry { is_directory: false, ..entry }));
                let change = PathChange { path: path.clone(), before: unsaved_state, after: unsaved_state }
                    .to_change();
                if step_changes.iter().all(|existing| existing.path != change.path) {
                    let change_author =
                        ChangeAuthor { author: Author::Edit, turn: step.turn, step: step.step };
                    step_changes.push(Change {
                        attributions: vec![history.build_attribution(change_author, step.turn)],
                        sensitive: false,
                        ..change
                    });
                }
            }
        }
        let outside_steps = changes.remove(&None).map(|changes| StepDetails { step: None, changes });
        let steps =
            history.iter_step_refs(turn).filter(|step| is_selected(step.step)).map(|step| StepDetails {
                step: Some(history.build_checkpoint(step)),
                changes: changes.remove(&step.step).unwrap_or_default(),
            });
        let mut steps: Vec<_> = steps.chain(outside_steps).collect();
        if checkpoint_ref.step.is_none() {
            let changes = self.list_bulk_changes(classifier, turn)?;
            steps.extend((!changes.is_empty()).then_some(StepDetails { step: None, changes }));
        }
        Ok(steps)
    }

    /// The changes of `turn` inside large ignored directories, which belong to no step.
    fn list_bulk_changes(&self, classifier: &mut SensitivityClassifier, turn: usize) -> Result<Vec<Change>> {
        let (history, mut changes) = (&self.history, Vec::new());
        for interval in history.list_bulk_intervals(history.get_turn_ref(turn).index) {
            if interval.turns.contains(&turn) {
                let path_changes = history.diff_bulk_interval(&self.objects, &interval)?;
                let attributions = vec![history.build_attribution(interval.author, Some(turn))];
                let classified = classifier.classify_changes(&interval.trees, &path_changes)?.into_iter();
                changes
                    .extend(classified.map(|change| Change { attributions: attributions.clone(), ..change }));
            }
        }
        Ok(changes)
    }
}
