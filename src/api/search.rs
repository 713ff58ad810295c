//! The results of the queries that summarize and search the history.

use serde::Serialize;

use super::change::{Author, Change};
use super::history::Checkpoint;
use crate::base::warning::Warning;

declare_structs! {
    /// A path that doesn't exist now, and has a saved version.
    pub struct DeletedPath {
        /// Absolute if it is outside the project.
        pub path: String,
        /// The path's bytes in hex, when they aren't UTF-8.
        pub path_hex: Option<String>,
        /// True for a large ignored directory or one that was preserved, whose files aren't listed.
        pub is_directory: bool,
        /// Whether it is outside the project, so that restoring it requires `external`.
        pub is_external: bool,
        /// The id of the last checkpoint that has it.
        pub selector: String,
        /// When the deletion was first recorded: RFC 3339, in UTC.
        pub time: String,
        pub epoch_ms: i64,
        pub author: Author,
        /// The turn that deleted it.
        pub turn: Option<Checkpoint>,
        /// The path that it was renamed to.
        pub renamed_to: Option<String>,
    }

    pub struct DeletedListing {
        pub root: String,
        /// The most recently deleted first.
        pub deleted: Vec<DeletedPath>,
        /// The number of paths before `limit` is applied.
        pub total: u32,
        pub warnings: Vec<Warning>,
    }

    /// The changes between two checkpoints, or those of one session.
    pub struct ComparisonReport {
        pub title: String,
        /// In a session, a path occurs again wherever another author changed it in between.
        pub changes: Vec<Change>,
        /// Paths that changed, and of which a version wasn't saved.
        pub unsaved: Vec<String>,
    }

    pub struct ConversationFork {
        pub host: String,
        /// The new session's id. A fork before the first prompt may have none: `command` then starts a new conversation.
        pub session: Option<String>,
        /// The shell command that opens the fork.
        pub command: String,
        /// Where to run `command`.
        pub directory: String,
    }

    pub struct SessionSummary {
        pub host: String,
        pub id: String,
        /// A short `HOST:ID` that selects it.
        pub selector: String,
        pub first_prompt: String,
        /// RFC 3339, in UTC.
        pub start_time: String,
        pub start_epoch_ms: i64,
        /// The time of its last event.
        pub last_time: String,
        pub last_epoch_ms: i64,
        pub turns: u32,
    }

    pub struct ProjectSummary {
        pub root: String,
        pub store: String,
        /// Whether `root` still exists.
        pub exists: bool,
        /// The size of its store.
        pub bytes: i64,
        /// The number of prompts, runs and saves.
        pub turns: u32,
        pub last_turn: Option<Checkpoint>,
        /// Why its history can't be read.
        pub problem: Option<String>,
    }
}
