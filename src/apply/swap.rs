//! Swaps staged entries into the worktree with reversible renames, so that no path is partially written.

use std::io::{self, ErrorKind};

use bstr::BString;

use super::RestoreTransaction;
use super::journal::DirectoryModes;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::warning::{ApplyWarning, Warning};
use crate::model::repo_path;
use crate::platform::{Directory, FileType, SyncBatch, bytes_to_path, is_directory_immovable};

/// The result of moving a staged entry to its destination.
#[derive(PartialEq)]
enum SwapOutcome {
    Completed,
    /// Another process created the destination while it was absent.
    DestinationExists,
}

/// A completed rename in the parent directory of the operation `operation_index`.
pub struct CompletedRename {
    operation_index: usize,
    from: BString,
    to: BString,
    is_exchange: bool,
}

impl RestoreTransaction<'_> {
    /// Performs every journal operation and syncs its directory. Appends each completed rename to `renames`.
    pub(super) fn swap_entries(
        &self,
        renames: &mut Vec<CompletedRename>,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let sync_batch = SyncBatch::default();
        let operations: Vec<_> = self.journal.operations.iter().enumerate().collect();
        for siblings in operations.chunk_by(|left, right| {
            repo_path::split_parent(&left.1.path).0 == repo_path::split_parent(&right.1.path).0
        }) {
            let parent = repo_path::split_parent(&siblings[0].1.path).0;
            let directory = self.root.open_relative(parent).with_io_context("open", bytes_to_path(parent))?;
            for &(index, operation) in siblings {
                if self
                    .swap_entry(&directory, index, renames)
                    .with_io_context("replace", bytes_to_path(&operation.path))?
                    == SwapOutcome::DestinationExists
                {
                    warnings.push(
                        ApplyWarning::RecreatedDuringSwap {
                            path: repo_path::to_display_string(&operation.path),
                        }
                        .into(),
                    );
                }
            }
            sync_batch.add_file(directory.into_file()).with_io_context("sync", bytes_to_path(parent))?;
        }
        sync_batch.sync_all().with_io_context("sync", &self.store.root)
    }

    fn swap_entry(
        &self,
        directory: &Directory,
        index: usize,
        renames: &mut Vec<CompletedRename>,
    ) -> io::Result<SwapOutcome> {
        let operation = &self.journal.operations[index];
        let (name, staging_name) =
            (BString::from(repo_path::split_parent(&operation.path).1), self.journal.get_staging_name(index));
        let rename = |from: &BString, to: &BString, renames: &mut Vec<CompletedRename>| {
            if *from == staging_name {
                directory.rename_private_entry(from, to)?
            } else {
                move_entry(directory, from, directory, to)?
            }
            renames.push(CompletedRename {
                operation_index: index,
                from: from.clone(),
                to: to.clone(),
                is_exchange: false,
            });
            Ok::<_, io::Error>(())
        };
        if !operation.has_new {
            return ignore_not_found(rename(&name, &staging_name, renames)).map(|_| SwapOutcome::Completed);
        }
        let move_to_destination =
            |renames: &mut Vec<CompletedRename>| match rename(&staging_name, &name, renames) {
                // On a case-insensitive file system, a path that differs in case and isn't in the plan may occupy
                // `name`. That is an error.
                Err(error)
                    if error.kind() == ErrorKind::AlreadyExists
                        && directory.list_names(usize::MAX)?.contains(&name) =>
                {
                    Ok(SwapOutcome::DestinationExists)
                }
                result => result.map(|()| SwapOutcome::Completed),
            };
        // An entry that appeared since planning is exchanged below, and saved as a concurrent write.
        if !operation.has_old && move_to_destination(renames)? == SwapOutcome::Completed {
            return Ok(SwapOutcome::Completed);
        }
        match ignore_not_found(directory.exchange_entries(&staging_name, &name))? {
            Some(true) => {
                renames.push(CompletedRename {
                    operation_index: index,
                    from: staging_name,
                    to: name,
                    is_exchange: true,
                });
                return Ok(SwapOutcome::Completed);
            }
            Some(false) => {
                ignore_not_found(rename(&name, &self.journal.get_backup_name(index), renames))?;
            }
            None => {}
        }
        move_to_destination(renames)
    }

    /// Attempts to reverse all `renames`, newest first, and returns the first error.
    pub(super) fn reverse_renames(&self, renames: &[CompletedRename]) -> Result<()> {
        let sync_batch = SyncBatch::default();
        let reverse_rename =
            |CompletedRename { operation_index, from, to, is_exchange }: &CompletedRename| {
                let path = &self.journal.operations[*operation_index].path;
                let reverse_in_directory = |directory: Directory| {
                    if *is_exchange {
                        directory.exchange_entries(to, from)?;
                    } else {
                        directory.rename_entry(to, &directory, from)?;
                    }
                    let _ = sync_batch.add_file(directory.into_file());
                    Ok(())
                };
                self.root
                    .open_relative(repo_path::split_parent(path).0)
                    .and_then(reverse_in_directory)
                    .with_io_context("restore", bytes_to_path(path))
            };
        let results: Vec<_> = renames.iter().rev().map(reverse_rename).collect();
        // A sync error may be why the restore failed. The renames are reversed regardless.
        let _ = sync_batch.sync_all();
        results.into_iter().collect()
    }

    /// Without an atomic exchange, a crash between two renames leaves a path absent. Renames its backup to
    /// it.
    pub(super) fn restore_missing_entries(&self) -> Result<()> {
        for (index, operation) in
            self.journal.operations.iter().enumerate().filter(|(_, operation)| operation.has_new)
        {
            let (parent, name) = repo_path::split_parent(&operation.path);
            let Some(directory) = self.open_parent_if_present(parent)? else { continue };
            match ignore_not_found(directory.rename_entry(
                &self.journal.get_backup_name(index),
                &directory,
                name,
            )) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                result => drop(result.with_io_context("restore", bytes_to_path(&operation.path))?),
            }
        }
        Ok(())
    }

    /// Sets each journaled directory's mode to `select_mode(modes, current_mode)`.
    pub(super) fn set_directory_modes(
        &self,
        select_mode: impl Fn(&DirectoryModes, u16) -> u16,
    ) -> Result<()> {
        let sync_batch = SyncBatch::default();
        // Children first, because a parent's new mode may deny access to them.
        for modes in self.journal.directories.iter().rev() {
            let Some(directory) = self.open_parent_if_present(&modes.path)? else { continue };
            let update_mode = || match directory.stat_self()?.mode {
                current_mode if select_mode(modes, current_mode) == current_mode => Ok(()),
                current_mode => directory
                    .set_mode(select_mode(modes, current_mode))
                    .and_then(|()| sync_batch.add_file(directory.into_file())),
            };
            update_mode().with_io_context(
                "set the permissions of",
                self.store.root.join(bytes_to_path(&modes.path)),
            )?;
        }
        sync_batch.sync_all().with_io_context("sync", &self.store.root)
    }
}

/// Renames an entry. overlayfs refuses that for a directory of a lower layer, and Windows for one with an
/// open descendant. Its entries are then moved one by one. A failure moves them back.
fn move_entry(source: &Directory, from: &[u8], target: &Directory, to: &[u8]) -> io::Result<()> {
    let error = match source.rename_entry(from, target, to) {
        Err(error) if is_directory_immovable(&error) => error,
        result => return result,
    };
    let stat = source.stat_entry(from)?;
    if stat.kind != FileType::Directory {
        return Err(error);
    }
    let (old_directory, new_directory) = (source.open_subdirectory(from)?, target.create_subdirectory(to)?);
    let move_all = |source: &Directory, target: &Directory| {
        source.list_names(usize::MAX)?.iter().try_for_each(|name| move_entry(source, name, target, name))
    };
    if let Err(error) =
        move_all(&old_directory, &new_directory).and_then(|()| source.remove_subdirectory(from))
    {
        let _ = move_all(&new_directory, &old_directory).and_then(|()| target.remove_subdirectory(to));
        return Err(error);
    }
    // For a rollback, which renames the new directory to `from`.
    let _ = target.set_owner(to, stat.owner);
    let _ = new_directory.set_mode(stat.mode);
    Ok(())
}
