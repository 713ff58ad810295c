//! The rows of `list` that take no number: changes outside turns, restores, and moves of Git's HEAD.

use std::cell::LazyCell;
use std::cmp::Reverse;

use super::ProjectReader;
use super::search::{ListQuery, SearchMatches, TextFilter};
use crate::api::{Action, Author, HistoryEvent, HistoryEventKind};
use crate::base::error::Result;
use crate::git::repository::commits::{CommitDescription, CommitReader};
use crate::git::repository::head::read_head;
use crate::history::change_log::{ChangeLog, ChangeOwner};
use crate::history::undo_stack::RestoreState;
use crate::history::{CheckpointRef, RecordIndex, format_rfc3339};
use crate::model::record::Head;
use crate::platform::get_time_ms;
use crate::shell::redact_tokens;

const SHORT_COMMIT_LENGTH: usize = 7;

/// `get_description` reads the commit of `current`.
fn describe_head_move(
    previous: &Head,
    current: &Head,
    get_description: impl FnOnce(&str) -> Option<CommitDescription>,
) -> Option<String> {
    if let Some(branch) = current.branch.as_ref().filter(|_| previous.branch != current.branch) {
        return Some(format!("Switched to branch {branch}"));
    }
    let commit = current.commit.as_ref().filter(|_| previous.commit != current.commit)?;
    let short_id = commit.get(..SHORT_COMMIT_LENGTH).unwrap_or(commit);
    let Some(CommitDescription { subject, new_commit_count }) = get_description(commit) else {
        return Some(format!("HEAD moved to {short_id}"));
    };
    let subject = redact_tokens(&subject);
    Some(match new_commit_count {
        0 => format!("HEAD moved to {short_id}: {subject}"),
        1 => format!("Commit {short_id}: {subject}"),
        _ => format!("{new_commit_count} commits, up to {short_id}: {subject}"),
    })
}

impl ProjectReader {
    /// The time of the record at `index`, or the current time past the last record.
    pub(super) fn get_record_time_ms(&self, index: RecordIndex) -> i64 {
        self.history.records.get(index).map_or_else(get_time_ms, |record| record.time)
    }

    fn create_event(
        &self,
        kind: HistoryEventKind,
        [start, end]: [RecordIndex; 2],
        label: String,
    ) -> HistoryEvent {
        let (records, epoch_ms) = (&self.history.records, self.get_record_time_ms(end));
        HistoryEvent {
            kind,
            id: records[start].id.to_string(),
            end_id: records.get(end).map(|record| record.id.to_string()),
            label,
            author: None,
            time: format_rfc3339(epoch_ms),
            epoch_ms,
            own_changes: None,
            position: 0,
        }
    }

    /// The events since the record at `start_index` that match `query`, newest first. `listed_refs` has the
    /// rows that their positions refer to.
    pub(super) fn list_events(
        &self,
        log: &ChangeLog,
        query: &ListQuery,
        matches: &SearchMatches,
        start_index: RecordIndex,
        listed_refs: &[CheckpointRef],
    ) -> Result<Vec<HistoryEvent>> {
        let label_filter = TextFilter::for_labels(query);
        let matches_label = |event: &HistoryEvent| {
            !query.is_search()
                || label_filter.as_ref().is_some_and(|filter| filter.matches_text(&event.label))
        };
        let mut events = Vec::new();
        if !query.is_search() || label_filter.is_some() {
            events = self.list_head_moves(start_index);
            events.retain(|(_, event)| matches_label(event));
        }
        for (&owner, indexes) in &log.entries_by_owner {
            let ChangeOwner::Event(start) = owner else { continue };
            let Some(mut event) = self.create_change_event(log, start, indexes) else { continue };
            let is_restore = event.kind == HistoryEventKind::Restore;
            let is_match =
                !query.is_search() || matches.contains_key(&owner) || is_restore && matches_label(&event);
            // With `include_all`, a restore is among the checkpoints.
            if start >= start_index && is_match && !(is_restore && query.include_all) {
                self.operation.check_cancelled()?;
                let matched_indexes = matches.get(&owner).map_or(&[][..], Vec::as_slice);
                event.own_changes = Some(self.compute_totals(log, indexes.iter().copied(), matched_indexes));
                events.push((start, event));
            }
        }
        let start_ms = query.parse_start_ms()?;
        events.retain(|(_, event)| event.epoch_ms >= start_ms);
        events.sort_by_key(|(start, event)| Reverse((*start, event.kind)));
        let set_position = |(start, event): (RecordIndex, HistoryEvent)| HistoryEvent {
            position: listed_refs.partition_point(|listed_ref| listed_ref.index > start) as u32,
            ..event
        };
        Ok(events.into_iter().map(set_position).collect())
    }

    /// Every event, with positions that refer to the list of all turns.
    pub fn list_all_events(&self) -> Result<Vec<HistoryEvent>> {
        let (log, query) = (self.load_change_log(0)?, ListQuery::default());
        self.list_events(&log, &query, &SearchMatches::default(), 0, &self.select_refs(&query)?)
    }

    /// `indexes` has the entries of the event that follows the record at `start`.
    fn create_change_event(
        &self,
        log: &ChangeLog,
        start: RecordIndex,
        indexes: &[usize],
    ) -> Option<HistoryEvent> {
        let (history, author) = (&self.history, log.entries[*indexes.first()?].author.author);
        let end = log.batches[log.entries[*indexes.first()?].batch_index].end;
        let restore =
            history.restores.find_by_start(start).filter(|restore| restore.state != RestoreState::Failed);
        let (kind, label) = match author {
            _ if history.records[start].action == Some(Action::Bisect) && author == Author::Rewind => {
                return None;
            }
            _ if restore.is_some() && author != Author::User => {
                (HistoryEventKind::Restore, history.get_label(start))
            }
            Author::User if end == history.records.len() => {
                (HistoryEventKind::Changes, "Changes since the last checkpoint".into())
            }
            Author::User => (HistoryEventKind::Changes, "Changes between turns".into()),
            _ => (HistoryEventKind::Changes, "Changes by an unknown author".into()),
        };
        Some(HistoryEvent { author: Some(author), ..self.create_event(kind, [start, end], label) })
    }

    /// Each event with the index of the record before it.
    fn list_head_moves(&self, start_index: RecordIndex) -> Vec<(RecordIndex, HistoryEvent)> {
        let (records, root) = (&self.history.records, &self.project.root);
        let mut heads: Vec<_> = (start_index..records.len())
            .filter_map(|index| Some((index, records[index].head.as_ref()?)))
            .collect();
        let current_head = heads.first().and_then(|_| read_head(root));
        heads.extend(current_head.as_ref().map(|head| (records.len(), head)));
        let commits = LazyCell::new(|| CommitReader::open(root));
        let create_event = |pair: &[(RecordIndex, &Head)]| {
            let ((start, previous), (end, current)) = (pair[0], pair[1]);
            let label = describe_head_move(previous, current, |id| {
                commits.describe_commit(id, previous.commit.as_deref())
            })?;
            Some((start, self.create_event(HistoryEventKind::Commit, [start, end], label)))
        };
        heads.windows(2).filter_map(create_event).collect()
    }
}
