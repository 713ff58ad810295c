//! The NT calls that open, query, rename and delete files by handle. An open relative to a directory has no
//! path length limit, and no Win32 name translation: `NUL` and `a.` are ordinary names.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle};
use std::path::Path;
use std::{mem, ptr};

use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;
use windows_sys::Wdk::Storage::FileSystem::{
    FILE_OPEN, FILE_OPEN_FOR_BACKUP_INTENT, FILE_OPEN_REPARSE_POINT, FILE_RENAME_INFORMATION,
    FILE_SYNCHRONOUS_IO_NONALERT, FileRenameInformation, NtCreateFile, NtSetInformationFile,
};
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Security::PSECURITY_DESCRIPTOR;
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;
use windows_sys::core::BOOL;

use super::path::escape_reserved_name;

/// Lets other programs write, rename and delete the file. Only `detect_writer` shares less, for an instant.
pub const SHARE_ALL: u32 = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

#[derive(Clone, Copy)]
pub struct OpenRequest {
    pub access: u32,
    pub share_mode: u32,
    pub disposition: u32,
    pub options: u32,
    /// Null to inherit the parent's permissions.
    pub security_descriptor: PSECURITY_DESCRIPTOR,
}

impl OpenRequest {
    /// Opens an existing entry with `access`. It doesn't follow a reparse point.
    pub fn new(access: u32) -> Self {
        OpenRequest {
            access,
            share_mode: SHARE_ALL,
            disposition: FILE_OPEN,
            options: FILE_OPEN_REPARSE_POINT,
            security_descriptor: ptr::null_mut(),
        }
    }

    /// Opens the entry `name` of `parent`, or `parent` itself if `name` is empty.
    pub fn open_relative(self, parent: &File, name: &[u16]) -> io::Result<File> {
        let size = u16::try_from(size_of_val(name)).map_err(|_| ErrorKind::InvalidFilename)?;
        let name = UNICODE_STRING { Length: size, MaximumLength: size, Buffer: name.as_ptr().cast_mut() };
        let attributes = OBJECT_ATTRIBUTES {
            Length: size_of::<OBJECT_ATTRIBUTES>() as u32,
            RootDirectory: parent.as_raw_handle(),
            ObjectName: &name,
            Attributes: OBJ_CASE_INSENSITIVE,
            SecurityDescriptor: self.security_descriptor.cast(),
            SecurityQualityOfService: ptr::null(),
        };
        let mut handle = ptr::null_mut();
        // SAFETY: every pointer outlives the call, which is synchronous. On success, `handle` has no other owner.
        unsafe {
            check_status(NtCreateFile(
                &mut handle,
                self.access | FILE_READ_ATTRIBUTES | SYNCHRONIZE,
                &attributes,
                &mut IO_STATUS_BLOCK::default(),
                ptr::null(),
                FILE_ATTRIBUTE_NORMAL,
                self.share_mode,
                self.disposition,
                self.options | FILE_SYNCHRONOUS_IO_NONALERT | FILE_OPEN_FOR_BACKUP_INTENT,
                ptr::null(),
                0,
            ))?;
            Ok(File::from_raw_handle(handle))
        }
    }

    /// Opens the same file as `file`, whatever its name is now.
    pub fn reopen_file(self, file: &File) -> io::Result<File> {
        self.open_relative(file, &[])
    }
}

pub fn check_status(status: NTSTATUS) -> io::Result<()> {
    let code = match status {
        0.. => return Ok(()),
        // The entry is deleted, and stays listed until its last handle is closed.
        STATUS_DELETE_PENDING => ERROR_FILE_NOT_FOUND,
        // SAFETY: the call takes no pointer.
        _ => unsafe { RtlNtStatusToDosError(status) },
    };
    Err(io::Error::from_raw_os_error(code as i32))
}

