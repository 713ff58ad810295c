//! The text of the messages from `gc`, `forget` and `doctor`.

use super::Message;
use crate::api::{PendingRemoval, Repair};
use crate::base::warning::{MaintenanceWarning, OtherProject};

const MAX_LISTED_PATHS: usize = 5;
const RETENTION_WARNING_SUFFIX: &str = "less than a day old were removed to keep the store under retentionBytes. \
                                Raise that, or exclude large files that keep changing.";

impl Message for MaintenanceWarning {
    fn format_message(&self, prefix: &str) -> String {
        use MaintenanceWarning::*;
        match self {
            SpawnFailed { cause } => {
                format!("Background maintenance can't start ({cause}). Run `rewind gc`.")
            }
            CollectionFailed(cause) => {
                format!("Background maintenance failed. {}", cause.format_message(prefix))
            }
            RecentTurnsRemoved => format!("Turns {RETENTION_WARNING_SUFFIX}"),
            RecentVersionsRemoved => format!("Replaced versions of large files {RETENTION_WARNING_SUFFIX}"),
            RootMissing { root_argument } => format!(
                "The directory no longer exists. Its recent checkpoints and labelled saves are kept; \
                 `rewind -C {root_argument} forget` erases them."
            ),
            OtherHistoryKept { project, store_path } => format!(
                "The history of {} may contain the same files, and is kept. To erase it too, delete \
                 {store_path}.",
                format_project(project)
            ),
            OtherHistoryIncluded(project) => format!(
                "This affects the history of {} too, which covers the same paths.",
                format_project(project)
            ),
            OtherHistoryErased(project) => format!(
                "The history of {} had the same files; they were erased there too.",
                format_project(project)
            ),
            DatabaseSideFiles { paths } => {
                format!("A database's sidecar files are included: {}.", paths.join(", "))
            }
            PathNeverSaved { path } => {
                format!("No checkpoint contained {path}; it won't be saved from now on.")
            }
        }
    }
}

fn format_project(project: &OtherProject) -> &str {
    match project {
        OtherProject::Predecessor => "an earlier directory at this path",
        OtherProject::At { root } => root,
    }
}

impl Message for PendingRemoval {
    fn format_message(&self, _prefix: &str) -> String {
        match self {
            PendingRemoval::MissingProject {
                is_whole_history,
                turn_count,
                step_count,
                version_count,
                last_time,
            } => {
                let scope = if *is_whole_history { "its entire history" } else { "part of its history" };
                let last_date =
                    last_time.as_deref().and_then(|time| time.split('T').next()).unwrap_or("none");
                format!(
                    "The directory no longer exists. Remove {scope} (turns: {turn_count}, \
                     steps: {step_count}, large file versions: {version_count}; last checkpoint: \
                     {last_date})."
                )
            }
            PendingRemoval::OnlyCopies { paths } => format!(
                "The disk is nearly full. Remove the only copies of deleted or overwritten files ({}): {}{}",
                paths.len(),
                paths[..paths.len().min(MAX_LISTED_PATHS)].join(", "),
                if paths.len() > MAX_LISTED_PATHS { ", ..." } else { "" }
            ),
        }
    }
}

impl Message for Repair {
    fn format_message(&self, prefix: &str) -> String {
        match self {
            Repair::MetadataRewritten => {
                "Rewrote rewind.json. A forgotten path that no checkpoint records must be forgotten again."
                    .into()
            }
            Repair::JournalDropped => format!(
                "Dropped an unreadable journal. Files named .rewind-staging-* may be left; \
                 `{prefix} status` lists them."
            ),
            Repair::ObjectsSalvaged => {
                "Kept every readable object, and stored the project's files again.".into()
            }
        }
    }
}
