//! A Unix path is a byte string, so both conversions are free and lossless.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub const MAX_PATH_BYTES: usize = libc::PATH_MAX as usize;
pub const NULL_DEVICE: &str = "/dev/null";
pub const USER_HOME_VARIABLE: &str = "HOME";

pub fn bytes_to_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn path_to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub fn canonicalize_path(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// APFS accepts only UTF-8.
pub fn is_possible_name(name: &[u8]) -> bool {
    !cfg!(target_os = "macos") || str::from_utf8(name).is_ok()
}

pub fn is_reserved_name(_name: &[u8]) -> bool {
    false
}
