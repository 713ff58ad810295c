//! Relates a host's conversation to the history.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ProjectReader;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::diff::tree_diff::EntryState;
use crate::history::change_log::{ChangeLog, ChangeOwner, LogEntry};
use crate::model::record::RecordKind;
use crate::model::repo_path;

/// The turns that left a conversation when the user went back in it.
pub enum DroppedTurns {
    /// By the host's turn ids, in any session: a fork inherits turns.
    WithIds(Vec<String>),
    /// The session's turns that were active at or after this time, in milliseconds since 1970, except its newest.
    Since(i64),
}

impl DroppedTurns {
    pub fn is_empty(&self) -> bool {
        matches!(self, DroppedTurns::WithIds(ids) if ids.is_empty())
    }
}

/// The changes of dropped turns that the files still have. Neither list is empty.
pub struct DroppedChanges {
    /// Checkpoint ids, oldest first.
    pub turn_ids: Vec<String>,
    pub paths: Vec<String>,
}

/// A prompt, as its host identifies it.
#[derive(Serialize, Deserialize)]
pub struct SelectedPrompt {
    pub checkpoint_id: String,
    pub host: String,
    pub session: String,
    pub turn: Option<String>,
}

impl ProjectReader {
    pub fn select_prompt(&self, selector: &str) -> Result<SelectedPrompt> {
        let checkpoint = self.history.resolve_selector(selector)?;
        let record = &self.history.records[checkpoint.index];
        let (RecordKind::Prompt, Some(host), Some(session)) = (record.kind, &record.host, &record.session)
        else {
            let message = format!(
                "A fork of the conversation needs a prompt, and \"{selector}\" selects another checkpoint."
            );
            return Err(Error::new(ErrorCode::Usage, message, Hint::OmitConversation));
        };
        let (checkpoint_id, turn) = (record.id.to_string(), record.turn.clone());
        Ok(SelectedPrompt { checkpoint_id, host: host.clone(), session: session.clone(), turn })
    }

    /// `None` if those turns changed nothing, or every path that they changed is again as it was before them.
    pub fn find_dropped_changes(
        &self,
        dropped_turns: &DroppedTurns,
        host: &str,
        session: &str,
    ) -> Result<Option<DroppedChanges>> {
        let (history, turns) = (&self.history, self.select_dropped_turns(dropped_turns, host, session));
        let Some(&first_turn) = turns.first() else { return Ok(None) };
        let log = self.load_change_log(history.turns[first_turn].get_start_index())?;
        // For each path: its first dropped change, its last change by anyone, and its dropped turns.
        let mut path_states = BTreeMap::new();
        for entry in &log.entries {
            let path = &entry.change.path;
            for owner in &entry.owners {
                if let ChangeOwner::Turn(turn) = owner
                    && turns.contains(turn)
                {
                    path_states.entry(path).or_insert((entry, entry, Vec::new())).2.push(*turn);
                }
            }
            path_states.entry(path).and_modify(|(_, last_entry, _)| *last_entry = entry);
        }
        path_states
            .retain(|_, (first_entry, last_entry, _)| !self.is_reverted(&log, first_entry, last_entry));
        let changed_turns: BTreeSet<_> = path_states.values().flat_map(|(.., turns)| turns).collect();
        Ok((!changed_turns.is_empty()).then(|| DroppedChanges {
            turn_ids: changed_turns
                .iter()
                .map(|&&turn| history.get_turn_start_record(turn).id.to_string())
                .collect(),
            paths: path_states.keys().map(|path| repo_path::to_display_string(path)).collect(),
        }))
    }

    /// Whether a path is, after `last_entry`, as it was before `first_entry`. A restore records a large file's
    /// content, but other checkpoints have that in their bulk tree.
    fn is_reverted(&self, log: &ChangeLog, first_entry: &LogEntry, last_entry: &LogEntry) -> bool {
        let (before, after) = (first_entry.change.before, last_entry.change.after);
        let find_bulk_content_id = || {
            let (index, path) = (log.batches[first_entry.batch_index].start, &first_entry.change.path);
            let nodes = self.history.find_bulk_nodes(&self.objects, index, path, before?.as_skipped()?);
            nodes.ok()?.first()?.1.get_content_id()
        };
        before == after
            || after.and_then(EntryState::get_content_id).is_some_and(|id| Some(id) == find_bulk_content_id())
    }

    fn select_dropped_turns(
        &self,
        dropped_turns: &DroppedTurns,
        host: &str,
        session: &str,
    ) -> BTreeSet<usize> {
        let history = &self.history;
        let host_turns =
            (0..history.turns.len()).filter(|&turn| history.get_session_key(turn).0 == Some(host));
        match dropped_turns {
            DroppedTurns::WithIds(ids) => {
                let ids: BTreeSet<_> = ids.iter().collect();
                let get_id = |turn| history.get_turn_start_record(turn).turn.as_ref();
                host_turns.filter(|&turn| get_id(turn).is_some_and(|id| ids.contains(id))).collect()
            }
            DroppedTurns::Since(time_ms) => {
                let was_active = |turn: &usize| {
                    history.turns[*turn].records.iter().any(|&index| history.records[index].time >= *time_ms)
                };
                let session_turns =
                    host_turns.filter(|&turn| history.get_session_key(turn).1 == Some(session));
                session_turns.rev().skip(1).filter(was_active).collect()
            }
        }
    }
}
