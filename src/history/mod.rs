//! The store's records, grouped into turns with steps, manual saves and restores.
//!
//! Hooks only append records. Readers derive all structure, in this module.

mod activity;
pub mod attribution;
mod bulk;
pub mod bulk_directories;
pub mod change_index;
pub mod change_log;
mod external;
pub mod labels;
mod paths;
pub mod renames;
pub mod retention;
mod selector;
mod sessions;
#[cfg(test)]
mod tests;
pub mod time_filter;
mod turns;
pub mod uncertainty;
pub mod undo_stack;

use std::sync::OnceLock;

use bstr::BString;
use foldhash::{HashMap, HashSet};

use crate::api::{ChangeSummary, Checkpoint, CheckpointKind};
use crate::base::checkpoint_name::CheckpointName;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::skip_reason::SkipReason;
use crate::model::record::{Record, RecordKind};
use crate::model::repo_path::{self, RepoPathBuf};
use crate::model::{Node, Oid, SkippedEntry};
use crate::store::history_log::file::{self, HistoryLog};
use crate::store::{ObjectDatabase, Store};
use attribution::NestedProject;
use change_index::ChangeIndex;
use labels::get_redacted_label;
pub use selector::MIN_ID_PREFIX_LENGTH;
use turns::{Turn, group_turns};
use undo_stack::RestoreLog;

/// Indexes into `History::records`.
pub type RecordIndex = usize;

/// A checkpoint that a selector can name. `turn` indexes `History::turns`, and `step` that turn's `steps`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CheckpointRef {
    pub index: RecordIndex,
    pub turn: Option<usize>,
    pub step: Option<usize>,
}

pub struct History {
    /// Oldest first, including missed events.
    pub records: Vec<Record>,
    pub turns: Vec<Turn>,
    pub restores: RestoreLog,
    pub is_damaged: bool,
    /// Projects that lie inside this one and have histories of their own.
    pub nested_projects: Vec<NestedProject>,
    /// The ids of the records whose turns retention must keep, because their captures have content.
    pub pinned_record_ids: HashSet<Oid>,
    /// Every selectable checkpoint by its record's id, built on first use.
    pub checkpoints_by_id: OnceLock<HashMap<Oid, CheckpointRef>>,
    pub change_index: ChangeIndex,
}

pub fn format_rfc3339(epoch_ms: i64) -> String {
    jiff::Timestamp::from_millisecond(epoch_ms).unwrap_or_default().to_string()
}

impl History {
    pub fn new(logged_records: Vec<Record>, missed_records: Vec<Record>) -> History {
        let records = file::interleave_records(logged_records, missed_records);
        History {
            turns: group_turns(&records),
            restores: RestoreLog::new(&records),
            records,
            is_damaged: false,
            nested_projects: Vec::new(),
            pinned_record_ids: HashSet::default(),
            checkpoints_by_id: Default::default(),
            change_index: ChangeIndex::default(),
        }
    }

    pub fn read_from_store(store: &Store) -> Result<History> {
        let HistoryLog { mut records, damaged_lines } = store.read_log()?;
        let logged_count = records.len();
        if damaged_lines > 0 || store.has_refs_after(records.last())? {
            records = store.add_recovered_records(records)?;
        }
        let is_damaged = damaged_lines > 0 || records.len() > logged_count && !store.is_busy();
        Ok(History {
            is_damaged,
            change_index: ChangeIndex::new(store),
            ..History::new(records, store.read_missed_events()?)
        })
    }

    /// The number that `list` shows for `turn`. The newest turn is 1.
    pub fn get_turn_number(&self, turn: usize) -> u32 {
        (self.turns.len() - turn) as u32
    }

    pub fn get_turn_start_record(&self, turn: usize) -> &Record {
        &self.records[self.turns[turn].get_start_index()]
    }

    pub fn get_turn_ref(&self, turn: usize) -> CheckpointRef {
        CheckpointRef { index: self.turns[turn].get_start_index(), turn: Some(turn), step: None }
    }

