//! When each turn was open, and when each of its tool calls was running.

use std::ops::RangeInclusive;

use super::turns::RecordRange;
use super::{History, RecordIndex};
use crate::model::record::RecordKind;

/// A turn with no end record is excluded from attribution this long after its last record.
pub(super) const OPEN_TURN_TIMEOUT_MS: i64 = 3_600_000;
/// Changes are attributed to a tool call with no end record for only this long after its turn's last record.
/// Claude Code sends no event when the user denies or stops a tool, and the next change is often the user's.
pub(super) const OPEN_TOOL_TIMEOUT_MS: i64 = 30_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Activity {
    /// An edit tool. The record at this index names the files that it writes.
    Editing(RecordIndex),
    /// An edit tool that may have been denied or stopped.
    PossiblyEditing(RecordIndex),
    Command,
    /// A command that may have ended.
    PossiblyRunning,
    /// The turn is open, whether or not a tool is running.
    Open,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ActivitySpan {
    pub turn: usize,
    pub step: Option<usize>,
    pub activity: Activity,
    pub start: RecordIndex,
    /// May equal the number of records.
    pub end: RecordIndex,
    /// For a span with no end record, the time at which it counts as ended.
    pub expiry_ms: Option<i64>,
    /// For a tool call with no end record of its own, the time after which it is only possibly running.
    attribution_deadline_ms: Option<i64>,
}

impl ActivitySpan {
    pub fn is_past_deadline(&self, time_ms: i64) -> bool {
        self.attribution_deadline_ms.is_some_and(|deadline_ms| time_ms > deadline_ms)
    }

    pub fn to_uncertain(self) -> ActivitySpan {
        let activity = match self.activity {
            Activity::Command => Activity::PossiblyRunning,
            Activity::Editing(index) => Activity::PossiblyEditing(index),
            activity => activity,
        };
        ActivitySpan { activity, ..self }
    }
}

impl History {
    /// The time ranges, in milliseconds, in which a turn was open or a tool was running.
    pub fn list_active_periods(&self) -> Vec<RangeInclusive<i64>> {
        let get_time = |index: RecordIndex| self.records.get(index).map_or(i64::MAX, |record| record.time);
        let to_period = |span: &ActivitySpan| {
            get_time(span.start)..=get_time(span.end).min(span.expiry_ms.unwrap_or(i64::MAX))
        };
        self.list_activity_spans().iter().map(to_period).collect()
    }

    /// Sorted by `start`.
    pub(super) fn list_activity_spans(&self) -> Vec<ActivitySpan> {
        let mut spans = Vec::new();
        for (turn_index, turn) in self.turns.iter().enumerate() {
            let mut add_span =
                |step, activity, range| spans.push(self.create_span(turn_index, step, activity, range));
            turn.open_ranges.iter().for_each(|&range| add_span(None, Activity::Open, range));
            for (step, &range) in turn.steps.iter().enumerate() {
                if self.records[range.start].paths.is_some() {
                    add_span(Some(step), Activity::Editing(range.start), range);
                    continue;
                }
                add_span(Some(step), Activity::Command, range);
                // An interrupted command may keep running.
                if let Some(end) = range.end.filter(|&end| self.records[end].kind == RecordKind::Interrupt) {
                    add_span(Some(step), Activity::PossiblyRunning, RecordRange { start: end, end: None });
                }
            }
        }
        spans.sort_by_key(|span| span.start);
        spans
    }

    fn create_span(
        &self,
        turn_index: usize,
        step: Option<usize>,
        activity: Activity,
        RecordRange { start, end }: RecordRange,
    ) -> ActivitySpan {
        let turn = &self.turns[turn_index];
        let last_record_ms = self.records[turn.records[turn.records.len() - 1]].time;
        let last_activity_ms = match end {
            _ if step.is_none() => None,
            None => Some(last_record_ms),
            // The turn's end is a run's own end record, but not a tool call's.
            Some(end)
                if self.records[end].kind == RecordKind::TurnEnd
                    && self.records[start].kind != RecordKind::Run =>
            {
                turn.records.iter().rfind(|&&index| index < end).map(|&index| self.records[index].time)
            }
            Some(_) => None,
        };
        ActivitySpan {
            turn: turn_index,
            step,
            activity,
            start,
            end: end.or(turn.next_turn_start).unwrap_or(self.records.len()),
            expiry_ms: end.is_none().then_some(last_record_ms + OPEN_TURN_TIMEOUT_MS),
            attribution_deadline_ms: last_activity_ms.map(|time_ms| time_ms + OPEN_TOOL_TIMEOUT_MS),
        }
    }
}
