//! A checkpoint's side of the watcher. Any failure here only makes the scan a full one.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use bstr::BString;

use super::protocol::{ProcessIdentity, Reply, Request};
use super::state::{WatchFailure, find_inapplicable_state, find_start_obstacle};
use crate::base::warning::Warning;
use crate::base::watch_warning::WatchWarning;
use crate::config::Config;
use crate::model::{Oid, repo_path};
use crate::platform::{FileLock, build_private_open_options, send_monitor_request};
use crate::store::Store;
use crate::store::layout::{WATCH_LOCK_FILE, WATCH_SOCKET_FILE};
use crate::worktree::hints::{ChangedPaths, WatchToken};
use crate::worktree::stat_cache::StatCache;

/// A watcher that is silent for this long is replaced.
const REPLY_TIMEOUT: Duration = Duration::from_millis(250);
/// A scan can see a write whose system call hasn't queued its event yet.
const LATE_EVENT_DELAY: Duration = Duration::from_millis(100);

/// Requires the store's write lock.
pub struct WatcherClient<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub executable: &'a Path,
}

impl WatcherClient<'_> {
    /// The changes that `cache` doesn't reflect. `None` if no watcher answers.
    pub fn query_changes(&self, cache: &StatCache) -> Option<Reply> {
        let header = cache.read_root_header().filter(|header| header.tree != Oid::UNKNOWN)?;
        if find_inapplicable_state(self.config, header.totals.file_count).is_some() {
            if cache.watch_token == WatchToken::default() {
                return None;
            }
            self.stop_watcher();
            return Some(Reply { token: WatchToken::default(), changed_paths: None });
        }
        let identity = ProcessIdentity::from_executable(self.executable);
        let request =
            serde_json::to_vec(&Request { identity, token: cache.watch_token, tree: header.tree }).ok()?;
        match send_monitor_request(&self.store.get_file_path(WATCH_SOCKET_FILE), &request, REPLY_TIMEOUT) {
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                self.stop_watcher();
                None
            }
            result => serde_json::from_slice(&result.ok()?).ok(),
        }
    }

    /// Needs no cooperation: a stopped watcher exits when it is continued, and another can start before that.
    fn stop_watcher(&self) {
        for name in [WATCH_LOCK_FILE, WATCH_SOCKET_FILE] {
            let _ = fs::remove_file(self.store.get_file_path(name));
        }
    }

    /// Disables the watcher if it has no event for one of `unhinted_changes`, which a scan from `cache` found.
    pub fn detect_miss(&self, cache: &StatCache, unhinted_changes: &[BString]) -> Option<Warning> {
        // The changes may have been made during the scan.
        let find_missed_path = || {
            let reported_paths = self.query_changes(cache)?.changed_paths?;
            let reported_paths = ChangedPaths::from_paths(reported_paths.iter().map(|path| &**path));
            unhinted_changes.iter().filter(|path| !reported_paths.overlaps_path(path)).min()
        };
        unhinted_changes.first().and_then(|_| find_missed_path())?;
        std::thread::sleep(LATE_EVENT_DELAY);
        let path = repo_path::to_display_string(find_missed_path()?);
        self.stop_watcher();
        WatchFailure::from_missed_path(path.clone()).write_to_store(self.store);
        Some(Warning::Watch(WatchWarning::MissedChange { path }))
    }

    /// Calls `spawn_process` with the watcher's lock, if a project with `file_count` files should have a watcher
    /// and has none.
    pub fn start_watcher(&self, file_count: u64, spawn_process: impl FnOnce(Stdio) -> io::Result<()>) {
        if find_inapplicable_state(self.config, file_count).is_some()
            || find_start_obstacle(self.store).is_some()
        {
            return;
        }
        let lock_path = self.store.get_file_path(WATCH_LOCK_FILE);
        let result = (build_private_open_options().write(true).create(true).truncate(false).open(lock_path))
            .and_then(FileLock::try_acquire_for_child)
            .and_then(|lock| {
                let Some(lock) = lock else { return Ok(()) };
                // The socket of a killed watcher.
                let _ = fs::remove_file(self.store.get_file_path(WATCH_SOCKET_FILE));
                spawn_process(lock)
            });
        if let Err(error) = result {
            WatchFailure::from_error(&error).write_to_store(self.store);
        }
    }
}
