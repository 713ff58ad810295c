//! `FlushFileBuffers`, which also flushes the device's cache, and the detection of other writers.

use std::fs::File;
use std::io::{self, ErrorKind};

use windows_sys::Win32::Storage::FileSystem::{
    FILE_APPEND_DATA, FILE_READ_DATA, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_STANDARD_INFO,
    FileStandardInfo,
};

use super::handle::{OpenRequest, is_unsupported, query_information, with_write_permission};
use super::retry::{is_sharing_violation, retry_write};

pub const CAN_SYNC_FILE_SYSTEM: bool = false;

/// The flush needs write access, so a file that is open for reading is opened again.
pub fn sync_file(file: &File) -> io::Result<()> {
    let flush_reopened = || retry_write(|| OpenRequest::new(FILE_APPEND_DATA).reopen_file(file))?.sync_all();
    let retry_if_denied = |result: io::Result<()>, retry: &dyn Fn() -> io::Result<()>| match result {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => retry(),
        result => result,
    };
    let flush_read_only = || match query_information::<FILE_STANDARD_INFO>(file, FileStandardInfo)? {
        // Some file systems can't flush a directory. A read-only file with several links is an object that Git
        // has flushed, and its attributes are the project's.
        information if information.Directory || information.NumberOfLinks > 1 => Ok(()),
        _ => with_write_permission(file, flush_reopened),
    };
    match retry_if_denied(retry_if_denied(file.sync_all(), &flush_reopened), &flush_read_only) {
        Err(error) if is_unsupported(&error) => Ok(()),
        result => result,
    }
}

pub fn write_to_device(file: &File) -> io::Result<()> {
    sync_file(file)
}

/// `write_to_device` leaves nothing in the device's cache.
pub fn sync_device(_file: &File) -> io::Result<()> {
    Ok(())
}

pub fn start_writeback(_file: &File) {}

pub fn clean_pages(_file: &File) -> bool {
    false
}

pub fn get_dirty_kib() -> Option<u64> {
    None
}

/// An open that doesn't share write access fails if a handle or a mapping has it.
pub fn detect_writer(file: &File) -> Option<bool> {
    let request =
        OpenRequest { share_mode: FILE_SHARE_READ | FILE_SHARE_DELETE, ..OpenRequest::new(FILE_READ_DATA) };
    match request.reopen_file(file) {
        Ok(_) => Some(false),
        Err(error) => is_sharing_violation(&error).then_some(true),
    }
}
