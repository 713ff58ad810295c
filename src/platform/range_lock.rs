//! Shared locks on byte ranges, which conflict with other programs' POSIX record locks.

use std::fs::File;
use std::io;

use super::os;

/// Takes a shared lock on `length` bytes from `offset`, which lasts until `file` is closed. Returns false if
/// another process has an exclusive lock there.
pub fn try_lock_range_shared(file: &File, offset: u32, length: u32) -> io::Result<bool> {
    os::try_lock_range_shared(file, offset, length)
}
