//! Verifies a store's files and every object that its history references.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

use crate::api::{Checkpoint, IntegrityReport};
use crate::apply::journal::Journal;
use crate::base::error::{ErrorCode, Result};
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::base::progress::Phase;
use crate::base::skip_reason::SkipReason;
use crate::external::maintenance::check_captures;
use crate::git_data::check_vault;
use crate::history::History;
use crate::model::record::Record;
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid, SkippedEntry, Tree};
use crate::store::objects::pack_set;
use crate::store::{ObjectDatabase, Store, ignore_corruption};

const PARALLEL_BLOB_THRESHOLD: usize = 4;

/// `healthy` means that a repair has nothing to do. `affected` also lists the checkpoints that lost content in
/// an earlier repair, but not those that lost it to retention, which isn't damage.
pub fn check_store(store: &Store, operation: &OperationContext) -> Result<IntegrityReport> {
    let mut problems = check_control_files(store)?;
    let objects = store.open_pinned_objects()?;
    let history = History::read_from_store(store)?;
    problems.extend(store.check_history()?.into_iter().map(Into::into));
    problems.extend(check_packs(store, operation)?);
    problems.extend(check_captures(store, None)?);

    let mut checker = IntegrityChecker::new(&objects, operation);
    let mut affected_ids = HashSet::default();
    for record in &history.records {
        if !checker.check_record(record)? || record.has_damage_loss() {
            affected_ids.insert(record.id);
        }
    }
    // A loss that a repair has recorded is no longer a problem.
    let mut unmarked_records = history.records.clone();
    unmarked_records.retain(|record| !record.has_damage_loss());
    let vault_problems = check_vault(store, &objects, &unmarked_records)?;
    if !vault_problems.is_empty() {
        affected_ids.extend(find_incomplete_git_data(store, &objects, &unmarked_records)?);
    }
    problems.extend(vault_problems.iter().map(|problem| {
        format!("Git object files of {} that are missing: {}.", problem.directory, problem.missing_file_count)
    }));
    let lost_count = checker.iter_results().filter(|is_intact| !is_intact).count();
    if lost_count > 0 {
        problems.push(format!("Objects that are missing or corrupt: {lost_count}."));
    }
    Ok(IntegrityReport {
        store: store.path.to_string_lossy().into_owned(),
        healthy: problems.is_empty(),
        objects: checker.iter_results().count() as u32,
        problems,
        affected: list_affected_checkpoints(&history, &affected_ids),
        repairs: Vec::new(),
    })
}

/// The ids of the `records` that need an object file that the vault lacks.
pub(super) fn find_incomplete_git_data(
    store: &Store,
    objects: &ObjectDatabase,
    records: &[Record],
) -> Result<HashSet<Oid>> {
    let (mut is_complete_by_trees, mut ids) = (HashMap::default(), HashSet::default());
    for record in records {
        let Some(snapshot) = record.get_snapshot() else { continue };
        let git_trees = snapshot.iter_trees().filter(|(source, _)| matches!(source, SourceId::GitData(_)));
        let is_complete = match is_complete_by_trees.entry(Vec::from_iter(git_trees.map(|(_, tree)| tree))) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                *entry.insert(check_vault(store, objects, std::slice::from_ref(record))?.is_empty())
            }
        };
        ids.extend((!is_complete).then_some(record.id));
    }
    Ok(ids)
}

/// `check_store`, repeated under the maintenance lock if it finds damage, because concurrent retention may have
/// removed objects during the first check.
pub fn check_and_confirm_damage(store: &Store, operation: &OperationContext) -> Result<IntegrityReport> {
    let report = check_store(store, operation)?;
    if report.healthy {
        return Ok(report);
    }
    let lock_result = store.lock_for_maintenance(operation);
    operation.check_cancelled()?;
    // No retention runs in a store that can't be locked (read-only, or without `rewind.json`).
    if lock_result.is_ok() { check_store(store, operation) } else { Ok(report) }
}

fn check_control_files(store: &Store) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    let store_exists = match store.read_metadata() {
        Err(error) if error.code == ErrorCode::Damaged => {
            problems.push(error.message);
            true
        }
        metadata => metadata?.is_some(),
    };
    if store_exists && !store.has_valid_git_files() {
        problems.push("The store's HEAD, config or refs directory is missing or damaged.".into());
    }
    if let Err(error) = Journal::read_from_store(store) {
        problems.push(error.message);
    }
    Ok(problems)
}

fn check_packs(store: &Store, operation: &OperationContext) -> Result<Vec<String>> {
    let problems = parallel::map_items(true, &pack_set::list_packs(store)?.packs, |pack| {
        operation.check_cancelled()?;
        // A pack that no longer exists was removed by a concurrent compaction.
        let is_damaged = !pack_set::is_pack_intact(&pack.path)? && pack.path.exists();
        Ok(is_damaged.then(|| format!("{} is damaged.", pack.path.file_name().unwrap_or_default().display())))
    })?;
    Ok(problems.into_iter().flatten().collect())
}

