//! Removes a restore's staging entries. An entry is unlinked only after its current content is in the store.

use std::io::{self, ErrorKind};

use bstr::BString;
use parking_lot::Mutex;

use super::RestoreTransaction;
use super::journal::OWNER_ALL;
use crate::base::error::{Error, IoResultExt, Result, ignore_not_found};
use crate::base::parallel;
use crate::base::warning::{ApplyWarning, Warning};
use crate::model::{Node, NullObjectWriter, ObjectWriter, repo_path};
use crate::platform::{Directory, FileStat, FileType, bytes_to_path, create_private_directory, has_writer};
use crate::store::layout::QUARANTINE_DIRECTORY;
use crate::store::{ObjectDatabase, TreeEdit, ignore_corruption};
use crate::worktree::read_file::snapshot_file;

/// The content under a staging name.
pub enum StagedContent {
    /// A file or symlink whose content, as of this stat, is in the store.
    Saved(FileStat),
    /// A file that changed each time it was read.
    Unstable,
    Directory(Vec<(BString, StagedContent)>),
    Unsavable,
}

/// A staging or backup name that exists on disk.
pub struct StagingEntry {
    operation_index: usize,
    name: BString,
    content: StagedContent,
}

/// Writes made during the restore, as edits to its safety checkpoint.
type ConcurrentWrites = Vec<(BString, TreeEdit)>;

/// The nodes that the store already has for a path.
#[derive(Clone, Copy)]
struct StoredVersions {
    before: Option<Node>,
    after: Option<Node>,
}

impl StoredVersions {
    fn iter_nodes(self) -> impl Iterator<Item = Node> {
        self.before.into_iter().chain(self.after)
    }
}

#[derive(PartialEq)]
enum RemovalOutcome {
    /// The entry was unlinked or quarantined.
    Removed,
    Retained,
}

struct StagingInspector<'a> {
    objects: &'a ObjectDatabase,
    writer: &'a dyn ObjectWriter,
    /// Set before swapping starts, when staging names contain only copies of stored content.
    skip_verification: bool,
    /// The store may have been corrupted since the interrupted restore verified it.
    is_recovering: bool,
    use_parallel: bool,
    concurrent_writes: Mutex<ConcurrentWrites>,
}

impl StagingInspector<'_> {
    /// Inspects `name` in `directory`, which is a staged or displaced version of `path`.
    fn inspect_entry(
        &self,
        directory: &Directory,
        name: &[u8],
        path: &[u8],
        stored: StoredVersions,
    ) -> Result<Option<StagedContent>> {
        let Some(stat) =
            ignore_not_found(directory.stat_entry(name)).with_io_context("read", bytes_to_path(path))?
        else {
            return Ok(None);
        };
        let record_concurrent_write = |edit| self.concurrent_writes.lock().push((path.into(), edit));
        if repo_path::is_vcs_directory_name(name) {
            return Ok(Some(StagedContent::Unsavable));
        }
        if stat.kind != FileType::Directory {
            if self.skip_verification {
                return Ok(Some(StagedContent::Saved(stat)));
            }
            let snapshot_to = |writer| snapshot_file((directory, name), stat, u64::MAX, None, writer);
            let is_stored = |node: Node| {
                stored.iter_nodes().any(|version| version.get_content_id() == node.get_content_id())
            };
            // Hash without writing first, because a rollback must work on a full disk.
            let Some(mut snapshot) = snapshot_to(&NullObjectWriter)? else { return Ok(None) };
            let Some(id) = snapshot.node.get_content_id() else { return Ok(Some(StagedContent::Unsavable)) };
            if !is_stored(snapshot.node) || self.is_recovering && !self.objects.is_content_intact(id)? {
                let Some(stored_snapshot) = snapshot_to(self.writer)? else { return Ok(None) };
                snapshot = stored_snapshot;
                if snapshot.node.get_content_id().is_none() {
                    return Ok(Some(StagedContent::Unsavable));
                } else if !is_stored(snapshot.node) {
                    record_concurrent_write(TreeEdit::Set(snapshot.node));
                }
            }
            return Ok(Some(snapshot.stable_stat.map_or(StagedContent::Unstable, StagedContent::Saved)));
        }
        let (subdirectory, names) = match directory
            .open_subdirectory(name)
            .and_then(|subdirectory| subdirectory.list_names(usize::MAX).map(|names| (subdirectory, names)))
        {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Ok(Some(StagedContent::Unsavable));
            }
            opened => opened.with_io_context("read", bytes_to_path(path))?,
        };
        if !self.skip_verification && !stored.iter_nodes().any(|node| node.get_tree_id().is_some()) {
            record_concurrent_write(TreeEdit::Directory(stat.mode));
        }
        let [before, after] = [stored.before, stored.after]
            .map(|node| ignore_corruption(self.objects.read_tree_or_empty(node)));
        let (before, after) = (before?.unwrap_or_default(), after?.unwrap_or_default());
        let children = parallel::map_items(self.use_parallel, &names, |name| {
            self.inspect_entry(
                &subdirectory,
                name,
                &repo_path::join_path(path, name),
                StoredVersions { before: before.get_entry(name), after: after.get_entry(name) },
            )
        })?;
        Ok(Some(StagedContent::Directory(
            names.into_iter().zip(children).filter_map(|(name, content)| Some((name, content?))).collect(),
        )))
    }
}

