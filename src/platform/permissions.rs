//! Permission bits, ownership, and files that only their owner can access.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use super::environment::ENVIRONMENT_PATHS;
use super::os;
use super::types::{FileOwner, FileStat, FileType};
use crate::base::error::{IoResultExt, Result};

/// Whether `mode` has the owner's execute bit, the only one that Git tests.
pub fn is_executable(mode: impl Into<u32>) -> bool {
    mode.into() & 0o100 != 0
}

/// The mode that an entry of `kind` has after it is set to `mode`. Windows keeps only whether a file is writable.
pub fn normalize_mode(mode: u16, kind: FileType) -> u16 {
    os::normalize_mode(mode, kind)
}

pub fn set_file_mode(file: &File, mode: u16) -> io::Result<()> {
    os::set_file_mode(file, mode)
}

pub fn set_path_mode(path: &Path, mode: u16) -> io::Result<()> {
    os::set_path_mode(path, mode)
}

/// The effective user and group of this process.
pub fn get_effective_owner() -> FileOwner {
    os::get_effective_owner()
}

pub fn is_superuser() -> bool {
    os::get_user_id() == FileOwner::SUPERUSER.user_id
}

/// Whether this process lacks the owner's privileges on a file with `stat`. The superuser never does.
pub fn has_foreign_owner(stat: &FileStat) -> bool {
    ![FileOwner::SUPERUSER.user_id, stat.owner.user_id].contains(&os::get_user_id())
}

/// `OpenOptions::new()`, except that a file it creates is owner-only.
pub fn build_private_open_options() -> OpenOptions {
    os::build_private_open_options()
}

/// Creates `path` and its missing ancestors as owner-only directories. An existing one is unchanged.
pub fn create_private_directory(path: &Path) -> Result<()> {
    os::create_private_directory(path).with_io_context("create", path)
}

/// This user's directory in the shared temporary directory, if it exists and is owner-only.
pub fn find_user_temp_directory() -> Option<PathBuf> {
    let path = get_user_temp_path();
    let stat = os::stat_path_no_follow(&path).ok()?;
    let is_private = stat.owner.user_id == os::get_user_id()
        && stat.mode & 0o077 == normalize_mode(0o700, FileType::Directory) & 0o077;
    (stat.kind == FileType::Directory && is_private).then_some(path)
}

/// Like `find_user_temp_directory`, but creates the directory if it is missing.
pub fn create_user_temp_directory() -> Option<PathBuf> {
    if ENVIRONMENT_PATHS.temporary.is_dir() {
        let _ = os::create_private_directory(&get_user_temp_path());
    }
    find_user_temp_directory()
}

fn get_user_temp_path() -> PathBuf {
    ENVIRONMENT_PATHS.temporary.join(format!("rewind-{}", os::get_user_id()))
}
