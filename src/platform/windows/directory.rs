//! The handle-relative operations behind `Directory`. None follows a link or downloads a cloud placeholder.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::offset_of;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use bstr::{BString, ByteSlice};
use windows_sys::Wdk::Storage::FileSystem::{FILE_CREATE, FILE_DIRECTORY_FILE, FILE_NON_DIRECTORY_FILE};
use windows_sys::Win32::Foundation::{ERROR_FILE_NOT_FOUND, ERROR_NO_MORE_FILES};
use windows_sys::Win32::Storage::FileSystem::*;

use super::handle::{
    OpenRequest, check_result, get_attributes, has_error_code, mark_for_deletion, open_path, rename_handle,
    unlink_immediately,
};
use super::path::{bytes_to_path, encode_name, encode_new_name, get_final_path};
use super::retry::{WRITE_TIMEOUT, is_sharing_violation, retry_operation, retry_read, retry_write};
use super::stat::{classify_file, get_volume_flags, stat_file};
use crate::platform::types::{FileOwner, FileStat, FileType, RenameObstacle};
use windows_sys::Win32::System::SystemServices::FILE_READ_ONLY_VOLUME;

/// It takes no part in share modes, but like any handle it prevents renaming an ancestor.
const DIRECTORY_ACCESS: u32 = FILE_READ_ATTRIBUTES;
const LISTING_BUFFER_BYTES: usize = 64 << 10;
const PLACEHOLDER_ATTRIBUTES: u32 = FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS | FILE_ATTRIBUTE_OFFLINE;

/// Opens the entry that is listed as `name`, in any case. An 8.3 alias, such as `GIT~1`, isn't found.
pub(super) fn open_entry(parent: &File, name: &[u8], request: OpenRequest) -> io::Result<File> {
    let not_found = || io::Error::from_raw_os_error(ERROR_FILE_NOT_FOUND as i32);
    if name == b"." {
        return request.reopen_file(parent);
    }
    let file = request.open_relative(parent, &encode_name(name).ok_or_else(not_found)?)?;
    let may_be_alias =
        name.windows(2).any(|pair| matches!(pair, [b'~', b'0'..=b'9'])) && name.chars().count() <= 12;
    if may_be_alias {
        let path = get_final_path(&file, VOLUME_NAME_NT)?;
        let long_name = path.file_name().unwrap_or_default().as_encoded_bytes();
        if long_name.to_uppercase() != name.to_uppercase() {
            return Err(not_found());
        }
    }
    Ok(file)
}

/// Fails unless `file` has the type `expected` and its content is on this machine. Returns its attributes.
pub(super) fn check_local_entry(file: &File, expected: FileType) -> io::Result<u32> {
    let attributes = get_attributes(file)?;
    match classify_file(file, attributes)? {
        kind if kind != expected && expected == FileType::Directory => Err(ErrorKind::NotADirectory.into()),
        FileType::Directory if expected != FileType::Directory => Err(ErrorKind::IsADirectory.into()),
        kind if kind != expected => Err(io::Error::new(ErrorKind::NotADirectory, "it is a link")),
        // A partly populated directory can have local files, and listing it downloads no content.
        FileType::File if attributes & PLACEHOLDER_ATTRIBUTES != 0 => {
            Err(io::Error::new(ErrorKind::PermissionDenied, "it is only in the cloud"))
        }
        _ => Ok(attributes),
    }
}

pub fn open_directory(path: &Path) -> io::Result<File> {
    let directory = open_path(path, DIRECTORY_ACCESS, 0)?;
    let is_directory = get_attributes(&directory)? & FILE_ATTRIBUTE_DIRECTORY != 0;
    is_directory.then_some(directory).ok_or(ErrorKind::NotADirectory.into())
}

pub fn open_directory_at(parent: &File, name: &[u8]) -> io::Result<File> {
    let directory = open_entry(parent, name, OpenRequest::new(DIRECTORY_ACCESS))?;
    if name != b"." {
        check_local_entry(&directory, FileType::Directory)?;
    }
    Ok(directory)
}

