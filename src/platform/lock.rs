//! Exclusive locks between processes. The kernel releases one when its process exits, so none is ever stale.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use super::os;
use crate::base::error::{IoResultExt, Result};

const MIN_RETRY_DELAY: Duration = Duration::from_micros(100);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(4);
const MAX_INHERIT_ATTEMPTS: u32 = if os::IS_LOCK_INHERITED { 1 } else { 10 };

/// An exclusive lock on an open file, released on drop.
pub struct FileLock(File);

impl FileLock {
    /// Waits for the lock on `file`, which was opened at `path`. Calls `on_contention` after each failed
    /// attempt; an error from it ends the wait.
    pub fn acquire(file: File, path: &Path, mut on_contention: impl FnMut() -> Result<()>) -> Result<Self> {
        let mut delay = MIN_RETRY_DELAY;
        while !try_lock_file(&file).with_io_context("lock", path)? {
            on_contention()?;
            thread::sleep(delay);
            delay = (delay * 2).min(MAX_RETRY_DELAY);
        }
        Ok(FileLock(file))
    }

    /// `acquire` for the directory at `path`. It adds no entry to the directory.
    pub fn acquire_directory(path: &Path, on_contention: impl FnMut() -> Result<()>) -> Result<Self> {
        FileLock::acquire(os::open_directory_lock(path).with_io_context("open", path)?, path, on_contention)
    }

    /// Locks `file` for a child process, which must get the result as its standard input and call
    /// `inherit_from_parent`. `None` if the lock is already held.
    pub fn try_acquire_for_child(file: File) -> io::Result<Option<Stdio>> {
        let is_acquired = try_lock_file(&file)?;
        if is_acquired && !os::IS_LOCK_INHERITED {
            os::unlock_file(&file)?;
        }
        Ok(is_acquired.then(|| file.into()))
    }

    /// The lock that the parent took with `try_acquire_for_child`, if standard input is the file at `path`.
    pub fn inherit_from_parent(path: &Path) -> Option<Self> {
        let file = os::duplicate_stdin().ok()?;
        let is_lock_file = os::stat_file(&file).ok()?.is_same_file(&os::stat_path(path).ok()?);
        // Where the lock isn't inherited, another process may hold it briefly, to test it.
        let try_lock = |attempt| {
            thread::sleep(MAX_RETRY_DELAY * attempt);
            try_lock_file(&file).unwrap_or(false)
        };
        (is_lock_file && (0..MAX_INHERIT_ATTEMPTS).any(try_lock)).then(|| FileLock(file))
    }

    /// Whether any process holds the lock at `path`. The test briefly takes a shared lock.
    pub fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|file| matches!(os::try_lock_file_shared(&file), Err(TryLockError::WouldBlock)))
    }

    /// Whether `path` still names the locked file. The previous holder may have replaced or deleted it.
    pub fn is_linked_at(&self, path: &Path) -> Result<bool> {
        let inode = os::stat_file(&self.0).with_io_context("lock", path)?.inode;
        Ok(os::stat_path(path).is_ok_and(|stat| stat.inode == inode))
    }

    pub fn as_file(&self) -> &File {
        &self.0
    }
}

impl Drop for FileLock {
    /// Closing isn't enough: between fork and exec, another thread's child process shares the descriptor.
    fn drop(&mut self) {
        let _ = os::unlock_file(&self.0);
    }
}

fn try_lock_file(file: &File) -> io::Result<bool> {
    match os::try_lock_file(file) {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::{Error, ErrorCode};
    use crate::base::hint::Hint;

    fn acquire_lock(path: &Path, on_contention: impl FnMut() -> Result<()>) -> Result<FileLock> {
        FileLock::acquire(File::create(path).unwrap(), path, on_contention)
    }

    #[test]
    fn waits_until_release_or_callback_error() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("lock");
        let mut holder = acquire_lock(&path, || Ok(())).ok();
        let timed_out = acquire_lock(&path, || Err(Error::new(ErrorCode::Timeout, "", Hint::Retry)));
        assert_eq!(timed_out.err().map(|error| error.code), Some(ErrorCode::Timeout));
        assert!(FileLock::try_acquire_for_child(File::create(&path).unwrap()).unwrap().is_none());

        let release_holder = || {
            holder.take().expect("the lock is free after the first release");
            Ok(())
        };
        let lock = acquire_lock(&path, release_holder).unwrap();
        assert!(holder.is_none() && FileLock::is_held(&path));
        let _shared_descriptor = lock.as_file().try_clone().unwrap();
        drop(lock);
        assert!(!FileLock::is_held(&path));
    }

    #[test]
    fn detects_a_deleted_or_replaced_lock_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("lock");
        let lock = acquire_lock(&path, || Ok(())).unwrap();
        assert!(lock.is_linked_at(&path).unwrap());
        os::remove_file(&path).unwrap();
        assert!(!lock.is_linked_at(&path).unwrap());
        File::create(&path).unwrap();
        assert!(!lock.is_linked_at(&path).unwrap());
    }
}
