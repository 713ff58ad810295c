//! What a capture remembers about a repository. Both files are disposable, and neither is trusted to say
//! that an object is in the store.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::vault::build_repository_key;
use crate::base::checksummed_line::{encode_line, parse_line};
use crate::model::Oid;
use crate::model::repo_path::RepoPathBuf;
use crate::platform::{Directory, create_private_directory, persist_unsynced, write_temp_file};
use crate::store::Store;

/// In the store.
pub const CACHE_DIRECTORY: &str = "git-cache";

/// All that a tool hook reads for an unchanged repository. Its size doesn't grow with refs or objects.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// A hash of the exclusion rules and the `.git` files.
    pub inputs_hash: u64,
    /// `None` if the capture failed.
    pub tree: Option<Oid>,
    /// The stat fingerprints of the paths that Git's commands modify, relative to the Git directory.
    pub sentinels: Vec<(RepoPathBuf, u64)>,
}

impl Summary {
    pub fn are_sentinels_unchanged(&self, git_directory: &Path) -> bool {
        let Ok(directory) = Directory::open(git_directory) else { return false };
        self.sentinels.iter().all(|(path, fingerprint)| {
            let stat = if path.is_empty() { directory.stat_self() } else { directory.stat_entry(path) };
            stat.is_ok_and(|stat| stat.compute_fingerprint() == *fingerprint)
        })
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EntryCache {
    /// `Summary::inputs_hash` when the entries were cached.
    pub inputs_hash: u64,
    /// By path hash: the fingerprint and content id of a mutable file, or of an object directory's listing.
    pub entries: BTreeMap<u64, (u64, Oid)>,
    /// By path hash: the digest and content id of an index file.
    pub indexes: BTreeMap<u64, (u128, Oid)>,
}

pub struct CacheFile(PathBuf);

impl CacheFile {
    pub fn for_summary(store: &Store, source_path: &[u8]) -> CacheFile {
        CacheFile::new(store, source_path, "summary")
    }

    pub fn for_entries(store: &Store, source_path: &[u8]) -> CacheFile {
        CacheFile::new(store, source_path, "entries")
    }

    fn new(store: &Store, source_path: &[u8], extension: &str) -> CacheFile {
        let name = format!("{}.{extension}", build_repository_key(source_path));
        CacheFile(store.get_file_path(CACHE_DIRECTORY).join(name))
    }

    /// The default value if the file is missing or damaged.
    pub fn read_value<T: DeserializeOwned + Default>(&self) -> T {
        fs::read(&self.0).ok().and_then(|bytes| parse_line(bytes.trim_ascii_end())).unwrap_or_default()
    }

    /// Ignores errors: they only make the next capture read more files.
    pub fn write_value(&self, value: &impl Serialize) {
        let line = encode_line(&serde_json::to_string(value).expect("cache types serialize infallibly"));
        let _ = create_private_directory(self.0.parent().unwrap_or(&self.0))
            .and_then(|()| write_temp_file(&self.0, line.as_bytes()))
            .and_then(|file| persist_unsynced(file, &self.0));
    }
}
