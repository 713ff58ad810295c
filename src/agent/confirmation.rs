//! The sequence that every front end follows to change files: preview a request, store the plan if the
//! confirmation arrives in another process, and apply only what was previewed.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::Outcome;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::plan::{Plan, PlanConfirmation, Request};
use crate::project::{Project, ProjectReader};
use crate::store::session_state::SessionState;

/// A plan to display, and the request that produces it again.
pub struct PlanPreview {
    pub plan: Plan,
    /// Pinned to the id of the plan's target, because each new turn shifts the turn numbers.
    pub request: Request,
}

impl PlanPreview {
    pub fn new(reader: &ProjectReader, mut request: Request) -> Result<PlanPreview> {
        let plan = reader.create_plan(&request)?;
        request.pin_to(&plan);
        Ok(PlanPreview { plan, request })
    }

    /// Plans against a new scan of `project`.
    pub fn from_project(project: &Project, request: Request, operation: &OperationContext) -> Result<Self> {
        PlanPreview::new(&project.open_reader(operation)?, request)
    }

    pub fn requires_confirmation(&self) -> bool {
        self.plan.requires_confirmation()
    }
}

#[derive(Serialize, Deserialize)]
pub struct PendingPlan<T> {
    pub confirmation: PlanConfirmation,
    /// The front end's own data about the plan.
    pub metadata: T,
}

/// Stores at most one plan under a key of one session, until a confirmation consumes it.
pub struct PendingPlanStore<T> {
    session_state: SessionState,
    key: String,
    metadata_type: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> PendingPlanStore<T> {
    pub fn new(session_state: SessionState, key: impl Into<String>) -> Self {
        PendingPlanStore { session_state, key: key.into(), metadata_type: PhantomData }
    }

    /// Supersedes the stored plan. A `preview` that requires no confirmation leaves the store empty.
    pub fn store_plan(&self, preview: &PlanPreview, metadata: T) -> Result<()> {
        if !preview.requires_confirmation() {
            self.discard_plan();
            return Ok(());
        }
        let pending_plan = PendingPlan { confirmation: preview.plan.create_confirmation(), metadata };
        self.session_state
            .write_value(&self.key, &serde_json::to_vec(&pending_plan).map_err(Error::from_internal_failure)?)
    }

    /// Removes and returns the stored plan. Of several concurrent callers, only one receives it.
    pub fn take_plan(&self) -> Option<PendingPlan<T>> {
        serde_json::from_slice(&self.session_state.take_value(&self.key)?).ok()
    }

    pub fn has_plan(&self) -> bool {
        self.session_state.read_value(&self.key).is_some()
    }

    pub fn discard_plan(&self) {
        self.session_state.take_value(&self.key);
    }
}

/// Applies a confirmed plan. If it would now change other paths, fails with `PlanChanged` and `retry_hint`.
pub fn apply_confirmed_plan(
    project: &Project,
    confirmation: &PlanConfirmation,
    retry_hint: Hint,
    operation: &OperationContext,
) -> Result<Outcome> {
    project.apply_confirmed(confirmation, operation).map_err(|error| match error.code {
        ErrorCode::PlanChanged => Error { hint: retry_hint, ..error },
        _ => error,
    })
}

#[allow(clippy::large_enum_variant, reason = "one value per command")]
pub enum ApplyResult {
    Applied(Outcome),
    /// No file was changed. The new plan requires its own confirmation.
    Replanned(Box<PlanPreview>),
}

/// Applies a confirmed plan. If it would now change other paths, previews `pinned_request` instead.
pub fn apply_or_replan(
    project: &Project,
    confirmation: &PlanConfirmation,
    pinned_request: &Request,
    operation: &OperationContext,
) -> Result<ApplyResult> {
    match project.apply_confirmed(confirmation, operation) {
        Err(error) if error.code == ErrorCode::PlanChanged => {
            let preview = PlanPreview::from_project(project, pinned_request.clone(), operation)?;
            Ok(ApplyResult::Replanned(Box::new(preview)))
        }
        result => result.map(ApplyResult::Applied),
    }
}
