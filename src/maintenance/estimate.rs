//! The `gc` command: estimates a collection, and defers the removals that need confirmation.

use std::path::Path;

use foldhash::HashSet;

use super::gc::GarbageCollector;
use crate::api::{GcReport, PendingRemoval};
use crate::base::error::{ErrorCode, Result};
use crate::base::operation::OperationContext;
use crate::base::warning::MaintenanceWarning;
use crate::config::Config;
use crate::history::retention::originals::Provenance;
use crate::history::retention::{Exemptions, RetentionAction, RetentionPolicy};
use crate::history::{History, format_rfc3339};
use crate::model::repo_path;
use crate::platform::{get_time_ms, path_to_bytes, quote_shell_argument};
use crate::store::DiskReserve;
use crate::store::reachability::ReachableObjects;
use crate::store::repack::RepackMode;
use crate::store::{Store, StoreRegistry};

#[derive(Clone, Copy)]
pub enum GcMode<'a> {
    /// Reports what `Unconfirmed` would do, and writes nothing.
    DryRun,
    /// Skips the removals that need confirmation, and lists them in `GcReport::unconfirmed`.
    Unconfirmed,
    /// Also makes those removals, in the stores whose `GcReport::store` is listed.
    Confirmed(&'a [String]),
}

impl GcMode<'_> {
    fn is_confirmed(self, store: &Store) -> bool {
        let store_path = store.path.to_string_lossy();
        matches!(self, GcMode::Confirmed(paths) if paths.iter().any(|path| *path == store_path))
    }
}

/// How to treat a project's root directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RootState {
    /// The usual retention guarantees apply.
    InUse,
    /// With confirmation, even the newest checkpoints expire.
    Missing,
}

struct GcEstimate {
    report: GcReport,
    /// The paths whose originals would be removed.
    lost_paths: Vec<String>,
}

/// Collects every store in `home`, or with `GcMode::Confirmed` only those listed. One store's failure becomes a
/// warning in its report.
pub fn run_gc_on_all_stores(
    home: &Path,
    config: &Config,
    mode: GcMode,
    operation: &OperationContext,
) -> Result<Vec<GcReport>> {
    let collect_store = |store: Store| {
        let collector = GarbageCollector { home, store: &store, config, operation };
        let root_state = match store.root.try_exists() {
            Ok(false) => RootState::Missing,
            _ => RootState::InUse,
        };
        let mut report = match store.read_metadata().and_then(|_| run_gc(&collector, mode, root_state)) {
            Err(error) if error.code == ErrorCode::Aborted => return Err(error),
            Err(error) => return Ok(GcReport { warnings: vec![error.into()], ..collector.create_report() }),
            Ok(report) => report,
        };
        let awaits_erasure = report
            .unconfirmed
            .iter()
            .any(|removal| matches!(removal, PendingRemoval::MissingProject { is_whole_history: true, .. }));
        if root_state == RootState::Missing && !report.erased && !awaits_erasure {
            let root_argument = quote_shell_argument(path_to_bytes(&store.root));
            report.warnings.push(MaintenanceWarning::RootMissing { root_argument }.into());
        }
        Ok(report)
    };
    let mut stores = StoreRegistry::new(home).list_stores()?;
    stores.retain(|store| !matches!(mode, GcMode::Confirmed(_)) || mode.is_confirmed(store));
    stores.into_iter().map(collect_store).collect()
}

pub fn run_gc(collector: &GarbageCollector, mode: GcMode, root_state: RootState) -> Result<GcReport> {
    let GarbageCollector { store, operation, .. } = *collector;
    let collect_fully = |exemptions| match store.lock_for_maintenance(operation)? {
        Some(maintenance_lock) if !mode.is_confirmed(store) => {
            collector.collect_within_total_limit(&maintenance_lock, RepackMode::Full)
        }
        Some(maintenance_lock) => collector.collect_garbage(&maintenance_lock, RepackMode::Full, exemptions),
        None => Ok(collector.create_report()),
    };
    let check_free_space = || store.get_pack_directory(DiskReserve::Keep).check_free_space(0);
    let mut exemptions = Exemptions {
        is_root_missing: root_state == RootState::Missing,
        evicts_originals: check_free_space().is_err_and(|error| error.code == ErrorCode::DiskFull),
    };
    let mut report = match mode {
        _ if mode.is_confirmed(store) => return collect_fully(exemptions),
        // The root may be on an unmounted disk. If it was deleted, the store is its only copy.
        _ if exemptions.is_root_missing => collector.create_report(),
        GcMode::DryRun => estimate_collection(collector, Exemptions::default())?.report,
        _ => collect_fully(Exemptions::default())?,
    };
    // The collection may have freed enough space.
    exemptions.evicts_originals = exemptions.evicts_originals && check_free_space().is_err();
    if exemptions.is_root_missing || exemptions.evicts_originals {
        report.unconfirmed = list_pending_removals(collector, exemptions)?;
    }
    Ok(report)
}

