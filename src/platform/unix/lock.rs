//! `flock`, which is advisory and belongs to the open file description.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

pub const IS_LOCK_INHERITED: bool = true;

pub fn try_lock_file(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

pub fn try_lock_file_shared(file: &File) -> Result<(), TryLockError> {
    file.try_lock_shared()
}

pub fn unlock_file(file: &File) -> io::Result<()> {
    file.unlock()
}

pub fn open_directory_lock(path: &Path) -> io::Result<File> {
    File::open(path)
}
