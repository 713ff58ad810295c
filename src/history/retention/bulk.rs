//! Decides which versions of bulk files garbage collection retains.

use foldhash::HashSet;

use super::bulk_changes::{get_bulk_tree, list_changed_files};
use super::originals::Provenance;
use super::{DAY_MS, RetentionAction, RetentionPolicy};
use crate::base::error::Result;
use crate::history::{History, RecordIndex};
use crate::model::{Node, Oid};
use crate::store::ObjectDatabase;
use crate::store::reachability::ReachableObjects;

/// A collection for `maxTotalBytes`. It evicts only bulk files, and removes no record.
#[derive(Clone, Copy)]
pub struct BulkReduction<'a> {
    /// The size that the store's objects should have afterwards.
    pub target_bytes: u64,
    /// Versions that the project still has. Unless they are originals, they are evicted from every checkpoint.
    /// With `Some`, the bulk index is discarded too.
    pub released_versions: Option<&'a HashSet<Oid>>,
}

#[derive(Default)]
pub struct BulkEvictions {
    pub versions: HashSet<Oid>,
    /// Whether a checkpoint under a day old loses one of them.
    pub has_recent_version: bool,
}

impl History {
    /// Adds the retained bulk data to `reachable`, which must have all other retained objects.
    ///
    /// Originals and the bulk trees of `pinned` and of the newest records are retained regardless of size. The
    /// rest of `maxBulkBytes` goes to the last versions of deleted files, then to replaced ones, newest first.
    pub(super) fn plan_bulk_evictions(
        &self,
        policy: &RetentionPolicy,
        provenance: &Provenance,
        (actions, pinned): (&[RetentionAction], &[RecordIndex]),
        reachable: &mut ReachableObjects,
    ) -> Result<BulkEvictions> {
        reachable.skips_bulk = false;
        let retained = (0..self.records.len()).rev().filter(|&index| actions[index] == RetentionAction::Keep);
        let trees: Vec<_> =
            retained.filter_map(|index| Some((index, get_bulk_tree(&self.records[index])?))).collect();
        let mut budget = match policy.bulk_reduction {
            Some(reduction) => reduction.target_bytes.saturating_sub(reachable.sum_stored_sizes(0)?),
            None if policy.exemptions.evicts_originals => 0,
            None => policy.config.max_bulk_bytes,
        };
        let originals = provenance.locate_originals(self, policy);
        let originals: HashSet<Oid> = originals.iter().map(|(original, _)| original.blob).collect();
        let released = policy.get_released_versions().into_iter().flatten();
        let mut evictions = BulkEvictions {
            versions: released.copied().filter(|id| !originals.contains(id)).collect(),
            has_recent_version: false,
        };
        let objects = reachable.objects;
        if !trees.is_empty() && objects.get_packs()?.iter().map(|pack| pack.get_size()).sum::<u64>() > budget
        {
            let start = reachable.order.len();
            let cursor = provenance.locate_bulk_cursor(self).unwrap_or(0);
            for &(index, tree) in &trees {
                if index >= cursor || pinned.binary_search(&index).is_ok() {
                    reachable.add_node(Node::Directory(tree))?;
                }
            }
            originals.iter().try_for_each(|&id| reachable.add_node(Node::File { id, mode: 0 }))?;
            budget = budget.saturating_sub(reachable.sum_stored_sizes(start)?);
            for (id, time) in self.rank_bulk_versions(objects, &trees)? {
                if evictions.versions.contains(&id) {
                    continue;
                }
                let start = reachable.order.len();
                reachable.add_node(Node::File { id, mode: 0 })?;
                match budget.checked_sub(reachable.sum_stored_sizes(start)?) {
                    Some(remaining) => budget = remaining,
                    None => {
                        reachable.truncate_objects(start);
                        evictions.versions.insert(id);
                        evictions.has_recent_version |= policy.now_ms - time < DAY_MS;
                    }
                }
            }
        }
        // An eviction rewrites the trees.
        if evictions.versions.is_empty() {
            trees.iter().try_for_each(|&(_, tree)| reachable.add_node(Node::Directory(tree)))?;
        }
        Ok(evictions)
    }

    /// The file versions in `trees`, which are sorted newest first, by descending priority. Each has the time of
    /// the newest checkpoint that contains it.
    fn rank_bulk_versions(
        &self,
        objects: &ObjectDatabase,
        trees: &[(RecordIndex, Oid)],
    ) -> Result<Vec<(Oid, i64)>> {
        let (mut last_versions, mut replaced_versions, mut newer_tree) = (Vec::new(), Vec::new(), None);
        for &(index, tree) in trees {
            for change in list_changed_files(objects, Some(tree), newer_tree.replace(tree))? {
                let versions =
                    if change.after.is_some() { &mut replaced_versions } else { &mut last_versions };
                versions.extend(change.before.map(|id| (id, self.records[index].time)));
            }
        }
        last_versions.append(&mut replaced_versions);
        Ok(last_versions)
    }
}
