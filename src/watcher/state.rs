//! Why a project has a watcher or has none: the config, its size, and the failures recorded in its store.

use std::fs;
use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};

use crate::api::WatcherState;
use crate::base::warning::Warning;
use crate::base::watch_warning::{MISS_RETRY_DELAY_HOURS, WatchWarning};
use crate::config::{Config, WatchMode};
use crate::platform::{FileLock, IS_WATCH_SUPPORTED, get_time_ms, persist_unsynced, write_temp_file};
use crate::store::Store;
use crate::store::layout::{WATCH_FAILURE_FILE, WATCH_LOCK_FILE, WATCH_SOCKET_FILE};

/// With fewer files, a full scan takes about 5 ms or less.
const MIN_WATCHED_FILE_COUNT: u64 = 5000;
/// How long after a failure no watcher is started.
const RETRY_DELAY_MS: u64 = 5 * 60_000;

/// The error or miss that ended the last watcher.
#[derive(Serialize, Deserialize)]
pub struct WatchFailure {
    time: i64,
    cause: FailureCause,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum FailureCause {
    WatchLimit,
    FileSystem,
    /// Has the changed path.
    MissedChange(String),
    Other(String),
}

impl WatchFailure {
    pub fn from_error(error: &io::Error) -> WatchFailure {
        let cause = match error.kind() {
            ErrorKind::StorageFull => FailureCause::WatchLimit,
            ErrorKind::Unsupported => FailureCause::FileSystem,
            _ => FailureCause::Other(error.to_string()),
        };
        WatchFailure { time: get_time_ms(), cause }
    }

    pub fn from_missed_path(path: String) -> WatchFailure {
        WatchFailure { time: get_time_ms(), cause: FailureCause::MissedChange(path) }
    }

    /// Ignores errors: the next hook then starts another watcher.
    pub fn write_to_store(&self, store: &Store) {
        let path = store.get_file_path(WATCH_FAILURE_FILE);
        let json = serde_json::to_vec(self).expect("WatchFailure serializes infallibly");
        let _ = write_temp_file(&path, &json).and_then(|file| persist_unsynced(file, &path));
    }

    fn read_if_recent(store: &Store) -> Option<WatchFailure> {
        let bytes = fs::read(store.get_file_path(WATCH_FAILURE_FILE)).ok()?;
        let failure: WatchFailure = serde_json::from_slice(&bytes).ok()?;
        let delay_ms = match failure.cause {
            FailureCause::MissedChange(_) => MISS_RETRY_DELAY_HOURS * 3_600_000,
            _ => RETRY_DELAY_MS,
        };
        (get_time_ms().abs_diff(failure.time) < delay_ms).then_some(failure)
    }
}

/// The state of a project with `file_count` files, if it shouldn't have a watcher. Makes no system call.
pub fn find_inapplicable_state(config: &Config, file_count: u64) -> Option<WatcherState> {
    match config.watch {
        WatchMode::Off => Some(WatcherState::Off),
        WatchMode::Automatic if file_count < MIN_WATCHED_FILE_COUNT => Some(WatcherState::NotNeeded),
        _ => (!IS_WATCH_SUPPORTED).then_some(WatcherState::Unsupported),
    }
}

/// The recent miss or failure that prevents a start.
pub fn find_start_obstacle(store: &Store) -> Option<(WatcherState, WatchWarning)> {
    let warning = match WatchFailure::read_if_recent(store)?.cause {
        FailureCause::MissedChange(path) => {
            return Some((WatcherState::Disabled, WatchWarning::MissedChange { path }));
        }
        FailureCause::WatchLimit => WatchWarning::LimitReached,
        FailureCause::FileSystem => WatchWarning::UnsupportedFileSystem,
        FailureCause::Other(cause) => WatchWarning::Failed { cause },
    };
    Some((WatcherState::Failed, warning))
}

/// The watcher's state in a project with `file_count` files, and the cause if it is `Disabled` or `Failed`.
pub fn get_watcher_status(
    store: &Store,
    config: &Config,
    file_count: u64,
) -> (WatcherState, Option<Warning>) {
    if let Some(state) = find_inapplicable_state(config, file_count) {
        return (state, None);
    }
    if FileLock::is_held(&store.get_file_path(WATCH_LOCK_FILE)) {
        let is_ready = store.get_file_path(WATCH_SOCKET_FILE).exists();
        return (if is_ready { WatcherState::Running } else { WatcherState::Starting }, None);
    }
    find_start_obstacle(store)
        .map_or((WatcherState::Stopped, None), |(state, warning)| (state, Some(Warning::Watch(warning))))
}
