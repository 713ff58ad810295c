//! One preserved path, and its comparison with the path's current state.

use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::api::EntryKind;
use crate::model::repo_path::RepoPathBuf;
use crate::platform::{
    FileStat, FileType, bytes_to_path, open_no_follow, path_to_bytes, stat_path_no_follow,
};

const COMPARISON_BUFFER_BYTES: usize = 64 << 10;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedEntry {
    /// Absolute, with no symlink among its ancestors.
    pub path: RepoPathBuf,
    pub kind: EntryKind,
    pub mode: u16,
    /// 0 unless it is a file.
    pub size: u64,
    pub mtime_ns: i64,
    /// `FileStat::compute_fingerprint` before it was preserved.
    pub fingerprint: u64,
    /// Tells a hard link to it from a copy.
    #[serde(default)]
    pub inode: u64,
    #[serde(skip)]
    pub has_other_links: bool,
    /// False if its content is known to be missing.
    pub is_saved: bool,
    /// The tool may write it in place, which would change a hard link too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_overwritten: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_moved: bool,
    /// Set only for a path that the tool names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub birth_time_ms: i64,
    /// The size and mtime after the tool. `None` if the tool deleted it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Option<(u64, i64)>,
}

fn get_entry_kind(stat: &FileStat) -> Option<EntryKind> {
    match stat.kind {
        FileType::File => Some(EntryKind::File),
        FileType::Symlink => Some(EntryKind::Link),
        FileType::Directory => Some(EntryKind::Directory),
        FileType::Special => None,
    }
}

impl SavedEntry {
    /// `None` for a special file.
    pub(super) fn new(path: &Path, stat: &FileStat) -> Option<SavedEntry> {
        Some(SavedEntry {
            path: path_to_bytes(path).into(),
            kind: get_entry_kind(stat)?,
            mode: stat.mode,
            size: if stat.kind == FileType::File { stat.size } else { 0 },
            mtime_ns: stat.mtime_ns,
            fingerprint: stat.compute_fingerprint(),
            inode: stat.inode,
            has_other_links: stat.kind == FileType::File && stat.link_count > 1,
            is_saved: true,
            is_overwritten: false,
            is_moved: false,
            birth_time_ms: 0,
            after: None,
        })
    }

    pub fn get_path(&self) -> &Path {
        bytes_to_path(&self.path)
    }

    pub fn is_directory(&self) -> bool {
        self.kind == EntryKind::Directory
    }

    /// Whether `stat` has this entry's kind, and for a file its size and mtime.
    pub fn matches_stat(&self, stat: &FileStat) -> bool {
        get_entry_kind(stat) == Some(self.kind)
            && (self.kind != EntryKind::File || (stat.size, stat.mtime_ns) == (self.size, self.mtime_ns))
    }

    /// Whether `saved_path` has this version. A write through another hard link changes its mtime.
    pub fn is_content_intact(&self, saved_path: &Path) -> bool {
        self.is_directory() || stat_path_no_follow(saved_path).is_ok_and(|stat| self.matches_stat(&stat))
    }

    /// Describes the version at `saved_path` instead, if that is the last link to a file that was written between the
    /// hook and its deletion, as a log or a database in use is. Returns whether it is.
    pub(super) fn adopt_last_version(&mut self, saved_path: &Path) -> bool {
        if self.kind == EntryKind::File
            && !(self.is_overwritten || self.is_moved)
            && let Ok(saved) = stat_path_no_follow(saved_path)
            && (saved.inode, saved.link_count) == (self.inode, 1)
        {
            (self.size, self.mtime_ns) = (saved.size, saved.mtime_ns);
            return true;
        }
        false
    }

    /// Whether the path, which now has `current`, still has the version that is saved at `saved_path`.
    pub fn is_current(&self, saved_path: &Path, current: &FileStat) -> bool {
        if get_entry_kind(current) != Some(self.kind) {
            return false;
        }
        if self.is_directory() || current.compute_fingerprint() == self.fingerprint {
            return true;
        }
        match stat_path_no_follow(saved_path) {
            // No tool has unlinked it. Unless the tool writes in place, another program did.
            Ok(saved) if saved.is_same_file(current) => !self.is_overwritten || self.matches_stat(current),
            Ok(saved) if self.matches_stat(&saved) => {
                saved.size == current.size
                    && has_same_content(saved_path, self.get_path(), self.kind).unwrap_or(false)
            }
            // Adding or removing a link changes the fingerprint.
            _ => self.kind == EntryKind::File && self.matches_stat(current),
        }
    }
}

/// Compares two files or symlinks.
fn has_same_content(left: &Path, right: &Path, kind: EntryKind) -> io::Result<bool> {
    if kind == EntryKind::Link {
        return Ok(fs::read_link(left)? == fs::read_link(right)?);
    }
    let mut left = BufReader::with_capacity(COMPARISON_BUFFER_BYTES, open_no_follow(left)?);
    let (mut right, mut right_bytes) = (open_no_follow(right)?, Vec::new());
    loop {
        let left_bytes = left.fill_buf()?;
        let length = left_bytes.len();
        right_bytes.clear();
        (&mut right).take(length.max(1) as u64).read_to_end(&mut right_bytes)?;
        if left_bytes != right_bytes || length == 0 {
            return Ok(left_bytes == right_bytes);
        }
        left.consume(length);
    }
}
