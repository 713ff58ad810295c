//! Decides which records and objects garbage collection retains.

pub mod bulk;
pub mod bulk_changes;
pub mod git_losses;
pub mod originals;
#[cfg(test)]
mod tests;

use foldhash::HashSet;

use super::turns::Turn;
use super::{History, RecordIndex};
use crate::base::error::Result;
use crate::config::Config;
use crate::external::maintenance::CaptureRetention;
use crate::model::Oid;
use crate::model::record::{Record, RecordKind};
use crate::store::reachability::ReachableObjects;
use bulk::{BulkEvictions, BulkReduction};
use bulk_changes::get_bulk_tree;
use originals::Provenance;

/// The number of newest turns that are exempt from `retentionDays`. `maxRetainedTurns` and `retentionBytes`
/// still apply to them.
const MIN_RETAINED_TURNS: usize = 20;
const DAY_MS: i64 = 86_400_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RetentionAction {
    Keep,
    /// Removes a step's tree, and keeps its record for attribution.
    DropTree,
    Drop,
}

pub struct RetentionPlan {
    /// One for each record.
    pub actions: Vec<RetentionAction>,
    pub removed_turns: u32,
    pub removed_steps: u32,
    /// The turns under a day old that `retentionBytes` removed.
    pub removed_recent_turns: u32,
    /// Large blobs to remove from the retained checkpoints.
    pub evicted_blobs: HashSet<Oid>,
    /// Whether a checkpoint under a day old loses one of them.
    pub evicts_recent_version: bool,
    /// Whether the retained data exceeds `retentionBytes`.
    pub is_over_size: bool,
    pub bulk_evictions: BulkEvictions,
}

impl RetentionPlan {
    pub fn count_evicted_versions(&self) -> u32 {
        (self.evicted_blobs.len() + self.bulk_evictions.versions.len()) as u32
    }
}

/// Guarantees that are suspended, which needs the user's confirmation.
#[derive(Clone, Copy, Default)]
pub struct Exemptions {
    /// The project's directory no longer exists, so the newest turns expire too.
    pub is_root_missing: bool,
    /// The disk is nearly full, so the caps apply to the only copies of the user's files too.
    pub evicts_originals: bool,
}

#[derive(Clone, Copy)]
pub struct RetentionPolicy<'a> {
    pub config: &'a Config,
    pub now_ms: i64,
    pub exemptions: Exemptions,
    /// Whether `retentionBytes` applies. It does only after a repack, which may free enough space.
    pub enforces_size: bool,
    pub bulk_reduction: Option<BulkReduction<'a>>,
}

impl RetentionPolicy<'_> {
    pub fn get_released_versions(&self) -> Option<&HashSet<Oid>> {
        self.bulk_reduction?.released_versions
    }

    pub fn get_capture_retention(&self) -> CaptureRetention {
        CaptureRetention {
            retention_ms: self.config.get_retention_ms(),
            evicts_all: self.exemptions.evicts_originals,
        }
    }

    fn is_expired(&self, time: i64) -> bool {
        self.now_ms - time > self.config.get_retention_ms()
    }
}

