//! The read-only attribute, which stands for the mode, and the user's identity.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::sync::LazyLock;
use std::{ptr, slice};

use tempfile::TempDir;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::ConvertSidToStringSidW;
use windows_sys::Win32::Security::{GetTokenInformation, TOKEN_QUERY, TOKEN_USER, TokenUser};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};
use xxhash_rust::xxh3::xxh3_64;

use super::handle::{check_result, open_path, set_read_only};
use crate::platform::types::{FileOwner, FileType};

const OWNER_WRITE: u16 = 0o200;

pub fn normalize_mode(mode: u16, kind: FileType) -> u16 {
    match kind {
        FileType::Directory => 0o755,
        _ => 0o444 | mode & OWNER_WRITE,
    }
}

pub fn set_file_mode(file: &File, mode: u16) -> io::Result<()> {
    set_read_only(file, mode & OWNER_WRITE == 0)
}

pub fn set_path_mode(path: &Path, mode: u16) -> io::Result<()> {
    set_file_mode(&open_path(path, 0, 0)?, mode)
}

pub(super) fn read_user_sid() -> io::Result<String> {
    let (mut token, mut text) = (ptr::null_mut(), ptr::null_mut());
    // A `TOKEN_USER`, followed by a SID of at most 68 bytes.
    let mut buffer = [0u64; 16];
    // SAFETY: `buffer` is aligned and the size is its own. `text` is terminated, and is freed after its last use.
    unsafe {
        check_result(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
        let (token, size) = (OwnedHandle::from_raw_handle(token), size_of_val(&buffer) as u32);
        check_result(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            buffer.as_mut_ptr().cast(),
            size,
            &mut 0,
        ))?;
        check_result(ConvertSidToStringSidW((*buffer.as_ptr().cast::<TOKEN_USER>()).User.Sid, &mut text))?;
        let length = (0..).take_while(|&index| *text.add(index) != 0).count();
        let sid = String::from_utf16_lossy(slice::from_raw_parts(text, length));
        LocalFree(text.cast());
        Ok(sid)
    }
}

/// A hash of the user's SID. It is never the superuser's id.
pub fn get_user_id() -> u32 {
    static USER_ID: LazyLock<u32> =
        LazyLock::new(|| xxh3_64(read_user_sid().unwrap_or_default().as_bytes()) as u32 | 1);
    *USER_ID
}

/// Also reported as the owner of every file: access depends on the ACL, which opening the file tests.
pub fn get_effective_owner() -> FileOwner {
    FileOwner { user_id: get_user_id(), group_id: 0 }
}

/// The file inherits the ACL of its directory.
pub fn build_private_open_options() -> OpenOptions {
    OpenOptions::new()
}

/// The directory inherits the ACL of `parent`, which it must have if it is renamed into place.
pub fn create_private_temp_directory(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).tempdir_in(parent)
}

/// A new file would have neither the ACL nor the attributes of the old one.
pub fn prepare_replacement(_replacement: &File, _path: &Path, _metadata: &Metadata) -> bool {
    false
}
