//! Handlers for Pi: its events, the `/rewind` command and picker, and the Pi Harness tools.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::arguments::{HostPath, NoArguments, declare_arguments};
use super::context::{Context, Reply};
use super::handles::{PlanHandle, ProjectHandle};
use crate::agent::arguments::AuthorFilter;
use crate::agent::chat::Chat;
use crate::agent::confirmation::{PlanPreview, apply_confirmed_plan};
use crate::agent::tools::{ToolRequest, ToolSession};
use crate::agent::watchdog::{RecordRequest, record_with_timeout};
use crate::api::Checkpoint;
use crate::base::error::Result;
use crate::base::hint::Hint;
use crate::hosts::adapters::{pi, pi_harness};
use crate::hosts::list_installed_hosts;
use crate::model::event::{Event, EventKind};
use crate::plan::Request;
use crate::project::{ListQuery, Project, ProjectOptions, ProjectReader};
use crate::render::{self, RenderOptions};

const MAX_PREVIEW_LINES: usize = 400;
const MAX_PROMPT_COLUMNS: usize = 200;
/// Estimated memory use, for the host's garbage collector.
const MENU_BYTES: usize = 1 << 20;

declare_arguments! {
    pub struct RecordArguments {
        #[serde(rename = "dir")]
        directory: HostPath,
        host: String,
        session: String,
        #[serde(rename = "event")]
        kind: EventKind,
        text: Option<String>,
        tool: Option<String>,
        #[serde(rename = "call")]
        tool_call_id: Option<String>,
        path: Option<String>,
    }

    pub struct CommandArguments {
        #[serde(rename = "dir")]
        directory: HostPath,
        session: String,
        command_line: String,
        color: bool,
    }

    /// A prompt of the conversation, and the id of the checkpoint before it.
    struct Prompt {
        id: Option<String>,
        text: String,
    }

    pub struct MenuArguments {
        #[serde(rename = "dir")]
        directory: HostPath,
        session: String,
        prompts: Vec<Prompt>,
        color: bool,
    }

    pub struct PreviewArguments {
        choice: Choice,
    }

    pub struct ToolArguments {
        #[serde(rename = "dir")]
        directory: HostPath,
        session: String,
        request: ToolRequest,
    }

    pub struct RecentArguments {
        #[serde(rename = "dir")]
        directory: HostPath,
        session: String,
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Choice {
    Restore(String),
    Undo,
    Redo,
}

#[derive(Serialize)]
struct MenuRow {
    label: String,
    /// Absent for a prompt that can't be restored.
    choice: Option<Choice>,
}

/// Its resource is a [`ProjectReader`], so all of a picker's previews share one scan.
#[derive(Serialize, Deserialize)]
struct MenuHandle {
    project: ProjectHandle,
    color: bool,
}

#[derive(Serialize, Deserialize)]
struct ChoiceHandle {
    plan: PlanHandle,
    color: bool,
}

fn create_render_options(color: bool) -> RenderOptions {
    RenderOptions {
        color,
        command_prefix: pi::CHAT_COMMAND.into(),
        max_diff_lines: Some(MAX_PREVIEW_LINES),
        ..RenderOptions::default()
    }
}

/// `/rewind` belongs to the extension, even where the harness plugin records the session.
fn create_chat<'a>(directory: &'a Path, options: &'a ProjectOptions, session: &'a str) -> Chat<'a> {
    Chat {
        directory,
        options,
        host: pi::NAME,
        session,
        command: pi::CHAT_COMMAND,
        color: false,
        informs_model: true,
        list_installed_hosts,
        check_fork_support: crate::hosts::check_fork_support,
        fork_conversation: crate::hosts::fork_conversation,
    }
}

pub fn record_event(context: &Context, arguments: RecordArguments) -> Result<Reply> {
    let RecordArguments { directory, host, session, kind, text, tool, tool_call_id, path } = arguments;
    let (directory, options) = (context.resolve_path(&directory)?, context.get_default_options()?);
    if kind == EventKind::Prompt {
        create_chat(&directory, &options, &session).clear_pending_plan();
    }
    let tool_name = tool.as_deref().unwrap_or_default();
    let is_read_only_tool = pi::is_read_only_tool(tool_name);
    let paths = path
        .map(|path| pi::list_edited_paths(tool_name, &path, options.user_home.as_deref()))
        .unwrap_or_default();
    let command = pi::create_shell_command(tool_name, text.as_deref(), &directory);
    let event = Event { text, tool, tool_call_id, paths, command, ..Event::new(kind, host, session) };
    let request = RecordRequest { directory, options, event, is_read_only_tool };
    let result = record_with_timeout(request, &context.operation)?;
    let mut reply = json!(result);
    // Pi prints the notices in a terminal.
    reply["notices"] = result.notices.iter().map(|notice| render::escape_text(notice.to_string())).collect();
    reply["denial"] = result.denial.map(|denial| render::escape_text(denial.to_string())).into();
    Reply::from_value(reply)
}

pub fn run_command(context: &Context, arguments: CommandArguments) -> Result<Reply> {
    let CommandArguments { directory, session, command_line, color } = arguments;
    let (directory, options) = (context.resolve_path(&directory)?, context.get_default_options()?);
    let chat = Chat { color, ..create_chat(&directory, &options, &session) };
    Reply::from_value(chat.respond_to_command(&command_line, &context.operation).to_string())
}

