//! Every change in a range of the history, with the rows of `list` that it belongs to.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::attribution::{ChangeAuthor, Interval};
use super::bulk_directories::get_bulk_root;
use super::{CheckpointRef, History, RecordIndex};
use crate::api::Author;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::diff::tree_diff::PathChange;
use crate::model::Oid;
use crate::model::record::RecordKind;
use crate::store::ObjectDatabase;

const PARALLEL_INTERVAL_THRESHOLD: usize = 16;

/// A row that has changes of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ChangeOwner {
    Turn(usize),
    Step {
        turn: usize,
        step: usize,
    },
    /// A restore, or changes outside any turn, that followed the record at this index.
    Event(RecordIndex),
}

pub struct LogEntry {
    pub change: PathChange,
    pub author: ChangeAuthor,
    /// Never empty. If the author is unsure, it has every turn that was open.
    pub owners: Vec<ChangeOwner>,
    /// Indexes `ChangeLog::batches`.
    pub batch_index: usize,
}

/// The changes between two records.
pub struct ChangeBatch {
    pub start: RecordIndex,
    /// The number of records, if the batch ends now.
    pub end: RecordIndex,
    /// The worktree's trees at `start` and `end`.
    pub trees: [Oid; 2],
    /// Indexes `ChangeLog::entries`.
    pub entry_range: Range<usize>,
}

#[derive(Default)]
pub struct ChangeLog {
    /// Oldest first.
    pub entries: Vec<LogEntry>,
    pub batches: Vec<ChangeBatch>,
    pub entries_by_owner: HashMap<ChangeOwner, Vec<usize>>,
    /// Set if a damaged tree left a batch out.
    pub damage: Option<Error>,
}

/// The log of the entire history, which is loaded at most once.
pub type ChangeLogCache = OnceLock<Result<Arc<ChangeLog>>>;

impl ChangeLog {
    /// The indexes of the entries of `owner`, oldest first.
    pub fn get_owned_indexes(&self, owner: ChangeOwner) -> &[usize] {
        self.entries_by_owner.get(&owner).map_or(&[], Vec::as_slice)
    }

    /// One change for each path of the entries at `indexes`, from its first state to its last. Sorted by path.
    pub fn compute_net_changes(&self, indexes: impl IntoIterator<Item = usize>) -> Vec<PathChange> {
        let mut states_by_path = BTreeMap::new();
        for index in indexes {
            let PathChange { path, before, after } = &self.entries[index].change;
            states_by_path.entry(path).or_insert((*before, None)).1 = *after;
        }
        let changed_paths = states_by_path.into_iter().filter(|(_, (before, after))| before != after);
        changed_paths
            .map(|(path, (before, after))| PathChange { path: path.clone(), before, after })
            .collect()
    }

    fn add_batch(&mut self, batch: ChangeBatch, entries: Vec<LogEntry>) {
        let (first_index, batch_index) = (self.entries.len(), self.batches.len());
        for entry in entries {
            for owner in &entry.owners {
                self.entries_by_owner.entry(*owner).or_default().push(self.entries.len());
            }
            self.entries.push(LogEntry { batch_index, ..entry });
        }
        self.batches.push(ChangeBatch { entry_range: first_index..self.entries.len(), ..batch });
    }
}

/// `candidates` has the turns that may have made `change`, each with its step.
fn create_entry(
    change: PathChange,
    author: ChangeAuthor,
    start: RecordIndex,
    candidates: impl Iterator<Item = (usize, Option<usize>)>,
) -> LogEntry {
    let mut owners = Vec::new();
    for (turn, step) in candidates {
        if !owners.contains(&ChangeOwner::Turn(turn)) {
            owners.push(ChangeOwner::Turn(turn));
            owners.extend(step.map(|step| ChangeOwner::Step { turn, step }));
        }
    }
    if owners.is_empty() {
        owners.push(ChangeOwner::Event(start));
    }
    LogEntry { change, author, owners, batch_index: 0 }
}