fn list_pending_removals(
    collector: &GarbageCollector,
    exemptions: Exemptions,
) -> Result<Vec<PendingRemoval>> {
    let GcEstimate { report, lost_paths } = estimate_collection(collector, exemptions)?;
    let GcReport { removed_turns, removed_steps, removed_versions, erased, .. } = report;
    let mut removals = Vec::new();
    if exemptions.is_root_missing && (erased || removed_turns + removed_steps + removed_versions > 0) {
        removals.push(PendingRemoval::MissingProject {
            is_whole_history: erased,
            turn_count: removed_turns,
            step_count: removed_steps,
            version_count: removed_versions,
            last_time: collector.store.read_last_record()?.map(|record| format_rfc3339(record.time)),
        });
    }
    if !lost_paths.is_empty() {
        removals.push(PendingRemoval::OnlyCopies { paths: lost_paths });
    }
    Ok(removals)
}

/// Takes no lock. Sizes are those before compaction, so a real collection may remove less.
fn estimate_collection(collector: &GarbageCollector, exemptions: Exemptions) -> Result<GcEstimate> {
    let GarbageCollector { store, config, operation, .. } = *collector;
    let objects = store.open_pinned_objects()?;
    let mut history = History::read_from_store(store)?;
    let policy = RetentionPolicy {
        config,
        now_ms: get_time_ms(),
        exemptions,
        enforces_size: true,
        bulk_reduction: None,
    };
    history.pinned_record_ids = policy.get_capture_retention().list_pinned_records(store);
    let (evicted_bytes, evicted_paths) = policy.get_capture_retention().estimate_eviction(store);
    let mut provenance = Provenance::read_from_store(store)?;
    provenance.analyze_bulk_data(&history, &objects, operation)?;
    provenance.analyze_history(&history, &objects, &policy, operation)?;
    provenance.git_holders = history.find_git_holders(&objects, &store.root, &policy, operation)?;
    let mut reachable = ReachableObjects::new(&objects);
    let plan = history.plan_retention(&policy, &provenance, &mut reachable)?;
    let is_retained = |id| reachable.info_by_id.contains_key(&id) && !plan.evicted_blobs.contains(&id);

    let default_policy = RetentionPolicy { exemptions: Exemptions::default(), ..policy };
    let lost_repositories =
        provenance.git_holders.iter().filter(|holder| plan.actions[holder.index] != RetentionAction::Keep);
    let mut seen_paths = HashSet::default();
    let lost_paths = provenance
        .locate_originals(&history, &default_policy)
        .iter()
        .filter(|(original, _)| !is_retained(original.blob))
        .map(|(original, _)| repo_path::to_display_string(&original.path))
        .chain(lost_repositories.map(|holder| repo_path::to_display_string(&holder.path)))
        .chain(evicted_paths)
        .filter(|path| seen_paths.insert(path.clone()))
        .collect();

    let mut report = collector.create_report();
    let mut freed_bytes = evicted_bytes as i64;
    for pack in objects.get_packs()?.iter() {
        let garbage_offsets =
            pack.iter_ids().filter(|&id| !is_retained(id)).filter_map(|id| pack.find_offset(id));
        freed_bytes += garbage_offsets.map(|offset| pack.get_stored_size(offset) as i64).sum::<i64>();
    }
    report.erased = exemptions.is_root_missing && history.list_retained_records(&plan.actions).is_empty();
    report.bytes_after = if report.erased { 0 } else { (report.bytes_before - freed_bytes).max(0) };
    report.removed_turns = plan.removed_turns;
    report.removed_steps = plan.removed_steps;
    report.removed_versions = plan.count_evicted_versions();
    Ok(GcEstimate { report, lost_paths })
}