/// At most `max_count` names. The rest of each entry is ignored, because NTFS updates it lazily.
pub fn read_names(directory: &File, max_count: usize) -> io::Result<Vec<BString>> {
    let listing = retry_read(|| OpenRequest::new(FILE_LIST_DIRECTORY).reopen_file(directory))?;
    let (mut names, mut buffer) =
        (Vec::new(), Vec::<u64>::with_capacity(LISTING_BUFFER_BYTES / size_of::<u64>()));
    loop {
        let mut entry = buffer.as_mut_ptr().cast::<FILE_FULL_DIR_INFO>();
        // SAFETY: `buffer` is aligned, and has that capacity.
        match check_result(unsafe {
            GetFileInformationByHandleEx(
                listing.as_raw_handle(),
                FileFullDirectoryInfo,
                entry.cast(),
                LISTING_BUFFER_BYTES as u32,
            )
        }) {
            Err(error) if has_error_code(&error, &[ERROR_NO_MORE_FILES, ERROR_FILE_NOT_FOUND]) => {
                return Ok(names);
            }
            result => result?,
        }
        loop {
            // SAFETY: the call wrote a chain of entries, each followed by its name. Some drivers misalign them.
            let (name, next_offset) = unsafe {
                let length =
                    (&raw const (*entry).FileNameLength).read_unaligned() as usize / size_of::<u16>();
                let start = entry.byte_add(offset_of!(FILE_FULL_DIR_INFO, FileName)).cast::<u16>();
                let units: Vec<u16> = (0..length).map(|index| start.add(index).read_unaligned()).collect();
                (OsString::from_wide(&units), (&raw const (*entry).NextEntryOffset).read_unaligned())
            };
            match name.as_encoded_bytes() {
                b"." | b".." => {}
                _ if names.len() == max_count => return Ok(names),
                name => names.push(name.into()),
            }
            if next_offset == 0 {
                break;
            }
            entry = entry.wrapping_byte_add(next_offset as usize);
        }
    }
}

/// `open_entry` for a `path` that may have several components or be absolute, as `openat` allows. Links are
/// followed in all but the last.
fn open_descendant(parent: &File, path: &[u8], request: OpenRequest) -> io::Result<File> {
    let Some((directory, name)) = path.rsplit_once_str("/") else { return open_entry(parent, path, request) };
    // Joining to a verbatim path resolves `..` and converts the separators.
    let directory_path = get_final_path(parent, VOLUME_NAME_DOS)?.join(bytes_to_path(directory));
    open_entry(&open_directory(&directory_path)?, name, request)
}

pub fn stat_at(parent: &File, path: &[u8]) -> io::Result<FileStat> {
    stat_file(&open_descendant(parent, path, OpenRequest::new(0))?)
}

/// Completes the open of `file`, which has read access and wasn't followed.
pub(super) fn prepare_for_reading(file: File) -> io::Result<File> {
    if check_local_entry(&file, FileType::File)? & FILE_ATTRIBUTE_REPARSE_POINT == 0 {
        return Ok(file);
    }
    // It isn't a link. A filter driver, as for deduplication, supplies the content only to an ordinary open.
    OpenRequest { options: 0, ..OpenRequest::new(FILE_GENERIC_READ) }.reopen_file(&file)
}

pub fn open_file_at(parent: &File, name: &[u8]) -> io::Result<File> {
    prepare_for_reading(retry_read(|| open_entry(parent, name, OpenRequest::new(FILE_GENERIC_READ)))?)
}

pub fn open_file_at_following_symlinks(parent: &File, path: &[u8]) -> io::Result<File> {
    retry_read(|| {
        open_descendant(parent, path, OpenRequest { options: 0, ..OpenRequest::new(FILE_GENERIC_READ) })
    })
}

