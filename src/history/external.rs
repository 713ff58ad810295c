//! Finds the tool call or restore that a capture belongs to.

use super::{CheckpointRef, History};
use crate::external::CaptureHeader;
use crate::model::record::{Record, RecordKind};

/// A hook's checkpoint, or the record of its failure, follows its capture within this time.
const MAX_HOOK_DURATION_MS: i64 = 600_000;

impl History {
    /// `None` if retention has removed the capture's record.
    pub fn locate_capture(&self, header: &CaptureHeader) -> Option<CheckpointRef> {
        let is_in_session = |record: &Record| {
            record.host.as_ref() == Some(&header.host) && record.session.as_ref() == Some(&header.session)
        };
        let is_missed_start = |record: &Record| {
            (record.kind, record.seq) == (RecordKind::ToolStart, 0)
                && is_in_session(record)
                && (0..MAX_HOOK_DURATION_MS).contains(&(record.time - header.time_ms))
        };
        let find_previous = |is_match: &dyn Fn(&Record) -> bool| {
            self.records.iter().rposition(|record| record.time <= header.time_ms && is_match(record))
        };
        let index = match header.record_id {
            Some(id) => self.records.iter().rposition(|record| record.id == id)?,
            None => (self.records.iter().position(is_missed_start))
                .or_else(|| find_previous(&is_in_session))
                .or_else(|| find_previous(&|_| true))?,
        };
        let turn = self.turns.iter().rposition(|turn| turn.records.binary_search(&index).is_ok());
        let step = turn.and_then(|turn| self.turns[turn].steps.iter().position(|step| step.start == index));
        Some(CheckpointRef { index, turn, step })
    }
}

impl CheckpointRef {
    /// Whether `other` is this checkpoint, or a step of this turn.
    pub fn includes_checkpoint(self, other: CheckpointRef) -> bool {
        self.index == other.index
            || self.step.is_none()
                && self.turn.is_some()
                && self.turn == other.turn
                && self.index < other.index
    }
}
