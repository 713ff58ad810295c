//! File change notification, and the socket on which the watcher process answers. Only Linux has both: other
//! systems can't tell that every finished write has been reported.

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::BString;
#[cfg(target_os = "linux")]
use inotify as backend;
#[cfg(not(target_os = "linux"))]
use unsupported as backend;

pub const IS_WATCH_SUPPORTED: bool = cfg!(target_os = "linux");

pub type WatchId = i32;

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum ChangeEvent {
    /// The content or metadata of the entry `name` changed, or it was added or removed.
    Entry {
        watch: WatchId,
        name: BString,
        is_directory_replaced: bool,
    },
    /// The directory was deleted or unmounted.
    WatchEnded(WatchId),
    /// Events were lost.
    Overflow,
    MountsChanged,
}

pub trait ChangeMonitor {
    /// Doesn't follow a symlink at `path`. Two paths of one directory get the same id. Fails with
    /// `StorageFull` at the user's watch limit.
    fn watch_directory(&mut self, path: &Path) -> io::Result<WatchId>;

    /// Makes `wait_for_request` return when `path` is deleted or renamed.
    fn watch_removal(&mut self, path: &Path) -> io::Result<()>;

    fn remove_watch(&mut self, watch: WatchId);

    /// Removes every watch, and discards the queued events.
    fn remove_all_watches(&mut self) -> io::Result<()>;

    /// The queued events, which include one for every system call that returned before this call.
    fn read_events(&mut self) -> io::Result<Vec<ChangeEvent>>;

    /// The number of watches that all of the user's processes may hold together.
    fn read_watch_limit(&self) -> io::Result<u64>;

    fn list_mount_points(&self) -> io::Result<Vec<PathBuf>>;

    /// Creates the socket at `path`, which must not exist.
    fn bind_socket(&mut self, path: &Path) -> io::Result<()>;

    /// Blocks until there is a request, an event or a `timeout`. Requires `bind_socket`.
    fn wait_for_request(&mut self, timeout: Duration) -> io::Result<Option<Vec<u8>>>;

    /// Answers the last request. Ignores a client that has disconnected.
    fn send_reply(&mut self, reply: &[u8]);
}

pub fn create_change_monitor() -> io::Result<Box<dyn ChangeMonitor>> {
    backend::create_change_monitor()
}

/// Sends `request` to the `ChangeMonitor` that is bound to `path`, and returns its reply. Fails with `TimedOut`
/// if it is silent for `timeout`.
pub fn send_monitor_request(path: &Path, request: &[u8], timeout: Duration) -> io::Result<Vec<u8>> {
    backend::send_monitor_request(path, request, timeout)
}

/// Equal for two processes only if they see the same mounts.
pub fn get_mount_namespace_id() -> Option<u64> {
    backend::get_mount_namespace_id()
}

/// Like `detach_process`, but keeps the CPU priority, because hooks wait for the monitor's replies.
pub fn detach_monitor_process() {
    backend::detach_monitor_process();
}