/// Newest first. A record that starts both a turn and its first step is listed once, as the turn.
fn list_affected_checkpoints(history: &History, affected_ids: &HashSet<Oid>) -> Vec<Checkpoint> {
    let mut checkpoints = history.list_refs(true);
    checkpoints.retain(|checkpoint| affected_ids.contains(&history.records[checkpoint.index].id));
    checkpoints.dedup_by_key(|checkpoint| checkpoint.index);
    checkpoints.into_iter().rev().map(|checkpoint| history.build_checkpoint(checkpoint)).collect()
}

/// Verifies each object once, and computes the repaired form of each tree.
pub(super) struct IntegrityChecker<'a> {
    objects: &'a ObjectDatabase,
    operation: &'a OperationContext,
    /// The results of `check_tree`.
    repaired_trees: HashMap<Oid, Option<Oid>>,
    is_blob_intact: HashMap<Oid, bool>,
    is_commit_intact: HashMap<Oid, bool>,
}

impl<'a> IntegrityChecker<'a> {
    pub fn new(objects: &'a ObjectDatabase, operation: &'a OperationContext) -> Self {
        IntegrityChecker {
            objects,
            operation,
            repaired_trees: HashMap::default(),
            is_blob_intact: HashMap::default(),
            is_commit_intact: HashMap::default(),
        }
    }

    /// For each object checked so far, whether it is intact.
    fn iter_results(&self) -> impl Iterator<Item = bool> {
        let trees = self.repaired_trees.values().map(Option::is_some);
        self.is_blob_intact.values().chain(self.is_commit_intact.values()).copied().chain(trees)
    }

    /// Checks the commits and trees of `record`. Returns whether all its content is readable.
    fn check_record(&mut self, record: &Record) -> Result<bool> {
        let Some(snapshot) = record.get_snapshot() else { return Ok(true) };
        let mut is_readable = true;
        for (_, tree) in snapshot.iter_trees() {
            is_readable &= self.check_tree(tree)? == Some(tree);
        }
        for id in snapshot.extra_trees.iter_commits().map(|commit| commit.id).chain(record.get_commit_id()) {
            if let Entry::Vacant(entry) = self.is_commit_intact.entry(id) {
                entry.insert(self.objects.is_object_intact(id)?);
            }
        }
        Ok(is_readable)
    }

    /// The tree `id` with its unreadable entries marked as lost: `Some(id)` if it has none, and `None` if the
    /// tree itself is unreadable. New trees go to the overlay of `objects`.
    pub fn check_tree(&mut self, id: Oid) -> Result<Option<Oid>> {
        if let Some(&repaired_tree) = self.repaired_trees.get(&id) {
            return Ok(repaired_tree);
        }
        self.operation.check_cancelled()?;
        self.operation.report_progress(Phase::Check, self.is_blob_intact.len() as u64, None);
        let tree = ignore_corruption(self.objects.read_tree_uncached(id))?;
        let repaired_tree = tree.map(|tree| self.mark_lost_entries(id, tree)).transpose()?;
        self.repaired_trees.insert(id, repaired_tree);
        Ok(repaired_tree)
    }

    fn mark_lost_entries(&mut self, id: Oid, mut tree: Tree) -> Result<Oid> {
        let unchecked_blobs: Vec<_> = tree
            .entries
            .iter()
            .filter_map(|(_, node)| node.get_content_id())
            .filter(|blob| !self.is_blob_intact.contains_key(blob))
            .collect();
        let objects = self.objects;
        let use_parallel = unchecked_blobs.len() > PARALLEL_BLOB_THRESHOLD;
        let results =
            parallel::map_items(use_parallel, &unchecked_blobs, |&blob| objects.is_content_intact(blob))?;
        self.is_blob_intact.extend(unchecked_blobs.into_iter().zip(results));
        let mut has_changed = false;
        for (_, node) in &mut tree.entries {
            let repaired_node = match (*node, node.get_content_id()) {
                (Node::Directory(subtree), _) => self
                    .check_tree(subtree)?
                    .map_or(Node::Skipped(SkippedEntry::new(SkipReason::Lost, true)), Node::Directory),
                (_, Some(blob)) if !self.is_blob_intact[&blob] => {
                    Node::Skipped(SkippedEntry::from_lost_blob(blob))
                }
                _ => continue,
            };
            has_changed |= repaired_node != *node;
            *node = repaired_node;
        }
        if has_changed { tree.write_to(self.objects) } else { Ok(id) }
    }
}
