//! `LockFileEx`. Its locks are mandatory, so a file lock covers one byte that no file has.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFile,
};
use windows_sys::Win32::System::IO::{OVERLAPPED, OVERLAPPED_0, OVERLAPPED_0_0};

use super::handle::{check_result, has_error_code};
use super::stat::stat_path;

/// A lock belongs to the process that took it.
pub const IS_LOCK_INHERITED: bool = false;

const LOCK_OFFSET: OVERLAPPED_0_0 = OVERLAPPED_0_0 { Offset: 0, OffsetHigh: 1 << 30 };

fn try_lock_range(file: &File, offset: OVERLAPPED_0_0, length: u32, flags: u32) -> Result<(), TryLockError> {
    let mut overlapped = OVERLAPPED { Anonymous: OVERLAPPED_0 { Anonymous: offset }, ..Default::default() };
    // SAFETY: `overlapped` outlives the call, which is synchronous.
    check_result(unsafe {
        LockFileEx(file.as_raw_handle(), flags | LOCKFILE_FAIL_IMMEDIATELY, 0, length, 0, &mut overlapped)
    })
    .map_err(|error| match has_error_code(&error, &[ERROR_LOCK_VIOLATION]) {
        true => TryLockError::WouldBlock,
        false => TryLockError::Error(error),
    })
}

pub fn try_lock_file(file: &File) -> Result<(), TryLockError> {
    try_lock_range(file, LOCK_OFFSET, 1, LOCKFILE_EXCLUSIVE_LOCK)
}

pub fn try_lock_file_shared(file: &File) -> Result<(), TryLockError> {
    try_lock_range(file, LOCK_OFFSET, 1, 0)
}

pub fn unlock_file(file: &File) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    check_result(unsafe {
        UnlockFile(file.as_raw_handle(), LOCK_OFFSET.Offset, LOCK_OFFSET.OffsetHigh, 1, 0)
    })
}

pub fn try_lock_range_shared(file: &File, offset: u32, length: u32) -> io::Result<bool> {
    match try_lock_range(file, OVERLAPPED_0_0 { Offset: offset, OffsetHigh: 0 }, length, 0) {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// A directory can't be locked, so a file in the user's temporary directory stands for it.
pub fn open_directory_lock(path: &Path) -> io::Result<File> {
    let stat = stat_path(path)?;
    let lock_path = std::env::temp_dir().join(format!("rewind-{:x}-{:x}.lock", stat.device, stat.inode));
    OpenOptions::new().write(true).create(true).truncate(false).open(lock_path)
}
