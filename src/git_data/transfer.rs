//! Adds object files to a vault: by reflink, else by hard link, else by copy.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::vault::{ObjectFile, REFLINK_MODE, Vault};
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::platform::{
    FileSystemKind, bytes_to_path, clone_file, create_temp_file, get_disk_space, get_file_system_kind,
    open_no_follow, persist_unsynced, remove_file, rename_path, set_path_mode, stat_file,
};

/// A transfer with a deadline copies no larger file.
const MAX_HOOK_COPY_BYTES: u64 = 8 << 20;
/// Copies leave this much of the disk free, or a tenth of it if that is less. It exceeds the checkpoints'
/// reserve, so that copies never pause them.
const MAX_RESERVE_BYTES: u64 = 4 << 30;
/// Cancellation and free space are checked after this many bytes.
const COPY_STEP_BYTES: u64 = 64 << 20;

/// Ordered by severity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TransferStatus {
    #[default]
    Stored,
    /// Left for `copy_pending_objects`.
    Deferred,
    DiskFull,
    /// The project's file was removed or resized.
    SourceChanged,
}

pub struct Transfer<'a> {
    pub vault: &'a Vault,
    git_directory: &'a Path,
    /// Files are deferred after this time.
    deadline: Option<Instant>,
    operation: &'a OperationContext,
    can_clone: bool,
    created_directory: PathBuf,
}

impl<'a> Transfer<'a> {
    pub fn new(
        vault: &'a Vault,
        git_directory: &'a Path,
        deadline: Option<Instant>,
        operation: &'a OperationContext,
    ) -> Self {
        Transfer {
            vault,
            git_directory,
            deadline,
            operation,
            can_clone: true,
            created_directory: PathBuf::new(),
        }
    }

    pub fn store_file(&mut self, file: &ObjectFile) -> Result<TransferStatus> {
        if file.is_available() {
            return Ok(TransferStatus::Stored);
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(TransferStatus::Deferred);
        }
        self.operation.check_cancelled()?;
        let source_path = self.git_directory.join(bytes_to_path(&file.path));
        let source = ignore_not_found(open_no_follow(&source_path)).with_io_context("read", &source_path)?;
        let Some(source) = source.filter(|source| stat_file(source).is_ok_and(|stat| stat.size == file.size))
        else {
            return Ok(TransferStatus::SourceChanged);
        };
        let directory = file.vault_path.parent().unwrap_or(&self.vault.path);
        if directory != self.created_directory {
            self.vault.create_directory(directory)?;
            self.created_directory = directory.into();
        }
        // A file that exists here has the wrong size.
        ignore_not_found(remove_file(&file.vault_path)).with_io_context("remove", &file.vault_path)?;
        self.can_clone = self.can_clone && self.try_clone_file(&source, file);
        if self.can_clone {
            return Ok(TransferStatus::Stored);
        }
        // To link a file of a lower layer, overlayfs copies it.
        if file.size > MAX_HOOK_COPY_BYTES
            && get_file_system_kind(&source) == FileSystemKind::Overlay
            && let Some(status) = self.find_copy_obstacle(file.size)?
        {
            return Ok(status);
        }
        match fs::hard_link(&source_path, &file.vault_path) {
            Ok(()) => Ok(TransferStatus::Stored),
            Err(_) if file.is_available() => Ok(TransferStatus::Stored),
            Err(_) => self.copy_file(&source, file),
        }
    }

    /// A reflink is empty until it is complete, so it gets its name last.
    fn try_clone_file(&self, source: &File, file: &ObjectFile) -> bool {
        let temp_path = self.vault.path.join(format!("{:016x}.clone", fastrand::u64(..)));
        clone_file(source, &temp_path)
            .and_then(|()| set_path_mode(&temp_path, REFLINK_MODE))
            .and_then(|()| rename_path(&temp_path, &file.vault_path))
            .inspect_err(|_| drop(remove_file(&temp_path)))
            .is_ok()
    }

    fn copy_file(&self, source: &File, file: &ObjectFile) -> Result<TransferStatus> {
        if let Some(status) = self.find_copy_obstacle(file.size)? {
            return Ok(status);
        }
        let mut temp_file = create_temp_file(&self.vault.path)?;
        let mut remaining_bytes = file.size;
        while remaining_bytes > 0 {
            let mut step = source.take(remaining_bytes.min(COPY_STEP_BYTES));
            match io::copy(&mut step, temp_file.as_file_mut()).with_io_context("write", &file.vault_path)? {
                0 => return Ok(TransferStatus::SourceChanged),
                copied_bytes => remaining_bytes -= copied_bytes,
            }
            self.operation.check_cancelled()?;
            if remaining_bytes > 0 && !self.has_free_space(remaining_bytes)? {
                return Ok(TransferStatus::DiskFull);
            }
        }
        persist_unsynced(temp_file, &file.vault_path).map(|()| TransferStatus::Stored)
    }

    /// Why a file of `size` bytes can't be copied now.
    fn find_copy_obstacle(&self, size: u64) -> Result<Option<TransferStatus>> {
        if !self.has_free_space(size)? {
            return Ok(Some(TransferStatus::DiskFull));
        }
        Ok((self.deadline.is_some() && size > MAX_HOOK_COPY_BYTES).then_some(TransferStatus::Deferred))
    }

    fn has_free_space(&self, required_bytes: u64) -> Result<bool> {
        let path = &self.vault.path;
        let space = get_disk_space(path).with_io_context("get the free space of", path)?;
        Ok(space.total == 0 || space.free >= required_bytes + MAX_RESERVE_BYTES.min(space.total / 10))
    }
}
