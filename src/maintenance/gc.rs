//! Garbage collection: repeats retention and compaction until the store is within its limits.

use std::path::Path;

use super::gc_pass::{GcPass, GcPassResult, lock_existing_store};
use super::state::MaintenanceState;
use super::total_size::measure_store_bytes;
use crate::api::GcReport;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::storage_warning::StorageWarning;
use crate::base::warning::MaintenanceWarning;
use crate::config::Config;
use crate::git_data::compact_vaults;
use crate::history::change_index::update_change_index;
use crate::history::retention::{Exemptions, RetentionPolicy};
use crate::platform::get_time_ms;
use crate::store::objects::pack_set;
use crate::store::repack::RepackMode;
use crate::store::{MaintenanceLock, Store, StoreRegistry, session_state};

#[derive(Clone, Copy)]
pub struct GarbageCollector<'a> {
    /// rewind's home.
    pub home: &'a Path,
    pub store: &'a Store,
    pub config: &'a Config,
    pub operation: &'a OperationContext,
}

impl GarbageCollector<'_> {
    /// The report of a collection that removes nothing.
    pub fn create_report(&self) -> GcReport {
        let store_bytes = measure_store_bytes(self.store) as i64;
        GcReport {
            root: self.store.root.to_string_lossy().into_owned(),
            store: self.store.path.to_string_lossy().into_owned(),
            unconfirmed: Vec::new(),
            removed_versions: 0,
            removed_turns: 0,
            removed_steps: 0,
            bytes_before: store_bytes,
            bytes_after: store_bytes,
            erased: false,
            warnings: Vec::new(),
        }
    }

    /// Changes no other store.
    pub fn collect_garbage(
        &self,
        maintenance_lock: &MaintenanceLock,
        mode: RepackMode,
        exemptions: Exemptions,
    ) -> Result<GcReport> {
        self.run_passes(maintenance_lock, mode, exemptions, false)
    }

    /// `collect_garbage`, followed by the evictions in any store that `maxTotalBytes` requires.
    pub(super) fn collect_within_total_limit(
        &self,
        maintenance_lock: &MaintenanceLock,
        mode: RepackMode,
    ) -> Result<GcReport> {
        self.run_passes(maintenance_lock, mode, Exemptions::default(), true)
    }

    fn run_passes(
        &self,
        maintenance_lock: &MaintenanceLock,
        mode: RepackMode,
        exemptions: Exemptions,
        enforces_total_limit: bool,
    ) -> Result<GcReport> {
        let GarbageCollector { home, store, config, operation } = *self;
        let mut report = self.create_report();
        let mut store_bytes = report.bytes_before as u64;
        let mut pass = GcPass { store, operation, maintenance_lock, mode };
        let mut enforces_size = false;
        let mut has_removed_recent_turn = false;
        let mut has_evicted_recent_version = false;
        let mut has_evicted_recent_bulk_version = false;
        let mut is_out_of_space = false;
        while !is_out_of_space {
            let policy = RetentionPolicy {
                config,
                now_ms: get_time_ms(),
                exemptions,
                enforces_size,
                bulk_reduction: None,
            };
            let GcPassResult { plan, has_remaining_garbage } = pass.apply_policy(&policy)?;
            report.removed_turns += plan.removed_turns;
            report.removed_steps += plan.removed_steps;
            report.removed_versions += plan.count_evicted_versions();
            has_evicted_recent_bulk_version |= plan.bulk_evictions.has_recent_version;
            has_evicted_recent_version |= plan.evicts_recent_version;
            has_removed_recent_turn |= plan.removed_recent_turns > 0;
            if !plan.is_over_size && !has_remaining_garbage {
                break;
            }
            // The space that one pass frees is available to the next.
            let previous_bytes = std::mem::replace(&mut store_bytes, measure_store_bytes(store));
            is_out_of_space = !plan.is_over_size && store_bytes >= previous_bytes;
            enforces_size |= plan.is_over_size;
            pass.mode = mode.min(RepackMode::PruneAll);
        }
        if has_removed_recent_turn {
            report.warnings.push(MaintenanceWarning::RecentTurnsRemoved.into());
        } else if has_evicted_recent_version {
            report.warnings.push(MaintenanceWarning::RecentVersionsRemoved.into());
        }
        if has_evicted_recent_bulk_version {
            report.warnings.push(StorageWarning::RecentBulkVersionsEvicted.into());
        }
        if !is_out_of_space {
            compact_vaults(store, maintenance_lock, operation)?;
            // Queries are correct without the index, so a failure to write it isn't an error.
            let _ = update_change_index(store, maintenance_lock, operation);
        }
        if enforces_total_limit {
            report.warnings.extend(self.enforce_total_limit(maintenance_lock)?);
        }
        session_state::remove_expired_files(home);
        StoreRegistry::new(home).remove_orphan_directories();
        if is_out_of_space {
            let message =
                "The disk is too full to rewrite the store, so some removed content is still in it.";
            return Err(Error::new(ErrorCode::DiskFull, message, Hint::FreeDiskSpaceThenCollect));
        }
        let transaction = lock_existing_store(store, operation)?;
        if exemptions.is_root_missing && transaction.last_record.is_none() {
            transaction.erase_store(maintenance_lock)?;
            report.erased = true;
        } else {
            MaintenanceState::measure_store(
                &transaction,
                &pack_set::list_packs(store)?,
                report.warnings.clone(),
            )
            .write_to_store(&transaction)?;
        }
        Ok(GcReport { bytes_after: measure_store_bytes(store) as i64, ..report })
    }

    /// `collect_garbage` for the background process. A failure is stored as a pending warning.
    pub fn collect_in_background(&self, maintenance_lock: &MaintenanceLock, mode: RepackMode) -> Result<()> {
        let Err(error) = self.collect_within_total_limit(maintenance_lock, mode) else {
            return Ok(());
        };
        // `self.operation` may have timed out.
        if let Some(transaction) = self.store.begin_transaction_if_exists(&OperationContext::default())? {
            let warning = MaintenanceWarning::CollectionFailed(Box::new(error.clone().into()));
            MaintenanceState::measure_store(
                &transaction,
                &pack_set::list_packs(self.store)?,
                vec![warning.into()],
            )
            .write_to_store(&transaction)?;
        }
        Err(error)
    }
}
