//! Conversion between OS paths and the byte strings that trees, records and Git store, and path constants.

use std::io;
use std::path::{Path, PathBuf};

use bstr::BString;

use super::os;

/// Whether the OS's default file system treats names that differ only in case as the same file.
pub const IS_CASE_INSENSITIVE: bool = os::IS_CASE_INSENSITIVE;

/// The size limit in bytes for a path in a system call.
pub const MAX_PATH_BYTES: usize = os::MAX_PATH_BYTES;

/// Whether the OS forbids some of the names or symlinks that a tree can have.
pub const HAS_NAME_RESTRICTIONS: bool = cfg!(windows);

/// A path below which no file exists or can be created.
pub const NULL_DEVICE: &str = os::NULL_DEVICE;

/// Accepts `/` as a separator on every OS. Bytes that the OS can't encode yield a path that can't exist.
pub fn bytes_to_path(bytes: &[u8]) -> &Path {
    os::bytes_to_path(bytes)
}

/// Keeps the OS's separators. For bytes that are split or compared with a tree's paths, use `to_slash_path`.
pub fn path_to_bytes(path: &Path) -> &[u8] {
    os::path_to_bytes(path)
}

/// The bytes of `path`, with `/` as the separator.
pub fn to_slash_path(path: &Path) -> BString {
    let to_slash = |&byte: &u8| if std::path::is_separator(byte.into()) { b'/' } else { byte };
    path_to_bytes(path).iter().map(to_slash).collect()
}

/// `fs::canonicalize`, without the `\\?\` prefix that it adds on Windows.
pub fn canonicalize_path(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    os::canonicalize_path(path.as_ref())
}

/// Whether the OS allows the path component `name`. A tree from another OS may have names that it doesn't.
pub fn is_possible_name(name: &[u8]) -> bool {
    os::is_possible_name(name)
}

/// Whether `name` is possible, but denotes a device or another file in a path, as `NUL`, `a.` and `GIT~1` do
/// on Windows. Only `Directory` can access such an entry.
pub fn is_reserved_name(name: &[u8]) -> bool {
    os::is_reserved_name(name)
}

/// Whether every component of the stored `path` can be joined to a `Path`, and then names that entry.
pub fn is_ordinary_path(path: &[u8]) -> bool {
    path.split(|&byte| byte == b'/').all(|name| is_possible_name(name) && !is_reserved_name(name))
}
