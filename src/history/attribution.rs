//! Attributes changes. Each lies between two checkpoints, and the activity in that interval determines its author.

use std::ops::RangeInclusive;

use bstr::BString;

use super::activity::{Activity, ActivitySpan};
use super::undo_stack::RestoreState;
use super::{History, RecordIndex};
use crate::api::{Attribution, Author};
use crate::base::error::Result;
use crate::base::parallel;
use crate::diff::tree_diff::PathChange;
use crate::model::record::{Record, RecordKind};
use crate::model::{Oid, repo_path};
use crate::platform::get_time_ms;
use crate::store::ObjectDatabase;

/// Above this many intervals, their trees are compared in parallel.
const PARALLEL_INTERVAL_THRESHOLD: usize = 16;

/// The time between two checkpoints that differ.
pub struct Interval {
    /// The record that it starts at.
    pub start: RecordIndex,
    period_ms: RangeInclusive<i64>,
    pub before: Oid,
    pub after: Oid,
    /// Set when every change in it has the same author, regardless of `spans`.
    fixed_author: Option<Author>,
    pub(super) spans: Vec<ActivitySpan>,
}

/// A project inside this one, such as a linked worktree. Its agents report to its own history.
pub struct NestedProject {
    pub path: BString,
    /// When its turns were open.
    pub active_periods: Vec<RangeInclusive<i64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangeAuthor {
    pub author: Author,
    pub turn: Option<usize>,
    pub step: Option<usize>,
}

impl Interval {
    /// The turns that were open, or may still have been writing.
    pub fn iter_active_turns(&self) -> impl Iterator<Item = usize> {
        self.spans.iter().map(|span| span.turn)
    }

    /// The turns that may have made a change with `change_author` in this interval.
    pub fn list_candidate_turns(&self, change_author: ChangeAuthor) -> impl Iterator<Item = usize> {
        self.iter_active_turns()
            .filter(move |_| change_author.author == Author::Unsure)
            .chain(change_author.turn)
    }

    /// Whether records are missing here, so that any turn may have run in it.
    pub fn has_missing_records(&self) -> bool {
        self.fixed_author == Some(Author::Unsure)
    }

    pub fn is_restore(&self) -> bool {
        self.fixed_author == Some(Author::Rewind)
    }
}

impl History {
    /// The intervals from the record at `start_index` to `current_tree`, oldest first.
    pub fn list_intervals(&self, start_index: RecordIndex, current_tree: Oid) -> Vec<Interval> {
        let mut pending_spans = self.list_activity_spans().into_iter().peekable();
        let (mut intervals, mut active_spans) = (Vec::new(), Vec::new());
        let mut previous: Option<(RecordIndex, Oid)> = None;
        let (mut has_missing_records, mut has_missing_tool_tree) = (false, false);
        let (mut last_seq, mut bisect_end) = (None, 0);
        for index in start_index..=self.records.len() {
            let record = self.records.get(index);
            if let Some(record) = record.filter(|record| record.seq != 0) {
                has_missing_records |=
                    last_seq.replace(record.seq).is_some_and(|last| last + 1 != record.seq);
            }
            // A finished bisect restores the files, so its checkouts aren't attributed.
            if index < bisect_end {
                continue;
            }
            bisect_end = self.restores.find_bisect_end(&self.records, index).unwrap_or(0);
            let restore =
                previous.and_then(|(previous_index, _)| self.restores.find_by_start(previous_index));
            let tree = match record.map(|record| (record.kind, record.tree)) {
                None => current_tree,
                // A capsule restore's tree is partial. Its changes are attributed to whoever ran the restore.
                Some(_) if record.is_some_and(Record::is_partial) => {
                    has_missing_records |= record.is_some_and(Record::has_damage_loss);
                    continue;
                }
                Some((RecordKind::RestoreTarget, Some(tree)))
                    if restore.is_some_and(|restore| restore.state == RestoreState::Done) =>
                {
                    tree
                }
                Some((
                    RecordKind::RestoreTarget
                    | RecordKind::ConcurrentWrites
                    | RecordKind::Done
                    | RecordKind::Failed,
                    _,
                )) => {
                    continue;
                }
                Some((_, Some(tree))) => tree,
                Some((kind, None)) => {
                    // Without the tree at a turn boundary, the turn's changes can't be distinguished from the user's.
                    has_missing_records |= !matches!(kind, RecordKind::ToolStart | RecordKind::ToolEnd);
                    // The same applies to a command's changes without the tree at its start or end.
                    has_missing_tool_tree |= !self.records[index].is_adjacent_tree_equal;
                    continue;
                }
            };
            if let Some((previous_index, before)) = previous.filter(|(_, before)| *before != tree) {
                let (start_ms, end_ms) = (
                    self.records[previous_index].time,
                    record.map_or_else(get_time_ms, |record| record.time),
                );
                active_spans.extend(std::iter::from_fn(|| pending_spans.next_if(|span| span.start < index)));
                active_spans.retain(|span| {
                    span.end > previous_index && span.expiry_ms.is_none_or(|expiry_ms| start_ms <= expiry_ms)
                });
                let apply_uncertainty = |span: &ActivitySpan| {
                    let is_uncertain = span.is_past_deadline(end_ms)
                        || has_missing_tool_tree && span.activity == Activity::Command;
                    if is_uncertain { span.to_uncertain() } else { *span }
                };
                let fixed_author = match restore.map(|restore| restore.state) {
                    Some(RestoreState::Done) => Some(Author::Rewind),
                    Some(RestoreState::Open) => Some(Author::Unsure),
                    _ => has_missing_records.then_some(Author::Unsure),
                };
                intervals.push(Interval {
                    start: previous_index,
                    period_ms: start_ms..=end_ms,
                    before,
                    after: tree,
                    fixed_author,
                    spans: active_spans.iter().map(apply_uncertainty).collect(),
                });
            }
            (previous, has_missing_records, has_missing_tool_tree) = (Some((index, tree)), false, false);
        }
        intervals
    }

