//! Which paths Git tracks. Default exclusions don't apply to them.
//!
//! Everything is lazy. The index is stat'ed only if the repository has a path that a default excludes, and
//! parsed only if that path is new or the index has changed.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::OnceLock;

use bstr::{BString, ByteSlice};
use unicode_normalization::UnicodeNormalization;

use super::trust::{NO_FINGERPRINT, TrustPolicy};
use crate::base::error::ignore_not_found;
use crate::git::repository::discover::{is_worktree_git_directory, read_git_file};
use crate::git::repository::index;
use crate::model::repo_path;
use crate::platform::{Directory, FileType};

/// The fingerprint of an index that doesn't exist, as in a new repository.
const MISSING_INDEX_FINGERPRINT: u64 = 1;

/// The parsed `.git` file of a linked worktree or a submodule.
#[derive(Clone, Debug, PartialEq)]
pub struct GitLink {
    /// The trusted fingerprint of the `.git` file, or `NO_FINGERPRINT`.
    pub fingerprint: u64,
    /// Absolute, or relative to the work tree.
    pub git_directory: BString,
}

/// Whether `directory` is the root of a linked worktree.
pub fn is_linked_worktree(directory: &Directory) -> bool {
    read_git_file(directory).is_ok_and(|git_directory| is_worktree_git_directory(&git_directory))
}

struct IndexLocation {
    link: Option<GitLink>,
    fingerprint: u64,
}

/// A work tree that the walk has entered.
pub struct Repository<'a> {
    directory: &'a Directory,
    /// The work tree's path in the project.
    path: &'a [u8],
    trust: &'a TrustPolicy,
    cached_link: Option<&'a GitLink>,
    location: OnceLock<IndexLocation>,
    /// `None` if the index can't be read.
    tracked_paths: OnceLock<Option<TrackedPaths>>,
}

impl<'a> Repository<'a> {
    pub fn new(
        directory: &'a Directory,
        path: &'a [u8],
        trust: &'a TrustPolicy,
        cached_link: Option<&'a GitLink>,
    ) -> Self {
        Repository {
            directory,
            path,
            trust,
            cached_link,
            location: OnceLock::new(),
            tracked_paths: OnceLock::new(),
        }
    }

    /// Changes whenever the index does. `NO_FINGERPRINT` if results from this index mustn't be cached.
    pub fn get_index_fingerprint(&self) -> u64 {
        if self.has_unreadable_index() { NO_FINGERPRINT } else { self.locate_index().fingerprint }
    }

    pub fn has_unreadable_index(&self) -> bool {
        matches!(self.tracked_paths.get(), Some(None))
    }

    /// The link to store in the stat cache.
    pub fn get_link(&self) -> Option<GitLink> {
        self.location.get().map_or(self.cached_link, |location| location.link.as_ref()).cloned()
    }

    pub fn is_linked_worktree(&self) -> bool {
        self.locate_index().link.as_ref().is_some_and(|link| is_worktree_git_directory(&link.git_directory))
    }

    /// Whether the index has `project_path`, or for a directory any path below it. `None` if it is unreadable.
    pub fn tracks_path(&self, project_path: &[u8], is_directory: bool) -> Option<bool> {
        let tracked_paths = self.tracked_paths.get_or_init(|| self.read_index().ok()).as_ref()?;
        let relative_path = &project_path[self.path.len() + usize::from(!self.path.is_empty())..];
        Some(tracked_paths.contains_path(relative_path, is_directory))
    }

