//! Keeps all stores together within `maxTotalBytes`, by evicting bulk data and then old turns.
//! Originals are never evicted for it.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::gc::GarbageCollector;
use super::gc_pass::{GcPass, lock_existing_store};
use super::state::MaintenanceState;
use super::total_size::{get_total_limit, measure_store_bytes};
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::base::storage_warning::StorageWarning;
use crate::base::warning::Warning;
use crate::config::Config;
use crate::history::retention::bulk::BulkReduction;
use crate::history::retention::bulk_changes::{get_bulk_tree, list_changed_files};
use crate::history::retention::{Exemptions, RetentionPolicy};
use crate::model::Oid;
use crate::model::record::{Record, RecordKind};
use crate::platform::{bytes_to_path, get_time_ms, stat_path_no_follow};
use crate::store::layout::{BULK_CACHE_FILE, BULK_LOCK_FILE};
use crate::store::objects::pack_set;
use crate::store::repack::RepackMode;
use crate::store::{MaintenanceLock, Store, StoreRegistry};

/// A turn with no event for this long counts as ended.
const MAX_TURN_IDLE_MS: i64 = 3_600_000;
/// Two collections may each wait for the other's store, so the wait is limited.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
enum EvictionScope {
    /// The versions that the project no longer has.
    OldVersions,
    /// Also those that it still has. Its next prompt or save stores them again.
    CurrentVersions,
    /// What `retentionBytes` would remove if it were half of `share_bytes`, as pinned records need room too.
    /// A store within its share of the limit keeps
    /// its turns, so that one project's originals can't erase the history of all others.
    Turns { share_bytes: u64 },
}

fn is_in_turn(last_record: &Record) -> bool {
    use RecordKind::{Prompt, Run, ToolEnd, ToolStart};
    matches!(last_record.kind, Prompt | Run | ToolStart | ToolEnd)
        && get_time_ms() - last_record.time < MAX_TURN_IDLE_MS
}

