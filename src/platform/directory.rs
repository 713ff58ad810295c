//! A directory handle. Operations take the name of one entry and don't follow symlinks, so they can't
//! escape the directory that was opened.

use std::fs::File;
use std::io;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::os;
use super::types::{FileOwner, FileStat, FileSystemKind, RenameObstacle};

pub struct Directory(File);

impl Directory {
    /// Follows symlinks in `path`.
    pub fn open(path: &Path) -> io::Result<Directory> {
        os::open_directory(path).map(Directory)
    }

    pub fn open_subdirectory(&self, name: &[u8]) -> io::Result<Directory> {
        os::open_directory_at(&self.0, name).map(Directory)
    }

    /// Opens the descendant at `path`, one component at a time. An empty `path` reopens this directory.
    pub fn open_relative(&self, path: &[u8]) -> io::Result<Directory> {
        let mut names = path.split_str("/");
        let first = self.open_subdirectory(names.next().filter(|name| !name.is_empty()).unwrap_or(b"."))?;
        names.try_fold(first, |directory, name| directory.open_subdirectory(name))
    }

    pub fn stat_self(&self) -> io::Result<FileStat> {
        os::stat_file(&self.0)
    }

    pub fn stat_entry(&self, name: &[u8]) -> io::Result<FileStat> {
        os::stat_at(&self.0, name)
    }

    /// The entries' names, sorted. Reading stops after `max_count` names, which bounds the memory used.
    pub fn list_names(&self, max_count: usize) -> io::Result<Vec<BString>> {
        let mut names = os::read_names(&self.0, max_count)?;
        names.sort_unstable();
        // An entry that is renamed during the listing can be returned twice.
        names.dedup();
        Ok(names)
    }

    /// Opens `name` for reading. Doesn't block if it has been replaced with a FIFO.
    pub fn open_file(&self, name: &[u8]) -> io::Result<File> {
        os::open_file_at(&self.0, name)
    }

    /// Like `open_file`, but the target may be outside this directory. Only for reading settings.
    pub fn open_file_following_symlinks(&self, name: &[u8]) -> io::Result<File> {
        os::open_file_at_following_symlinks(&self.0, name)
    }

    pub fn read_symlink(&self, name: &[u8]) -> io::Result<Vec<u8>> {
        os::read_symlink_at(&self.0, name)
    }

    /// Creates an owner-only file. Fails if `name` exists.
    pub fn create_file(&self, name: &[u8]) -> io::Result<File> {
        os::create_file_at(&self.0, name)
    }

    /// Creates and opens an owner-only directory. Fails if `name` exists.
    pub fn create_subdirectory(&self, name: &[u8]) -> io::Result<Directory> {
        os::create_directory_at(&self.0, name)?;
        self.open_subdirectory(name)
    }

    pub fn create_symlink(&self, name: &[u8], target: &[u8]) -> io::Result<()> {
        os::create_symlink_at(&self.0, name, target)
    }

    /// Sets the permission bits of this directory.
    pub fn set_mode(&self, mode: u16) -> io::Result<()> {
        os::set_directory_mode(&self.0, mode)
    }

    pub fn set_owner(&self, name: &[u8], owner: FileOwner) -> io::Result<()> {
        os::set_owner_at(&self.0, name, owner)
    }

    pub fn remove_file(&self, name: &[u8]) -> io::Result<()> {
        os::remove_file_at(&self.0, name)
    }

    /// Fails unless the subdirectory is empty.
    pub fn remove_subdirectory(&self, name: &[u8]) -> io::Result<()> {
        os::remove_directory_at(&self.0, name)
    }

    /// Renames `from` to `to` in `destination`. Fails if `to` exists.
    pub fn rename_entry(&self, from: &[u8], destination: &Directory, to: &[u8]) -> io::Result<()> {
        os::rename_at(&self.0, from, &destination.0, to)
    }

    /// Like `rename_entry`, for an entry that only this process writes. The check that `to` doesn't exist
    /// is then atomic on more file systems. On success, `from` may still exist as a second link.
    pub fn rename_private_entry(&self, from: &[u8], to: &[u8]) -> io::Result<()> {
        os::rename_private_at(&self.0, from, to)
    }

    /// Swaps two entries atomically. Returns false if the file system can't, as NFS and exFAT, or isn't
    /// local: Docker Desktop's shares perform a plain rename and report success.
    pub fn exchange_entries(&self, left: &[u8], right: &[u8]) -> io::Result<bool> {
        Ok(self.is_on_local_file_system() && os::exchange_at(&self.0, left, right)?)
    }

    /// Whether the file system is a local one whose timestamps and rename flags work as documented.
    /// FUSE and VM shares may report success for operations that they didn't perform.
    pub fn is_on_local_file_system(&self) -> bool {
        self.get_file_system_kind().is_local()
    }

    pub fn get_file_system_kind(&self) -> FileSystemKind {
        os::get_file_system_kind(&self.0)
    }

    /// An id that no other mount has had since boot. `None` if the OS doesn't report one.
    pub fn get_unique_mount_id(&self) -> Option<u64> {
        os::get_unique_mount_id(&self.0)
    }

    /// Why this process can't add, remove or rename entries here, even after a `chmod`.
    pub fn find_write_obstacle(&self) -> Option<RenameObstacle> {
        os::find_write_obstacle(&self.0)
    }

    /// Why the entry `name` itself can't be renamed.
    pub fn find_rename_obstacle(&self, name: &[u8]) -> Option<RenameObstacle> {
        os::find_rename_obstacle(&self.0, name)
    }

    pub fn into_file(self) -> File {
        self.0
    }
}
