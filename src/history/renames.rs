//! Follows paths through the renames in a change log.

use bstr::BString;
use foldhash::{HashMap, HashSet};

use super::change_log::{ChangeLog, ChangeOwner, LogEntry};
use crate::api::ChangeKind;
use crate::diff::file_renames::find_rename_sources;
use crate::diff::tree_diff::{EntryState, PathChange};
use crate::model::{Oid, repo_path};
use crate::store::ObjectDatabase;

/// Maps the index of each addition in `changes` that is a rename to the index of its deletion.
pub fn pair_renames(objects: &ObjectDatabase, changes: &[PathChange]) -> HashMap<usize, usize> {
    let has_kind = |kind| changes.iter().any(|change| change.get_kind() == kind);
    if !has_kind(ChangeKind::Add) || !has_kind(ChangeKind::Delete) {
        return HashMap::default();
    }
    let changes: Vec<_> = changes.iter().map(PathChange::to_change).collect();
    find_rename_sources(&changes, |entry, max_bytes| {
        objects.try_read_content(Oid::parse(entry.id.as_ref()?)?, max_bytes).ok()?
    })
}

/// A rename is searched for in its batch and then in its turn, which may have made it in two steps.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum RenameScope {
    Batch(usize),
    Owner(ChangeOwner),
}

pub struct RenameFinder<'a> {
    objects: &'a ObjectDatabase,
    log: &'a ChangeLog,
    /// Maps the old path of each rename to the new one, and the new one to the old one.
    counterparts_by_scope: HashMap<RenameScope, HashMap<BString, BString>>,
}

impl<'a> RenameFinder<'a> {
    pub fn new(objects: &'a ObjectDatabase, log: &'a ChangeLog) -> Self {
        RenameFinder { objects, log, counterparts_by_scope: HashMap::default() }
    }

    /// If `entry` is part of a rename: the old path for its addition, and the new path for its deletion.
    pub fn find_counterpart(&mut self, entry: &LogEntry) -> Option<BString> {
        let (objects, log, change) = (self.objects, self.log, &entry.change);
        change.before.xor(change.after).and_then(EntryState::get_content_id)?;
        [RenameScope::Batch(entry.batch_index), RenameScope::Owner(entry.owners[0])].into_iter().find_map(
            |scope| {
                let counterparts = self.counterparts_by_scope.entry(scope).or_insert_with(|| {
                    let changes = match scope {
                        RenameScope::Batch(index) => {
                            log.compute_net_changes(log.batches[index].entry_range.clone())
                        }
                        RenameScope::Owner(owner) => {
                            log.compute_net_changes(log.get_owned_indexes(owner).iter().copied())
                        }
                    };
                    let pairs = pair_renames(objects, &changes).into_iter();
                    pairs
                        .flat_map(|(addition, deletion)| [(addition, deletion), (deletion, addition)])
                        .map(|(key, value)| (changes[key].path.clone(), changes[value].path.clone()))
                        .collect()
                });
                counterparts.get(&change.path).cloned()
            },
        )
    }

    /// For each entry, whether it is within `paths` or is an earlier or later name of a file that is.
    pub fn select_entries(&mut self, paths: &[BString]) -> Vec<bool> {
        let entries = &self.log.entries;
        let mut selection: Vec<_> =
            entries.iter().map(|entry| repo_path::matches_path_filter(&entry.change.path, paths)).collect();
        if !paths.is_empty() {
            self.follow_renames(paths, (0..entries.len()).rev(), ChangeKind::Add, &mut selection);
            self.follow_renames(paths, 0..entries.len(), ChangeKind::Delete, &mut selection);
        }
        selection
    }

    /// A name is followed until its change of `final_kind`, which is the last in the order of `indexes`.
    fn follow_renames(
        &mut self,
        paths: &[BString],
        indexes: impl Iterator<Item = usize>,
        final_kind: ChangeKind,
        selection: &mut [bool],
    ) {
        let (log, mut other_names) = (self.log, HashSet::default());
        for index in indexes {
            let entry = &log.entries[index];
            let path = &entry.change.path;
            if other_names.contains(path) || repo_path::matches_path_filter(path, paths) {
                selection[index] = true;
                if entry.change.get_kind() == final_kind {
                    other_names.remove(path);
                    other_names.extend(self.find_counterpart(entry));
                }
            }
        }
    }
}
