//! Why a change's author is unsure, and which tool call may have made it.

use super::History;
use super::activity::{Activity, ActivitySpan};
use super::attribution::Interval;

/// Ordered by how likely it is that the turn in question made the change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UncertaintyReason {
    /// The turn was open, but none of its tools that could write the path was running.
    NoToolRunning,
    /// The path is in a nested project that had an open turn of its own.
    NestedProject,
    MissingCheckpoint,
    /// A tool of the turn was interrupted or never reported its end.
    UnfinishedTool,
    /// A tool of the turn was running, and so was one of `turn`, in another session.
    ConcurrentSession {
        turn: usize,
    },
}

impl UncertaintyReason {
    /// Whether the turn probably made the change, so that a revert which keeps it is incomplete.
    pub fn is_attributable_to_turn(self) -> bool {
        self >= UncertaintyReason::MissingCheckpoint
    }
}

impl History {
    /// The tool calls in `interval` that could write `path`.
    fn list_possible_writers<'a>(
        &'a self,
        interval: &'a Interval,
        path: &'a [u8],
    ) -> impl Iterator<Item = &'a ActivitySpan> {
        interval.spans.iter().filter(move |span| match span.activity {
            Activity::Editing(index) | Activity::PossiblyEditing(index) => self.tool_names_path(index, path),
            Activity::Command | Activity::PossiblyRunning => true,
            Activity::Open => false,
        })
    }

    /// The step of `turn` that may have made an unsure change to `path`.
    pub fn find_candidate_step(&self, interval: &Interval, path: &[u8], turn: usize) -> Option<usize> {
        self.list_possible_writers(interval, path).filter(|span| span.turn == turn).last()?.step
    }

    /// Why an unsure change to `path` can't be attributed to the turns for which `is_selected` is true.
    pub fn explain_unsure_change(
        &self,
        interval: &Interval,
        path: &[u8],
        is_selected: impl Fn(usize) -> bool,
    ) -> UncertaintyReason {
        if self.is_in_active_nested_project(interval, path) {
            return UncertaintyReason::NestedProject;
        }
        if interval.has_missing_records() {
            return UncertaintyReason::MissingCheckpoint;
        }
        let iter_writers = || self.list_possible_writers(interval, path);
        let Some(selected_span) = iter_writers().find(|span| is_selected(span.turn)) else {
            return UncertaintyReason::NoToolRunning;
        };
        iter_writers()
            .find(|span| self.get_session_key(span.turn) != self.get_session_key(selected_span.turn))
            .map_or(UncertaintyReason::UnfinishedTool, |span| UncertaintyReason::ConcurrentSession {
                turn: span.turn,
            })
    }
}