    pub fn iter_step_refs(&self, turn: usize) -> impl Iterator<Item = CheckpointRef> {
        let steps = self.turns[turn].steps.iter().enumerate();
        steps.map(move |(step, range)| CheckpointRef {
            index: range.start,
            turn: Some(turn),
            step: Some(step),
        })
    }

    /// The first end event after the last activity of `turn`; hosts also report a session's end as a turn end.
    /// If `turn` reported no end, the end of its last tool call.
    pub fn find_turn_end(&self, turn: usize) -> Option<CheckpointRef> {
        let indexes = &self.turns[turn].records;
        let is_end = |index: &&RecordIndex| {
            matches!(self.records[**index].kind, RecordKind::TurnEnd | RecordKind::Interrupt)
        };
        let reported_end = indexes.iter().rev().take_while(is_end).last();
        let find_last_end = || {
            indexes.iter().rfind(|index| is_end(index) || self.records[**index].kind == RecordKind::ToolEnd)
        };
        Some(CheckpointRef { index: *reported_end.or_else(find_last_end)?, turn: Some(turn), step: None })
    }

    pub fn is_turn_end(&self, checkpoint: CheckpointRef) -> bool {
        checkpoint.step.is_none()
            && checkpoint.turn.is_some_and(|turn| self.turns[turn].get_start_index() != checkpoint.index)
    }

    /// The host and id of a turn's session. Two hosts may use one id.
    pub fn get_session_key(&self, turn: usize) -> (Option<&str>, Option<&str>) {
        (
            self.get_turn_start_record(turn).host.as_deref(),
            self.get_turn_start_record(turn).session.as_deref(),
        )
    }

    /// The record that the restore starting at `index` undoes, redoes or restores, unless it has expired.
    pub fn find_restore_target(&self, index: RecordIndex) -> Option<RecordIndex> {
        let target_id = self.records[index].restore_id.or(self.records[index].target)?;
        self.records[..index].iter().rposition(|record| record.id == target_id)
    }

    /// Whether records directly before the one at `index` were removed.
    pub fn follows_gap(&self, index: RecordIndex) -> bool {
        let previous = self.records[..index].iter().rfind(|record| record.seq != 0);
        previous.map_or(0, |record| record.seq) + 1 < self.records[index].seq
    }

    /// The paths that the edit tool starting at `index` named, and that `tree` skips.
    pub fn list_uncovered_paths(
        &self,
        objects: &ObjectDatabase,
        index: RecordIndex,
        tree: Oid,
    ) -> Result<Vec<(&BString, SkippedEntry)>> {
        let mut uncovered = Vec::new();
        for RepoPathBuf(path) in self.records[index].paths.iter().flatten() {
            let entry = objects.lookup_path(tree, path)?.and_then(Node::as_skipped);
            uncovered.extend(
                entry.filter(|entry| entry.reason != SkipReason::LiveState).map(|entry| (path, entry)),
            );
        }
        Ok(uncovered)
    }

    /// The turns, oldest first. With `includes_all`, also their steps and ends, and the restores.
    pub fn list_refs(&self, includes_all: bool) -> Vec<CheckpointRef> {
        let mut checkpoints: Vec<_> = (0..self.turns.len()).map(|turn| self.get_turn_ref(turn)).collect();
        if includes_all {
            checkpoints.extend((0..self.turns.len()).flat_map(|turn| self.iter_step_refs(turn)));
            checkpoints.extend((0..self.turns.len()).filter_map(|turn| self.find_turn_end(turn)));
            checkpoints.extend(self.restores.entries.iter().map(|restore| CheckpointRef {
                index: restore.start,
                turn: None,
                step: None,
            }));
            checkpoints.sort_by_key(|checkpoint| checkpoint.index);
        }
        checkpoints
    }

    /// The record that has the tree of `checkpoint`. For a restore, it includes concurrent writes.
    fn get_tree_record(&self, checkpoint: CheckpointRef) -> &Record {
        &self.records
            [self.restores.find_by_start(checkpoint.index).map_or(checkpoint.index, |restore| restore.before)]
    }

