//! GitHub Copilot CLI. Claude Code's event names select payloads and tool names like Claude Code's.

use std::io::Read;
use std::mem;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::claude_protocol::ClaudeProtocol;
use super::gemini::escape_markdown;
use super::tool_input::ToolKind;
use crate::agent::chat;
use crate::api::Finding;
use crate::base::error::Result;
use crate::hosts::adapter::{
    ChatOptions, HOOK_TIMEOUT, HookReply, HostAdapter, HostInfo, Integration, SHUTDOWN_HOOK_TIMEOUT,
};
use crate::hosts::payload::Payload;
use crate::hosts::settings::environment::InstallEnvironment;
use crate::hosts::settings::flat_hook_entries::FlatHookEntries;
use crate::hosts::settings::hook_command::format_hook_command;
use crate::hosts::settings::hook_entries::{HookEntries, HookEvent};
use crate::hosts::settings::hook_shell::HookShell;
use crate::hosts::settings::json::{self, Dialect};
use crate::hosts::settings::target::InstallTarget;
use crate::model::event::EventKind;
use crate::model::shell_command::Dialect as ShellDialect;

const HOOKS_PATH: &str = "hooks/rewind.json";
const PARENT_SESSION_KEY: &str = "parent_agent_id";
const FAILURE_NOTICE: &str =
    "rewind: this turn is not protected, because its hook failed. Run rewind doctor.";
/// In order of precedence.
const PROJECT_SETTINGS_PATHS: [&str; 2] =
    [".github/copilot/settings.local.json", ".github/copilot/settings.json"];

const INFO: HostInfo = HostInfo {
    name: "copilot",
    title: "Copilot CLI",
    directory_variable: Some("COPILOT_HOME"),
    next_step: "Restart Copilot CLI, then type `$rewind` in the chat.",
    integration: Integration::HookCommand {
        chat: Some(ChatOptions { command: chat::PREFIX, color: false, intercept_warning: None }),
    },
};

const PROTOCOL: ClaudeProtocol = ClaudeProtocol {
    host_name: INFO.name,
    events: &[
        HookEvent::new("SessionStart", EventKind::SessionStart, HOOK_TIMEOUT),
        HookEvent::new("UserPromptSubmit", EventKind::Prompt, HOOK_TIMEOUT),
        HookEvent::new("PreToolUse", EventKind::ToolStart, HOOK_TIMEOUT),
        HookEvent::new("PostToolUse", EventKind::ToolEnd, HOOK_TIMEOUT),
        HookEvent::new("PostToolUseFailure", EventKind::ToolEnd, HOOK_TIMEOUT),
        HookEvent::new("Stop", EventKind::TurnEnd, HOOK_TIMEOUT),
        HookEvent::new("SessionEnd", EventKind::TurnEnd, SHUTDOWN_HOOK_TIMEOUT),
    ],
    // An MCP tool is named SERVER-TOOL.
    tool_matcher: "^(Bash|Write|Edit|.*-.*)$",
    extra_keys: &[PARENT_SESSION_KEY],
};

pub struct Copilot;

impl HostAdapter for Copilot {
    fn get_info(&self) -> &'static HostInfo {
        &INFO
    }

    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf {
        environment.resolve_directory(INFO.directory_variable, ".copilot")
    }

    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>> {
        // Any exit code but 0 denies the tool, so a missing or corrupt program must cause only a notice.
        let failure_handler = match environment.hook_shell {
            HookShell::Posix => format!(" || echo '{}'", create_progress_message(FAILURE_NOTICE)),
            // Double quotes don't survive every way of starting PowerShell.
            HookShell::PowerShell => format!(
                "; if (-not $?) {{ ConvertTo-Json -Compress @{{ type = 'progress'; message = '{FAILURE_NOTICE}' }} }}; exit 0"
            ),
        };
        let command = format_hook_command(INFO.name, environment)? + &failure_handler;
        let entries = HookEntries { command, ..PROTOCOL.create_hook_entries(environment)? };
        let path = self.get_settings_directory(environment).join(HOOKS_PATH);
        Ok(vec![InstallTarget::from_editor(path, FlatHookEntries(entries))])
    }

    fn diagnose_settings(&self, environment: &InstallEnvironment) -> Vec<Finding> {
        let directory = self.get_settings_directory(environment);
        let hooks_path = directory.join(HOOKS_PATH);
        if let Err(finding) = json::read_strict::<Value>(&hooks_path, INFO.title, Dialect::Standard) {
            return vec![finding];
        }
        let project_paths = environment
            .project_root
            .iter()
            .flat_map(|root| PROJECT_SETTINGS_PATHS.map(|name| root.join(name)));
        let settings_paths = project_paths.chain([directory.join("settings.json")]);
        // In a hooks file, the key disables only that file.
        let findings =
            [Finding::find_disable_all_hooks(settings_paths), Finding::find_disable_all_hooks([hooks_path])];
        findings.into_iter().flatten().collect()
    }

    fn parse_event(&self, input: &mut dyn Read) -> Payload {
        let mut input = PROTOCOL.parse_input(input);
        input.describe_tool_call(|tool| match tool {
            // On Windows, this is the name of the `powershell` tool. Both return after `initial_wait` seconds.
            "Bash" => ToolKind::BackgroundShell(ShellDialect::NATIVE),
            "Write" | "Edit" => ToolKind::Edit,
            _ => ToolKind::Other,
        });
        // A background command reports its result in a synthetic prompt.
        input.join_synthetic_prompt("<system_notification>");
        // A subagent has a session id of its own.
        if let Some(event) = &mut input.payload.event
            && let Some(parent_session) = input.fields.take_string(PARENT_SESSION_KEY)
        {
            input.payload.subagent_session = Some(mem::replace(&mut event.session, parent_session));
        }
        // The hook starts in the repository's root, but the session's directory can change with `/cd`.
        let start_directory = Some(input.working_directory).filter(|directory| directory.is_absolute());
        Payload { start_directory, ..input.payload }
    }

    fn format_reply(&self, reply: &HookReply) -> Option<Value> {
        match reply {
            HookReply::Continue { context, .. } => Some(json!({ "additionalContext": context.as_ref()? })),
            HookReply::Deny { reason } => {
                Some(json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }))
            }
            // `handled` would add the command and its response to the model's history. A `reason` is Markdown.
            HookReply::Intercept(response) => Some(
                json!({ "decision": "block", "reason": escape_markdown(&response.to_string()).trim_start() }),
            ),
        }
    }

    /// Only a progress message, on a line before the reply, shows text without blocking.
    fn format_output(&self, reply: &HookReply, _event_kind: Option<EventKind>) -> Option<String> {
        let progress_message =
            reply.get_notice().map(|notice| create_progress_message(escape_markdown(notice).trim_start()));
        let lines = progress_message.into_iter().chain(self.format_reply(reply));
        lines.map(|line| line.to_string()).reduce(|first, second| format!("{first}\n{second}"))
    }
}

fn create_progress_message(message: &str) -> Value {
    json!({ "type": "progress", "message": message })
}
