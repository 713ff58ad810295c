//! Paths relative to the project root: bytes, separated by `/`, and empty for the root itself.

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize, Serializer};

use crate::platform::IS_CASE_INSENSITIVE;

/// The name prefix of a restore's temporary files and directories.
pub const STAGING_PREFIX: &str = ".rewind-staging-";

pub fn join_path(directory: &[u8], name: &[u8]) -> BString {
    if directory.is_empty() { name.into() } else { [directory, b"/", name].concat().into() }
}

/// Splits `path` into its parent directory and its last component.
pub fn split_parent(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}

pub fn iter_components(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split_str("/").filter(|name| !name.is_empty())
}

/// The ancestors of `path`, outermost first, excluding the root.
pub fn iter_ancestors(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.find_iter("/").map(|end| &path[..end])
}

/// Whether `path` is `directory` or a descendant of it.
pub fn is_within(path: &[u8], directory: &[u8]) -> bool {
    directory.is_empty()
        || path.strip_prefix(directory).is_some_and(|rest| rest.first().is_none_or(|&byte| byte == b'/'))
}

/// Whether `path` is within any path of `path_filter`. An empty filter matches every path.
pub fn matches_path_filter(path: &[u8], path_filter: &[BString]) -> bool {
    path_filter.is_empty() || path_filter.iter().any(|directory| is_within(path, directory))
}

/// Whether `left` and `right` are equal, or one is an ancestor of the other.
pub fn is_overlapping(left: &[u8], right: &[u8]) -> bool {
    is_within(left, right) || is_within(right, left)
}

/// Converts `path` lossily to UTF-8. The root is `.`.
pub fn to_display_string(path: &[u8]) -> String {
    if path.is_empty() { ".".into() } else { path.to_str_lossy().into_owned() }
}

/// Whether `name` is a version control system's metadata directory, which is never saved or restored.
pub fn is_vcs_directory_name(name: &[u8]) -> bool {
    let matches_name = |vcs_name: &&[u8]| {
        if IS_CASE_INSENSITIVE { name.eq_ignore_ascii_case(vcs_name) } else { name == *vcs_name }
    };
    [&b".git"[..], b".jj", b".hg", b".svn"].iter().any(matches_name)
}

/// Whether `name` is a single path component, and so is safe to pass to a system call.
pub fn is_valid_component(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && name.find_byteset(b"/\0").is_none()
}

/// A path in JSON: a string, or an array of bytes when it isn't UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct RepoPathBuf(pub BString);

impl Serialize for RepoPathBuf {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.serialize_bytes(&self.0),
        }
    }
}

impl std::ops::Deref for RepoPathBuf {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for RepoPathBuf {
    fn from(bytes: &[u8]) -> Self {
        RepoPathBuf(bytes.into())
    }
}