pub fn check_result(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub fn has_error_code(error: &io::Error, codes: &[WIN32_ERROR]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

/// Whether `error` means that the file system doesn't implement the request.
pub fn is_unsupported(error: &io::Error) -> bool {
    has_error_code(
        error,
        &[ERROR_INVALID_FUNCTION, ERROR_INVALID_PARAMETER, ERROR_NOT_SUPPORTED, ERROR_CALL_NOT_IMPLEMENTED],
    )
}

/// `T` must be the plain structure of `class`.
pub fn query_information<T: Default>(file: &File, class: FILE_INFO_BY_HANDLE_CLASS) -> io::Result<T> {
    let mut value = T::default();
    // SAFETY: the size is that of `value`.
    check_result(unsafe {
        GetFileInformationByHandleEx(
            file.as_raw_handle(),
            class,
            (&raw mut value).cast(),
            size_of::<T>() as u32,
        )
    })?;
    Ok(value)
}

fn set_information<T>(file: &File, class: FILE_INFO_BY_HANDLE_CLASS, value: &T) -> io::Result<()> {
    // SAFETY: the size is that of `value`.
    check_result(unsafe {
        SetFileInformationByHandle(
            file.as_raw_handle(),
            class,
            ptr::from_ref(value).cast(),
            size_of::<T>() as u32,
        )
    })
}

pub fn get_attributes(file: &File) -> io::Result<u32> {
    Ok(query_information::<FILE_BASIC_INFO>(file, FileBasicInfo)?.FileAttributes)
}

pub fn set_read_only(file: &File, is_read_only: bool) -> io::Result<()> {
    let attributes = get_attributes(file)?;
    if (attributes & FILE_ATTRIBUTE_READONLY != 0) == is_read_only {
        return Ok(());
    }
    // Zero would leave the attributes unchanged. `FILE_ATTRIBUTE_NORMAL` is ignored beside others.
    let attributes = attributes ^ FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_NORMAL;
    let information = FILE_BASIC_INFO { FileAttributes: attributes, ..Default::default() };
    set_information(file, FileBasicInfo, &information).or_else(|_| {
        set_information(
            &OpenRequest::new(FILE_WRITE_ATTRIBUTES).reopen_file(file)?,
            FileBasicInfo,
            &information,
        )
    })
}

/// Frees the name of `file` when that handle is closed, whatever other handles exist. Returns false if the file
/// system has no such POSIX semantics.
pub fn unlink_immediately(file: &File) -> io::Result<bool> {
    let flags = FILE_DISPOSITION_FLAG_DELETE
        | FILE_DISPOSITION_FLAG_POSIX_SEMANTICS
        | FILE_DISPOSITION_FLAG_IGNORE_READONLY_ATTRIBUTE;
    match set_information(file, FileDispositionInfoEx, &FILE_DISPOSITION_INFO_EX { Flags: flags }) {
        Err(error) if is_unsupported(&error) => Ok(false),
        result => result.map(|()| true),
    }
}

/// Deletes `file` when the last handle to it is closed.
pub fn mark_for_deletion(file: &File) -> io::Result<()> {
    with_write_permission(file, || {
        set_information(file, FileDispositionInfo, &FILE_DISPOSITION_INFO { DeleteFile: true })
    })
}

/// Runs `operation` while `file` isn't read-only. The attribute is set again, because hard links share it.
pub fn with_write_permission<T>(file: &File, operation: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    if get_attributes(file)? & FILE_ATTRIBUTE_READONLY == 0 {
        return operation();
    }
    // Opened first: a file that is marked for deletion can't be opened. Wine refuses this handle, and needs none.
    let reopened_file = OpenRequest::new(FILE_WRITE_ATTRIBUTES).reopen_file(file);
    let attribute_handle = reopened_file.as_ref().unwrap_or(file);
    set_read_only(attribute_handle, false)?;
    let result = operation();
    let _ = set_read_only(attribute_handle, true);
    result
}

/// Renames `file`, which is open with `DELETE` access, to `name` in `directory`. Fails if that exists.
pub fn rename_handle(file: &File, directory: &File, name: &[u16]) -> io::Result<()> {
    let size = size_of::<FILE_RENAME_INFORMATION>() + size_of_val(name);
    let mut buffer = vec![0u64; size.div_ceil(size_of::<u64>())];
    let information = buffer.as_mut_ptr().cast::<FILE_RENAME_INFORMATION>();
    // SAFETY: `buffer` is aligned, zeroed, and has room for the structure and `name`.
    check_status(unsafe {
        (*information).RootDirectory = directory.as_raw_handle();
        (*information).FileNameLength = size_of_val(name) as u32;
        let name_pointer = information.byte_add(mem::offset_of!(FILE_RENAME_INFORMATION, FileName));
        ptr::copy_nonoverlapping(name.as_ptr(), name_pointer.cast(), name.len());
        let mut status = IO_STATUS_BLOCK::default();
        NtSetInformationFile(
            file.as_raw_handle(),
            &mut status,
            information.cast(),
            size as u32,
            FileRenameInformation,
        )
    })
}

/// Opens the file or directory at `path` with `access` and `FILE_FLAG_*` `flags`.
pub fn open_path(path: &Path, access: u32, flags: u32) -> io::Result<File> {
    let flags = flags | FILE_FLAG_BACKUP_SEMANTICS;
    OpenOptions::new()
        .access_mode(access | FILE_READ_ATTRIBUTES)
        .custom_flags(flags)
        .open(escape_reserved_name(path)?)
}
