//! Tracks which changes to one path remain in effect after later restores and reverts.

use crate::api::Action;
use crate::diff::tree_diff::EntryState;
use crate::history::attribution::ChangeAuthor;
use crate::history::{History, RecordIndex};
use crate::model::Oid;

/// One change, or several consecutive ones.
#[derive(Clone)]
pub struct RevertibleChange {
    pub before: Option<EntryState>,
    pub after: Option<EntryState>,
    /// The tree that `before` is from.
    pub source: Oid,
    /// The record that precedes the change.
    pub since: RecordIndex,
}

#[derive(Clone)]
struct AttributedChange {
    author: ChangeAuthor,
    change: RevertibleChange,
}

#[derive(Default)]
pub struct UnrevertedChanges {
    current: Vec<AttributedChange>,
    /// The value of `current` before each restore that changed the path.
    snapshots: Vec<(RecordIndex, Vec<AttributedChange>)>,
}

impl UnrevertedChanges {
    pub fn add_change(&mut self, author: ChangeAuthor, change: RevertibleChange) {
        self.current.push(AttributedChange { author, change });
    }

    /// Drops the changes that the restore at `restore_index`, with the target `target_index`, already
    /// reverted. Reverting them again could remove identical lines that the user has since written.
    pub fn apply_restore(
        &mut self,
        history: &History,
        restore_index: RecordIndex,
        target_index: Option<RecordIndex>,
    ) {
        let restore = &history.records[restore_index];
        self.snapshots.push((restore_index, self.current.clone()));
        if restore.action == Some(Action::Revert) {
            let is_selected = |id| Some(id) == restore.target || restore.other_targets.contains(&id);
            let is_turn_reverted = |turn| match history.get_turn_start_record(turn) {
                // A session revert targets the session's first turn, whose record names the host.
                record if restore.session.is_some() => {
                    record.session == restore.session
                        && target_index
                            .is_none_or(|target_index| history.records[target_index].host == record.host)
                }
                record => is_selected(record.id),
            };
            let is_step_reverted = |(turn, step): (usize, usize)| {
                is_selected(history.records[history.turns[turn].steps[step].start].id)
            };
            self.current.retain(|AttributedChange { author, .. }| {
                !author.turn.is_some_and(is_turn_reverted)
                    && !author.turn.zip(author.step).is_some_and(is_step_reverted)
            });
        } else if restore.restore_id.or(restore.target).is_some() {
            // An expired target is older than every record.
            let target = target_index.unwrap_or(0);
            if !restore.keep_mine {
                self.current =
                    self.snapshots[self.snapshots.partition_point(|(index, _)| *index < target)].1.clone();
            }
            self.current.retain(|attributed| attributed.change.since < target);
        }
    }

    pub fn get_first_change(&self) -> Option<&RevertibleChange> {
        self.current.first().map(|attributed| &attributed.change)
    }

    pub fn get_last_change(&self) -> Option<&RevertibleChange> {
        self.current.last().map(|attributed| &attributed.change)
    }

    pub fn iter_authors(&self) -> impl Iterator<Item = ChangeAuthor> {
        self.current.iter().map(|change| change.author)
    }

    /// The changes, oldest first, with consecutive ones combined.
    pub fn coalesce_changes(&self) -> Vec<RevertibleChange> {
        let mut changes: Vec<RevertibleChange> = Vec::new();
        for AttributedChange { change, .. } in &self.current {
            match changes.last_mut() {
                Some(last) if last.after == change.before => last.after = change.after,
                _ => changes.push(change.clone()),
            }
        }
        changes
    }
}
