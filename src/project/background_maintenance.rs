//! Starts retention and compaction in a detached process, and is that process's entry point.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use super::Project;
use super::background_process::initialize_background_process;
use super::checkpoint::LockedProject;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::warning::MaintenanceWarning;
use crate::config::Config;
use crate::history::retention::bulk_changes::get_bulk_tree;
use crate::maintenance::gc::GarbageCollector;
use crate::maintenance::state::MaintenanceState;
use crate::platform::get_time_ms;
use crate::store::Store;
use crate::store::objects::pack_set::PackSet;
use crate::store::repack::RepackMode;

const MAINTENANCE_TIMEOUT: Duration = Duration::from_secs(600);
const THOROUGH_ARGUMENT: &str = "thorough";
const INCREMENTAL_ARGUMENT: &str = "routine";

impl Project {
    /// Starts maintenance if it is due, and reports the pending warnings of its last run.
    pub(super) fn schedule_maintenance(&self, locked: &mut LockedProject) {
        let LockedProject { transaction, config, pack_set, warnings, .. } = locked;
        let previous_state = match MaintenanceState::read_from_store(&transaction.store) {
            Some(state) => state,
            // The state file was lost, so a full collection is due.
            None if transaction.get_last_record_seq() > 1 => MaintenanceState::default(),
            // A new store's bulk data counts as growth, because it may exceed `maxTotalBytes`.
            None if transaction.last_record.as_ref().and_then(get_bulk_tree).is_some() => {
                MaintenanceState::measure_store(transaction, &PackSet::default(), Vec::new())
            }
            None => {
                let _ = MaintenanceState::measure_store(transaction, pack_set, Vec::new())
                    .write_to_store(transaction);
                return;
            }
        };
        warnings.extend(previous_state.pending_warnings.iter().cloned());
        let Some(mode) = previous_state.get_due_mode(transaction, pack_set, config) else { return };
        let Some(executable) = &self.options.executable else { return };
        let Some(lock_result) = transaction.store.reserve_maintenance_lock().transpose() else { return };
        // Written before the spawn, so that later hooks don't start maintenance again.
        let mut state =
            MaintenanceState::measure_store(transaction, pack_set, previous_state.pending_warnings);
        if mode == RepackMode::PruneAll {
            state.last_prune_ms = get_time_ms();
        }
        if state.write_to_store(transaction).is_err() {
            return;
        }
        let mode_argument =
            if mode == RepackMode::PruneAll { THOROUGH_ARGUMENT } else { INCREMENTAL_ARGUMENT };
        if let Err(error) = lock_result.and_then(|lock| {
            self.spawn_background_process(executable, "upkeep", &transaction.store, &[mode_argument], lock)
        }) {
            warnings.push(MaintenanceWarning::SpawnFailed { cause: error.to_string() }.into());
        }
    }

    /// Runs the hidden `upkeep` command. `args` follow the command name, as in `spawn_background_process`.
    pub fn run_maintenance(args: &[OsString]) -> Result<()> {
        let [home, store_path, root, mode, config_overrides @ ..] = args else {
            return Err(Error::new(ErrorCode::Usage, "`upkeep` is an internal command.", Hint::RunGc));
        };
        let config_overrides = initialize_background_process(config_overrides);
        let config = Config::load_layered(home.as_ref(), config_overrides.as_ref())?;
        let store = Store { path: store_path.into(), root: root.into() };
        let operation = OperationContext {
            deadline: Some(Instant::now() + MAINTENANCE_TIMEOUT),
            ..OperationContext::default()
        };
        let mode = if mode == THOROUGH_ARGUMENT { RepackMode::PruneAll } else { RepackMode::Incremental };
        let maintenance_lock = match store.inherit_maintenance_lock() {
            None => store.lock_for_maintenance(&operation)?,
            inherited => inherited,
        };
        let Some(maintenance_lock) = maintenance_lock else { return Ok(()) };
        GarbageCollector { home: home.as_ref(), store: &store, config: &config, operation: &operation }
            .collect_in_background(&maintenance_lock, mode)
    }
}
