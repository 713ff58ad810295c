//! The lock files that libgit2 takes to write refs. They name no owner, so after a kill they are recognized
//! by path, by time, and by not being released.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::model::repo_path::RepoPathBuf;
use crate::platform::{bytes_to_path, path_to_bytes, remove_recursively, stat_path_no_follow};

/// A lock that was written this long after the start of the last ref write belongs to another process.
const MAX_WRITE_DURATION: Duration = Duration::from_secs(10);
/// A running Git releases a ref's lock within this time. Its own `core.filesRefLockTimeout` is 100 ms.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
pub struct RefLocks {
    git_directory: RepoPathBuf,
    ref_names: Vec<String>,
    /// The locks that existed before the first write.
    foreign_paths: Vec<RepoPathBuf>,
}

impl RefLocks {
    pub fn new(git_directory: &Path, ref_names: Vec<String>) -> RefLocks {
        let git_directory = path_to_bytes(git_directory).into();
        let locks = RefLocks { git_directory, ref_names, foreign_paths: Vec::new() };
        let foreign_paths = locks.list_paths().iter().map(|path| path_to_bytes(path).into()).collect();
        RefLocks { foreign_paths, ..locks }
    }

    /// The existing files that a write of `ref_names` can create, without `foreign_paths`.
    fn list_paths(&self) -> Vec<PathBuf> {
        let directory = bytes_to_path(&self.git_directory);
        let names =
            self.ref_names.iter().flat_map(|name| [format!("{name}.lock"), format!("logs/{name}.lock")]);
        // A reftable write locks `tables.list`, and each table that it compacts.
        let tables = fs::read_dir(directory.join("reftable")).into_iter().flatten().flatten();
        names
            .chain(["packed-refs.lock".into()])
            .map(|name| directory.join(name))
            .chain(tables.map(|entry| entry.path()).filter(|path| path.extension() == Some("lock".as_ref())))
            .filter(|path| path.is_file() && !self.foreign_paths.contains(&path_to_bytes(path).into()))
            .collect()
    }

    /// Removes the locks of a killed process, which started its last ref write at `last_write_time`.
    pub fn remove_stale_locks(&self, last_write_time: SystemTime) -> Result<()> {
        let read_fingerprint =
            |path: &Path| stat_path_no_follow(path).ok().map(|stat| stat.compute_fingerprint());
        let is_from_last_write = |path: &PathBuf| {
            let mtime = path.metadata().and_then(|metadata| metadata.modified());
            mtime.is_ok_and(|mtime| mtime <= last_write_time + MAX_WRITE_DURATION)
        };
        let paths = self.list_paths().into_iter().filter(is_from_last_write);
        let locks: Vec<_> = paths.filter_map(|path| Some((read_fingerprint(&path)?, path))).collect();
        if !locks.is_empty() {
            std::thread::sleep(RELEASE_TIMEOUT);
        }
        let mut stale_locks =
            locks.iter().filter(|(fingerprint, path)| read_fingerprint(path) == Some(*fingerprint));
        stale_locks.try_for_each(|(_, path)| remove_recursively(path))
    }
}
