//! Computes the changes that `--git`, and its undo or redo, make to an existing repository.

use std::path::Path;

use bstr::BString;

use super::{GitPlanner, Location};
use crate::api::GitChangeKind;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::unrestored::UnrestoredCause;
use crate::git::repository::refs::{RefDatabase, STASH_REF};
use crate::model::{Node, repo_path};
use crate::plan::git::ref_changes::{RefComparison, ReversedRefs};
use crate::plan::git::source::{GitSource, WorkTree, is_absent, is_entry_equal};
use crate::plan::git::types::{GitOperation, RefUpdate};
use crate::platform::bytes_to_path;

const INDEX: &str = "index";
/// The state of an unfinished merge, rebase, cherry-pick or revert. It must stay consistent with `INDEX`.
const OPERATION_ENTRIES: [&str; 10] = [
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "MERGE_AUTOSTASH",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];

impl GitPlanner<'_> {
    /// Sets what a `restore --git` from `before` to `after` changed to its value in `state`.
    pub fn reverse_work_tree(
        &mut self,
        state: &GitSource,
        [before, after]: [&GitSource; 2],
        work_tree: &WorkTree,
    ) -> Result<()> {
        let head = repo_path::join_path(&work_tree.git_directory, b"HEAD");
        let has_head =
            |source: &GitSource| self.objects.lookup_path(source.files, &head).map(|node| node.is_some());
        if work_tree.is_linked() && work_tree.dot_git != ".git"
            || is_absent(&state.resolve_path(&head))
            || !has_head(before)?
            || !has_head(state)?
        {
            return Ok(());
        }
        self.plan_update((state, work_tree), Some([before, after]))
    }

    pub(super) fn plan_update(
        &mut self,
        location: Location,
        reversed: Option<[&GitSource; 2]>,
    ) -> Result<()> {
        use GitChangeKind::*;
        let (source, work_tree) = location;
        let [git_directory, path] =
            [&work_tree.git_directory, &work_tree.common_directory].map(|path| source.resolve_path(path));
        let database = RefDatabase::open(&path)?;
        let [current, target] = self.read_compared_states(&database, location)?;
        let reversed_refs = match reversed {
            Some([before, after]) => Some(ReversedRefs {
                before: self.read_stored_state((before, work_tree))?,
                after: self.read_stored_state((after, work_tree))?,
            }),
            None => None,
        };
        let comparison = RefComparison { database: &database, current: &current, target: &target };
        let is_head_selected = reversed_refs.as_ref().is_none_or(|refs| refs.before.head != refs.after.head);
        let refs = comparison
            .list_ref_updates(reversed_refs.as_ref(), &database.list_other_checkouts(&git_directory));
        let created_names: Vec<_> =
            refs.iter().map(|(name, _)| &**name).filter(|name| !current.refs.contains_key(*name)).collect();
        let update = RefUpdate {
            reflogs: self.read_reflogs(location, &created_names)?,
            refs,
            stash: comparison.compute_stash_update(reversed_refs.as_ref()),
            head: target.head.clone().filter(|_| is_head_selected && target.head != current.head),
            entries: match self.is_created(&git_directory) {
                true => Vec::new(),
                false => self.list_entry_updates(location, reversed)?,
            },
            git_directory,
        };
        if let Some(name) = reversed_refs.as_ref().and_then(|refs| comparison.find_used_ref(refs, &update)) {
            self.record_unrestored(work_tree, UnrestoredCause::GitRefChanged { ref_name: name.into() });
            return Ok(());
        }
        let mut changes = Vec::new();
        for (name, target) in &update.refs {
            let existing_kind = if target.is_some() { MoveRef } else { DeleteRef };
            changes.push((
                if current.refs.contains_key(name) { existing_kind } else { CreateRef },
                Some(&**name),
            ));
        }
        changes.extend(update.stash.as_ref().map(|_| (Stash, None)));
        changes.extend(update.head.as_ref().map(|head| (Head, head.get_symbolic_name())));
        let is_operation = |(name, _): &(BString, _)| OPERATION_ENTRIES.iter().any(|entry| name == entry);
        changes.extend(update.entries.iter().any(|(name, _)| name == INDEX).then_some((Index, None)));
        changes.extend(update.entries.iter().any(is_operation).then_some((MergeState, None)));
        let has_missing_objects =
            reversed.is_none() && (self.check_object_files(location)? || comparison.has_missing_objects());
        if has_missing_objects || !changes.is_empty() {
            self.add_objects(location, if has_missing_objects { &[(Objects, None)] } else { &[] })?;
        }
        if !changes.is_empty() {
            ensure_unlocked(&path, &update)?;
            self.add_step(location, path, GitOperation::Update(update.clone()), &changes);
        }
        Ok(())
    }

    /// Reports the object files that were overwritten in place. Returns whether any is missing.
    fn check_object_files(&mut self, (source, work_tree): Location) -> Result<bool> {
        let directory = source.resolve_path(&work_tree.common_directory);
        let (mut has_missing_file, mut file_count) = (false, 0);
        for file in self.list_own_object_files((source, work_tree))? {
            match directory.join(bytes_to_path(&file.path)).metadata().map(|metadata| metadata.len()) {
                Err(_) => has_missing_file = true,
                // Git may rewrite a file with other compression, but never empty or through the vault's link.
                Ok(size) => {
                    file_count += usize::from(size != file.size && (size == 0 || !file.is_available()))
                }
            }
        }
        if file_count > 0 {
            self.record_unrestored(work_tree, UnrestoredCause::GitObjectsOverwritten { file_count });
        }
        Ok(has_missing_file)
    }

    fn list_entry_updates(
        &self,
        (source, work_tree): Location,
        reversed: Option<[&GitSource; 2]>,
    ) -> Result<Vec<(BString, Option<Node>)>> {
        let read_directory = |source: &GitSource| {
            self.objects.read_tree_or_empty(self.objects.lookup_path(source.files, &work_tree.git_directory)?)
        };
        let (stored, directory) = (read_directory(source)?, source.resolve_path(&work_tree.git_directory));
        let mut entries = Vec::new();
        for name in OPERATION_ENTRIES.into_iter().chain([INDEX]) {
            let is_selected = match reversed {
                Some([before, after]) => {
                    read_directory(before)?.get_entry(name.as_bytes())
                        != read_directory(after)?.get_entry(name.as_bytes())
                }
                None => true,
            };
            let node = stored.get_entry(name.as_bytes());
            if !is_selected || is_entry_equal(self.objects, &directory.join(name), node)? {
                continue;
            }
            if name == INDEX {
                let is_missing_shared_index = |(name, _): &&(BString, Node)| {
                    name.starts_with(b"sharedindex.") && is_absent(&directory.join(bytes_to_path(name)))
                };
                let shared_indexes = stored.entries.iter().filter(is_missing_shared_index);
                entries.extend(shared_indexes.map(|(name, node)| (name.clone(), Some(*node))));
            }
            entries.push((name.into(), node));
        }
        Ok(entries)
    }
}

/// Fails before any file is changed if Git holds a lock that `update` needs.
fn ensure_unlocked(common_directory: &Path, update: &RefUpdate) -> Result<()> {
    let ref_names =
        update.refs.iter().map(|(name, _)| &**name).chain(update.stash.as_ref().map(|_| STASH_REF));
    let shared_paths =
        ref_names.chain(["packed-refs", "reftable/tables.list"]).map(|name| (common_directory, name));
    let own_paths = [INDEX, "HEAD"].map(|name| (&*update.git_directory, name));
    let mut lock_paths =
        shared_paths.chain(own_paths).map(|(directory, name)| directory.join(format!("{name}.lock")));
    let Some(lock_path) = lock_paths.find(|path| !is_absent(path)) else { return Ok(()) };
    let message = format!(
        "Git has locked the repository with {}. Wait for Git to finish, or delete that file if no Git process \
         is running.",
        lock_path.display()
    );
    Err(Error::new(ErrorCode::Git, message, Hint::NothingChanged))
}