impl History {
    /// The changes from the record at `start_index` to `current_tree`.
    pub fn load_change_log(
        &self,
        objects: &ObjectDatabase,
        start_index: RecordIndex,
        current_tree: Oid,
        operation: &OperationContext,
    ) -> Result<ChangeLog> {
        let intervals = self.list_intervals(start_index, current_tree);
        let mut batches =
            parallel::map_items(intervals.len() > PARALLEL_INTERVAL_THRESHOLD, &intervals, |interval| {
                operation.check_cancelled()?;
                let Interval { start, before, after, .. } = *interval;
                let is_end = |index: &usize| self.records[*index].tree == Some(after);
                let end = (start + 1..self.records.len()).find(is_end).unwrap_or(self.records.len());
                let batch = ChangeBatch { start, end, trees: [before, after], entry_range: 0..0 };
                Ok((batch, self.list_interval_entries(objects, interval)))
            })?;
        for interval in self.list_bulk_intervals(start_index) {
            operation.check_cancelled()?;
            let (start, end, trees) = (interval.start, interval.end, interval.trees);
            let to_entry = |change| {
                create_entry(change, interval.author, start, interval.turns.iter().map(|&turn| (turn, None)))
            };
            let changes = self.diff_bulk_interval(objects, &interval);
            let entries = changes.map(|changes| changes.into_iter().map(to_entry).collect());
            batches.push((ChangeBatch { start, end, trees, entry_range: 0..0 }, entries));
        }
        batches.sort_by_key(|(batch, _)| batch.end);
        let mut log = ChangeLog::default();
        for (batch, entries) in batches {
            match entries {
                Ok(entries) => log.add_batch(batch, entries),
                Err(error) if error.code == ErrorCode::Damaged => log.damage = Some(error),
                Err(error) => return Err(error),
            }
        }
        Ok(log)
    }

    fn list_interval_entries(&self, objects: &ObjectDatabase, interval: &Interval) -> Result<Vec<LogEntry>> {
        let to_entry = |change: PathChange| {
            let author = self.find_author(interval, &change.path);
            let find_step = |turn| match author.author {
                Author::Unsure => (turn, self.find_candidate_step(interval, &change.path, turn)),
                _ => (turn, author.step),
            };
            let candidates: Vec<_> = interval.list_candidate_turns(author).map(find_step).collect();
            create_entry(change, author, interval.start, candidates.into_iter())
        };
        Ok(self.diff_interval(objects, interval, &[])?.into_iter().map(to_entry).collect())
    }

    /// `None` for a turn's end and a save, which have no changes of their own.
    pub fn get_change_owner(&self, checkpoint: CheckpointRef) -> Option<ChangeOwner> {
        match (checkpoint.turn, checkpoint.step) {
            _ if self.is_turn_end(checkpoint) || self.records[checkpoint.index].kind == RecordKind::Save => {
                None
            }
            (Some(turn), Some(step)) => Some(ChangeOwner::Step { turn, step }),
            (Some(turn), None) => Some(ChangeOwner::Turn(turn)),
            (None, _) => Some(ChangeOwner::Event(checkpoint.index)),
        }
    }

    /// The newest complete tree.
    pub fn find_last_tree(&self) -> Option<Oid> {
        self.records.iter().rev().filter(|record| !record.is_partial()).find_map(|record| record.tree)
    }

    /// The newest turn that isn't known to have changed nothing, or a newer save. It reads no tree.
    pub fn find_last_changing_turn(&self) -> Option<usize> {
        (0..self.turns.len()).rfind(|&index| {
            let (turn, start) = (&self.turns[index], self.get_turn_start_record(index));
            let start_bulk_tree = get_bulk_root(start);
            let has_changed = |&record_index: &RecordIndex| {
                let record = &self.records[record_index];
                let bulk_tree = get_bulk_root(record);
                record.tree.is_some_and(|tree| Some(tree) != start.tree)
                    || bulk_tree.zip(start_bulk_tree).is_some_and(|(after, before)| after != before)
            };
            // A host may report the end of a session as a later end of its last turn.
            let end_index = self.find_turn_end(index).map_or(usize::MAX, |end| end.index);
            start.kind == RecordKind::Save
                || turn.steps.iter().any(|step| step.end.is_none())
                || turn.records.iter().filter(|&&record_index| record_index <= end_index).any(has_changed)
        })
    }
}
