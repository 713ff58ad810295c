//! The watcher process: one thread that applies events and answers requests.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use super::changes::ChangeLog;
use super::protocol::{ProcessIdentity, Request};
use super::quota::WatchQuota;
use super::state::WatchFailure;
use super::watch_tree::WatchTree;
use crate::platform::{Directory, FileLock, FileStat, create_change_monitor, stat_path};
use crate::store::Store;
use crate::store::layout::{WATCH_LOCK_FILE, WATCH_SOCKET_FILE};
use crate::worktree::stat_cache::StatCache;

/// The watcher exits after this long without a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

struct Server<'a> {
    store: &'a Store,
    lock: &'a FileLock,
    identity: ProcessIdentity,
    root_stat: FileStat,
    tree: WatchTree,
}

/// Serves `store` until it is idle or obsolete. Requires the lock that `WatcherClient::start_watcher` passes
/// as standard input. A failure is recorded in the store, because this process has no output.
pub fn run_watcher(home: &Path, store: &Store, executable: &Path) {
    let Some(lock) = FileLock::inherit_from_parent(&store.get_file_path(WATCH_LOCK_FILE)) else { return };
    let result = Server::from_store(home, store, &lock, executable).and_then(Server::serve_requests);
    if !holds_lock(store, &lock) {
        return;
    }
    let _ = fs::remove_file(store.get_file_path(WATCH_SOCKET_FILE));
    if let Err(error) = result
        && store.root.exists()
    {
        WatchFailure::from_error(&error).write_to_store(store);
    }
}

/// Deleting the lock file revokes it, and another watcher may then own the socket.
fn holds_lock(store: &Store, lock: &FileLock) -> bool {
    lock.is_linked_at(&store.get_file_path(WATCH_LOCK_FILE)).unwrap_or(false)
}

impl<'a> Server<'a> {
    fn from_store(home: &Path, store: &'a Store, lock: &'a FileLock, executable: &Path) -> io::Result<Self> {
        let root = Directory::open(&store.root)?;
        if !root.is_on_local_file_system() {
            return Err(ErrorKind::Unsupported.into());
        }
        let monitor = create_change_monitor()?;
        let quota = WatchQuota::new(home, monitor.read_watch_limit()?);
        let (identity, tree) =
            (ProcessIdentity::from_executable(executable), WatchTree::new(&store.root, monitor, quota));
        Ok(Server { store, lock, identity, root_stat: root.stat_self()?, tree })
    }

    fn load_cache(&self) -> StatCache {
        StatCache::load_from_file(&self.store.get_cache_path())
    }

    fn start_watching(&mut self) -> io::Result<()> {
        self.tree.reset_watches()?;
        self.tree.monitor.watch_removal(&self.store.get_file_path(WATCH_LOCK_FILE))?;
        // The parent may be unreadable. Each request checks the root too.
        let _ = self.tree.monitor.watch_removal(&self.store.root);
        let cache = self.load_cache();
        self.tree.synchronize_watches(&cache)?;
        self.tree.changes = ChangeLog::new();
        Ok(())
    }

    /// Whether the root, the lock or the socket has been deleted or replaced.
    fn is_obsolete(&self) -> bool {
        !(stat_path(&self.store.root).is_ok_and(|stat| stat.is_same_file(&self.root_stat))
            && holds_lock(self.store, self.lock)
            && self.store.get_file_path(WATCH_SOCKET_FILE).exists())
    }

    fn serve_requests(mut self) -> io::Result<()> {
        self.start_watching()?;
        if !holds_lock(self.store, self.lock) {
            return Ok(());
        }
        // Bound last, so that no hook waits for the start.
        self.tree.monitor.bind_socket(&self.store.get_file_path(WATCH_SOCKET_FILE))?;
        let (mut last_request_time, mut request) = (Instant::now(), None::<Vec<u8>>);
        loop {
            let has_all_events = self.tree.apply_events()?;
            if self.is_obsolete() {
                return Ok(());
            }
            if !has_all_events {
                // The client scans in full either way, and need not wait.
                if request.take().is_some() {
                    self.tree.monitor.send_reply(b"");
                }
                self.start_watching()?;
                continue;
            }
            match request.map(|bytes| serde_json::from_slice::<Request>(&bytes)) {
                None => {}
                Some(Ok(request)) if request.identity == self.identity => {
                    last_request_time = Instant::now();
                    self.answer_request(&request)?;
                }
                Some(Ok(request)) if request.identity.build == self.identity.build => {
                    self.tree.monitor.send_reply(b"")
                }
                // rewind was upgraded, and the client will start its own build.
                Some(_) => return Ok(()),
            }
            let Some(timeout) = IDLE_TIMEOUT.checked_sub(last_request_time.elapsed()) else { return Ok(()) };
            request = self.tree.monitor.wait_for_request(timeout)?;
        }
    }

    fn answer_request(&mut self, request: &Request) -> io::Result<()> {
        let cache = self.load_cache();
        self.tree.synchronize_watches(&cache)?;
        let mut reply = self.tree.changes.create_reply(request.token);
        if cache.read_root_header().is_none_or(|header| header.tree != request.tree) {
            reply.changed_paths = None;
        }
        self.tree.monitor.send_reply(&serde_json::to_vec(&reply)?);
        Ok(())
    }
}
