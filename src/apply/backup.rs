//! Ensures that the store contains everything that a restore will replace or delete.

use bstr::BString;

use super::stage::PARALLEL_PATH_THRESHOLD;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::diff::tree_diff::EntryState;
use crate::model::{Node, Oid, repo_path};
use crate::plan::ChangeSet;
use crate::platform::{Directory, bytes_to_path};
use crate::store::{ObjectDatabase, PackWriter, TreeEdit};
use crate::worktree::read_file::snapshot_file;

/// Returns the safety checkpoint's tree: `current_tree` plus `change_set.uncovered`. Each displaced blob is
/// verified in the store, and stored again if it is missing or corrupt.
pub fn back_up_displaced_files(
    root: &Directory,
    objects: &ObjectDatabase,
    current_tree: Oid,
    change_set: &ChangeSet,
    pack: &PackWriter,
    operation: &OperationContext,
) -> Result<Oid> {
    let displaced = change_set
        .changes
        .iter()
        .filter_map(|change| Some((&change.path, change.before.and_then(EntryState::get_content_id)?)));
    let uncovered = change_set
        .uncovered
        .iter()
        .filter_map(|(path, node)| Some((path, node.and_then(Node::get_content_id)?)));
    let mut files: Vec<_> = displaced.chain(uncovered).collect();
    files.sort_unstable();
    files.dedup();
    let new_backups = parallel::map_items(files.len() > PARALLEL_PATH_THRESHOLD, &files, |&(path, id)| {
        operation.check_cancelled()?;
        if objects.is_content_packed(id)? && objects.is_content_intact(id)? {
            Ok(None)
        } else {
            back_up_path(root, path, pack).map(|node| Some((path, node)))
        }
    })?;
    let edits = change_set
        .uncovered
        .iter()
        .map(|(path, node)| (path, *node))
        .chain(new_backups.into_iter().flatten());
    objects.edit_tree(
        current_tree,
        edits.map(|(path, node)| (path, node.map_or(TreeEdit::Remove, TreeEdit::Set))),
    )
}

fn back_up_path(root: &Directory, path: &BString, pack: &PackWriter) -> Result<Option<Node>> {
    let (parent, name) = repo_path::split_parent(path);
    let directory = root.open_relative(parent).with_io_context("open", bytes_to_path(parent))?;
    let Some(stat) =
        ignore_not_found(directory.stat_entry(name)).with_io_context("read", bytes_to_path(path))?
    else {
        return Ok(None);
    };
    match snapshot_file((&directory, path), stat, u64::MAX, None, pack)?.map(|snapshot| snapshot.node) {
        Some(Node::Skipped(_)) => {
            let message = format!(
                "{} must be replaced but can't be backed up; no file was changed.",
                repo_path::to_display_string(path)
            );
            Err(Error::new(ErrorCode::Io, message, Hint::MakeReadable))
        }
        node => Ok(node),
    }
}
