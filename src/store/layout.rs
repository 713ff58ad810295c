//! The name of every file and directory that belongs to a store. docs/store.md describes their contents.
//!
//! Names are relative to the store directory unless stated otherwise. The values are part of the store format.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use crate::platform::path_to_bytes;

/// In rewind's home: one subdirectory per store.
pub const PROJECTS_DIRECTORY: &str = "projects";
/// In rewind's home: the `SessionState` files.
pub const SESSIONS_DIRECTORY: &str = "sessions";
/// In rewind's home: the lock files that divide the watch limit among the watchers.
pub const WATCH_SLOTS_DIRECTORY: &str = "watch-slots";
/// In `PROJECTS_DIRECTORY`: the name prefix of a store that is being deleted.
pub const DELETED_STORE_PREFIX: &str = ".erased-";

pub const HEAD_FILE: &str = "HEAD";
pub const GIT_CONFIG_FILE: &str = "config";
pub const REFS_DIRECTORY: &str = "refs";
pub const REFS_FILE: &str = "packed-refs";
pub const OBJECTS_DIRECTORY: &str = "objects";
pub const PACK_DIRECTORY: &str = "objects/pack";
/// Lists the unchunked blobs over 16 MiB. It is created before the first chunked content is written.
pub const LARGE_BLOBS_FILE: &str = "large-blobs.json";
/// Indexes that `git gc` may add. A repack makes them stale.
pub const GIT_INDEX_FILES: [&str; 4] =
    ["objects/info/commit-graph", "objects/info/packs", "objects/pack/multi-pack-index", "info/refs"];

pub const METADATA_FILE: &str = "rewind.json";
pub const HISTORY_FILE: &str = "history";
pub const JOURNAL_FILE: &str = "journal";
pub const STAT_CACHE_FILE: &str = "cache";
pub const CHANGE_INDEX_FILE: &str = "change-index";
pub const BULK_CACHE_FILE: &str = "bulk-cache";
/// Bulk data that waits for the background process: jobs, clones and unpublished packs.
pub const BULK_QUEUE_DIRECTORY: &str = "bulk-queue";
/// The object files of the project's Git repositories.
pub const VAULTS_DIRECTORY: &str = "git-objects";
/// What tool calls destroyed outside the project or in uncovered paths.
pub const EXTERNAL_DIRECTORY: &str = "external";
/// The staging paths of a restore from `EXTERNAL_DIRECTORY` that is running or was killed.
pub const EXTERNAL_STAGING_FILE: &str = "external-restore-paths";
pub const PROVENANCE_FILE: &str = "provenance.json";
pub const MAINTENANCE_STATE_FILE: &str = "upkeep.json";
/// The restores that haven't been reported to a model yet.
pub const RESTORE_NOTICES_FILE: &str = "recent-restores";
/// Damaged packs, and replaced files that couldn't be stored. Entries expire after `retentionDays`.
pub const QUARANTINE_DIRECTORY: &str = "set-aside";
/// Events that got no checkpoint.
pub const MISSED_EVENTS_DIRECTORY: &str = "missed";
/// In `MISSED_EVENTS_DIRECTORY`, or in its fallback in the temporary directory.
pub const MISSED_EVENTS_FILE: &str = "events";

pub const WRITE_LOCK_FILE: &str = "lock";
pub const MAINTENANCE_LOCK_FILE: &str = "upkeep.lock";
pub const BISECT_LOCK_FILE: &str = "bisect.lock";
pub const BULK_LOCK_FILE: &str = "bulk.lock";

pub const WATCH_LOCK_FILE: &str = "watch.lock";
pub const WATCH_SOCKET_FILE: &str = "watch.socket";
pub const WATCH_FAILURE_FILE: &str = "watch-failure.json";

/// A file name that is readable and unique to `path`. A store is named after its project's root.
pub(super) fn build_path_key(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_portable = |character: &char| character.is_ascii_alphanumeric() || "-_".contains(*character);
    let name: String = name.chars().filter(is_portable).take(40).collect();
    format!("{name}-{:016x}", xxh3_64(path_to_bytes(path)))
}

pub(super) fn is_deleted_store(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(DELETED_STORE_PREFIX.as_bytes()))
}
