//! The tools that a model calls, for any host. No response shows a sensitive file's contents.
//!
//! A tool writes only a plan that the same session has previewed, and each preview authorises one write.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::arguments::{AuthorFilter, RevertOptions, deserialize_nonempty_paths};
use super::confirmation::{PendingPlanStore, PlanPreview};
use super::selector::NumericSelector;
use crate::api::{ChangeSummary, Checkpoint};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::plan::{Plan, PlanConfirmation, Request};
use crate::project::{ListQuery, Project, ProjectOptions};
use crate::render::{self, RenderOptions};
use crate::store::session_state::SessionState;

const DEFAULT_ROW_COUNT: usize = 20;
const MAX_ROW_COUNT: usize = 200;
const MAX_DIFF_LINES: usize = 300;

#[derive(Deserialize)]
#[serde(tag = "tool", rename_all = "kebab-case", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum ToolRequest {
    List {
        limit: Option<usize>,
        #[serde(default)]
        steps: bool,
    },
    Show {
        checkpoint: String,
    },
    Save {
        label: Option<String>,
    },
    Diff {
        checkpoint: String,
        #[serde(default, deserialize_with = "deserialize_nonempty_paths")]
        paths: Vec<PathBuf>,
    },
    Restore {
        checkpoint: String,
        #[serde(default, deserialize_with = "deserialize_nonempty_paths")]
        paths: Vec<PathBuf>,
        #[serde(default)]
        keep_mine: bool,
        #[serde(default)]
        include_unsure: bool,
        #[serde(default)]
        confirm: bool,
    },
    Revert {
        checkpoint: String,
        #[serde(default, deserialize_with = "deserialize_nonempty_paths")]
        paths: Vec<PathBuf>,
        #[serde(default)]
        include_unsure: bool,
        #[serde(default)]
        confirm: bool,
    },
    Undo {
        #[serde(default)]
        redo: bool,
        #[serde(default)]
        confirm: bool,
    },
}

#[derive(Serialize)]
pub struct ToolResponse {
    /// For the model.
    pub text: String,
    /// Whether a project file changed.
    pub written: bool,
    pub details: ToolDetails,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum ToolDetails {
    Listing { checkpoints: Vec<Checkpoint>, total: u32 },
    Checkpoint { checkpoint: String },
    Preview { written: bool, checkpoint: Option<String>, summary: ChangeSummary },
    Outcome { written: bool, complete: bool, summary: ChangeSummary },
}

/// One agent session's access to the tools.
pub struct ToolSession<'a> {
    pub directory: &'a Path,
    pub options: &'a ProjectOptions,
    pub host: &'a str,
    pub session: &'a str,
    pub operation: &'a OperationContext,
    /// Runs under the store's lock, immediately before the first write. An error prevents the write.
    pub before_write: &'a dyn Fn() -> Result<()>,
}

