//! Writes a checkpoint to a directory outside the restore protocol: nothing is replaced, so there is no journal.

use std::path::Path;
use std::sync::atomic::Ordering;

use super::stage::Stager;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::model::{Node, Oid, repo_path};
use crate::platform::{Directory, create_temp_directory, path_to_bytes, rename_path};
use crate::store::ObjectDatabase;

/// Atomically creates `output_directory` with the contents of `tree`. Returns the file count.
pub fn export_tree(
    objects: &ObjectDatabase,
    tree: Oid,
    output_directory: &Path,
    operation: &OperationContext,
) -> Result<u64> {
    let is_empty = ignore_not_found(std::fs::read_dir(output_directory))
        .map(|entries| entries.is_none_or(|mut entries| entries.next().is_none()));
    let Some(parent) = output_directory.parent().filter(|_| is_empty.unwrap_or(false)) else {
        let message = format!("{} already exists and isn't an empty directory.", output_directory.display());
        return Err(Error::new(ErrorCode::Usage, message, Hint::NameNewDirectory));
    };
    std::fs::create_dir_all(parent).with_io_context("create", parent)?;
    let temp_directory = create_temp_directory(parent)?;
    let (stager, directory) = (
        Stager::new(objects, operation, None),
        Directory::open(temp_directory.path()).with_io_context("open", parent)?,
    );
    let root_tree = objects.read_tree(tree)?;
    let stage_entry = |(name, node): &(bstr::BString, Node)| {
        stager.stage_node(
            &directory,
            name,
            &repo_path::join_path(path_to_bytes(output_directory), name),
            *node,
            None,
        )
    };
    parallel::map_items(true, &root_tree.entries, stage_entry)?;
    // Preserve the mode of an existing `output_directory`, which may be private on purpose.
    let mode = Directory::open(output_directory)
        .and_then(|existing| existing.stat_self())
        .map_or(root_tree.mode, |stat| stat.mode);
    let file_count = stager.file_count.load(Ordering::Relaxed);
    // It has files open, which prevents the rename on Windows.
    drop(stager);
    rename_path(temp_directory.path(), output_directory).with_io_context("create", output_directory)?;
    drop(temp_directory.keep());
    directory.set_mode(mode).with_io_context("write", output_directory)?;
    Ok(file_count)
}
