//! The target of `revert` and `restore --keep-mine`: the current tree without some turns' changes.

mod bulk;
mod compute;
mod conflict;
mod databases;
mod path_history;
mod renames;
mod selection;
mod unreverted;

use bstr::BString;

use super::RestoreTarget;
use crate::api::{Action, PlanTitle, UnrestoredPath};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::warning::PlanWarning;
use crate::history::CheckpointRef;
use crate::model::record::RecordKind;
use crate::model::repo_path;
use crate::plan::{ConflictStrategy, PlanContext};
use crate::platform::quote_shell_argument;
use selection::{Revert, Selection};

pub(super) struct RevertOptions {
    /// Empty selects every path.
    pub paths: Vec<BString>,
    /// Also reverts changes of unknown authorship.
    pub include_unsure: bool,
    pub conflict_strategy: ConflictStrategy,
}

impl PlanContext<'_> {
    pub(super) fn build_keep_mine_target(&self, id: &str, options: RevertOptions) -> Result<RestoreTarget> {
        let history = self.history;
        let checkpoint = history.resolve_selector(id)?;
        history.get_tree(checkpoint)?;
        let title = PlanTitle::RevertTurnsSince {
            target: history.format_name(checkpoint),
            is_before: self.is_before_action(checkpoint),
        };
        let arguments =
            format!("restore {} --keep-mine", history.records[checkpoint.index].id.to_short_hex());
        let selection = Selection::from_turns(self.list_all_turns());
        let target = self.build_revert_target(checkpoint, &selection, options, title, arguments)?;
        Ok(RestoreTarget { action: Action::Restore, ..target })
    }

    /// Each of `ids` names a turn or a step.
    pub(super) fn build_turn_revert_target(
        &self,
        ids: &[String],
        options: RevertOptions,
    ) -> Result<RestoreTarget> {
        let history = self.history;
        let mut checkpoints = ids.iter().map(|id| self.resolve_revertible(id)).collect::<Result<Vec<_>>>()?;
        checkpoints.sort_by_key(|checkpoint| checkpoint.index);
        checkpoints.dedup();
        let get_short_id = |checkpoint: &CheckpointRef| history.records[checkpoint.index].id.to_short_hex();
        let title = match checkpoints[..] {
            [] => return Err(Error::new(ErrorCode::Usage, "No turn was selected.", Hint::SelectWholeTurn)),
            [checkpoint] => PlanTitle::RevertTurn { target: history.format_name(checkpoint) },
            _ => PlanTitle::RevertTurns {
                targets: checkpoints.iter().map(|checkpoint| history.format_name(*checkpoint)).collect(),
                short_ids: checkpoints.iter().map(get_short_id).collect(),
            },
        };
        let arguments =
            format!("revert {}", checkpoints.iter().map(get_short_id).collect::<Vec<_>>().join(" "));
        let selection = Selection::from_checkpoints(&checkpoints);
        let target = self.build_revert_target(checkpoints[0], &selection, options, title, arguments)?;
        Ok(RestoreTarget { reverted: checkpoints, ..target })
    }

    fn resolve_revertible(&self, id: &str) -> Result<CheckpointRef> {
        let history = self.history;
        let checkpoint = history.resolve_selector(id)?;
        history.get_tree(checkpoint)?;
        let is_turn_start = |turn: usize| {
            checkpoint == history.get_turn_ref(turn)
                && history.get_turn_start_record(turn).kind != RecordKind::Save
        };
        if checkpoint.step.is_some() || checkpoint.turn.is_some_and(is_turn_start) {
            return Ok(checkpoint);
        }
        let name = history.format_name(checkpoint);
        let message = format!("Only a turn or a step can be reverted, and {name} is neither.");
        Err(Error::new(ErrorCode::Usage, message, Hint::SelectWholeTurn))
    }

    pub(super) fn build_session_revert_target(
        &self,
        host: &str,
        session: &str,
        options: RevertOptions,
    ) -> Result<RestoreTarget> {
        let history = self.history;
        let mut turns = self.list_all_turns();
        turns.retain(|&turn| history.get_session_key(turn) == (Some(host), Some(session)));
        let Some(&first_turn) = turns.first() else {
            let message = format!("No turn belongs to the session \"{session}\".");
            return Err(Error::new(ErrorCode::NotFound, message, Hint::ShowSessionId));
        };
        let is_ambiguous = history.find_sessions(session)?.len() > 1;
        let selector = if is_ambiguous { format!("{host}:{session}") } else { session.into() };
        let checkpoint = history.get_turn_ref(first_turn);
        let title = PlanTitle::RevertSession { session: session.into() };
        let arguments = format!("revert --session {}", quote_shell_argument(selector.as_bytes()));
        turns.iter().try_for_each(|&turn| history.get_tree(history.get_turn_ref(turn)).map(drop))?;
        let reverted = turns.iter().map(|&turn| history.get_turn_ref(turn)).collect();
        let selection = Selection::from_turns(turns);
        let mut target = self.build_revert_target(checkpoint, &selection, options, title, arguments)?;
        if history.follows_gap(checkpoint.index) {
            target.warnings.push(PlanWarning::SessionTruncated.into());
        }
        Ok(RestoreTarget { reverted, ..target })
    }

    /// Reverts the changes of `selection` since `checkpoint`. `arguments` repeats the request in a conflict's hint.
    fn build_revert_target(
        &self,
        checkpoint: CheckpointRef,
        selection: &Selection,
        RevertOptions { paths, include_unsure, conflict_strategy }: RevertOptions,
        title: PlanTitle,
        arguments: String,
    ) -> Result<RestoreTarget> {
        let revert = Revert {
            current: &self.current,
            history: self.history,
            since: checkpoint.index,
            selection,
            paths: &paths,
            include_unsure,
            writes_markers: conflict_strategy == ConflictStrategy::Merge,
        };
        let mut result = revert.compute_revert()?;
        if conflict_strategy == ConflictStrategy::Abort && !result.conflicts.is_empty() {
            return Err(self.create_conflict_error(&revert, &result, arguments)?);
        }
        result.unrestored.extend(result.list_conflict_entries());
        result.unrestored.extend(self.find_selected_uncovered_edits(&revert)?);
        let trees: Vec<_> =
            [self.current.tree].into_iter().chain(self.history.records[revert.since].tree).collect();
        let is_known = |path: &BString| {
            result
                .entries
                .keys()
                .chain(result.renames.keys())
                .any(|known| repo_path::is_overlapping(known, path))
                || trees.iter().any(|&tree| !matches!(self.current.objects.lookup_path(tree, path), Ok(None)))
        };
        if let Some(unknown_path) = paths.iter().find(|path| !is_known(path)) {
            return Err(self.create_missing_path_error(unknown_path)?);
        }
        let mut target = RestoreTarget {
            checkpoint: Some(checkpoint),
            named_paths: Some(paths.clone()),
            unrestored: result.unrestored,
            authors: result.authors,
            is_merge: true,
            ..self.build_edited_target(Action::Revert, title, &result.directories, &result.entries)?
        };
        self.revert_bulk_data(&revert, &result.replaced_bulk_paths, &mut target)?;
        let mut followed_renames = result.renames.iter().filter(|(old_path, new_path)| {
            !result.entries.contains_key(*old_path) && result.entries.contains_key(*new_path)
        });
        if let Some((old_path, new_path)) = followed_renames.next() {
            let [old_path, new_path] = [old_path, new_path].map(|path| repo_path::to_display_string(path));
            let other_count = followed_renames.count();
            target.warnings.push(PlanWarning::RenameFollowed { old_path, new_path, other_count }.into());
        }
        Ok(RestoreTarget { renames: result.renames, ..target })
    }

    fn find_selected_uncovered_edits(&self, revert: &Revert) -> Result<Vec<UnrestoredPath>> {
        let Revert { since, selection, paths, .. } = *revert;
        let mut unrestored = self.find_uncovered_edits(since, &selection.whole_turns, paths, None)?;
        for &(turn, step) in &selection.steps {
            let start = self.history.turns[turn].steps[step].start;
            let is_named = |entry: &UnrestoredPath| {
                self.history.records[start].paths.iter().flatten().any(|path| path.0 == entry.path)
            };
            unrestored
                .extend(self.find_uncovered_edits(start, &[turn], paths, None)?.into_iter().filter(is_named));
        }
        Ok(unrestored)
    }
}
