//! The chat commands that change files: their previews, and `yes`.

use super::{Chat, ChatResponse};
use crate::agent::confirmation::{ApplyResult, PendingPlan, PendingPlanStore, PlanPreview, apply_or_replan};
use crate::agent::conversation::PendingForkStore;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::plan::Request;
use crate::platform::path_to_bytes;
use crate::project::{ProjectReader, SelectedPrompt};
use crate::render;

const PENDING_PLAN_KEY: &str = "chat plan";

impl Chat<'_> {
    /// Call it for every prompt that isn't a chat command.
    pub fn clear_pending_plan(&self) {
        if let Ok(plan_store) = self.open_plan_store() {
            plan_store.discard_plan();
        }
        let _ = self.open_fork_store().map(|fork_store| fork_store.take_prompt());
    }

    /// Previews a restore to before the prompt `selector`, and a fork before it. A fork always waits for
    /// `yes`, which has no deadline, even if no file would change.
    pub(super) fn preview_with_fork(
        &self,
        selector: &str,
        operation: &OperationContext,
        build_request: impl FnOnce(String) -> Result<Request>,
    ) -> Result<ChatResponse> {
        let reader = self.open_reader(operation)?;
        let prompt = reader.select_prompt(&self.resolve_selector(&reader, selector)?)?;
        (self.check_fork_support)(&prompt)?;
        let preview = PlanPreview::new(&reader, build_request(prompt.checkpoint_id.clone())?)?;
        let ChatResponse { text, .. } = self.request_confirmation(&preview)?;
        self.open_fork_store()?.store_prompt(&prompt)?;
        let closing = format!(
            "Send `{} yes` to apply this plan and fork the conversation. Any other prompt cancels it.",
            self.command
        );
        Ok(ChatResponse { text, closing })
    }

    pub(super) fn preview_request(
        &self,
        operation: &OperationContext,
        build_request: impl FnOnce(&ProjectReader) -> Result<Request>,
    ) -> Result<ChatResponse> {
        let reader = self.open_reader(operation)?;
        self.request_confirmation(&PlanPreview::new(&reader, build_request(&reader)?)?)
    }

    pub(super) fn apply_pending_plan(
        &self,
        pending_plan: Option<PendingPlan<Request>>,
        operation: &OperationContext,
    ) -> Result<ChatResponse> {
        let project = self.open_project()?;
        let Some(PendingPlan { confirmation, metadata: request }) =
            pending_plan.filter(|plan| *plan.confirmation.root == *path_to_bytes(project.get_root()))
        else {
            let message = "No plan is waiting: a plan is applied once, and any other prompt cancels it.";
            return Err(Error::new(ErrorCode::Usage, message, Hint::RequestChatPlan));
        };
        let operation = OperationContext { deadline: None, ..operation.clone() };
        match apply_or_replan(&project, &confirmation, &request, &operation)? {
            ApplyResult::Applied(outcome) => Ok(ChatResponse {
                text: render::format_outcome(&outcome, &self.get_render_options()),
                closing: match self.informs_model {
                    true => "The model receives the changed paths with your next prompt.".into(),
                    false => "Tell the model that these files have changed.".into(),
                },
            }),
            ApplyResult::Replanned(preview) => {
                let ChatResponse { text, closing } = self.request_confirmation(&preview)?;
                let closing =
                    format!("Files changed meanwhile, so nothing was done and this plan is new. {closing}");
                Ok(ChatResponse { text, closing })
            }
        }
    }

    pub(super) fn apply_and_fork(
        &self,
        pending_plan: Option<PendingPlan<Request>>,
        prompt: &SelectedPrompt,
        operation: &OperationContext,
    ) -> Result<ChatResponse> {
        let mut response = match pending_plan {
            Some(_) => self.apply_pending_plan(pending_plan, operation)?,
            None => ChatResponse::from_text(String::new()),
        };
        if self.open_plan_store()?.has_plan() {
            // The plan has changed, and needs another confirmation.
            return self.open_fork_store()?.store_prompt(prompt).map(|()| response);
        }
        response.text += &match (self.fork_conversation)(&self.open_project()?, prompt) {
            Ok(fork) => fork.format_text(),
            Err(error) => render::format_error(&error, &self.get_render_options()),
        };
        Ok(response)
    }

    /// The metadata of a plan is its pinned request, from which `yes` plans again if files have changed.
    pub(super) fn open_plan_store(&self) -> Result<PendingPlanStore<Request>> {
        Ok(PendingPlanStore::new(self.open_session_state()?, PENDING_PLAN_KEY))
    }

    pub(super) fn open_fork_store(&self) -> Result<PendingForkStore> {
        Ok(PendingForkStore::new(self.open_session_state()?, PENDING_PLAN_KEY))
    }

    fn request_confirmation(&self, preview: &PlanPreview) -> Result<ChatResponse> {
        let text = render::format_plan(&preview.plan, &self.get_render_options())?;
        self.open_plan_store()?.store_plan(preview, preview.request.clone())?;
        let closing = match preview.requires_confirmation() {
            true => format!("Send `{} yes` to apply this plan. Any other prompt cancels it.", self.command),
            false => "There is nothing to confirm.".into(),
        };
        Ok(ChatResponse { text, closing })
    }
}
