//! Operations on paths. Windows can't delete or replace a file that is mapped or running, but can rename it,
//! so such a file is first moved to a temporary name.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::windows::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use windows_sys::Wdk::Storage::FileSystem::FILE_DELETE_ON_CLOSE;
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Storage::FileSystem::*;

use super::directory::{
    open_directory, open_directory_at, open_entry, prepare_for_reading, read_names, remove_directory_at,
    remove_file_at, stat_at,
};
use super::handle::{
    OpenRequest, has_error_code, mark_for_deletion, open_path, unlink_immediately, with_write_permission,
};
use super::retry::{WRITE_TIMEOUT, is_sharing_violation, retry_operation, retry_read, retry_write};
use super::stat::stat_path_no_follow;
use crate::base::error::ignore_not_found;
use crate::platform::types::{FileType, TEMP_PREFIX};

pub const CAN_RENAME_BUSY_DIRECTORY: bool = false;

/// How long a replacement waits for the readers of its destination, before it moves that aside.
const REPLACE_TIMEOUT: Duration = Duration::from_millis(30);

pub fn open_nonblocking(path: &Path) -> io::Result<File> {
    retry_read(|| open_path(path, FILE_GENERIC_READ, 0))
}

pub fn open_no_follow(path: &Path) -> io::Result<File> {
    prepare_for_reading(retry_read(|| open_path(path, FILE_GENERIC_READ, FILE_FLAG_OPEN_REPARSE_POINT))?)
}

/// `seek_read` moves the file's position, so that is restored.
pub fn read_exact_at(mut file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    let position = file.stream_position()?;
    let mut result = Ok(());
    while !buffer.is_empty() && result.is_ok() {
        match file.seek_read(buffer, offset) {
            Ok(0) => result = Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => (buffer, offset) = (&mut buffer[count..], offset + count as u64),
            Err(error) => result = Err(error),
        }
    }
    file.seek(SeekFrom::Start(position)).and(result)
}

pub fn read_into_spare_capacity(mut file: &File, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let length = buffer.len();
    buffer.resize(buffer.capacity(), 0);
    let result = retry_read(|| file.read(&mut buffer[length..]));
    buffer.truncate(length + result.as_ref().unwrap_or(&0));
    result
}

pub fn truncate_file(file: &File, size: u64) -> io::Result<()> {
    retry_write(|| OpenRequest::new(FILE_GENERIC_WRITE).reopen_file(file))?.set_len(size)
}

fn move_aside(path: &Path) -> io::Result<PathBuf> {
    let temp_path = path.with_file_name(format!("{TEMP_PREFIX}{:016x}", fastrand::u64(..)));
    retry_write(|| fs::rename(path, &temp_path)).map(|()| temp_path)
}

/// Deletes `file` once nothing uses it. A running program stays, under its temporary name.
fn delete_when_unused(file: &File) {
    // Unlike the first call, the second accepts a mapped file.
    let _ = mark_for_deletion(file).or_else(|_| {
        let mut request = OpenRequest::new(DELETE);
        request.options |= FILE_DELETE_ON_CLOSE;
        with_write_permission(file, || request.reopen_file(file)).map(drop)
    });
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    if stat_path_no_follow(path)?.kind == FileType::Directory {
        return Err(ErrorKind::IsADirectory.into());
    }
    let open_for_deletion =
        |path: &Path| retry_write(|| open_path(path, DELETE, FILE_FLAG_OPEN_REPARSE_POINT));
    if unlink_immediately(&open_for_deletion(path)?).unwrap_or(false) {
        return Ok(());
    }
    let temp_path = match is_aside(path) {
        true => path.into(),
        false => move_aside(path)?,
    };
    open_for_deletion(&temp_path).map(|file| delete_when_unused(&file))
}

fn is_aside(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(TEMP_PREFIX.as_bytes()))
}

pub fn remove_recursively(path: &Path) -> io::Result<()> {
    if stat_path_no_follow(path)?.kind != FileType::Directory {
        return remove_file(path);
    }
    let path = std::path::absolute(path)?;
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    // The last component may be an 8.3 alias, which `remove_tree` doesn't find.
    let long_path = path.canonicalize()?;
    remove_tree(&open_directory(parent)?, long_path.file_name().unwrap_or(name).as_encoded_bytes())
}

/// Unlike `fs::remove_dir_all`, this removes read-only and mapped files on every file system.
fn remove_tree(parent: &File, name: &[u8]) -> io::Result<()> {
    if stat_at(parent, name)?.kind != FileType::Directory {
        return remove_file_at(parent, name).or_else(|error| {
            delete_when_unused(&open_entry(parent, name, OpenRequest::new(DELETE)).map_err(|_| error)?);
            Ok(())
        });
    }
    let directory = open_directory_at(parent, name)?;
    for child_name in read_names(&directory, usize::MAX)? {
        ignore_not_found(remove_tree(&directory, &child_name))?;
    }
    drop(directory);
    remove_directory_at(parent, name)
}

pub fn rename_path(from: &Path, to: &Path) -> io::Result<()> {
    let is_blocked =
        |error: &io::Error| is_sharing_violation(error) || error.kind() == ErrorKind::PermissionDenied;
    let rename_within = |timeout| retry_operation(timeout, is_blocked, || fs::rename(from, to));
    let error = match rename_within(REPLACE_TIMEOUT) {
        Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy) => error,
        result => return result,
    };
    let is_directory = |path| stat_path_no_follow(path).map(|stat| stat.kind == FileType::Directory);
    match (is_directory(from)?, ignore_not_found(is_directory(to))?) {
        (_, None) => rename_within(WRITE_TIMEOUT),
        (true, Some(true)) => fs::remove_dir(to).and_then(|()| rename_within(WRITE_TIMEOUT)),
        // Moving `to` aside doesn't help if it is `from` that another program has open.
        (false, Some(false)) if error.kind() == ErrorKind::ResourceBusy => rename_within(WRITE_TIMEOUT),
        (false, Some(false)) => {
            let temp_path = move_aside(to)?;
            rename_within(WRITE_TIMEOUT).inspect_err(|_| drop(fs::rename(&temp_path, to)))?;
            remove_file(&temp_path).or(Ok(()))
        }
        _ => Err(error),
    }
}

pub fn is_resource_exhausted(error: &io::Error) -> bool {
    let codes =
        [ERROR_TOO_MANY_OPEN_FILES, ERROR_NOT_ENOUGH_MEMORY, ERROR_OUTOFMEMORY, ERROR_NO_SYSTEM_RESOURCES];
    has_error_code(error, &codes)
}

pub fn is_unresolved_path(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
