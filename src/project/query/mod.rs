//! Queries about the history. None takes a lock or writes to the store, so all work on a read-only store.

mod blame;
mod compare;
mod conversation;
mod deleted;
mod events;
mod external;
mod files;
mod list;
mod own_changes;
mod search;
mod sessions;
mod show;
mod status;

use std::sync::OnceLock;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Project, bisect};
use crate::api::ChangeSummary;
use crate::base::error::{Error, Result};
use crate::base::operation::OperationContext;
use crate::base::warning::{BisectWarning, ProjectWarning, Warning};
use crate::config::Config;
use crate::history::History;
use crate::history::change_log::ChangeLogCache;
use crate::model::Oid;
use crate::plan::bulk::BulkCache;
use crate::plan::current_state::{CurrentState, SkippedPathCache};
use crate::plan::{Plan, PlanContext, Request};
use crate::store::objects::pack_set;
use crate::store::{ObjectDatabase, Store};
use crate::worktree::baseline::Baseline;
use crate::worktree::coverage::Coverage;
use crate::worktree::stat_cache::StatCache;
use crate::worktree::{ScanOptions, ScanResult, Scanner};

pub use compare::Comparison;
pub use conversation::{DroppedChanges, DroppedTurns, SelectedPrompt};
pub use search::ListQuery;
pub use sessions::SessionDetails;
pub use show::{StepDetails, TurnDetails};

/// What a restore to one tree would change.
#[derive(Clone)]
struct ChangeCounts {
    changed: u32,
    added: u32,
    deleted: u32,
    summary: ChangeSummary,
}

/// A snapshot of the history and one lazy scan of the project, shared by many queries.
pub struct ProjectReader {
    pub(super) project: Project,
    pub(super) history: History,
    pub(super) objects: ObjectDatabase,
    pub(super) operation: OperationContext,
    pub(super) store: Store,
    store_exists: bool,
    pub(super) config: Config,
    pub(super) coverage: Coverage,
    scan: OnceLock<Result<ScanResult>>,
    change_log_cache: ChangeLogCache,
    skipped_path_cache: SkippedPathCache,
    bulk_cache: BulkCache,
    change_counts_cache: Mutex<HashMap<Oid, ChangeCounts>>,
}

impl Project {
    pub fn open_reader(&self, operation: &OperationContext) -> Result<ProjectReader> {
        let (store, config) = (self.resolve_store()?, self.load_config()?);
        let metadata = store.read_metadata()?;
        Ok(ProjectReader {
            project: self.clone(),
            // Before `history`, so that concurrent retention can't remove objects that it refers to.
            objects: store.open_pinned_objects()?,
            history: self.read_history(&store)?,
            operation: operation.clone(),
            store_exists: metadata.is_some(),
            coverage: self.build_coverage(&config, &metadata.unwrap_or_default()),
            store,
            config,
            scan: OnceLock::new(),
            change_log_cache: ChangeLogCache::default(),
            skipped_path_cache: SkippedPathCache::default(),
            bulk_cache: BulkCache::default(),
            change_counts_cache: Mutex::default(),
        })
    }
}

impl ProjectReader {
    fn get_scan(&self) -> Result<&ScanResult> {
        let run_scan = || {
            let mut cache = StatCache::load_from_file(&self.store.get_cache_path());
            // An open pack stays readable even if a concurrent repack removes it.
            self.objects.reload_packs()?;
            if !pack_set::list_packs(&self.store)?.contains_fingerprint(&cache.pack_fingerprint) {
                cache = StatCache::default();
            }
            let ProjectReader { coverage, objects, operation, .. } = self;
            Scanner {
                root: &self.project.root,
                coverage,
                cache: &cache,
                update: None,
                writer: objects,
                operation,
            }
            .scan_with_options(ScanOptions {
                baseline: Some(&Baseline::new(&self.store, objects)),
                ..Default::default()
            })
            .inspect(|scan| self.bulk_cache.set_scan(scan))
        };
        self.scan.get_or_init(run_scan).as_ref().map_err(Error::clone)
    }

    pub(super) fn get_current_tree(&self) -> Result<Oid> {
        self.get_scan()?.tree.clone()
    }

    fn create_plan_context(&self, tree: Oid) -> PlanContext<'_> {
        let ProjectReader {
            objects, coverage, skipped_path_cache, project, history, store, bulk_cache, ..
        } = self;
        let current = CurrentState { objects, root: &project.root, tree, coverage, skipped_path_cache };
        let (change_log_cache, operation) = (&self.change_log_cache, &self.operation);
        let cwd = project.get_relative_directory();
        PlanContext {
            current,
            history,
            store,
            bulk_cache,
            change_log_cache,
            operation,
            cwd,
            shows_contents: true,
        }
    }

    fn list_warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if self.history.restores.get_unfinished().is_some() {
            warnings.push(match (bisect::is_running(&self.store), self.store.is_busy()) {
                (true, _) => BisectWarning::Running.into(),
                (_, true) => ProjectWarning::RestoreRunning.into(),
                _ => ProjectWarning::RestoreInterrupted.into(),
            });
        }
        warnings.extend(self.project.find_related_history(&self.history));
        if self.history.is_damaged {
            warnings.push(ProjectWarning::HistoryDamaged.into());
        }
        warnings
    }

    /// Whether the redo stack has an entry. Needs no scan.
    pub fn can_redo(&self) -> bool {
        self.history.restores.peek_redo().is_some()
    }

    pub fn create_plan(&self, request: &Request) -> Result<Plan> {
        let request = self.project.resolve_request(&self.history, request)?;
        let capsule_tree =
            self.project.scan_capsule_paths(&request, &self.coverage, &self.objects, &self.operation)?;
        self.project.build_plan(
            &self.create_plan_context(capsule_tree.map_or_else(|| self.get_current_tree(), Ok)?),
            request,
        )
    }
}
