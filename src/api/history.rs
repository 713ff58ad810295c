//! Checkpoints, and the results of the commands that record or query them.

use serde::{Deserialize, Serialize};

use super::change::{Author, ChangeSummary};
use super::timeline::{ChangeTotals, HistoryEvent};
use crate::base::denial::Denial;
use crate::base::notice::Notice;
use crate::base::skip_reason::SkipReason;
use crate::base::warning::Warning;

declare_enums! {
    /// `step` is the state before a tool ran, `restore` the state before rewind changed files, and
    /// `end` the state at the end of a turn.
    pub enum CheckpointKind { Prompt, Run, Save, Step, Restore, End }
}

declare_structs! {
    /// A saved state of the project.
    pub struct Checkpoint {
        /// Its number in `list`, 1 being the newest. A step has its turn's number; a restore has none.
        pub number: Option<u32>,
        /// For a step, its 1-based index in the turn.
        pub step: Option<u32>,
        pub id: String,
        /// The commit that stock Git can read in the store.
        pub commit: Option<String>,
        pub kind: CheckpointKind,
        /// The prompt, the command, the tool call or the label; empty for an unlabelled save.
        pub label: String,
        /// For an edit tool's step, the paths that it named.
        pub paths: Vec<String>,
        pub host: Option<String>,
        pub session: Option<String>,
        /// A short `HOST:ID` that selects the session. Filled in by `list`.
        pub session_selector: Option<String>,
        /// RFC 3339, in UTC.
        pub time: String,
        pub epoch_ms: i64,
        /// False when no checkpoint could be made; `problem` says why.
        pub protected: bool,
        pub problem: Option<String>,
        /// How many steps the turn has.
        pub steps: u32,
        /// How many files restoring it now would change, add and delete. Filled in by `list`, unless it
        /// searches for text: then they are 0, and `summary` is empty.
        pub changed: u32,
        pub added: u32,
        pub deleted: u32,
        /// The same changes as a sentence.
        pub summary: ChangeSummary,
        /// What this turn, step or restore itself changed. Filled in by `list`.
        pub own_changes: Option<ChangeTotals>,
        /// The changes made meanwhile whose author is unsure, if there are any. Filled in by `list`.
        pub unsure_changes: Option<ChangeTotals>,
    }

    pub struct Listing {
        pub root: String,
        /// Newest first.
        pub checkpoints: Vec<Checkpoint>,
        /// The number of checkpoints before `limit` is applied.
        pub total: u32,
        /// Changes outside turns, restores and commits, newest first.
        pub events: Vec<HistoryEvent>,
        /// The end of the newest turn, if files have changed since. Filled in by `list`.
        pub last_end: Option<Checkpoint>,
        pub warnings: Vec<Warning>,
    }

    #[serde(rename = "Saved")]
    pub struct SaveResult {
        pub id: String,
        pub root: String,
        pub label: Option<String>,
        pub files: u32,
        /// Paths that were too big, unreadable or special. Routine exclusions are in `status`.
        pub skipped: Vec<SkippedPath>,
        pub warnings: Vec<Warning>,
    }

    #[derive(Default)]
    #[serde(rename = "Recorded")]
    pub struct RecordResult {
        /// Absent when nothing was recorded: at session start, when disabled, or on failure.
        pub id: Option<String>,
        pub protected: bool,
        /// Messages to show to the user. Each is returned once per session.
        pub notices: Vec<Notice>,
        /// Text for the model that lists the paths changed by a restore. Returned once, with a prompt.
        pub context: Option<String>,
        /// Set if the tool must not run. It is the text to give the model in place of the tool's output.
        pub denial: Option<Denial>,
    }

    #[serde(rename = "Skipped")]
    pub struct SkippedPath {
        pub path: String,
        pub reason: SkipReason,
        pub bytes: Option<i64>,
    }

    pub struct BlameLine {
        pub text: String,
        /// Absent for a line that is older than the history.
        pub author: Option<Author>,
        /// An index into `turns`.
        pub turn: Option<u32>,
    }

    pub struct Blame {
        pub path: String,
        pub sensitive: bool,
        pub lines: Vec<BlameLine>,
        pub turns: Vec<Checkpoint>,
    }

    #[serde(rename = "Exported")]
    pub struct ExportResult {
        pub checkpoint: Checkpoint,
        #[serde(rename = "folder")]
        pub output_directory: String,
        pub files: u32,
        /// The paths that the checkpoint didn't save.
        pub skipped: Vec<SkippedPath>,
    }

    #[serde(rename = "Bisected")]
    pub struct BisectResult {
        /// The first turn after which the command fails.
        pub checkpoint: Checkpoint,
        pub runs: u32,
        pub warnings: Vec<Warning>,
    }
}

impl Checkpoint {
    /// Whether it is a step or the end of the turn `number`, and not that turn itself.
    pub fn is_within_turn(&self) -> bool {
        matches!(self.kind, CheckpointKind::Step | CheckpointKind::End)
    }
}
