//! The backend of systems that have no watcher.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::ChangeMonitor;

pub fn create_change_monitor() -> io::Result<Box<dyn ChangeMonitor>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn send_monitor_request(_path: &Path, _request: &[u8], _timeout: Duration) -> io::Result<Vec<u8>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn get_mount_namespace_id() -> Option<u64> {
    None
}

pub fn detach_monitor_process() {}
