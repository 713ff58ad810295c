//! The `doctor` use case: checks the store, and repairs it from the project's current files.

use super::Project;
use crate::api::{IntegrityReport, Repair};
use crate::apply::journal::Journal;
use crate::base::error::{ErrorCode, Result};
use crate::base::operation::OperationContext;
use crate::external::maintenance::check_captures;
use crate::history::retention::Exemptions;
use crate::maintenance::check::{check_and_confirm_damage, check_store};
use crate::maintenance::gc::GarbageCollector;
use crate::maintenance::repair::{mark_lost_content, recapture_lost_content, repair_metadata};
use crate::store::DiskReserve;
use crate::store::Store;
use crate::store::repack::RepackMode;

impl Project {
    /// With `repair`, the report describes the repaired store, exactly as the next check will.
    pub fn check_integrity(&self, repair: bool, operation: &OperationContext) -> Result<IntegrityReport> {
        let store = self.resolve_store()?;
        let report = check_and_confirm_damage(&store, operation)?;
        if repair && !report.healthy { self.repair_store(&store, operation) } else { Ok(report) }
    }

    fn repair_store(&self, store: &Store, operation: &OperationContext) -> Result<IntegrityReport> {
        let mut repairs = Vec::from_iter(repair_metadata(store)?);
        let maintenance_lock = store.create_and_lock_for_maintenance(operation)?;
        let config = self.load_config()?;
        store.restore_git_files()?;

        let mut locked = self.lock_store(config.clone(), operation)?;
        if locked.recovery_error.as_ref().is_some_and(|error| error.code == ErrorCode::Damaged) {
            Journal::remove_from_store(store)?;
            repairs.push(Repair::JournalDropped);
        }
        locked.transaction.remove_cache()?;
        locked.transaction.repair_history(&maintenance_lock)?;
        // Without a stat cache, this verifies and salvages every pack, and stores every file that is missing.
        self.store_files(&mut locked, None, DiskReserve::Use, operation)?;
        recapture_lost_content(&locked.transaction, operation)?;
        repairs.push(Repair::ObjectsSalvaged);
        mark_lost_content(&maintenance_lock, &mut locked.transaction, operation)?;
        drop(locked);
        check_captures(store, Some(&maintenance_lock))?;

        let collector = GarbageCollector { home: &self.home, store, config: &config, operation };
        collector.collect_garbage(&maintenance_lock, RepackMode::PruneAll, Exemptions::default())?;
        Ok(IntegrityReport { repairs, ..check_store(store, operation)? })
    }
}
