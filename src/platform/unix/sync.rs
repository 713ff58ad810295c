//! `fsync`, whose guarantee differs between Linux and macOS.

use std::fs::File;
use std::io;

use rustix::io::Errno;

/// On macOS the data may stay in the device's cache. Some file systems can't sync a directory, which must
/// not prevent a restore.
pub fn write_to_device(file: &File) -> io::Result<()> {
    match rustix::fs::fsync(file) {
        Err(error) if is_sync_unsupported(error) => Ok(()),
        result => Ok(result?),
    }
}

pub(super) fn is_sync_unsupported(error: Errno) -> bool {
    [Errno::INVAL, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY, Errno::NOSYS].contains(&error)
}
