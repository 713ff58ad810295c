//! Groups records into turns and steps.

use foldhash::HashMap;

use super::RecordIndex;
use crate::model::record::{Record, RecordKind};

#[derive(Clone, Copy)]
pub struct RecordRange {
    pub start: RecordIndex,
    /// The record that reported the end of the range or of its turn.
    pub end: Option<RecordIndex>,
}

/// A prompt, a run or a manual save.
#[derive(Default)]
pub struct Turn {
    /// Its records, in order. Never empty.
    pub records: Vec<RecordIndex>,
    /// One for each tool call.
    pub steps: Vec<RecordRange>,
    /// The ranges in which it was open. A subagent's prompt after the turn's end opens another.
    pub(super) open_ranges: Vec<RecordRange>,
    /// The start of the session's next turn, which ends every range that is still open.
    pub(super) next_turn_start: Option<RecordIndex>,
}

impl Turn {
    pub fn get_start_index(&self) -> RecordIndex {
        self.records[0]
    }

    fn is_open(&self) -> bool {
        self.open_ranges.last().is_some_and(|range| range.end.is_none())
    }

    /// Whether `record`, which comes from this turn's session, continues this turn.
    fn is_continued_by(&self, records: &[Record], record: &Record) -> bool {
        use RecordKind::*;
        let has_same_id = || {
            record.turn.is_some()
                && self.records.iter().rev().any(|&index| records[index].turn == record.turn)
        };
        match record.kind {
            Prompt => record.is_subagent || has_same_id(),
            // A new turn id after the turn's end means that the hook for a prompt didn't run.
            ToolStart => self.is_open() || record.is_subagent || record.turn.is_none() || has_same_id(),
            ToolEnd | TurnEnd | Interrupt => true,
            _ => false,
        }
    }

    fn add_record(&mut self, records: &[Record], index: RecordIndex) {
        use RecordKind::*;
        let record = &records[index];
        let opens_turn = record.kind == Prompt || self.records.is_empty() && record.kind != Save;
        if opens_turn && !self.is_open() {
            self.open_ranges.push(RecordRange { start: index, end: None });
        }
        self.records.push(index);
        let mut open_steps = self.steps.iter_mut().filter(|step| step.end.is_none());
        match record.kind {
            ToolStart | Run => self.steps.push(RecordRange { start: index, end: None }),
            ToolEnd => {
                if let Some(step) = open_steps.find(|step| is_same_tool_call(&records[step.start], record)) {
                    step.end = Some(index);
                }
            }
            // A subagent can outlive its parent's turn, and its end doesn't end the parent's.
            TurnEnd | Interrupt if !record.is_subagent => {
                let parent_steps = open_steps.filter(|step| !records[step.start].is_subagent);
                for range in parent_steps.chain(self.open_ranges.last_mut()) {
                    range.end.get_or_insert(index);
                }
            }
            _ => {}
        }
    }
}

fn is_same_tool_call(start: &Record, end: &Record) -> bool {
    match (&start.tool_call_id, &end.tool_call_id) {
        (Some(start_id), Some(end_id)) => start_id == end_id,
        _ => end.tool.is_none() || start.tool == end.tool,
    }
}

/// Returns the turns, oldest first. Restore records, and end events of a session without a turn, belong to none.
pub fn group_turns(records: &[Record]) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    let mut latest_turn_by_session: HashMap<_, usize> = HashMap::default();
    for (index, record) in records.iter().enumerate() {
        use RecordKind::*;
        let session = (record.host.as_deref(), record.session.as_deref());
        if let Some(&latest) = latest_turn_by_session.get(&session)
            && turns[latest].is_continued_by(records, record)
        {
            turns[latest].add_record(records, index);
        } else if matches!(record.kind, Prompt | Run | Save | ToolStart) {
            if record.kind != Save
                && let Some(previous) = latest_turn_by_session.insert(session, turns.len())
            {
                turns[previous].next_turn_start = Some(index);
            }
            let mut turn = Turn::default();
            turn.add_record(records, index);
            turns.push(turn);
        }
    }
    turns
}