    /// If nothing changed, this costs one `stat`, or two with a `.git` file.
    fn locate_index(&self) -> &IndexLocation {
        self.location.get_or_init(|| {
            let stat_index =
                |link: Option<&GitLink>| self.directory.stat_entry(&get_git_path(link, b"index"));
            let (link, stat) = match self.cached_link.is_none().then(|| stat_index(None)) {
                Some(stat) if !stat.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotADirectory) => {
                    (None, stat)
                }
                _ => {
                    let link = self.resolve_link();
                    let stat = stat_index(link.as_ref());
                    (link, stat)
                }
            };
            let fingerprint = match ignore_not_found(stat) {
                Ok(Some(stat)) if stat.kind == FileType::File => self.trust.get_fingerprint(&stat),
                Ok(None) => MISSING_INDEX_FINGERPRINT,
                _ => NO_FINGERPRINT,
            };
            IndexLocation { link, fingerprint }
        })
    }

    fn resolve_link(&self) -> Option<GitLink> {
        let stat = self.directory.stat_entry(b".git").ok()?;
        if let Some(link) = self.cached_link.filter(|link| link.fingerprint == stat.compute_fingerprint()) {
            return Some(link.clone());
        }
        let fingerprint =
            if stat.kind == FileType::File { self.trust.get_fingerprint(&stat) } else { NO_FINGERPRINT };
        Some(GitLink { fingerprint, git_directory: read_git_file(self.directory).ok()? })
    }

    fn read_index(&self) -> io::Result<TrackedPaths> {
        let link = self.locate_index().link.as_ref();
        let open_git_file =
            |name: &[u8]| self.directory.open_file_following_symlinks(&get_git_path(link, name));
        let mut tracked_paths = TrackedPaths {
            ignores_case: self.directory.stat_entry(b".GIT").is_ok(),
            ..TrackedPaths::default()
        };
        let index_file = match open_git_file(b"index") {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(tracked_paths);
            }
            result => result?,
        };
        // Entries that a split index deletes from its shared index still count, which only widens coverage.
        if let Some(shared_name) = tracked_paths.add_index(index_file)? {
            tracked_paths.add_index(open_git_file(shared_name.as_bytes())?)?;
        }
        let TrackedPaths { bytes, ranges, .. } = &mut tracked_paths;
        ranges.sort_unstable_by_key(|range| &bytes[range.clone()]);
        Ok(tracked_paths)
    }
}

fn get_git_path(link: Option<&GitLink>, name: &[u8]) -> BString {
    repo_path::join_path(link.map_or(b".git", |link| &link.git_directory), name)
}

/// Sorted paths in one buffer.
#[derive(Default)]
struct TrackedPaths {
    bytes: Vec<u8>,
    ranges: Vec<Range<usize>>,
    ignores_case: bool,
}

impl TrackedPaths {
    /// Returns the file name of the shared index, if `file` is a split index.
    fn add_index(&mut self, mut file: File) -> io::Result<Option<String>> {
        if !file.metadata()?.is_file() {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut content = Vec::new();
        file.read_to_end(&mut content)?;
        let initial_count = self.ranges.len();
        // The index doesn't name its hash function, and parses only with the right length: SHA-1 or SHA-256.
        for id_length in [20, 32] {
            let parsed = index::visit_paths(&content, id_length, |path| {
                let start = self.bytes.len();
                self.bytes.extend_from_slice(&normalize_path(path, self.ignores_case));
                self.ranges.push(start..self.bytes.len());
            });
            match parsed {
                Ok(shared_name) => return Ok(shared_name),
                Err(_) => self.ranges.truncate(initial_count),
            }
        }
        Err(ErrorKind::InvalidData.into())
    }

    fn contains_path(&self, path: &[u8], is_directory: bool) -> bool {
        let find_lower_bound = |key: &[u8]| {
            let index = self.ranges.partition_point(|range| &self.bytes[range.clone()] < key);
            self.ranges.get(index).map_or(&[][..], |range| &self.bytes[range.clone()])
        };
        let path = normalize_path(path, self.ignores_case);
        // An exact match for a directory is a submodule.
        *find_lower_bound(&path) == *path
            || is_directory && {
                let prefix = [&path[..], b"/"].concat();
                find_lower_bound(&prefix).starts_with(&prefix)
            }
    }
}

/// If the file system `ignores_case`, the index and the directory entry may differ in case and in Unicode form.
fn normalize_path(path: &[u8], ignores_case: bool) -> Cow<'_, [u8]> {
    match ignores_case.then(|| path.to_str().ok()).flatten() {
        Some(text) if text.is_ascii() => path.to_ascii_lowercase().into(),
        Some(text) => text.to_lowercase().nfc().collect::<String>().into_bytes().into(),
        None => path.into(),
    }
}