    /// Every change within `path_filter` since the record at `start_index`, oldest first, with its author.
    pub fn attribute_changes(
        &self,
        objects: &ObjectDatabase,
        start_index: RecordIndex,
        current_tree: Oid,
        path_filter: &[BString],
    ) -> Result<Vec<(PathChange, ChangeAuthor)>> {
        let intervals = self.list_intervals(start_index, current_tree);
        let attribute_interval = |interval: &Interval| {
            let changes = self.diff_interval(objects, interval, path_filter)?;
            let authors: Vec<_> =
                changes.iter().map(|change| self.find_author(interval, &change.path)).collect();
            Ok(changes.into_iter().zip(authors).collect::<Vec<_>>())
        };
        Ok(parallel::map_items(
            intervals.len() > PARALLEL_INTERVAL_THRESHOLD,
            &intervals,
            attribute_interval,
        )?
        .into_iter()
        .flatten()
        .collect())
    }

    /// `is_other_session` is relative to the session of `reference_turn`.
    pub fn build_attribution(
        &self,
        change_author: ChangeAuthor,
        reference_turn: Option<usize>,
    ) -> Attribution {
        let get_session =
            |turn: Option<usize>| turn.and_then(|turn| self.get_turn_start_record(turn).session.clone());
        let get_key = |turn: Option<usize>| turn.map(|turn| self.get_session_key(turn));
        let is_other_session = change_author.turn.is_none()
            || get_session(reference_turn).is_some()
                && get_key(reference_turn) != get_key(change_author.turn);
        Attribution {
            author: change_author.author,
            turn: change_author.turn.map(|turn| self.get_turn_number(turn)),
            session: get_session(change_author.turn),
            is_other_session: is_other_session && change_author.author != Author::Rewind,
            running_command: None,
        }
    }

    /// Whether the edit tool that started at `index` names `path`, or a file below it: writing a file also
    /// creates its parent directories.
    pub(super) fn tool_names_path(&self, index: RecordIndex, path: &[u8]) -> bool {
        self.records[index].paths.iter().flatten().any(|edited_path| repo_path::is_within(edited_path, path))
    }

    /// Whether the command that started at `index` names `path`, or an ancestor or descendant of it.
    pub fn command_names_path(&self, index: RecordIndex, path: &[u8]) -> bool {
        self.records[index].targets.iter().any(|target| repo_path::is_overlapping(target, path))
    }

    pub(super) fn is_in_active_nested_project(&self, interval: &Interval, path: &[u8]) -> bool {
        let overlaps = |period: &RangeInclusive<i64>| {
            period.start() < interval.period_ms.end() && interval.period_ms.start() < period.end()
        };
        self.nested_projects.iter().any(|nested| {
            repo_path::is_within(path, &nested.path) && nested.active_periods.iter().any(overlaps)
        })
    }

    /// An edit tool that names `path` takes precedence over a command that does, and that over other commands. The author is certain only if all
    /// candidates belong to one session.
    pub fn find_author(&self, interval: &Interval, path: &[u8]) -> ChangeAuthor {
        let without_turn = |author| ChangeAuthor { author, turn: None, step: None };
        if let Some(author) = interval.fixed_author {
            return without_turn(author);
        }
        let is_editing_path = |span: &&ActivitySpan| matches!(span.activity, Activity::Editing(index) if self.tool_names_path(index, path));
        let is_command =
            |span: &&ActivitySpan| matches!(span.activity, Activity::Command | Activity::PossiblyRunning);
        let edits: Vec<_> = interval.spans.iter().filter(is_editing_path).collect();
        let commands: Vec<_> = interval.spans.iter().filter(is_command).collect();
        let select_commands = |is_selected: &dyn Fn(RecordIndex) -> bool| -> Vec<&ActivitySpan> {
            let get_start =
                |span: &ActivitySpan| span.step.map(|step| self.turns[span.turn].steps[step].start);
            commands.iter().copied().filter(|span| get_start(span).is_some_and(is_selected)).collect()
        };
        let naming_commands = select_commands(&|index| self.command_names_path(index, path));
        let (author, candidates) = if !edits.is_empty() {
            (Author::Edit, edits)
        } else if naming_commands.iter().any(|span| span.activity == Activity::Command) {
            (Author::Command, naming_commands)
        } else if self.is_in_active_nested_project(interval, path) {
            return without_turn(Author::Unsure);
        } else {
            // A command that names only other paths is a candidate only if no other command was running.
            let possible_writers = select_commands(&|index| {
                !self.records[index].has_only_targets || self.command_names_path(index, path)
            });
            let has_other_writer = possible_writers.iter().any(|span| span.activity == Activity::Command);
            (Author::Command, if has_other_writer { possible_writers } else { commands.clone() })
        };
        let get_session = |span: &ActivitySpan| self.get_session_key(span.turn);
        match candidates.iter().rfind(|span| span.activity != Activity::PossiblyRunning) {
            Some(span) if candidates.iter().all(|candidate| get_session(candidate) == get_session(span)) => {
                ChangeAuthor { author, turn: Some(span.turn), step: span.step }
            }
            _ if interval.spans.is_empty() => without_turn(Author::User),
            _ => without_turn(Author::Unsure),
        }
    }
}