impl History {
    /// Applies `policy`, and adds the retained objects to `reachable`, including evicted blobs.
    ///
    /// Pinned records and originals don't count against `retentionBytes`. That budget is allocated, newest
    /// first, to the turns, then to their steps, then to the large file versions of both. Bulk data has its
    /// own budget.
    pub fn plan_retention(
        &self,
        policy: &RetentionPolicy,
        provenance: &Provenance,
        reachable: &mut ReachableObjects,
    ) -> Result<RetentionPlan> {
        let mut actions = vec![RetentionAction::Drop; self.records.len()];
        let (pinned, candidate_turns) = self.classify_turns(policy, provenance);
        reachable.skips_bulk = true;
        for &index in pinned.iter().rev() {
            actions[index] = RetentionAction::Keep;
            reachable.add_record(&self.records[index])?;
        }
        let originals = provenance.locate_originals(self, policy);
        let git_holders = provenance.git_holders.iter().filter(|_| !policy.exemptions.evicts_originals);
        let git_indexes = git_holders.flat_map(|holder| [holder.index, holder.loss_index]);
        let holders: HashSet<RecordIndex> =
            originals.iter().map(|(_, holder)| *holder).chain(git_indexes).collect();
        let original_blobs: HashSet<Oid> = originals.iter().map(|(original, _)| original.blob).collect();
        let pinned_count = reachable.order.len();

        // Checkpoints that contain originals or lost Git state are retained regardless of size, with
        // their turns' boundaries.
        let contains_original = |turn: &Turn| turn.records.iter().any(|index| holders.contains(index));
        let protected_turns = self.turns.iter().filter(|turn| contains_original(turn));
        let boundaries = protected_turns.flat_map(|turn| self.list_boundaries(turn));
        let mut protected: Vec<RecordIndex> = boundaries.chain(holders.iter().copied()).collect();
        if policy.bulk_reduction.is_some() {
            protected = (0..self.records.len()).collect();
        }
        protected.sort_unstable();
        for &index in protected.iter().rev() {
            actions[index] = RetentionAction::Keep;
            reachable.add_record(&self.records[index])?;
        }

        let size_limit = if policy.enforces_size { policy.config.retention_bytes } else { u64::MAX };
        let (mut budget, mut has_budget, mut removed_recent_turns) = (size_limit, true, 0);
        for turn in candidate_turns.iter().filter(|turn| !contains_original(turn)) {
            let boundaries = self.list_boundaries(turn).map(|index| &self.records[index]);
            has_budget = has_budget && reachable.add_within_budget(boundaries, &mut budget)?;
            if has_budget {
                self.list_boundaries(turn).for_each(|index| actions[index] = RetentionAction::Keep);
            } else {
                removed_recent_turns +=
                    u32::from(policy.now_ms - self.records[turn.get_start_index()].time < DAY_MS);
            }
        }
        let mut removed_steps = 0;
        for turn in self.turns.iter().rev() {
            if actions[turn.get_start_index()] == RetentionAction::Drop {
                continue;
            }
            for &index in turn.records.iter().rev() {
                let record = &self.records[index];
                if actions[index] == RetentionAction::Keep {
                    continue;
                }
                actions[index] = RetentionAction::Keep;
                // After the budget is exhausted, a step keeps its tree only if a retained record has the same tree.
                if reachable.contains_trees(record) {
                    reachable.add_record(record)?;
                } else if !(has_budget && reachable.add_within_budget([record].into_iter(), &mut budget)?) {
                    (has_budget, actions[index]) = (false, RetentionAction::DropTree);
                    removed_steps += u32::from(record.kind == RecordKind::ToolStart);
                }
            }
        }
        self.keep_unowned_records(&mut actions, reachable)?;

        let mut large_blobs = reachable.list_large_blobs(pinned_count)?;
        large_blobs.retain(|(id, _)| !original_blobs.contains(id));
        let large_bytes: u64 = large_blobs.iter().map(|(_, size)| size).sum();
        let is_over_size =
            !policy.enforces_size && size_limit - budget + large_bytes > policy.config.retention_bytes;
        let evicted = if large_bytes > budget {
            self.select_evictions(large_blobs, budget, &actions, reachable)?
        } else {
            Vec::new()
        };
        Ok(RetentionPlan {
            removed_turns: self
                .turns
                .iter()
                .filter(|turn| actions[turn.get_start_index()] == RetentionAction::Drop)
                .count() as u32,
            removed_steps,
            removed_recent_turns,
            evicts_recent_version: evicted.iter().any(|(_, time)| policy.now_ms - time < DAY_MS),
            evicted_blobs: evicted.into_iter().map(|(id, _)| id).collect(),
            is_over_size,
            bulk_evictions: self.plan_bulk_evictions(policy, provenance, (&actions, &pinned), reachable)?,
            actions,
        })
    }

    /// Returns the pinned records, oldest first, and the other turns within `retentionDays` and
    /// `maxRetainedTurns`, newest first.
    fn classify_turns(
        &self,
        policy: &RetentionPolicy,
        provenance: &Provenance,
    ) -> (Vec<RecordIndex>, Vec<&Turn>) {
        let is_root_missing = policy.exemptions.is_root_missing;
        let is_expired = |index: RecordIndex| policy.is_expired(self.records[index].time);
        let (mut pinned, mut candidate_turns) = (Vec::new(), Vec::new());
        let newest_turn =
            (0..self.turns.len()).rfind(|&turn| self.get_turn_start_record(turn).kind != RecordKind::Save);
        // The next analysis starts at the cursor, and may find that its files were deleted.
        let bulk_cursor = provenance
            .locate_bulk_cursor(self)
            .filter(|&index| get_bulk_tree(&self.records[index]).is_some());
        let cursors = [provenance.locate_cursor(self), bulk_cursor];
        for (newer_turn_count, (index, turn)) in self.turns.iter().enumerate().rev().enumerate() {
            let start_record = self.get_turn_start_record(index);
            let is_recent = !turn.records.iter().all(|&index| is_expired(index))
                || newer_turn_count < MIN_RETAINED_TURNS && !is_root_missing;
            let has_cursor = cursors.iter().flatten().any(|cursor| turn.records.contains(cursor));
            if start_record.kind == RecordKind::Save && !start_record.label.is_empty()
                || turn.records.iter().any(|&index| self.pinned_record_ids.contains(&self.records[index].id))
                || is_recent && (newer_turn_count == 0 || Some(index) == newest_turn || has_cursor)
            {
                pinned.extend(&turn.records);
            } else if is_recent && (newer_turn_count as u64) < policy.config.max_retained_turns {
                candidate_turns.push(turn);
            }
        }
        let unfinished = self.restores.get_unfinished().map(|restore| restore.start);
        let restores = self.restores.entries.iter().filter(|restore| {
            !is_expired(restore.start) || Some(restore.start) >= unfinished && unfinished.is_some()
        });
        let restore_ids: HashSet<_> = restores.map(|restore| self.records[restore.start].id).collect();
        let is_pinned_restore_record = |record: &Record| match record.kind {
            RecordKind::Restore => restore_ids.contains(&record.id),
            _ => record.restore_id.is_some_and(|id| restore_ids.contains(&id)),
        };
        pinned
            .extend((0..self.records.len()).filter(|&index| is_pinned_restore_record(&self.records[index])));
        // New records continue from the `seq` of the newest one.
        let newest_record = self.records.iter().rposition(|record| record.seq != 0);
        pinned.extend(newest_record.filter(|&index| !is_root_missing || !is_expired(index)));
        pinned.sort_unstable();
        (pinned, candidate_turns)
    }

