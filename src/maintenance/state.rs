//! The state that one maintenance run leaves for the next, and the thresholds that make a run due.

use std::fs;

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::base::warning::Warning;
use crate::config::Config;
use crate::platform::{get_time_ms, persist_unsynced, write_temp_file};
use crate::store::layout::MAINTENANCE_STATE_FILE;
use crate::store::objects::pack_set::PackSet;
use crate::store::repack::RepackMode;
use crate::store::{Store, StoreTransaction};

/// Each pack costs a hook two `stat` calls.
const PACK_GROWTH_THRESHOLD: usize = 24;
/// Until compaction, no version of a file is stored as a delta.
const BYTE_GROWTH_THRESHOLD: u64 = 4 << 20;
const MIN_BYTE_GROWTH_THRESHOLD: u64 = 1 << 20;
const MIN_PRUNE_INTERVAL_MS: i64 = 60_000;
const MAX_PRUNE_INTERVAL_MS: i64 = 86_400_000;

/// The size of the store when maintenance last started or finished.
#[derive(Default, Serialize, Deserialize)]
pub struct MaintenanceState {
    /// When a run that removes all garbage was last scheduled.
    #[serde(rename = "thorough")]
    pub last_prune_ms: i64,
    #[serde(rename = "seq")]
    last_record_seq: u64,
    #[serde(rename = "packs")]
    pack_count: usize,
    #[serde(rename = "bytes")]
    pack_bytes: u64,
    /// Warnings from the background process, which has no output. Later commands report them.
    #[serde(rename = "news")]
    pub pending_warnings: Vec<Warning>,
}

impl MaintenanceState {
    /// The current size of the store, with the stored `last_prune_ms` if there is one.
    pub fn measure_store(transaction: &StoreTransaction, pack_set: &PackSet, warnings: Vec<Warning>) -> Self {
        let stored_state = MaintenanceState::read_from_store(&transaction.store);
        MaintenanceState {
            last_prune_ms: stored_state.map_or_else(get_time_ms, |state| state.last_prune_ms),
            last_record_seq: transaction.get_last_record_seq(),
            pack_count: pack_set.packs.len(),
            pack_bytes: pack_set.sum_bytes(),
            pending_warnings: warnings,
        }
    }

    /// `None` if the file is missing or damaged.
    pub fn read_from_store(store: &Store) -> Option<MaintenanceState> {
        serde_json::from_slice(&fs::read(store.get_file_path(MAINTENANCE_STATE_FILE)).ok()?).ok()
    }

    pub fn write_to_store(&self, transaction: &StoreTransaction) -> Result<()> {
        let path = transaction.store.get_file_path(MAINTENANCE_STATE_FILE);
        let json = serde_json::to_vec(self).expect("MaintenanceState serializes infallibly");
        persist_unsynced(write_temp_file(&path, &json)?, &path)
    }

    /// The mode of the run that is due, if the store has aged or grown enough since this state.
    pub fn get_due_mode(
        &self,
        transaction: &StoreTransaction,
        pack_set: &PackSet,
        config: &Config,
    ) -> Option<RepackMode> {
        let interval_ms = config.get_retention_ms().clamp(MIN_PRUNE_INTERVAL_MS, MAX_PRUNE_INTERVAL_MS);
        if get_time_ms().abs_diff(self.last_prune_ms) > interval_ms as u64 {
            return Some(RepackMode::PruneAll);
        }
        let record_threshold = (config.max_retained_turns / 2).clamp(4, 256);
        let byte_threshold = (self.pack_bytes / 4)
            .max(BYTE_GROWTH_THRESHOLD)
            .min((config.retention_bytes / 10).max(MIN_BYTE_GROWTH_THRESHOLD));
        let is_due = transaction.get_last_record_seq().wrapping_sub(self.last_record_seq) >= record_threshold
            || pack_set.packs.len() >= self.pack_count + PACK_GROWTH_THRESHOLD
            || pack_set.sum_bytes() > self.pack_bytes + byte_threshold
            || pack_set.orphan_files.len() > self.pack_count.min(2);
        is_due.then_some(RepackMode::Incremental)
    }
}
