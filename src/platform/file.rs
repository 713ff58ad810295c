//! File operations and error tests that `std::fs` and `std::io` have no portable form of.

use std::fs::File;
use std::io;
use std::path::Path;

use super::os;
use crate::base::error::{IoResultExt, Result, ignore_not_found};

/// Whether a directory can be renamed while a file below it is open.
pub const CAN_RENAME_BUSY_DIRECTORY: bool = os::CAN_RENAME_BUSY_DIRECTORY;

/// Opens `path` for reading. Doesn't block if it is a FIFO. It may be a directory.
pub fn open_nonblocking(path: &Path) -> io::Result<File> {
    os::open_nonblocking(path)
}

/// Like `open_nonblocking`, but fails if the last component of `path` is a symlink.
pub fn open_no_follow(path: &Path) -> io::Result<File> {
    os::open_no_follow(path)
}

/// Fills `buffer` from `offset` in `file`.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    os::read_exact_at(file, buffer, offset)
}

/// Appends to `buffer` with one system call, up to its capacity, and returns the byte count. Unlike `Read`,
/// it neither zeroes the buffer nor probes for end-of-file.
pub fn read_into_spare_capacity(file: &File, buffer: &mut Vec<u8>) -> io::Result<usize> {
    os::read_into_spare_capacity(file, buffer)
}

pub fn create_symlink(target: &Path, path: &Path) -> io::Result<()> {
    os::create_symlink(target, path)
}

/// The target of the symlink at `path`, as `Directory::create_symlink` takes it. On Windows it has the link's type.
pub fn read_symlink(path: &Path) -> io::Result<Vec<u8>> {
    let (parent, name) = open_parent(path)?;
    os::read_symlink_at(&parent, name)
}

/// Creates `destination` as a symlink with the type and target of `source`.
pub fn copy_symlink(source: &Path, destination: &Path) -> io::Result<()> {
    let (parent, name) = open_parent(destination)?;
    os::create_symlink_at(&parent, name, &read_symlink(source)?)
}

/// The parent directory of `path`, and the last component.
pub(super) fn open_parent(path: &Path) -> io::Result<(File, &[u8])> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok((os::open_directory(parent)?, os::path_to_bytes(name.as_ref())))
}

/// Whether this process may create a symlink to `target`. On Windows that takes a privilege or Developer Mode.
pub fn can_create_symlink(target: &[u8]) -> bool {
    os::can_create_symlink(target)
}

/// Removes the file, symlink or directory tree at `path`. A missing `path` is not an error.
pub fn remove_recursively(path: &Path) -> Result<()> {
    ignore_not_found(os::remove_recursively(path)).map(drop).with_io_context("remove", path)
}

/// `fs::remove_file`, also for a file that is read-only, open or mapped.
pub fn remove_file(path: &Path) -> io::Result<()> {
    os::remove_file(path)
}

/// `fs::rename`, also if `to` is an empty directory, or a file that is read-only, open or mapped.
pub fn rename_path(from: &Path, to: &Path) -> io::Result<()> {
    os::rename_path(from, to)
}

/// `File::set_len`, also for a file that is open for appending.
pub fn truncate_file(file: &File, size: u64) -> io::Result<()> {
    os::truncate_file(file, size)
}

/// Whether `error` means that the process or the system is out of descriptors or memory.
pub fn is_resource_exhausted(error: &io::Error) -> bool {
    os::is_resource_exhausted(error)
}

/// Whether `error` means that a path component is missing, isn't a directory, or is an unfollowed symlink.
pub fn is_unresolved_path(error: &io::Error) -> bool {
    os::is_unresolved_path(error)
}

/// Whether the `error` of a directory's rename may not apply to renaming its entries.
pub fn is_directory_immovable(error: &io::Error) -> bool {
    os::is_directory_immovable(error)
}
