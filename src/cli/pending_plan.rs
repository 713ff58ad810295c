//! The plan that `rewind yes` confirms, for shells without a terminal, such as `!rewind restore 2` in a chat.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::confirmation::{PendingPlan, PendingPlanStore, PlanPreview};
use crate::agent::conversation::PendingForkStore;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::plan::PlanConfirmation;
use crate::platform::get_time_ms;
use crate::project::{ListQuery, Project};

const PLAN_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// If the host exports one of these, concurrent sessions can't confirm each other's plans.
const SESSION_VARIABLES: [&str; 2] = ["CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID"];

#[derive(Serialize, Deserialize)]
struct Expiry {
    /// The newest turn or save when the plan was shown. A later one invalidates the plan.
    newest_id: Option<String>,
    expiry_ms: i64,
}

/// The pending plan of one project and session. A shell doesn't see the prompts that would cancel a plan in
/// a chat, so the plan expires instead.
pub struct ShellPlan<'a> {
    project: &'a Project,
    store: PendingPlanStore<Expiry>,
    pub forks: PendingForkStore,
}

impl<'a> ShellPlan<'a> {
    pub fn new(project: &'a Project) -> Self {
        let session = SESSION_VARIABLES.into_iter().filter_map(std::env::var_os).find(|id| !id.is_empty());
        let session_state =
            project.get_session_state("shell", &session.unwrap_or_default().to_string_lossy());
        let key = format!("plan for {}", project.get_root().display());
        let forks = PendingForkStore::new(session_state.clone(), &key);
        ShellPlan { project, store: PendingPlanStore::new(session_state, key), forks }
    }

    pub fn store_plan(&self, preview: &PlanPreview) -> Result<()> {
        let expiry_ms = get_time_ms() + PLAN_LIFETIME.as_millis() as i64;
        self.store.store_plan(preview, Expiry { newest_id: self.get_newest_id()?, expiry_ms })
    }

    pub fn discard_plan(&self) {
        self.store.discard_plan();
        self.forks.take_prompt();
    }

    /// Removes the stored plan. Fails if there is none or it has expired.
    pub fn take_confirmation(&self) -> Result<PlanConfirmation> {
        let message = match self.store.take_plan() {
            None => "No plan is waiting for confirmation in this project.".into(),
            Some(PendingPlan { metadata, .. }) if metadata.expiry_ms < get_time_ms() => {
                format!(
                    "The plan has expired: it was shown over {} minutes ago.",
                    PLAN_LIFETIME.as_secs() / 60
                )
            }
            Some(PendingPlan { metadata, .. }) if metadata.newest_id != self.get_newest_id()? => {
                "The plan has expired: a turn or save was recorded after it was shown.".into()
            }
            Some(PendingPlan { confirmation, .. }) => return Ok(confirmation),
        };
        Err(Error::new(ErrorCode::Usage, message, Hint::RequestPlanThenConfirm))
    }

    fn get_newest_id(&self) -> Result<Option<String>> {
        let reader = self.project.open_reader(&OperationContext::default())?;
        let listing = reader.list_checkpoints(&ListQuery { limit: Some(1), ..ListQuery::default() })?;
        Ok(listing.checkpoints.into_iter().next().map(|checkpoint| checkpoint.id))
    }
}
