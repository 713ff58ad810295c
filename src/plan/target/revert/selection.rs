//! What a revert takes back: its turns, steps and paths.

use std::collections::BTreeSet;

use bstr::BString;

use crate::history::attribution::ChangeAuthor;
use crate::history::{CheckpointRef, History, RecordIndex};
use crate::plan::current_state::CurrentState;

pub struct Revert<'a> {
    pub current: &'a CurrentState<'a>,
    pub history: &'a History,
    pub since: RecordIndex,
    pub selection: &'a Selection,
    /// Empty selects every path.
    pub paths: &'a [BString],
    pub include_unsure: bool,
    pub writes_markers: bool,
}

pub struct Selection {
    /// Indexes into `History::turns`, sorted.
    pub whole_turns: Vec<usize>,
    /// Each is a turn's index and that of one of its steps.
    pub steps: BTreeSet<(usize, usize)>,
}

impl Selection {
    /// `whole_turns` must be sorted.
    pub fn from_turns(whole_turns: Vec<usize>) -> Selection {
        Selection { whole_turns, steps: BTreeSet::new() }
    }

    /// `checkpoints` are turns and steps, oldest first.
    pub fn from_checkpoints(checkpoints: &[CheckpointRef]) -> Selection {
        let turns = checkpoints.iter().filter(|checkpoint| checkpoint.step.is_none());
        Selection {
            whole_turns: turns.filter_map(|checkpoint| checkpoint.turn).collect(),
            steps: checkpoints.iter().filter_map(|checkpoint| checkpoint.turn.zip(checkpoint.step)).collect(),
        }
    }

    /// Whether `turn`, or any of its steps, is selected.
    pub fn overlaps_turn(&self, turn: usize) -> bool {
        self.contains_step(turn, None) || self.steps.range((turn, 0)..(turn + 1, 0)).next().is_some()
    }

    /// With `None`, whether all of `turn` is selected.
    pub fn contains_step(&self, turn: usize, step: Option<usize>) -> bool {
        self.whole_turns.binary_search(&turn).is_ok()
            || step.is_some_and(|step| self.steps.contains(&(turn, step)))
    }

    pub fn contains_author(&self, author: &ChangeAuthor) -> bool {
        author.turn.is_some_and(|turn| self.contains_step(turn, author.step))
    }
}
