//! Detects writes that leave a file's timestamps unchanged: stores through a shared mapping.

use std::fs::File;

use super::os;

/// Whether any process has `file` open or mapped for writing: the kernel then refuses a read lease.
/// `None` if leases are unavailable: on macOS, on network file systems, and for another user's file.
pub fn detect_writer(file: &File) -> Option<bool> {
    os::detect_writer(file)
}

/// Whether `file` is known to be open for writing.
pub fn has_writer(file: &File) -> bool {
    detect_writer(file) == Some(true)
}

/// Starts writeback of the dirty pages of `file`, which write-protects them in every mapping.
/// Returns whether the request succeeded.
pub fn clean_pages(file: &File) -> bool {
    os::clean_pages(file)
}