impl RestoreTransaction<'_> {
    /// Opens the directory `path`. Returns `None` if it no longer exists, and so has no staging entries.
    pub(super) fn open_parent_if_present(&self, path: &[u8]) -> Result<Option<Directory>> {
        match ignore_not_found(self.root.open_relative(path)) {
            Err(error) if error.kind() == ErrorKind::NotADirectory => Ok(None),
            opened => opened.with_io_context("open", bytes_to_path(path)),
        }
    }

    /// Reads every staging entry, and writes content that the store lacks to `writer`.
    pub(super) fn inspect_staging_entries(
        &self,
        writer: &dyn ObjectWriter,
    ) -> Result<(Vec<StagingEntry>, ConcurrentWrites)> {
        let RestoreTransaction { journal, objects, .. } = self;
        let inspector = StagingInspector {
            objects,
            writer,
            skip_verification: !journal.is_swapping,
            is_recovering: self.is_recovering,
            use_parallel: self.use_parallel,
            concurrent_writes: Mutex::default(),
        };
        let operations: Vec<_> = journal.operations.iter().enumerate().collect();
        let staging_entries = parallel::map_items(self.use_parallel, &operations, |&(index, operation)| {
            let Some(directory) = self.open_parent_if_present(repo_path::split_parent(&operation.path).0)?
            else {
                return Ok(Vec::new());
            };
            let [before, after] = [self.safety_tree, self.target_tree]
                .map(|tree| ignore_corruption(objects.lookup_path(tree, &operation.path)));
            let stored = StoredVersions { before: before?.flatten(), after: after?.flatten() };
            let mut staging_entries = Vec::new();
            for name in [journal.get_staging_name(index), journal.get_backup_name(index)] {
                let content = inspector.inspect_entry(&directory, &name, &operation.path, stored)?;
                staging_entries.extend(content.map(|content| StagingEntry {
                    operation_index: index,
                    name,
                    content,
                }));
            }
            Ok(staging_entries)
        })?;
        let mut concurrent_writes = inspector.concurrent_writes.into_inner();
        concurrent_writes.sort_by(|left, right| left.0.cmp(&right.0));
        Ok((staging_entries.into_iter().flatten().collect(), concurrent_writes))
    }

    /// Removes the result of `inspect_staging_entries`. Returns a warning for each entry that is kept.
    pub(super) fn remove_staging_entries(&self, staging_entries: &[StagingEntry]) -> Result<Vec<Warning>> {
        let warnings = Mutex::default();
        parallel::for_each_blocking_io(
            staging_entries,
            |StagingEntry { operation_index, name, content }| {
                let path = &self.journal.operations[*operation_index].path;
                let (parent, file_name) = repo_path::split_parent(path);
                let Some(directory) = self.open_parent_if_present(parent)? else { return Ok(()) };
                if self.remove_entry(&directory, name, path, content, &warnings)? == RemovalOutcome::Retained
                {
                    let suffix = &name[repo_path::STAGING_PREFIX.len()..];
                    let kept_name = [truncate_name(file_name), b".rewind-kept-", suffix].concat();
                    directory
                        .rename_entry(name, &directory, &kept_name)
                        .with_io_context("rename", bytes_to_path(path))?;
                    let kept_path = repo_path::to_display_string(&repo_path::join_path(parent, &kept_name));
                    add_warning(
                        &warnings,
                        ApplyWarning::OldEntryKept { path: repo_path::to_display_string(path), kept_path },
                    );
                }
                Ok(())
            },
        )?;
        Ok(warnings.into_inner())
    }

    fn remove_entry(
        &self,
        directory: &Directory,
        name: &[u8],
        path: &[u8],
        content: &StagedContent,
        warnings: &Mutex<Vec<Warning>>,
    ) -> Result<RemovalOutcome> {
        let to_outcome = |result: io::Result<()>| match ignore_not_found(result) {
            Ok(_) => Ok(RemovalOutcome::Removed),
            Err(error) => match error.kind() {
                ErrorKind::PermissionDenied | ErrorKind::DirectoryNotEmpty | ErrorKind::ResourceBusy => {
                    Ok(RemovalOutcome::Retained)
                }
                _ => Err(Error::from_io("remove the old", bytes_to_path(path), error)),
            },
        };
        match content {
            StagedContent::Unsavable => Ok(RemovalOutcome::Retained),
            StagedContent::Directory(children) => {
                let subdirectory =
                    directory.open_subdirectory(name).with_io_context("open", bytes_to_path(path))?;
                if subdirectory.stat_self().is_ok_and(|stat| stat.mode & OWNER_ALL != OWNER_ALL) {
                    let _ = subdirectory.set_mode(OWNER_ALL);
                }
                parallel::for_each_blocking_io(children, |(name, content)| {
                    self.remove_entry(
                        &subdirectory,
                        name,
                        &repo_path::join_path(path, name),
                        content,
                        warnings,
                    )
                    .map(drop)
                })?;
                to_outcome(directory.remove_subdirectory(name))
            }
            StagedContent::Saved(saved_stat) => {
                let is_open_for_writing = self.journal.is_swapping
                    && saved_stat.kind == FileType::File
                    && directory.open_file(name).is_ok_and(|file| has_writer(&file));
                // Not ctime: unlinking one hard link changes the others'.
                let has_changed = |current_stat: FileStat| {
                    (current_stat.inode, current_stat.size, current_stat.mtime_ns)
                        != (saved_stat.inode, saved_stat.size, saved_stat.mtime_ns)
                };
                if is_open_for_writing
                    || ignore_not_found(directory.stat_entry(name))
                        .with_io_context("read", bytes_to_path(path))?
                        .is_some_and(has_changed)
                {
                    Ok(self.quarantine_file(directory, name, path, warnings))
                } else {
                    to_outcome(directory.remove_file(name))
                }
            }
            StagedContent::Unstable => Ok(self.quarantine_file(directory, name, path, warnings)),
        }
    }

    /// Moves a file that a process is still writing to the store's quarantine, which preserves its future
    /// writes.
    fn quarantine_file(
        &self,
        directory: &Directory,
        name: &[u8],
        path: &[u8],
        warnings: &Mutex<Vec<Warning>>,
    ) -> RemovalOutcome {
        let quarantine_directory = self.store.get_file_path(QUARANTINE_DIRECTORY).join(format!(
            "{}-{}",
            self.start_time_ms,
            self.journal.id.to_short_hex()
        ));
        let (parent, file_name) = repo_path::split_parent(path);
        let destination_path = quarantine_directory.join(bytes_to_path(parent));
        let is_moved = create_private_directory(&destination_path).is_ok()
            && Directory::open(&destination_path)
                .and_then(|destination| directory.rename_entry(name, &destination, file_name))
                .is_ok();
        if is_moved {
            let kept_path = quarantine_directory.join(bytes_to_path(path)).display().to_string();
            add_warning(
                warnings,
                ApplyWarning::OpenFileMoved { path: repo_path::to_display_string(path), kept_path },
            );
        }
        if is_moved { RemovalOutcome::Removed } else { RemovalOutcome::Retained }
    }
}

fn add_warning(warnings: &Mutex<Vec<Warning>>, warning: ApplyWarning) {
    warnings.lock().push(warning.into());
}

/// Truncates `name` so that a suffix fits, at a character boundary because APFS rejects invalid UTF-8.
fn truncate_name(name: &[u8]) -> &[u8] {
    const MAX_BYTES: usize = 200;
    &name
        [..str::from_utf8(name).map_or(name.len().min(MAX_BYTES), |text| text.floor_char_boundary(MAX_BYTES))]
}

#[cfg(test)]
mod tests {
    #[test]
    fn truncate_name_keeps_utf8_valid() {
        let name = "語".repeat(80);
        assert_eq!(crate::apply::cleanup::truncate_name(name.as_bytes()), "語".repeat(66).as_bytes());
        assert_eq!(crate::apply::cleanup::truncate_name(&[0xff; 250]).len(), 200);
    }
}
