//! Saves one entry's content: by reflink, hard link or copy.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::entry::SavedEntry;
use crate::api::EntryKind;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::platform::{
    build_private_open_options, clone_file, copy_symlink, open_no_follow, remove_file, set_file_mode,
    set_path_mode,
};

/// The deadline is checked after this many bytes.
const COPY_STEP_BYTES: u64 = 8 << 20;

/// What is tried first. Each falls back to the others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SaveMethod {
    /// The fastest, but it changes with its source.
    HardLink,
    /// A reflink, else a hard link.
    Reflink,
    /// A reflink, else a copy.
    Copy,
}

pub(super) struct Transfer<'a> {
    operation: &'a OperationContext,
    /// How much may still be copied.
    remaining_bytes: AtomicU64,
    can_clone: AtomicBool,
}

impl<'a> Transfer<'a> {
    pub fn new(max_copied_bytes: u64, operation: &'a OperationContext) -> Self {
        Transfer { operation, remaining_bytes: max_copied_bytes.into(), can_clone: true.into() }
    }

    pub fn save_entry(&self, entry: &SavedEntry, saved_path: &Path, method: SaveMethod) -> Result<()> {
        self.operation.check_cancelled()?;
        let path = entry.get_path();
        let create_link = || fs::hard_link(path, saved_path).is_ok();
        let copy_file = |may_copy_content| {
            self.copy_file(entry, saved_path, may_copy_content).inspect_err(|_| drop(remove_file(saved_path)))
        };
        let result = match entry.kind {
            EntryKind::Directory => Ok(()),
            EntryKind::Link => copy_symlink(path, saved_path).with_io_context("save", path),
            EntryKind::File if method == SaveMethod::Reflink && copy_file(false).is_ok() => Ok(()),
            EntryKind::File if method != SaveMethod::Copy && create_link() => Ok(()),
            EntryKind::File => copy_file(true),
        };
        match result {
            // A source that is gone can't be lost.
            Err(_) if fs::symlink_metadata(path).is_err() => Ok(()),
            // The link suffices if the file is unlinked after all.
            Err(_) if entry.kind == EntryKind::File && create_link() && !entry.is_overwritten => Ok(()),
            result => result,
        }
    }

    /// The copy gets its source's mtime last, which marks it as complete.
    fn copy_file(&self, entry: &SavedEntry, saved_path: &Path, may_copy_content: bool) -> Result<()> {
        let path = entry.get_path();
        let source = open_no_follow(path).with_io_context("read", path)?;
        let copy = if self.can_clone.load(Relaxed) && clone_file(&source, saved_path).is_ok() {
            open_reflink(saved_path).with_io_context("write", saved_path)?
        } else {
            self.can_clone.store(false, Relaxed);
            if !may_copy_content {
                return Err(io::Error::from(io::ErrorKind::Unsupported)).with_io_context("reflink", path);
            }
            self.copy_content(entry, &source, saved_path)?
        };
        set_file_mode(&copy, entry.mode & 0o777 | 0o400)
            .and_then(|()| copy.set_modified(source.metadata()?.modified()?))
            .with_io_context("write", saved_path)
    }

    fn copy_content(&self, entry: &SavedEntry, source: &File, saved_path: &Path) -> Result<File> {
        if self.remaining_bytes.fetch_update(Relaxed, Relaxed, |bytes| bytes.checked_sub(entry.size)).is_err()
        {
            let message = "A copy would exceed maxTotalBytes or the free disk space.";
            return Err(Error::new(ErrorCode::Limit, message, Hint::FreeDiskSpace));
        }
        let mut copy = build_private_open_options()
            .write(true)
            .create_new(true)
            .open(saved_path)
            .with_io_context("write", saved_path)?;
        let mut source = source.take(entry.size);
        while io::copy(&mut (&mut source).take(COPY_STEP_BYTES), &mut copy)
            .with_io_context("copy", entry.get_path())?
            == COPY_STEP_BYTES
        {
            self.operation.check_cancelled()?;
        }
        Ok(copy)
    }
}

/// Opens a reflink for writing. On macOS it has its source's mode.
fn open_reflink(path: &Path) -> io::Result<File> {
    set_path_mode(path, 0o600)?;
    File::options().write(true).open(path)
}