fn create_row(prompt: &Prompt, checkpoint: Option<&Checkpoint>, render_options: &RenderOptions) -> MenuRow {
    let Some(checkpoint) = checkpoint.filter(|checkpoint| checkpoint.protected) else {
        let text = render::escape_text(prompt.text.trim().lines().next().unwrap_or_default());
        return MenuRow {
            label: format!(
                "{:<18}  {}",
                "no checkpoint",
                render::truncate_to_width(&text, MAX_PROMPT_COLUMNS)
            ),
            choice: None,
        };
    };
    let (id, age) =
        (render::abbreviate_id(&checkpoint.id), render::format_age(checkpoint.epoch_ms, render_options));
    let label = format!("{id}  {age:<8}  {}", render::format_headline(checkpoint));
    MenuRow { label, choice: Some(Choice::Restore(checkpoint.id.clone())) }
}

/// Returns a row for each prompt, then undo and, if the redo stack has an entry, redo. It doesn't scan.
pub fn open_menu(context: &Context, arguments: MenuArguments) -> Result<Reply> {
    let MenuArguments { directory, session, prompts, color } = arguments;
    let options = context.get_default_options()?;
    let project = Project::open_session(&context.resolve_path(&directory)?, &options, pi::NAME, &session)?;
    // The reader outlives this request, so it can't use the request's `OperationContext`.
    let reader = project.open_reader(&Default::default())?;
    let (render_options, checkpoints) =
        (create_render_options(color), reader.list_checkpoints(&ListQuery::default())?.checkpoints);
    let find_checkpoint =
        |prompt: &Prompt| checkpoints.iter().find(|checkpoint| Some(&checkpoint.id) == prompt.id.as_ref());
    let mut rows: Vec<_> =
        prompts.iter().map(|prompt| create_row(prompt, find_checkpoint(prompt), &render_options)).collect();
    rows.push(MenuRow { label: "Undo the last restore".into(), choice: Some(Choice::Undo) });
    if reader.can_redo() {
        rows.push(MenuRow { label: "Redo it".into(), choice: Some(Choice::Redo) });
    }
    let handle = MenuHandle { project: ProjectHandle::new(&project, &options), color };
    Reply::from_value(rows)?.with_resource(&handle, reader, MENU_BYTES)
}

/// Renders a row's plan, or the error that prevents it. Only a plan that requires confirmation has a handle.
pub fn preview_choice(context: &Context, PreviewArguments { choice }: PreviewArguments) -> Result<Reply> {
    let MenuHandle { project, color } = context.parse_handle()?;
    let render_options = create_render_options(color);
    let request = match choice {
        Choice::Restore(selector) => AuthorFilter::default().build_restore_request(selector, Vec::new()),
        Choice::Undo => Request::Undo,
        Choice::Redo => Request::Redo,
    };
    let preview = match PlanPreview::new(context.get_resource::<ProjectReader>()?, request) {
        Ok(preview) => preview,
        Err(error) => {
            return Reply::from_value(
                json!({ "body": render::format_error(&error, &render_options), "closing": "" }),
            );
        }
    };
    let body: String = render::iter_plan_chunks(&preview.plan, &render_options).collect::<Result<_>>()?;
    let reply = Reply::from_value(
        json!({ "body": body, "closing": render::format_plan_footer(&preview.plan.report, &render_options) }),
    )?;
    if !preview.requires_confirmation() {
        return Ok(reply);
    }
    reply.with_handle(&ChoiceHandle {
        plan: PlanHandle { project, confirmation: preview.plan.create_confirmation() },
        color,
    })
}

pub fn apply_choice(context: &Context, _: NoArguments) -> Result<Reply> {
    let ChoiceHandle { plan, color } = context.parse_handle()?;
    let render_options = create_render_options(color);
    let project = plan.project.get_project(context);
    Reply::from_value(
        match apply_confirmed_plan(&project, &plan.confirmation, Hint::ReopenPicker, &context.operation) {
            Ok(outcome) => {
                let text = render::format_outcome(&outcome, &render_options);
                json!({ "id": outcome.id, "text": text, "complete": outcome.complete })
            }
            Err(error) => json!({ "text": render::format_error(&error, &render_options), "complete": false }),
        },
    )
}

fn with_tool_session<T: Serialize>(
    context: &Context,
    directory: &HostPath,
    session: &str,
    callback: impl FnOnce(&ToolSession) -> Result<T>,
) -> Result<Reply> {
    Reply::from_value(callback(&ToolSession {
        directory: &context.resolve_path(directory)?,
        options: &context.get_default_options()?,
        host: pi_harness::NAME,
        session,
        operation: &context.operation,
        before_write: &|| context.request_write_permission(),
    })?)
}

pub fn call_tool(
    context: &Context,
    ToolArguments { directory, session, request }: ToolArguments,
) -> Result<Reply> {
    with_tool_session(context, &directory, &session, |tools| tools.call_tool(request))
}

pub fn list_recent_prompts(
    context: &Context,
    RecentArguments { directory, session }: RecentArguments,
) -> Result<Reply> {
    with_tool_session(context, &directory, &session, |tools| tools.list_recent_prompts())
}