    /// Fails with `ErrorCode::Unprotected` if `checkpoint` has no tree.
    pub fn get_tree(&self, checkpoint: CheckpointRef) -> Result<Oid> {
        let record = self.get_tree_record(checkpoint);
        record.tree.ok_or_else(|| {
            let problem = record.problem.as_deref().unwrap_or_default();
            let message = format!(
                "There is no checkpoint {} {}. {problem}",
                if self.is_turn_end(checkpoint) { "at" } else { "before" },
                self.format_name(checkpoint)
            );
            Error::new(ErrorCode::Unprotected, message.trim_end(), Hint::SelectAnotherCheckpoint)
        })
    }

    pub fn format_name(&self, checkpoint: CheckpointRef) -> CheckpointName {
        let record = &self.records[checkpoint.index];
        match (checkpoint.turn.map(|turn| self.get_turn_number(turn)), checkpoint.step) {
            (Some(number), Some(step)) => CheckpointName::Step { turn_number: number, step_number: step + 1 },
            (Some(number), None) if self.is_turn_end(checkpoint) => CheckpointName::TurnEnd { number },
            (Some(number), None) if record.kind == RecordKind::Save => CheckpointName::Save { number },
            (Some(number), None) => CheckpointName::Turn { number },
            (None, _) if record.kind == RecordKind::Restore => {
                CheckpointName::Restore { short_id: record.id.to_short_hex() }
            }
            (None, _) => CheckpointName::Other { short_id: record.id.to_short_hex() },
        }
    }

    /// The label of the record at `index`, for display. An earlier release may have stored secrets in it.
    pub fn get_label(&self, index: RecordIndex) -> String {
        let record = &self.records[index];
        let target = record.target.and_then(|id| self.find_by_id(id));
        get_redacted_label(record, target.map(|checkpoint| &self.records[checkpoint.index]))
    }

    /// The API representation of `checkpoint`, without its change counts.
    pub fn build_checkpoint(&self, checkpoint: CheckpointRef) -> Checkpoint {
        let record = &self.records[checkpoint.index];
        let is_end = self.is_turn_end(checkpoint);
        let is_turn_start = checkpoint.turn.is_some() && checkpoint.step.is_none() && !is_end;
        let kind = match record.kind {
            _ if is_end => CheckpointKind::End,
            RecordKind::Save => CheckpointKind::Save,
            RecordKind::Run if is_turn_start => CheckpointKind::Run,
            _ if is_turn_start => CheckpointKind::Prompt,
            RecordKind::Restore | RecordKind::RestoreTarget | RecordKind::ConcurrentWrites => {
                CheckpointKind::Restore
            }
            _ => CheckpointKind::Step,
        };
        let label = match (&record.tool, self.get_label(checkpoint.index).as_str()) {
            _ if is_end => "End of turn".into(),
            (Some(_), _) if is_turn_start => "(a turn whose prompt wasn't recorded)".into(),
            (Some(tool), "") => tool.clone(),
            (Some(tool), detail) => format!("{tool}: {detail}"),
            (None, label) => label.into(),
        };
        Checkpoint {
            number: checkpoint.turn.map(|turn| self.get_turn_number(turn)),
            step: checkpoint.step.map(|step| step as u32 + 1),
            id: record.id.to_string(),
            commit: self.get_tree_record(checkpoint).get_commit_id().map(|commit| commit.to_string()),
            kind,
            label,
            paths: record
                .paths
                .iter()
                .flatten()
                .filter(|_| kind == CheckpointKind::Step)
                .map(|path| repo_path::to_display_string(path))
                .collect(),
            host: record.host.clone(),
            session: record.session.clone(),
            session_selector: None,
            time: format_rfc3339(record.time),
            epoch_ms: record.time,
            protected: record.tree.is_some(),
            problem: record.problem.clone(),
            steps: checkpoint
                .turn
                .filter(|_| is_turn_start)
                .map_or(0, |turn| self.turns[turn].steps.len() as u32),
            changed: 0,
            added: 0,
            deleted: 0,
            summary: ChangeSummary::NotComputed,
            own_changes: None,
            unsure_changes: None,
        }
    }
}