/// Like other programs' files, it inherits the permissions of `parent`.
pub fn create_file_at(parent: &File, name: &[u8]) -> io::Result<File> {
    let mut request = OpenRequest { disposition: FILE_CREATE, ..OpenRequest::new(FILE_GENERIC_WRITE) };
    request.options |= FILE_NON_DIRECTORY_FILE;
    request.open_relative(parent, &encode_new_name(name)?)
}

pub(super) fn build_directory_request(access: u32) -> OpenRequest {
    OpenRequest { disposition: FILE_CREATE, options: FILE_DIRECTORY_FILE, ..OpenRequest::new(access) }
}

pub fn create_directory_at(parent: &File, name: &[u8]) -> io::Result<()> {
    build_directory_request(FILE_LIST_DIRECTORY).open_relative(parent, &encode_new_name(name)?).map(drop)
}

/// On a directory, the read-only attribute is only a hint to Explorer.
pub fn set_directory_mode(_directory: &File, _mode: u16) -> io::Result<()> {
    Ok(())
}

pub fn set_owner_at(_parent: &File, _name: &[u8], _owner: FileOwner) -> io::Result<()> {
    Ok(())
}

fn remove_entry(parent: &File, name: &[u8], is_directory_expected: bool) -> io::Result<()> {
    let file = retry_write(|| open_entry(parent, name, OpenRequest::new(DELETE)))?;
    match classify_file(&file, get_attributes(&file)?)? == FileType::Directory {
        true if !is_directory_expected => Err(ErrorKind::IsADirectory.into()),
        false if is_directory_expected => Err(ErrorKind::NotADirectory.into()),
        // A deleted entry can stay listed until a virus scanner closes it.
        _ => retry_operation(
            WRITE_TIMEOUT / 10,
            |error| error.kind() == ErrorKind::DirectoryNotEmpty,
            || if unlink_immediately(&file)? { Ok(()) } else { mark_for_deletion(&file) },
        ),
    }
}

/// Also removes a link to a directory.
pub fn remove_file_at(parent: &File, name: &[u8]) -> io::Result<()> {
    remove_entry(parent, name, false)
}

pub fn remove_directory_at(parent: &File, name: &[u8]) -> io::Result<()> {
    remove_entry(parent, name, true)
}

pub fn rename_at(source: &File, from: &[u8], destination: &File, to: &[u8]) -> io::Result<()> {
    let to = encode_new_name(to)?;
    let is_transient = |error: &io::Error| is_sharing_violation(error) || is_directory_immovable(error);
    retry_operation(WRITE_TIMEOUT, is_transient, || {
        rename_handle(&open_entry(source, from, OpenRequest::new(DELETE))?, destination, &to)
    })
}

pub fn rename_private_at(parent: &File, from: &[u8], to: &[u8]) -> io::Result<()> {
    rename_at(parent, from, parent, to)
}

/// Any handle below a directory denies its rename, even that of an editor's file watcher.
pub fn is_directory_immovable(error: &io::Error) -> bool {
    error.kind() == ErrorKind::PermissionDenied
}

pub fn exchange_at(_parent: &File, _left: &[u8], _right: &[u8]) -> io::Result<bool> {
    Ok(false)
}

pub fn clone_file_at(_source: &File, _directory: &File, _name: &[u8]) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn find_write_obstacle(directory: &File) -> Option<RenameObstacle> {
    if get_volume_flags(directory).is_ok_and(|flags| flags & FILE_READ_ONLY_VOLUME != 0) {
        return Some(RenameObstacle::ReadOnlyMount);
    }
    let error = OpenRequest::new(FILE_ADD_FILE).reopen_file(directory).err()?;
    (error.kind() == ErrorKind::PermissionDenied).then_some(RenameObstacle::ForeignParent)
}

pub fn find_rename_obstacle(parent: &File, name: &[u8]) -> Option<RenameObstacle> {
    match retry_read(|| open_entry(parent, name, OpenRequest::new(DELETE))).err()?.kind() {
        ErrorKind::ResourceBusy => Some(RenameObstacle::InUse),
        ErrorKind::PermissionDenied => Some(RenameObstacle::ForeignOwner),
        _ => None,
    }
}
