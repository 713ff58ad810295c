//! Finds the store of a project among those in rewind's home.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Store;
use super::layout::{PROJECTS_DIRECTORY, build_path_key, is_deleted_store};
use super::metadata::{StoreMetadata, get_directory_identity};
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::platform::{bytes_to_path, is_temp_path, path_to_bytes, remove_recursively};

/// A younger temporary directory may belong to a process that is still creating a store.
const MIN_ORPHAN_AGE: Duration = Duration::from_secs(600);

struct RegistryEntry {
    store_path: PathBuf,
    metadata: StoreMetadata,
}

pub struct StoreRegistry {
    projects_directory: PathBuf,
    /// Sorted by `store_path`, and loaded on first use.
    entries: OnceCell<Vec<RegistryEntry>>,
}

impl StoreRegistry {
    pub fn new(home: &Path) -> StoreRegistry {
        StoreRegistry { projects_directory: home.join(PROJECTS_DIRECTORY), entries: OnceCell::new() }
    }

    fn load_entries(&self) -> Result<&[RegistryEntry]> {
        if let Some(entries) = self.entries.get() {
            return Ok(entries);
        }
        let directory = &self.projects_directory;
        let listing = ignore_not_found(fs::read_dir(directory)).with_io_context("list", directory)?;
        let mut entries = Vec::new();
        for child in listing.into_iter().flatten() {
            let child = child.with_io_context("list", directory)?;
            // Another project's damaged metadata must not fail this lookup.
            if !path_to_bytes(child.file_name().as_ref()).starts_with(b".")
                && let Ok(Some(metadata)) = StoreMetadata::read_from_directory(&child.path())
            {
                entries.push(RegistryEntry { store_path: child.path(), metadata });
            }
        }
        entries.sort_by(|left, right| left.store_path.cmp(&right.store_path));
        Ok(self.entries.get_or_init(|| entries))
    }

    pub fn list_stores(&self) -> Result<Vec<Store>> {
        self.filter_by_root(|_| true)
    }

    /// The stores whose recorded root satisfies `predicate`. No other root is accessed, because it may be on
    /// an unresponsive disk.
    pub fn filter_by_root(&self, predicate: impl Fn(&Path) -> bool) -> Result<Vec<Store>> {
        let to_store = |RegistryEntry { store_path, metadata }: &RegistryEntry| Store {
            path: store_path.clone(),
            root: metadata.find_renamed_root().unwrap_or_else(|| bytes_to_path(&metadata.root).into()),
        };
        let entries = self.load_entries()?.iter();
        Ok(entries.filter(|entry| predicate(bytes_to_path(&entry.metadata.root))).map(to_store).collect())
    }

    /// The store with the history of `root`: by identity, so that a renamed project finds it, else by path.
    pub fn find_store(&self, root: &Path) -> Result<Option<Store>> {
        let default_path = self.projects_directory.join(build_path_key(root));
        let root_identity = get_directory_identity(root);
        // A damaged or newer store is returned too, so that using it reports the error.
        let uses_default_path = match StoreMetadata::read_from_directory(&default_path) {
            Ok(None) => false,
            Ok(Some(metadata)) => {
                !metadata.format.is_supported()
                    || metadata.has_root_path(root) && metadata.identity == root_identity
            }
            Err(_) => true,
        };
        if uses_default_path {
            return Ok(Some(Store { path: default_path, root: root.into() }));
        }
        let entries = self.load_entries()?;
        let has_identity = |entry: &&RegistryEntry| {
            root_identity.is_some_and(|identity| entry.metadata.identifies_directory(root, identity))
        };
        // The store of a deleted file system snapshot matches too, so a store recorded at `root` has priority.
        let entry = entries
            .iter()
            .filter(has_identity)
            .min_by_key(|entry| !entry.metadata.has_root_path(root))
            .or_else(|| entries.iter().find(|entry| entry.metadata.matches_root(root)));
        Ok(entry.map(|entry| Store { path: entry.store_path.clone(), root: root.into() }))
    }

    /// `find_store`, or else the store that will be created for `root`.
    pub fn resolve_store(&self, root: &Path) -> Result<Store> {
        if let Some(store) = self.find_store(root)? {
            return Ok(store);
        }
        // The default name is in use if a project was moved away from `root`.
        let key = build_path_key(root);
        let names = std::iter::once(key.clone()).chain((2..).map(|suffix| format!("{key}-{suffix}")));
        let is_available = |path: &PathBuf| match StoreMetadata::read_from_directory(path) {
            Ok(Some(metadata)) => metadata.matches_root(root),
            _ => true,
        };
        let mut paths = names.map(|name| self.projects_directory.join(name));
        Ok(Store { path: paths.find(is_available).expect("`names` is infinite"), root: root.into() })
    }

    /// Removes the directories that killed processes left while creating or erasing a store.
    pub fn remove_orphan_directories(&self) {
        for child in fs::read_dir(&self.projects_directory).into_iter().flatten().flatten() {
            let path = child.path();
            let modified_time = child.metadata().and_then(|metadata| metadata.modified()).ok();
            let age = modified_time.and_then(|time| time.elapsed().ok());
            if is_temp_path(&path) && age > Some(MIN_ORPHAN_AGE) || is_deleted_store(&path) {
                let _ = remove_recursively(&path);
            }
        }
    }
}
