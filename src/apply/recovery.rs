//! Cleans up after a restore whose process was killed.

use super::RestoreTransaction;
use super::journal::{Journal, OWNER_ALL};
use super::stage::PARALLEL_PATH_THRESHOLD;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::warning::Warning;
use crate::history::undo_stack::RestoreState;
use crate::history::{History, RecordIndex};
use crate::model::Tree;
use crate::platform::Directory;
use crate::store::StoreTransaction;

/// The result of `recover_interrupted_restore`.
#[derive(Default)]
pub struct Recovery {
    pub was_interrupted: bool,
    pub warnings: Vec<Warning>,
}

/// Removes the journal's staging entries and temporary directory modes. Completed renames remain: the user
/// finishes the restore with `redo` or rolls it back with `undo`.
pub fn recover_interrupted_restore(transaction: &mut StoreTransaction) -> Result<Recovery> {
    let store = transaction.store.clone();
    let Some(journal) = Journal::read_from_store(&store)? else { return Ok(Recovery::default()) };
    super::external::remove_staging_paths(&store)?;
    super::git::remove_temporary_paths(&store)?;
    let Some(root) = ignore_not_found(Directory::open(&store.root)).with_io_context("open", &store.root)?
    else {
        return Ok(Recovery::default());
    };
    let (objects, history) = (store.open_objects(), History::new(store.read_log()?.records, Vec::new()));
    let restore =
        history.restores.entries.iter().find(|restore| history.records[restore.start].id == journal.id);
    let empty_tree = Tree::default().write_to(&objects)?;
    let get_tree = |index: Option<RecordIndex>| {
        index.and_then(|index| history.records[index].tree).unwrap_or(empty_tree)
    };
    let safety_tree = get_tree(restore.map(|restore| restore.before));
    let target_tree = get_tree(restore.and_then(|restore| restore.target));
    let state = restore.map_or(RestoreState::Open, |restore| restore.state);
    let keeps_target_modes = journal.is_swapping && state != RestoreState::Failed;
    let mut restore_transaction = RestoreTransaction {
        store,
        objects: &objects,
        root,
        use_parallel: journal.operations.len() > PARALLEL_PATH_THRESHOLD,
        is_recovering: true,
        start_time_ms: crate::platform::get_time_ms(),
        journal,
        safety_tree,
        target_tree,
    };
    let mut recovery = Recovery { was_interrupted: state == RestoreState::Open, warnings: Vec::new() };
    restore_transaction.restore_missing_entries()?;
    let staging_entries = restore_transaction.save_concurrent_writes(transaction, &mut recovery.warnings)?;
    recovery.warnings.extend(restore_transaction.remove_staging_files(
        &staging_entries,
        |modes, current_mode| match current_mode {
            // The restore didn't set this mode, so the user did.
            current_mode
                if current_mode != modes.get_temporary_mode() && current_mode != modes.target | OWNER_ALL =>
            {
                current_mode
            }
            _ if keeps_target_modes => modes.target,
            _ => modes.original,
        },
    )?);
    Ok(recovery)
}
