//! File metadata, including the fields that `std::fs::Metadata` has no portable accessor for.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::os;
use super::types::{FileStat, FileSystemKind};

pub fn stat_file(file: &File) -> io::Result<FileStat> {
    os::stat_file(file)
}

pub fn stat_path(path: &Path) -> io::Result<FileStat> {
    os::stat_path(path)
}

/// Like `stat_path`, but describes a symlink instead of its target.
pub fn stat_path_no_follow(path: &Path) -> io::Result<FileStat> {
    os::stat_path_no_follow(path)
}

pub fn get_file_system_kind(file: &File) -> FileSystemKind {
    os::get_file_system_kind(file)
}

/// Together these identify a file across renames. Fails if the file system records no birth time.
pub fn get_inode_and_birth_time(path: &Path) -> io::Result<(u64, SystemTime)> {
    os::get_inode_and_birth_time(path)
}

/// The paths of the entries of `directory` whose inode number is `inode`. Doesn't stat them.
pub fn find_entries_by_inode(directory: &Path, inode: u64) -> io::Result<impl Iterator<Item = PathBuf>> {
    os::find_entries_by_inode(directory, inode)
}
