//! Computes the changes of a restore without writing anything.
//!
//! `target` turns a request into a target tree and a scope, `planner` compares that with the current state,
//! and `builder` assembles the report. A new kind of restore needs a variant in `request` and a file in `target`.

mod builder;
pub mod bulk;
mod confirmation;
mod contents;
pub mod current_state;
pub mod external;
pub mod git;
mod irreplaceable;
mod obstacles;
mod planner;
pub mod portability;
mod request;
mod scope;
pub mod secrets;
pub mod summary;
mod target;
mod unrestored;
mod warnings;

use std::sync::Arc;

use crate::api::PlanReport;
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::history::History;
use crate::history::change_log::{ChangeLog, ChangeLogCache};
use crate::model::Oid;
use crate::model::record::RecoveryAction;
use crate::model::repo_path::RepoPathBuf;
use crate::store::Store;
use bulk::BulkCache;
use current_state::CurrentState;
use external::ExternalPlan;
use git::GitPlan;

pub use confirmation::PlanConfirmation;
pub use contents::ContentReader;
pub use planner::ChangeSet;
pub use request::{ConflictStrategy, PathVersion, Request, ResolvedRequest};
pub use unrestored::create_unrestored_path;

/// The inputs that every plan is computed from.
pub struct PlanContext<'a> {
    pub current: CurrentState<'a>,
    pub history: &'a History,
    pub store: &'a Store,
    pub bulk_cache: &'a BulkCache,
    pub change_log_cache: &'a ChangeLogCache,
    pub operation: &'a OperationContext,
    /// The working directory, relative to the root.
    pub cwd: &'a [u8],
    /// Whether the plan's diff may be shown. Hiding moved secrets in it reads the entire change log.
    pub shows_contents: bool,
}

impl PlanContext<'_> {
    /// Every change up to the current tree, which must be the result of a complete scan.
    pub fn load_change_log(&self) -> Result<Arc<ChangeLog>> {
        let CurrentState { objects, tree, .. } = self.current;
        let load_log = || self.history.load_change_log(objects, 0, tree, self.operation).map(Arc::new);
        self.change_log_cache.get_or_init(load_log).clone()
    }
}

#[derive(Clone)]
pub struct Plan {
    pub report: PlanReport,
    pub contents: ContentReader,
    pub(crate) change_set: ChangeSet,
    pub(crate) git: GitPlan,
    pub(crate) external: ExternalPlan,
    /// For an undo or redo, the id of the restore that it reverses.
    pub(crate) restore_id: Option<Oid>,
    pub(crate) recovery_action: Option<RecoveryAction>,
    /// Whether this undo or redo skips an obstructed path, and so stays on top of its stack for a retry.
    pub(crate) is_blocked: bool,
    root: RepoPathBuf,
    request: ResolvedRequest,
}

impl Plan {
    /// Whether applying the plan changes files, Git data or the undo stack.
    pub fn requires_confirmation(&self) -> bool {
        !self.report.changes.is_empty()
            || !self.report.git_changes.is_empty()
            || !self.report.external_changes.is_empty()
            || self.restore_id.is_some()
    }

    pub(crate) fn keeps_mine(&self) -> bool {
        matches!(self.request, ResolvedRequest::Restore { keep_mine: true, .. })
    }

    pub(crate) fn is_whole_restore(&self) -> bool {
        self.request.is_whole_restore()
    }

    /// The ids of the turns and steps that a revert names, other than that of `report.target`.
    pub(crate) fn list_other_targets(&self) -> Vec<Oid> {
        let ResolvedRequest::Revert { ids, .. } = &self.request else { return Vec::new() };
        let is_other = |id: &&String| self.report.target.as_ref().is_none_or(|target| target.id != **id);
        ids.iter().filter(is_other).filter_map(Oid::parse).collect()
    }

    pub(crate) fn get_reverted_session(&self) -> Option<&str> {
        if let ResolvedRequest::RevertSession { session, .. } = &self.request { Some(session) } else { None }
    }

    pub fn create_confirmation(&self) -> PlanConfirmation {
        PlanConfirmation::from_plan(self)
    }
}