    /// A turn's records other than its tool steps, newest first.
    fn list_boundaries(&self, turn: &Turn) -> impl Iterator<Item = RecordIndex> {
        let is_step = |index: RecordIndex| {
            matches!(self.records[index].kind, RecordKind::ToolStart | RecordKind::ToolEnd)
        };
        turn.records
            .iter()
            .rev()
            .copied()
            .filter(move |&index| index == turn.get_start_index() || !is_step(index))
    }

    /// The `large_blobs` that don't fit in `budget`, each with the time of a checkpoint that has it. Those at
    /// turn boundaries have priority over those that only a step has, then newer ones over older ones.
    fn select_evictions(
        &self,
        mut large_blobs: Vec<(Oid, u64)>,
        mut budget: u64,
        actions: &[RetentionAction],
        reachable: &ReachableObjects,
    ) -> Result<Vec<(Oid, i64)>> {
        let mut boundaries: Vec<RecordIndex> =
            self.turns.iter().flat_map(|turn| self.list_boundaries(turn)).collect();
        boundaries.sort_unstable();
        // `reachable` lists the protected turns first, so the priority order needs a separate traversal.
        let (mut ranking, mut times) = (ReachableObjects::new(reachable.objects), Vec::new());
        ranking.skips_bulk = true;
        for index in (0..self.records.len())
            .chain(boundaries)
            .rev()
            .filter(|&index| actions[index] == RetentionAction::Keep)
        {
            ranking.add_record(&self.records[index])?;
            times.resize(ranking.order.len(), self.records[index].time);
        }
        large_blobs.sort_by_key(|(id, _)| ranking.info_by_id[id].rank);
        large_blobs
            .retain(|(_, size)| budget.checked_sub(*size).map(|remaining| budget = remaining).is_none());
        Ok(large_blobs.into_iter().map(|(id, _)| (id, times[ranking.info_by_id[&id].rank])).collect())
    }

    /// Retains an end event that belongs to no turn if the preceding record is retained: a gap in `seq` would
    /// make the attribution of that interval unsure.
    fn keep_unowned_records(
        &self,
        actions: &mut [RetentionAction],
        reachable: &mut ReachableObjects,
    ) -> Result<()> {
        let owned: HashSet<RecordIndex> =
            self.turns.iter().flat_map(|turn| turn.records.iter().copied()).collect();
        for index in 1..self.records.len() {
            let record = &self.records[index];
            if record.host.is_some() && !owned.contains(&index) && actions[index - 1] != RetentionAction::Drop
            {
                actions[index] = RetentionAction::Keep;
                reachable.add_record(record)?;
            }
        }
        Ok(())
    }

    /// The logged records that `actions` retain.
    pub fn list_retained_records(&self, actions: &[RetentionAction]) -> Vec<Record> {
        let logged = self.records.iter().enumerate().filter(|(_, record)| record.seq != 0);
        let retained_records = logged.filter_map(|(index, record)| match actions[index] {
            RetentionAction::Keep => Some(record.clone()),
            RetentionAction::DropTree => Some(self.strip_tree(index)),
            RetentionAction::Drop => None,
        });
        retained_records.collect()
    }

    /// The tool record at `index` without its tree.
    fn strip_tree(&self, index: RecordIndex) -> Record {
        let record = &self.records[index];
        let adjacent_index = if record.kind == RecordKind::ToolStart { index - 1 } else { index + 1 };
        let has_same_tree = |adjacent: &Record| {
            adjacent.is_adjacent_tree_equal && adjacent.kind != record.kind
                || adjacent.tree.is_some() && adjacent.tree == record.tree
        };
        let mut stripped_record = Record {
            commit: None,
            problem: Some("Retention removed it.".into()),
            is_adjacent_tree_equal: self.records.get(adjacent_index).is_some_and(has_same_tree),
            ..record.clone()
        };
        stripped_record.set_snapshot(None);
        stripped_record
    }
}
