//! A planned change to one file of an installation, and to its receipt.

use std::fs;
use std::path::{Path, PathBuf};

use super::receipt::Receipt;
use crate::api::ChangeKind;
use crate::base::error::{Error, IoResultExt, Result, ignore_not_found};
use crate::platform::{
    create_private_directory, create_symlink, remove_file, write_atomically, write_preserving_metadata,
};

pub struct PlannedChange {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub(super) file_action: FileAction,
    pub(super) receipt_path: PathBuf,
    pub(super) receipt_action: ReceiptAction,
}

pub(super) enum FileAction {
    Write(String),
    CreateSymlink(PathBuf),
    Remove,
}

pub(super) enum ReceiptAction {
    /// Precedes the file action, so an interrupted `install` can still be uninstalled.
    Write(Receipt),
    /// Follows the file action, and also removes the directories that `install` created.
    Remove { created_directory_count: usize },
}

impl PlannedChange {
    pub fn apply_change(&self) -> Result<()> {
        let PlannedChange { path, receipt_path, .. } = self;
        match &self.receipt_action {
            ReceiptAction::Write(receipt) => {
                for directory in [receipt_path.parent(), path.parent()].into_iter().flatten() {
                    create_private_directory(directory)?;
                }
                write_atomically(
                    receipt_path,
                    &serde_json::to_vec(receipt).map_err(Error::from_internal_failure)?,
                )?;
                self.file_action.apply_change(path)
            }
            ReceiptAction::Remove { created_directory_count } => {
                self.file_action.apply_change(path)?;
                ignore_not_found(fs::remove_file(receipt_path)).with_io_context("remove", receipt_path)?;
                // Stops at the first directory that isn't empty.
                let _ = path.ancestors().skip(1).take(*created_directory_count).try_for_each(fs::remove_dir);
                Ok(())
            }
        }
    }
}

impl FileAction {
    fn apply_change(&self, path: &Path) -> Result<()> {
        match self {
            FileAction::Write(text) => write_preserving_metadata(&follow_symlinks(path), text.as_bytes()),
            FileAction::CreateSymlink(link_target) => ignore_not_found(remove_file(path))
                .and_then(|_| create_symlink(link_target, path))
                .with_io_context("link", path),
            // A symlink to a file belongs to the user: `install` created only its target.
            FileAction::Remove if path.is_file() => {
                fs::remove_file(follow_symlinks(path)).with_io_context("remove", path)
            }
            FileAction::Remove => remove_file(path).with_io_context("remove", path),
        }
    }
}

/// The end of a symlink chain, which need not exist. The chain has no loop, or planning would have failed.
fn follow_symlinks(path: &Path) -> PathBuf {
    match fs::read_link(path) {
        Ok(link_target) => follow_symlinks(&path.with_file_name(link_target)),
        Err(_) => path.into(),
    }
}
