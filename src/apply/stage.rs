//! Writes a stored file, symlink or directory tree under a new name.

use std::sync::atomic::{AtomicU64, Ordering};

use super::RestoreTransaction;
use crate::base::error::{Error, IoResultExt, Result};
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::base::progress::Phase;
use crate::model::{Node, repo_path};
use crate::platform::{Directory, FileOwner, SyncBatch, bytes_to_path, is_superuser, set_file_mode};
use crate::store::ObjectDatabase;

/// Below this many paths, starting threads costs more than it saves.
pub const PARALLEL_PATH_THRESHOLD: usize = 24;

pub struct Stager<'a> {
    objects: &'a ObjectDatabase,
    operation: &'a OperationContext,
    total_file_count: Option<u64>,
    pub sync_batch: SyncBatch,
    pub file_count: AtomicU64,
}

impl<'a> Stager<'a> {
    pub fn new(
        objects: &'a ObjectDatabase,
        operation: &'a OperationContext,
        total_file_count: Option<u64>,
    ) -> Self {
        Stager {
            objects,
            operation,
            total_file_count,
            sync_batch: SyncBatch::default(),
            file_count: AtomicU64::new(0),
        }
    }

    /// Creates `node` as `name` in `directory`. Each entry stays private until it is complete and its hash is
    /// verified. `path` is for error messages.
    pub fn stage_node(
        &self,
        directory: &Directory,
        name: &[u8],
        path: &[u8],
        node: Node,
        owner: Option<FileOwner>,
    ) -> Result<()> {
        self.operation.check_cancelled()?;
        let display_path = bytes_to_path(path);
        // Errors are ignored, because some file systems don't support ownership.
        let set_owner = || owner.map(|owner| directory.set_owner(name, owner));
        match node {
            Node::Skipped(_) => return Ok(()),
            Node::Link(id) => {
                directory
                    .create_symlink(name, &self.objects.read_symlink_target(id)?)
                    .with_io_context("create", display_path)?;
                set_owner();
            }
            Node::File { id, mode } => {
                let mut file = directory.create_file(name).with_io_context("create", display_path)?;
                self.objects.copy_content(id, &mut file, display_path)?;
                set_owner();
                set_file_mode(&file, mode)
                    .and_then(|()| self.sync_batch.add_file(file))
                    .with_io_context("write", display_path)?;
            }
            Node::Directory(id) => {
                let (tree, subdirectory) = (
                    self.objects.read_tree(id)?,
                    directory.create_subdirectory(name).with_io_context("create", display_path)?,
                );
                let use_parallel = self
                    .total_file_count
                    .is_none_or(|total_file_count| total_file_count > PARALLEL_PATH_THRESHOLD as u64);
                parallel::map_items(use_parallel, &tree.entries, |(name, node)| {
                    self.stage_node(&subdirectory, name, &repo_path::join_path(path, name), *node, owner)
                })?;
                set_owner();
                return subdirectory
                    .set_mode(tree.mode)
                    .and_then(|()| self.sync_batch.add_file(subdirectory.into_file()))
                    .with_io_context("write", display_path);
            }
        }
        self.operation.report_progress(
            Phase::Stage,
            self.file_count.fetch_add(1, Ordering::Relaxed) + 1,
            self.total_file_count,
        );
        Ok(())
    }
}

impl RestoreTransaction<'_> {
    /// Writes and syncs each new entry under its staging name.
    pub(super) fn stage_entries(&self, file_count: u64, operation: &OperationContext) -> Result<()> {
        let stager = Stager::new(self.objects, operation, Some(file_count));
        let renames: Vec<_> =
            self.journal.operations.iter().enumerate().filter(|(_, rename)| rename.has_new).collect();
        parallel::map_items(self.use_parallel, &renames, |&(index, rename)| {
            let (parent, name) = repo_path::split_parent(&rename.path);
            let directory = self.root.open_relative(parent).with_io_context("open", bytes_to_path(parent))?;
            let node = self.objects.lookup_path(self.target_tree, &rename.path)?.ok_or_else(|| {
                Error::from_internal_failure("a journal operation's path is missing from the target tree")
            })?;
            // When run as root, preserve the owner of the replaced entry or of its parent.
            let owner = is_superuser()
                .then(|| directory.stat_entry(name).or_else(|_| directory.stat_self()).ok())
                .flatten();
            let owner = owner.map(|stat| stat.owner).filter(|owner| *owner != FileOwner::SUPERUSER);
            stager.stage_node(&directory, &self.journal.get_staging_name(index), &rename.path, node, owner)
        })?;
        stager.sync_batch.sync_all().with_io_context("sync", &self.store.root)
    }
}
