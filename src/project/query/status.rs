//! The `status` query.

use super::ProjectReader;
use crate::api::{Failure, Status};
use crate::base::error::{ErrorCode, Result};
use crate::base::skip_reason::SkipReason;
use crate::base::warning::Warning;
use crate::bulk::{BulkQueue, measure_bulk_data};
use crate::git_data;
use crate::history::format_rfc3339;
use crate::maintenance::state::MaintenanceState;
use crate::maintenance::total_size::measure_store_bytes;
use crate::model::event::RUN_HOST;
use crate::model::repo_path;
use crate::project::checkpoint::to_skipped_path;
use crate::project::events::create_hook_run;
use crate::store::DiskReserve;
use crate::watcher::get_watcher_status;

const MAX_FAILURES: usize = 5;

impl ProjectReader {
    /// Leaves `installed_hosts` empty, because this layer has no host list. `hosts::get_status` fills it in.
    pub fn get_status(&self) -> Result<Status> {
        let (records, mut warnings) = (&self.history.records, self.list_warnings());
        let scan = self.get_scan().and_then(|scan| scan.tree.clone().map(|_| scan));
        let scan = match scan {
            Err(error) if matches!(error.code, ErrorCode::Limit | ErrorCode::Config) => {
                warnings.push(error.into());
                None
            }
            scan => Some(scan?),
        };
        let (watcher, watcher_warning) =
            get_watcher_status(&self.store, &self.config, scan.map_or(0, |scan| scan.file_count));
        warnings.extend(watcher_warning);
        let (mut file_count, mut skipped, mut pending_bytes) = (0, Vec::new(), 0);
        if let Some(scan) = scan {
            (file_count, skipped) = (scan.file_count, scan.skipped.clone());
            if self.config.capture_git {
                skipped.retain(|(path, entry)| {
                    entry.reason != SkipReason::Repository || repo_path::split_parent(path).1 != b".git"
                });
            }
            let source = self.project.create_bulk_source(&self.config, &self.coverage);
            match measure_bulk_data(source, scan, &self.store, &self.operation) {
                Ok((coverage, bytes)) => {
                    coverage.merge_into(&self.config, &mut file_count, &mut skipped);
                    pending_bytes = bytes;
                }
                Err(error) if error.code == ErrorCode::Aborted => return Err(error),
                Err(error) => warnings.push(error.into()),
            }
        }
        match git_data::measure_pending_bytes(&self.store) {
            Ok(bytes) => pending_bytes += bytes,
            Err(error) => warnings.push(error.into()),
        }
        warnings.extend(BulkQueue::new(&self.store).read_warnings());
        warnings.extend(
            self.store_exists
                .then(|| self.store.get_pack_directory(DiskReserve::Keep).check_free_space(0).err())
                .flatten()
                .map(Warning::from),
        );
        let state = MaintenanceState::read_from_store(&self.store).unwrap_or_default();
        warnings.extend(state.pending_warnings.iter().cloned());
        let missed_events = records
            .iter()
            .rev()
            .filter(|record| record.seq == 0)
            .filter_map(|record| Some((record.time, record.problem.clone()?)));
        let mut failures: Vec<_> = missed_events.collect();
        failures.dedup_by(|(_, message), (_, newer_message)| message == newer_message);
        let create_failure =
            |(epoch_ms, message)| Failure { time: format_rfc3339(epoch_ms), epoch_ms, message };
        let is_hook_host = |host: &&String| *host != RUN_HOST;
        Ok(Status {
            root: self.project.format_root(),
            store: self.store.path.to_string_lossy().into_owned(),
            exists: self.store_exists,
            enabled: self.config.enabled,
            bytes: measure_store_bytes(&self.store) as i64,
            checkpoints: self.history.turns.len() as u32,
            files: file_count as u32,
            pending_bytes: pending_bytes as i64,
            installed_hosts: Vec::new(),
            last_hook: records.iter().rev().find_map(|record| {
                Some(create_hook_run(record.host.as_ref().filter(is_hook_host)?.clone(), record.time))
            }),
            watcher,
            skipped: skipped.iter().map(to_skipped_path).collect(),
            failures: failures.into_iter().take(MAX_FAILURES).map(create_failure).collect(),
            can_undo: self.history.restores.peek_undo().is_some(),
            can_redo: self.history.restores.peek_redo().is_some(),
            warnings,
        })
    }
}
