//! Reports of `doctor`, `gc` and `forget`.

use serde::Serialize;

use super::history::Checkpoint;
use crate::base::warning::Warning;

declare_structs! {
    /// The result of checking every stored object.
    #[serde(rename = "Checkup")]
    pub struct IntegrityReport {
        pub store: String,
        pub healthy: bool,
        pub objects: u32,
        pub problems: Vec<String>,
        /// The checkpoints that can't be fully restored.
        pub affected: Vec<Checkpoint>,
        pub repairs: Vec<Repair>,
    }

    #[serde(rename = "Collected")]
    pub struct GcReport {
        pub root: String,
        /// The store's directory.
        pub store: String,
        pub removed_turns: u32,
        pub removed_steps: u32,
        /// Large file versions removed from retained checkpoints.
        pub removed_versions: u32,
        pub bytes_before: i64,
        pub bytes_after: i64,
        /// True when the entire store was removed.
        pub erased: bool,
        /// Removals that need confirmation and weren't made, one description each.
        pub unconfirmed: Vec<PendingRemoval>,
        pub warnings: Vec<Warning>,
    }

    /// Forgotten paths that checkpoints save again.
    #[serde(rename = "Resumed")]
    pub struct ResumeResult {
        pub root: String,
        pub paths: Vec<String>,
    }
}

/// An action of `doctor --repair`.
#[derive(Clone, Debug)]
pub enum Repair {
    MetadataRewritten,
    JournalDropped,
    ObjectsSalvaged,
}

/// A removal that `gc` makes only after confirmation.
#[derive(Clone, Debug)]
pub enum PendingRemoval {
    /// The history of a project whose root no longer exists. `last_time` is its last record's, in RFC 3339.
    MissingProject {
        is_whole_history: bool,
        turn_count: u32,
        step_count: u32,
        version_count: u32,
        last_time: Option<String>,
    },
    /// The only copies of deleted or overwritten files, when the disk is nearly full.
    OnlyCopies { paths: Vec<String> },
}