impl GarbageCollector<'_> {
    /// Evicts bulk data until the stores fit: first that of inactive projects, least recently used first, and
    /// then the old versions of the others. Old turns go last. Returns the warnings for this project.
    pub(super) fn enforce_total_limit(&self, maintenance_lock: &MaintenanceLock) -> Result<Vec<Warning>> {
        let limit_bytes = get_total_limit(self.home, self.config);
        let stores = StoreRegistry::new(self.home).list_stores()?;
        let mut total_bytes: u64 = stores.iter().map(measure_store_bytes).sum();
        if total_bytes <= limit_bytes {
            return Ok(Vec::new());
        }
        let mut used_stores: Vec<_> = stores
            .iter()
            .filter_map(|store| Some((store, store.read_last_record().ok()?.unwrap_or_default())))
            .collect();
        used_stores.sort_by_key(|(_, last_record)| last_record.time);
        let (active, inactive): (Vec<_>, Vec<_>) = used_stores
            .iter()
            .partition(|(store, last_record)| store.path == self.store.path || is_in_turn(last_record));
        let turn_scope = EvictionScope::Turns { share_bytes: limit_bytes / stores.len() as u64 };
        let stages = [
            (&inactive, EvictionScope::OldVersions),
            (&inactive, EvictionScope::CurrentVersions),
            (&active, EvictionScope::OldVersions),
            (&inactive, turn_scope),
            (&active, turn_scope),
        ];
        let mut warnings = Vec::new();
        for (stage_stores, scope) in stages {
            for &&(store, _) in stage_stores {
                let Some(excess_bytes) = total_bytes.checked_sub(limit_bytes).filter(|&bytes| bytes > 0)
                else {
                    return Ok(warnings);
                };
                let collector = GarbageCollector { store, ..*self };
                let result = match store.path == self.store.path {
                    true => collector.reduce_store(maintenance_lock, scope, excess_bytes),
                    false => collector.reduce_other_store(scope, excess_bytes),
                };
                // Another project's damaged, newer or busy store must not fail this collection.
                self.operation.check_cancelled()?;
                let warning = create_eviction_warning(store, scope);
                if result.is_ok_and(|has_evicted| has_evicted) && !warnings.contains(&warning) {
                    warnings.push(warning);
                }
                total_bytes = stores.iter().map(measure_store_bytes).sum();
            }
        }
        if total_bytes > limit_bytes {
            warnings.push(StorageWarning::TotalLimitExceeded { total_bytes, limit_bytes }.into());
        }
        Ok(warnings)
    }

    /// `reduce_store` for a store that this process hasn't locked. That project's next hook reports it.
    fn reduce_other_store(&self, scope: EvictionScope, excess_bytes: u64) -> Result<bool> {
        let GarbageCollector { home, store, operation, .. } = *self;
        let lock_operation =
            OperationContext { deadline: Some(Instant::now() + LOCK_TIMEOUT), ..OperationContext::default() };
        let Some(maintenance_lock) = store.lock_for_maintenance(&lock_operation)? else { return Ok(false) };
        // This project's overrides must not shorten the protection of another's originals.
        let mut config = Config::load_layered(home, None)?;
        config.retention_days = config.retention_days.max(self.config.retention_days);
        let collector = GarbageCollector { config: &config, ..*self };
        let has_evicted = collector.reduce_store(&maintenance_lock, scope, excess_bytes)?;
        if has_evicted {
            let transaction = lock_existing_store(store, operation)?;
            let warnings = vec![create_eviction_warning(store, scope)];
            MaintenanceState::measure_store(&transaction, &pack_set::list_packs(store)?, warnings)
                .write_to_store(&transaction)?;
        }
        Ok(has_evicted)
    }

    /// Tries to free `excess_bytes`. Returns whether anything was evicted.
    fn reduce_store(
        &self,
        maintenance_lock: &MaintenanceLock,
        scope: EvictionScope,
        excess_bytes: u64,
    ) -> Result<bool> {
        let pack_bytes = pack_set::list_packs(self.store)?.sum_bytes();
        let target_bytes = pack_bytes.saturating_sub(excess_bytes);
        match scope {
            EvictionScope::Turns { share_bytes } if pack_bytes <= share_bytes => Ok(false),
            EvictionScope::Turns { share_bytes } => self.reduce_turns(maintenance_lock, share_bytes / 2),
            _ => self.reduce_bulk_data(maintenance_lock, scope, target_bytes),
        }
    }

    fn reduce_turns(&self, maintenance_lock: &MaintenanceLock, retention_bytes: u64) -> Result<bool> {
        let GarbageCollector { store, operation, .. } = *self;
        let policy = RetentionPolicy {
            config: &Config { retention_bytes, max_retained_turns: u64::MAX, ..self.config.clone() },
            now_ms: get_time_ms(),
            exemptions: Exemptions::default(),
            enforces_size: true,
            bulk_reduction: None,
        };
        let pass = GcPass { store, operation, maintenance_lock, mode: RepackMode::PruneAll };
        let plan = pass.apply_policy(&policy)?.plan;
        Ok(plan.removed_turns + plan.removed_steps + plan.count_evicted_versions() > 0)
    }

    fn reduce_bulk_data(
        &self,
        maintenance_lock: &MaintenanceLock,
        scope: EvictionScope,
        target_bytes: u64,
    ) -> Result<bool> {
        let GarbageCollector { store, config, operation, .. } = *self;
        let newest_record =
            store.read_log()?.records.into_iter().rfind(|record| get_bulk_tree(record).is_some());
        // After a session start, only the bulk index references the bulk data.
        let has_bulk_data = newest_record.is_some() || store.get_file_path(BULK_CACHE_FILE).exists();
        if !has_bulk_data || store.is_locked(BULK_LOCK_FILE) {
            return Ok(false);
        }
        let released_versions = (scope == EvictionScope::CurrentVersions)
            .then(|| list_current_versions(store, &newest_record.unwrap_or_default()))
            .transpose()?;
        let policy = RetentionPolicy {
            config,
            now_ms: get_time_ms(),
            exemptions: Exemptions::default(),
            enforces_size: false,
            bulk_reduction: Some(BulkReduction {
                target_bytes,
                released_versions: released_versions.as_ref(),
            }),
        };
        let pass = GcPass { store, operation, maintenance_lock, mode: RepackMode::PruneAll };
        Ok(!pass.apply_policy(&policy)?.plan.bulk_evictions.versions.is_empty())
    }
}

fn create_eviction_warning(store: &Store, scope: EvictionScope) -> Warning {
    let root = store.root.display().to_string();
    match scope {
        EvictionScope::Turns { .. } => StorageWarning::TurnsEvicted { root }.into(),
        _ => StorageWarning::BulkDataEvicted { root }.into(),
    }
}

/// The bulk files of `record` that the project still has, and that haven't changed since.
fn list_current_versions(store: &Store, record: &Record) -> Result<HashSet<Oid>> {
    let objects = store.open_objects();
    let mut versions = HashSet::default();
    for file in list_changed_files(&objects, None, get_bulk_tree(record))? {
        let (Some(id), Ok(stat)) =
            (file.after, stat_path_no_follow(&store.root.join(bytes_to_path(&file.path))))
        else {
            continue;
        };
        if stat.ctime_ns / 1_000_000 <= record.time && stat.size == objects.get_content_size(id)? {
            versions.insert(id);
        }
    }
    Ok(versions)
}
