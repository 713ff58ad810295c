//! `rewind.json`: the store's format version, the project that it belongs to, and the forgotten paths.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::Store;
use super::format::{FORMAT_VERSION, FormatState};
use super::layout::METADATA_FILE;
use crate::base::error::{Error, IoResultExt, Result, ignore_not_found};
use crate::model::record::DirectoryIdentity;
use crate::model::repo_path::RepoPathBuf;
use crate::platform::{
    bytes_to_path, find_entries_by_inode, get_inode_and_birth_time, path_to_bytes, stat_path,
    write_atomically,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoreMetadata {
    #[serde(flatten)]
    pub(super) format: FormatState,
    #[serde(default)]
    pub root: RepoPathBuf,
    #[serde(default)]
    pub identity: Option<DirectoryIdentity>,
    /// Paths that were erased from the history and are excluded from scans.
    #[serde(default)]
    pub forgotten: Vec<RepoPathBuf>,
    /// The same for absolute paths outside the project.
    #[serde(default, rename = "forgottenExternal", skip_serializing_if = "Vec::is_empty")]
    pub forgotten_external: Vec<RepoPathBuf>,
    /// Keys that a later release added without a format change. A rewrite preserves them.
    #[serde(flatten)]
    unknown_fields: serde_json::Map<String, serde_json::Value>,
}

/// `None` if `directory` doesn't exist or its file system has no birth times.
pub fn get_directory_identity(directory: &Path) -> Option<DirectoryIdentity> {
    let (inode, birth_time) = get_inode_and_birth_time(directory).ok()?;
    let birth_time_ns = birth_time.duration_since(UNIX_EPOCH).ok()?.as_nanos() as u64;
    (birth_time_ns != 0).then_some(DirectoryIdentity { inode, birth_time_ns })
}

fn is_same_directory(left: &Path, right: &Path) -> bool {
    let get_file_id = |path| stat_path(path).ok().map(|stat| (stat.device, stat.inode));
    get_file_id(left) == get_file_id(right)
}

impl StoreMetadata {
    /// `None` if the store doesn't exist. Unlike `Store::read_metadata`, this accepts a newer format.
    pub(super) fn read_from_directory(store_path: &Path) -> Result<Option<StoreMetadata>> {
        let path = store_path.join(METADATA_FILE);
        let Some(bytes) = ignore_not_found(fs::read(&path)).with_io_context("read", &path)? else {
            return if store_path.exists() && !path.exists() {
                Err(Error::from_corruption(format_args!("{} is missing", path.display())))
            } else {
                Ok(None)
            };
        };
        // A newer format may have changed every field but the version.
        let parse_newer_format = || {
            let format = serde_json::from_slice::<FormatState>(&bytes).ok()?;
            (!format.is_supported()).then(|| StoreMetadata { format, ..StoreMetadata::default() })
        };
        let metadata = serde_json::from_slice(&bytes).ok().or_else(parse_newer_format);
        metadata
            .map(Some)
            .ok_or_else(|| Error::from_corruption(format_args!("{} is unreadable", path.display())))
    }

    pub(super) fn encode_json(&self) -> Vec<u8> {
        let mut json = serde_json::to_vec_pretty(self).expect("StoreMetadata serializes infallibly");
        json.push(b'\n');
        json
    }

    pub(super) fn set_root(&mut self, root: &Path) {
        self.root = path_to_bytes(root).into();
        self.identity = get_directory_identity(root);
    }

    pub(super) fn has_root_path(&self, root: &Path) -> bool {
        bytes_to_path(&self.root) == root
    }

    /// Whether `root`, which has `root_identity`, is the recorded directory, renamed or bind-mounted. A file
    /// system snapshot copies the identity, but its origin still exists, on another device.
    pub(super) fn identifies_directory(&self, root: &Path, root_identity: DirectoryIdentity) -> bool {
        let recorded_root = bytes_to_path(&self.root);
        self.identity == Some(root_identity)
            && (get_directory_identity(recorded_root) != self.identity
                || is_same_directory(recorded_root, root))
    }

    /// The project's current path, if it was renamed within its parent and hasn't been used since.
    pub(super) fn find_renamed_root(&self) -> Option<PathBuf> {
        let recorded_root = bytes_to_path(&self.root);
        let identity = self.identity.filter(|_| get_directory_identity(recorded_root) != self.identity)?;
        find_entries_by_inode(recorded_root.parent()?, identity.inode)
            .ok()?
            .find(|path| get_directory_identity(path) == Some(identity))
    }

    /// Whether the store belongs to the directory at `root`, or to a deleted directory with that path.
    pub(super) fn matches_root(&self, root: &Path) -> bool {
        self.has_root_path(root) && self.find_renamed_root().is_none()
    }
}

impl Store {
    /// `None` if the store doesn't exist. Fails if its format is newer than `FORMAT_VERSION`.
    pub fn read_metadata(&self) -> Result<Option<StoreMetadata>> {
        let metadata = StoreMetadata::read_from_directory(&self.path)?;
        if let Some(metadata) = &metadata {
            metadata.format.check_supported(&self.path)?;
        }
        Ok(metadata)
    }

    /// The metadata for a new store.
    pub fn create_metadata(&self) -> StoreMetadata {
        let mut metadata = StoreMetadata::default();
        metadata.set_root(&self.root);
        metadata
    }

    /// Replaces lost metadata. The store's format is unknown then, so the next transaction runs every migration.
    pub fn recreate_metadata(&self, forgotten: Vec<RepoPathBuf>) -> Result<()> {
        let mut metadata = StoreMetadata { forgotten, ..self.create_metadata() };
        metadata.format.migration_target = Some(FORMAT_VERSION);
        self.write_metadata(&metadata)
    }

    pub(super) fn write_metadata(&self, metadata: &StoreMetadata) -> Result<()> {
        write_atomically(&self.get_file_path(METADATA_FILE), &metadata.encode_json())
    }
}
