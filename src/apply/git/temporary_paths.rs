//! Records each staging entry and Git lock before it is created, so that the next process can remove those
//! that a kill leaves.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::ref_locks::RefLocks;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::model::repo_path::{RepoPathBuf, STAGING_PREFIX};
use crate::platform::{Directory, bytes_to_path, path_to_bytes, remove_recursively, write_atomically};
use crate::store::Store;

const LIST_FILE: &str = "git-restore-paths";
/// The `RefLocks` of the writes in progress. Its mtime is the start of the latest write.
const REF_LOCKS_FILE: &str = "git-restore-locks";
const INDEX_LOCK: &str = "index.lock";

pub fn get_staging_name() -> String {
    format!("{STAGING_PREFIX}git")
}

pub struct TemporaryPaths<'a> {
    store: &'a Store,
    directories: Vec<RepoPathBuf>,
}

/// The content of rewind's `INDEX_LOCK`, which distinguishes it from Git's and from another store's.
fn get_lock_content(store: &Store) -> Vec<u8> {
    [b"rewind ", path_to_bytes(&store.path), b"\n"].concat()
}

fn clean_directory(store: &Store, directory: &Path) -> Result<()> {
    if !directory.is_dir() {
        return Ok(());
    }
    remove_recursively(&directory.join(get_staging_name()))?;
    let lock_path = directory.join(INDEX_LOCK);
    if lock_path.is_file() && fs::read(&lock_path).is_ok_and(|content| content == get_lock_content(store)) {
        remove_recursively(&lock_path)?;
    }
    Ok(())
}

fn remove_ref_locks(store: &Store) -> Result<()> {
    let path = store.get_file_path(REF_LOCKS_FILE);
    let read_file = || std::io::Result::Ok((fs::read(&path)?, path.metadata()?.modified()?));
    let Some((bytes, mtime)) = ignore_not_found(read_file()).with_io_context("read", &path)? else {
        return Ok(());
    };
    if let Ok(locks) = serde_json::from_slice::<RefLocks>(&bytes) {
        locks.remove_stale_locks(mtime)?;
    }
    remove_recursively(&path)
}

/// Whether `remove_temporary_paths` has anything to do.
pub fn has_temporary_paths(store: &Store) -> bool {
    [LIST_FILE, REF_LOCKS_FILE].iter().any(|name| store.get_file_path(name).exists())
}

/// Removes the staging entries and locks that `TemporaryPaths` has recorded.
pub fn remove_temporary_paths(store: &Store) -> Result<()> {
    remove_ref_locks(store)?;
    let list_path = store.get_file_path(LIST_FILE);
    let Some(bytes) = ignore_not_found(fs::read(&list_path)).with_io_context("read", &list_path)? else {
        return Ok(());
    };
    let directories: Vec<RepoPathBuf> = serde_json::from_slice(&bytes).unwrap_or_default();
    directories.iter().try_for_each(|directory| clean_directory(store, bytes_to_path(directory)))?;
    remove_recursively(&list_path)
}

impl<'a> TemporaryPaths<'a> {
    pub fn new(store: &'a Store) -> Self {
        TemporaryPaths { store, directories: Vec::new() }
    }

    /// Returns the staging path in `directory`, which doesn't exist.
    pub fn reserve_staging_path(&mut self, directory: &Path) -> Result<PathBuf> {
        let entry = RepoPathBuf::from(path_to_bytes(directory));
        if !self.directories.contains(&entry) {
            self.directories.push(entry);
            let json = serde_json::to_vec(&self.directories).expect("paths serialize infallibly");
            write_atomically(&self.store.get_file_path(LIST_FILE), &json)?;
        }
        let staging_path = directory.join(get_staging_name());
        remove_recursively(&staging_path).map(|()| staging_path)
    }

    /// Calls `write_ref` with the index of each of `ref_names`, which are refs of `git_directory`. One that
    /// fails, as when a newer ref occupies its name, doesn't prevent the others. Returns their first error in
    /// the inner result.
    pub fn write_refs(
        &self,
        git_directory: &Path,
        ref_names: &[&str],
        write_ref: impl Fn(usize) -> Result<()>,
    ) -> Result<Result<()>> {
        if ref_names.is_empty() {
            return Ok(Ok(()));
        }
        let path = self.store.get_file_path(REF_LOCKS_FILE);
        let locks = RefLocks::new(git_directory, ref_names.iter().map(|name| name.to_string()).collect());
        write_atomically(&path, &serde_json::to_vec(&locks).expect("paths serialize infallibly"))?;
        let file = fs::File::options().write(true).open(&path).with_io_context("open", &path)?;
        let results = (0..ref_names.len()).map(|index| {
            let _ = file.set_modified(SystemTime::now());
            write_ref(index)
        });
        let result = results.fold(Ok(()), Result::and);
        drop(file);
        remove_recursively(&path).map(|()| result)
    }

    /// Takes Git's index lock in `directory`, whose path is `path`, until `remove_temporary_paths`.
    pub fn lock_index(&mut self, directory: &Directory, path: &Path) -> Result<()> {
        let (staging_path, name) = (self.reserve_staging_path(path)?, get_staging_name());
        directory
            .create_file(name.as_bytes())
            .and_then(|mut file| file.write_all(&get_lock_content(self.store)))
            .with_io_context("write", &staging_path)?;
        directory
            .rename_private_entry(name.as_bytes(), INDEX_LOCK.as_bytes())
            .with_io_context("create", path.join(INDEX_LOCK))
    }
}
