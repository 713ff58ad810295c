//! Atomic replacement of files outside the project: write a temporary file, sync it, rename it, and sync
//! its directory.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use tempfile::{NamedTempFile, TempDir};

use super::os;
use super::sync::{sync_file, sync_path};
use super::types::TEMP_PREFIX;
use crate::base::error::{IoResultExt, Result, ignore_not_found};

/// Creates an owner-only file in `directory`. It is deleted on drop unless it is persisted.
pub fn create_temp_file(directory: &Path) -> Result<NamedTempFile> {
    // On Windows, `tempfile_in` sets an attribute that would outlive `persist_unsynced`.
    let create_file =
        |path: &Path| os::build_private_open_options().read(true).write(true).create_new(true).open(path);
    tempfile::Builder::new()
        .prefix(TEMP_PREFIX)
        .make_in(directory, create_file)
        .with_io_context("write in", directory)
}

/// Creates an owner-only directory in `parent`. It is deleted on drop unless it is kept.
pub fn create_temp_directory(parent: &Path) -> Result<TempDir> {
    os::create_private_temp_directory(parent, TEMP_PREFIX).with_io_context("write in", parent)
}

/// Whether `path` has the name of a temporary file or directory. A killed process leaves those behind.
pub fn is_temp_path(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(TEMP_PREFIX.as_bytes()))
}

/// Writes `bytes` to a new temporary file in the directory of `path`.
pub fn write_temp_file(path: &Path, bytes: &[u8]) -> Result<NamedTempFile> {
    let mut file = create_temp_file(get_parent(path))?;
    file.as_file_mut().write_all(bytes).with_io_context("write", path)?;
    Ok(file)
}

/// Renames `temp_file` to `path` atomically. After a power failure, `path` may be empty.
pub fn persist_unsynced(mut temp_file: NamedTempFile, path: &Path) -> Result<()> {
    os::rename_path(temp_file.path(), path).with_io_context("write", path)?;
    temp_file.disable_cleanup(true);
    Ok(())
}

/// Renames `temp_file` to `path` durably. After a power failure, `path` has the old or the new content.
pub fn persist_synced(temp_file: NamedTempFile, path: &Path) -> Result<()> {
    sync_file(temp_file.as_file()).with_io_context("sync", path)?;
    persist_unsynced(temp_file, path)?;
    sync_path(get_parent(path))
}

/// Replaces `path` with an owner-only file, atomically and durably.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    persist_synced(write_temp_file(path, bytes)?, path)
}

/// Writes `path` and preserves its owner, mode, ACL and hard links. The write is atomic if a new file can
/// preserve them, and in place otherwise.
pub fn write_preserving_metadata(path: &Path, bytes: &[u8]) -> Result<()> {
    let temp_file = write_temp_file(path, bytes)?;
    if let Some(metadata) = ignore_not_found(fs::metadata(path)).with_io_context("read", path)? {
        if !os::prepare_replacement(temp_file.as_file(), path, &metadata) {
            // The temporary file proved that `bytes` fit on the disk. Deleting it frees that space.
            drop(temp_file);
            return overwrite_in_place(path, bytes).with_io_context("write", path);
        }
        temp_file.as_file().set_permissions(metadata.permissions()).with_io_context("write", path)?;
    }
    persist_synced(temp_file, path)
}

fn overwrite_in_place(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).open(path)?;
    file.write_all(bytes)?;
    file.set_len(bytes.len() as u64)?;
    sync_file(&file)
}

fn get_parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
