//! The write-ahead journal of a restore, from which the next process recovers after a crash.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use crate::base::checksummed_line::{encode_line, parse_line};
use crate::base::error::{Error, IoResultExt, Result, ignore_not_found};
use crate::diff::tree_diff::{EntryState, PathChange};
use crate::model::Oid;
use crate::model::repo_path::{self, RepoPathBuf, STAGING_PREFIX};
use crate::platform::{is_superuser, remove_recursively, sync_file, write_atomically};
use crate::store::history_log::file;
use crate::store::layout::JOURNAL_FILE;
use crate::store::{ObjectDatabase, Store};

const SWAPPING_MARKER: &str = "swapping\n";
pub const OWNER_ALL: u16 = 0o700;

/// A path that one rename adds, replaces or removes, with its descendants.
#[derive(Debug, Serialize, Deserialize)]
pub struct RenameOperation {
    pub path: RepoPathBuf,
    pub has_old: bool,
    pub has_new: bool,
}

/// A retained directory whose mode changes, possibly only during the restore.
#[derive(Debug, Serialize, Deserialize)]
pub struct DirectoryModes {
    pub path: RepoPathBuf,
    pub original: u16,
    #[serde(rename = "goal")]
    pub target: u16,
}

impl DirectoryModes {
    /// Grants the owner full access, and others only what both `original` and `target` grant.
    pub fn get_temporary_mode(&self) -> u16 {
        self.original & (self.target | 0o7000) | OWNER_ALL
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Journal {
    /// The id of the restore's record.
    pub id: Oid,
    /// Removals come first: on a case-insensitive file system they may free a name that another operation
    /// needs.
    #[serde(rename = "units")]
    pub operations: Vec<RenameOperation>,
    /// Parents first.
    #[serde(rename = "folders")]
    pub directories: Vec<DirectoryModes>,
    /// Until this is set, staging names contain only copies of stored content.
    #[serde(skip)]
    pub is_swapping: bool,
}

impl Journal {
    /// `changes` transform `safety_tree` into the target, and list directories before their contents.
    pub fn new(
        id: Oid,
        objects: &ObjectDatabase,
        safety_tree: Oid,
        changes: &[PathChange],
    ) -> Result<Journal> {
        let (mut operations, mut target_modes) = (Vec::<RenameOperation>::new(), BTreeMap::new());
        for change in changes {
            if change.is_directory_mode_change() {
                target_modes
                    .insert(change.path.as_slice(), change.after.and_then(EntryState::get_directory_mode));
            } else if operations
                .last()
                .is_none_or(|operation| !repo_path::is_within(&change.path, &operation.path))
            {
                target_modes.entry(repo_path::split_parent(&change.path).0).or_insert(None);
                operations.push(RenameOperation {
                    path: RepoPathBuf(change.path.clone()),
                    has_old: change.before.is_some(),
                    has_new: change.after.is_some(),
                });
            }
        }
        operations.sort_by_key(|operation| operation.has_new);
        let mut directories = Vec::new();
        for (path, target_mode) in target_modes {
            let original = objects.read_tree_or_empty(objects.lookup_path(safety_tree, path)?)?.mode;
            if target_mode.is_some() || original & OWNER_ALL != OWNER_ALL && !is_superuser() {
                directories.push(DirectoryModes {
                    path: path.into(),
                    original,
                    target: target_mode.unwrap_or(original),
                });
            }
        }
        Ok(Journal { id, operations, directories, is_swapping: false })
    }

    /// A sibling of the operation's path. It names the new entry before the swap, and the old entry after it.
    pub fn get_staging_name(&self, operation_index: usize) -> BString {
        format!("{STAGING_PREFIX}{}-{operation_index}", self.id.to_short_hex()).into()
    }

    /// The name of the old entry on a file system without an atomic exchange.
    pub fn get_backup_name(&self, operation_index: usize) -> BString {
        format!("{}-old", self.get_staging_name(operation_index)).into()
    }

    pub fn write_to_store(&self, store: &Store) -> Result<()> {
        let json = serde_json::to_string(self).expect("a journal has only serializable fields");
        write_atomically(&store.get_file_path(JOURNAL_FILE), encode_line(&json).as_bytes())
    }

    pub fn start_swapping(&mut self, store: &Store) -> Result<()> {
        let path = store.get_file_path(JOURNAL_FILE);
        let append_marker = |file| file::append_lines(&file, SWAPPING_MARKER).and_then(|_| sync_file(&file));
        file::open_for_append(&path).and_then(append_marker).with_io_context("write", &path)?;
        self.is_swapping = true;
        Ok(())
    }

    pub fn read_from_store(store: &Store) -> Result<Option<Journal>> {
        let path = store.get_file_path(JOURNAL_FILE);
        let Some(bytes) = ignore_not_found(fs::read(&path)).with_io_context("read", &path)? else {
            return Ok(None);
        };
        Journal::parse(&bytes)
            .map(Some)
            .ok_or_else(|| Error::from_corruption("the journal of an interrupted restore is unreadable"))
    }

    pub fn parse(bytes: &[u8]) -> Option<Journal> {
        let (line, rest) = bytes.split_once_str("\n")?;
        let journal: Journal = parse_line(line)?;
        let is_safe = |path: &RepoPathBuf| {
            path.split_str("/")
                .all(|name| repo_path::is_valid_component(name) && !repo_path::is_vcs_directory_name(name))
        };
        let directories_are_safe =
            journal.directories.iter().all(|directory| directory.path.is_empty() || is_safe(&directory.path));
        // Any byte after the first line counts as `SWAPPING_MARKER`: a needless verification is harmless, but
        // a skipped one can lose data.
        (directories_are_safe && journal.operations.iter().all(|operation| is_safe(&operation.path)))
            .then_some(Journal { is_swapping: !rest.is_empty(), ..journal })
    }

    pub fn remove_from_store(store: &Store) -> Result<()> {
        remove_recursively(&store.get_file_path(JOURNAL_FILE))
    }
}
