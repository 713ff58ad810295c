//! The recorded restores, and the undo and redo stacks derived from them.

use super::RecordIndex;
use crate::api::Action;
use crate::model::record::{Record, RecordKind, RecoveryAction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestoreState {
    /// Running, or killed.
    Open,
    Done,
    Failed,
}

#[derive(Clone, Copy, Debug)]
pub struct Restore {
    pub start: RecordIndex,
    /// The record of the files before the restore: `start`, or a later `ConcurrentWrites` record.
    pub before: RecordIndex,
    /// Its `RestoreTarget` record.
    pub target: Option<RecordIndex>,
    pub state: RestoreState,
}

/// The stacks hold indexes into `RestoreLog::all`, the top last.
#[derive(Clone, Default)]
struct UndoStacks {
    undo: Vec<usize>,
    redo: Vec<usize>,
}

pub struct RestoreLog {
    pub entries: Vec<Restore>,
    stacks: UndoStacks,
    /// A restore that was interrupted and is neither finished nor rolled back, with the stacks before it.
    unfinished: Option<(usize, UndoStacks)>,
}

impl RestoreLog {
    pub fn new(records: &[Record]) -> RestoreLog {
        let mut all: Vec<Restore> = Vec::new();
        for (index, record) in records.iter().enumerate() {
            if record.kind == RecordKind::Restore {
                all.push(Restore { start: index, before: index, target: None, state: RestoreState::Open });
            } else if record.restore_id.is_some()
                && let Some(restore) =
                    all.iter_mut().rfind(|restore| Some(records[restore.start].id) == record.restore_id)
            {
                match record.kind {
                    RecordKind::RestoreTarget => restore.target = Some(index),
                    RecordKind::ConcurrentWrites => restore.before = index,
                    RecordKind::Done => restore.state = RestoreState::Done,
                    RecordKind::Failed => restore.state = RestoreState::Failed,
                    _ => {}
                }
            }
        }
        let mut restores = RestoreLog { entries: all, stacks: UndoStacks::default(), unfinished: None };
        (0..restores.entries.len()).for_each(|index| restores.replay_restore(records, index));
        restores
    }

    fn replay_restore(&mut self, records: &[Record], index: usize) {
        let restore = self.entries[index];
        let record = &records[restore.start];
        // A restore with no target record was killed before it wrote any file.
        if restore.state == RestoreState::Failed || restore.target.is_none() {
            return;
        }
        // A blocked undo or redo that changed no file has no effect on the stacks.
        if record.is_blocked && restore.target.is_some_and(|target| records[target].tree == record.tree) {
            return;
        }
        if let Some(recovery_action) = record.recovery_action {
            if restore.state == RestoreState::Done
                && let Some((_, previous_stacks)) = self.unfinished.take()
                && recovery_action == RecoveryAction::RollBack
            {
                self.stacks = previous_stacks;
            }
            return;
        }
        // A bisect is unfinished until its reset.
        let is_unfinished = restore.state == RestoreState::Open || record.action == Some(Action::Bisect);
        self.unfinished = is_unfinished.then(|| (index, self.stacks.clone()));
        let UndoStacks { undo, redo } = &mut self.stacks;
        let stays_on_stack = |entry: &usize| {
            record.is_blocked || Some(records[self.entries[*entry].start].id) != record.restore_id
        };
        match record.action {
            Some(Action::Undo) => {
                undo.retain(stays_on_stack);
                redo.push(index);
            }
            Some(Action::Redo) => {
                redo.retain(stays_on_stack);
                undo.push(index);
            }
            _ => {
                redo.clear();
                undo.push(index);
            }
        }
    }

    pub fn find_by_start(&self, start: RecordIndex) -> Option<&Restore> {
        self.entries
            .binary_search_by_key(&start, |restore| restore.start)
            .ok()
            .map(|index| &self.entries[index])
    }

    /// For the bisect checkout that starts at `index`, the record of the files after its reset, once that is done.
    pub fn find_bisect_end(&self, records: &[Record], index: RecordIndex) -> Option<RecordIndex> {
        let checkout = records
            .get(index)
            .filter(|record| record.action == Some(Action::Bisect) && record.recovery_action.is_none())?;
        let next = self.entries.get(self.entries.partition_point(|restore| restore.start <= index))?;
        let reset = &records[next.start];
        next.target.filter(|_| {
            next.state == RestoreState::Done
                && reset.restore_id == Some(checkout.id)
                && reset.recovery_action == Some(RecoveryAction::RollBack)
        })
    }

    pub fn get_unfinished(&self) -> Option<&Restore> {
        self.unfinished.as_ref().map(|(index, _)| &self.entries[*index])
    }

    pub fn peek_undo(&self) -> Option<&Restore> {
        self.get_unfinished().or(self.stacks.undo.last().map(|&index| &self.entries[index]))
    }

    pub fn peek_redo(&self) -> Option<&Restore> {
        self.get_unfinished().or(self.stacks.redo.last().map(|&index| &self.entries[index]))
    }
}
