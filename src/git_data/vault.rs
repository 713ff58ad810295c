//! The vault: a repository's object files, in the store directory and under the paths that Git gave them.
//!
//! A vault file may be a hard link to the project's, so its content, mode and times are never changed.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::ManifestEntry;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::model::repo_path::join_path;
use crate::platform::{
    SyncBatch, bytes_to_path, clone_file, open_no_follow, remove_file, rename_path, set_path_mode,
    stat_path_no_follow,
};
use crate::store::Store;
use crate::store::layout::VAULTS_DIRECTORY;

/// In a vault: `SIZE/PATH` is a file whose `PATH` was already taken by a file of another size. A pack's name
/// doesn't always determine its bytes, and a file can be truncated through its hard link.
const VARIANTS_DIRECTORY: &str = "variants";
/// Distinguishes a reflink from a copy, which `stat` otherwise can't.
pub const REFLINK_MODE: u16 = 0o400;
/// The mode that Git gives object files.
const OBJECT_FILE_MODE: u16 = 0o444;

/// The file name for the Git directory `source_path` in the store: the path's portable characters and its hash.
pub fn build_repository_key(source_path: &[u8]) -> String {
    let characters =
        source_path.iter().map(|&byte| if byte.is_ascii_alphanumeric() { byte as char } else { '-' });
    let name: String = characters.skip(source_path.len().saturating_sub(40)).collect();
    format!("{}-{:016x}", name.trim_matches('-'), xxh3_64(source_path))
}

/// A loose object, a file of a pack, or an LFS object.
#[derive(Clone, Debug)]
pub struct ObjectFile {
    /// Relative to the Git directory.
    pub path: BString,
    pub size: u64,
    pub vault_path: PathBuf,
}

impl ObjectFile {
    /// Whether the vault has the file, with the size that the manifest recorded.
    pub fn is_available(&self) -> bool {
        get_file_size(&self.vault_path) == Some(self.size)
    }

    /// Creates `destination` by reflink, else hard link, else copy, unless it exists. It never has partial
    /// content. It may share its inode with the vault, so its mode must not be changed.
    pub fn copy_to(&self, destination: &Path) -> Result<()> {
        if get_file_size(destination).is_some() {
            return Ok(());
        }
        let mut source = open_no_follow(&self.vault_path).with_io_context("read", &self.vault_path)?;
        // Git ignores a file with this prefix, and `git gc` removes it if this process is killed.
        let temp_path = destination.with_file_name(format!("tmp_obj_{:016x}", fastrand::u64(..)));
        let is_cloned = clone_file(&source, &temp_path).is_ok();
        // Windows' tools clear the read-only attribute of a file to delete it, and with it that of the vault's link.
        if cfg!(windows) && !self.path.split_str("/").any(|name| name == b"lfs") {
            set_path_mode(&self.vault_path, OBJECT_FILE_MODE).with_io_context("write", &self.vault_path)?;
        }
        if !is_cloned && fs::hard_link(&self.vault_path, destination).is_ok() {
            return Ok(());
        }
        let mut finish_copy = || {
            if !is_cloned {
                io::copy(&mut source, &mut File::create_new(&temp_path)?)?;
            }
            set_path_mode(&temp_path, OBJECT_FILE_MODE)?;
            rename_path(&temp_path, destination)
        };
        finish_copy().inspect_err(|_| drop(remove_file(&temp_path))).with_io_context("write", destination)
    }
}

fn get_file_size(path: &Path) -> Option<u64> {
    stat_path_no_follow(path).ok().map(|stat| stat.size)
}

/// Makes the available `files` durable.
pub fn sync_object_files(files: &[ObjectFile]) -> Result<()> {
    let mut paths: Vec<&Path> =
        files.iter().flat_map(|file| iter_vault_ancestors(&file.vault_path)).collect();
    paths.sort_unstable();
    paths.dedup();
    let batch = SyncBatch::default();
    for path in &paths {
        ignore_not_found(batch.add_path(path)).with_io_context("sync", path)?;
    }
    batch.sync_all().with_io_context("sync", paths.first().copied().unwrap_or(Path::new(VAULTS_DIRECTORY)))
}

/// `path` and its ancestors, up to `VAULTS_DIRECTORY`.
fn iter_vault_ancestors(path: &Path) -> impl Iterator<Item = &Path> {
    let depth = path.ancestors().position(|ancestor| ancestor.ends_with(VAULTS_DIRECTORY)).unwrap_or(0);
    path.ancestors().take(depth + 1)
}

pub struct Vault {
    pub path: PathBuf,
    store_path: PathBuf,
}

impl Vault {
    pub fn new(store: &Store, source_path: &[u8]) -> Vault {
        let path = store.get_file_path(VAULTS_DIRECTORY).join(build_repository_key(source_path));
        Vault { path, store_path: store.path.clone() }
    }

    /// Where each of the `entries` of the object directory `directory` is, or belongs.
    pub fn locate_files(&self, directory: &[u8], entries: &[ManifestEntry]) -> Vec<ObjectFile> {
        let mut files: Vec<ObjectFile> = Vec::with_capacity(entries.len());
        for entry in entries {
            let path = join_path(directory, entry.name.as_bytes());
            // An index is valid only for the pack that precedes it in the listing.
            let pack = files.last().filter(|previous| {
                previous
                    .path
                    .strip_suffix(b".pack")
                    .is_some_and(|stem| path.strip_suffix(b".idx") == Some(stem))
            });
            let vault_path = match pack {
                Some(pack) => pack.vault_path.with_extension("idx"),
                None => self.locate_file(&path, entry.size),
            };
            files.push(ObjectFile { path, size: entry.size, vault_path });
        }
        files
    }

    fn locate_file(&self, path: &[u8], size: u64) -> PathBuf {
        let primary_path = self.path.join(bytes_to_path(path));
        let primary_size = get_file_size(&primary_path);
        if primary_size == Some(size) {
            return primary_path;
        }
        let variant_path =
            self.path.join(VARIANTS_DIRECTORY).join(size.to_string()).join(bytes_to_path(path));
        if primary_size.is_some() || variant_path.exists() { variant_path } else { primary_path }
    }

    /// Creates `directory` and its ancestors inside the store. Fails if the store was erased meanwhile.
    pub fn create_directory(&self, directory: &Path) -> Result<()> {
        let parent = directory.parent().filter(|parent| *parent != self.store_path);
        match (fs::create_dir(directory), parent) {
            (Err(error), _) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
                self.create_directory(parent)?;
                self.create_directory(directory)
            }
            (result, _) => {
                result.and_then(|()| set_path_mode(directory, 0o700)).with_io_context("create", directory)
            }
        }
    }
}