impl ToolSession<'_> {
    pub fn call_tool(&self, tool_request: ToolRequest) -> Result<ToolResponse> {
        let (request, is_confirmed) = match tool_request {
            ToolRequest::List { limit, steps } => return self.list_checkpoints(limit, steps),
            ToolRequest::Show { checkpoint: selector } => return self.show_turn(&selector),
            ToolRequest::Save { label } => return self.save_checkpoint(label.as_deref()),
            ToolRequest::Diff { checkpoint: selector, paths } => {
                let request = AuthorFilter::default().build_restore_request(selector, paths);
                return render_preview(&self.create_preview(request)?.plan);
            }
            ToolRequest::Restore { checkpoint: selector, paths, keep_mine, include_unsure, confirm } => {
                (AuthorFilter { keep_mine, include_unsure }.build_restore_request(selector, paths), confirm)
            }
            ToolRequest::Revert { checkpoint: selector, paths, include_unsure, confirm } => (
                RevertOptions { include_unsure, ..RevertOptions::default() }
                    .build_request(vec![selector], paths)?,
                confirm,
            ),
            ToolRequest::Undo { redo, confirm } => {
                (if redo { Request::Redo } else { Request::Undo }, confirm)
            }
        };
        if is_confirmed { self.apply_previewed_plan(&request) } else { self.preview_plan(request) }
    }

    /// The session's latest prompts, one line each. It doesn't scan, so a host may poll it.
    pub fn list_recent_prompts(&self) -> Result<Vec<String>> {
        let query = ListQuery {
            limit: Some(DEFAULT_ROW_COUNT),
            session: Some(self.session.into()),
            ..ListQuery::default()
        };
        let rows = self.open_project()?.open_reader(self.operation)?.list_checkpoints(&query)?.checkpoints;
        let format_row = |row: &Checkpoint| {
            let (id, age) =
                (render::abbreviate_id(&row.id), render::format_age(row.epoch_ms, &RenderOptions::default()));
            let warning = if row.protected { "" } else { "  (not protected)" };
            format!("{id}  {age}  {}{warning}", render::format_headline(row))
        };
        Ok(rows.iter().map(format_row).collect())
    }

    fn open_project(&self) -> Result<Project> {
        Project::open_session(self.directory, self.options, self.host, self.session)
    }

    /// The session has one store for each resolved request: its action, target id, paths and options.
    fn open_plan_store(&self, plan: &Plan) -> Result<PendingPlanStore<()>> {
        let PlanConfirmation { root, request, .. } = plan.create_confirmation();
        let key =
            serde_json::to_string(&("tool preview", root, request)).map_err(Error::from_internal_failure)?;
        let session_state = SessionState::new(&self.options.resolve_home()?, self.host, self.session);
        Ok(PendingPlanStore::new(session_state, key))
    }

    /// Fails if `plan` has no stored preview, or changes a path that its preview didn't list.
    fn consume_preview(&self, plan: &Plan) -> Result<()> {
        let hint = Hint::PreviewBeforeConfirming;
        let Some(pending_plan) = self.open_plan_store(plan)?.take_plan() else {
            let message = "confirm: true needs a preview of this plan, and this session has none.";
            return Err(Error::new(ErrorCode::Usage, message, hint));
        };
        pending_plan.confirmation.verify_plan(plan).map_err(|error| Error { hint, ..error })
    }

    fn create_preview(&self, request: Request) -> Result<PlanPreview> {
        PlanPreview::from_project(&self.open_project()?, request, self.operation)
    }

    fn list_checkpoints(&self, limit: Option<usize>, includes_steps: bool) -> Result<ToolResponse> {
        let limit = Some(limit.unwrap_or(DEFAULT_ROW_COUNT).min(MAX_ROW_COUNT));
        let query = ListQuery { limit, include_all: includes_steps, ..ListQuery::default() };
        let listing = self.open_project()?.open_reader(self.operation)?.list_with_counts(&query)?;
        let text = render::format_list(&listing, &create_render_options());
        let details = ToolDetails::Listing { checkpoints: listing.checkpoints, total: listing.total };
        Ok(ToolResponse { text, written: false, details })
    }

    fn show_turn(&self, selector: &str) -> Result<ToolResponse> {
        let turn = self.open_project()?.open_reader(self.operation)?.show_turn(selector)?;
        let text = render::format_turn(&turn, &create_render_options())?;
        Ok(ToolResponse {
            text,
            written: false,
            details: ToolDetails::Checkpoint { checkpoint: turn.checkpoint.id },
        })
    }

    fn save_checkpoint(&self, label: Option<&str>) -> Result<ToolResponse> {
        let result = self.open_project()?.save_checkpoint(label, self.operation)?;
        let text = render::format_save_result(&result, &create_render_options());
        Ok(ToolResponse { text, written: false, details: ToolDetails::Checkpoint { checkpoint: result.id } })
    }

    fn preview_plan(&self, request: Request) -> Result<ToolResponse> {
        let preview = self.create_preview(request)?;
        let PlanPreview { plan, request } = &preview;
        reject_ref_updates(plan)?;
        let mut response = render_preview(plan)?;
        self.open_plan_store(plan)?.store_plan(&preview, ())?;
        if !preview.requires_confirmation() {
            return Ok(response);
        }
        let target = plan.report.target.as_ref().filter(|_| get_selector(request).is_some());
        let target_argument =
            target.map(|target| format!("checkpoint: \"{}\" and ", target.id)).unwrap_or_default();
        response.text += &format!(
            "Nothing was written. If the user agrees, call again with {target_argument}confirm: true.\n"
        );
        Ok(response)
    }

    fn apply_previewed_plan(&self, request: &Request) -> Result<ToolResponse> {
        // The user's "yes" is itself a prompt, which increments every turn number.
        if get_selector(request).and_then(NumericSelector::parse).is_some() {
            return Err(Error::new(
                ErrorCode::Usage,
                "Turn numbers change with every prompt, so confirming needs the checkpoint's id.",
                Hint::UseCheckpointId,
            ));
        }
        let outcome = self.open_project()?.plan_and_apply(request, self.operation, &mut |plan| {
            reject_ref_updates(plan)?;
            if plan.requires_confirmation() {
                self.consume_preview(plan)?;
            }
            (self.before_write)()
        })?;
        let (text, written) = (
            render::format_outcome(&outcome, &create_render_options()),
            !outcome.changes.is_empty()
                || !outcome.git_changes.is_empty()
                || !outcome.external_changes.is_empty(),
        );
        let details = ToolDetails::Outcome { written, complete: outcome.complete, summary: outcome.summary };
        Ok(ToolResponse { text, written, details })
    }
}

/// A model's tools have no `--git` or `--external`, so they can't undo or redo a restore that had one either.
fn reject_ref_updates(plan: &Plan) -> Result<()> {
    if plan.external.writes.iter().any(|write| !write.entry.get_path().starts_with(&plan.report.root)) {
        let message =
            "This would write outside the project. Only the user can do that, with the `rewind` command.";
        return Err(Error::new(ErrorCode::Usage, message, Hint::NothingChanged));
    }
    if !plan.git.has_ref_updates() {
        return Ok(());
    }
    let message =
        "This would change Git's refs or index. Only the user can do that, with the `rewind` command.";
    Err(Error::new(ErrorCode::Usage, message, Hint::NothingChanged))
}

fn create_render_options() -> RenderOptions {
    RenderOptions { max_diff_lines: Some(MAX_DIFF_LINES), ..RenderOptions::default() }
}

fn render_preview(plan: &Plan) -> Result<ToolResponse> {
    let checkpoint = plan.report.target.as_ref().map(|target| target.id.clone());
    let details = ToolDetails::Preview { written: false, checkpoint, summary: plan.report.summary.clone() };
    Ok(ToolResponse { text: render::format_plan(plan, &create_render_options())?, written: false, details })
}

fn get_selector(request: &Request) -> Option<&str> {
    match request {
        Request::Restore { selector, .. } => Some(selector),
        Request::Revert { selectors, .. } => selectors.first().map(String::as_str),
        _ => None,
    }
}
