//! Claude Code.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::claude_conversation::{CHAT_COMMAND, ClaudeConversation};
use super::claude_protocol::{ClaudeProtocol, HookInput};
use super::tool_input::ToolKind;
use crate::api::{Finding, SetupNote};
use crate::base::error::Result;
use crate::hosts::adapter::{
    ChatOptions, HOOK_TIMEOUT, HookReply, HostAdapter, HostInfo, Integration, SHUTDOWN_HOOK_TIMEOUT,
};
use crate::hosts::payload::{Payload, SessionDirectory};
use crate::hosts::settings::environment::{InstallEnvironment, get_env_path};
use crate::hosts::settings::hook_entries::{HookEntries, HookEvent};
use crate::hosts::settings::json::{self, Dialect};
use crate::hosts::settings::skill::{Skill, find_skill_conflict};
use crate::hosts::settings::target::InstallTarget;
use crate::hosts::transcript::Conversation;
use crate::model::event::EventKind;
use crate::model::shell_command::Dialect as ShellDialect;

const MANAGED_SETTINGS_PATH: &str = match (cfg!(windows), cfg!(target_os = "macos")) {
    (true, _) => r"C:\Program Files\ClaudeCode\managed-settings.json",
    (_, true) => "/Library/Application Support/ClaudeCode/managed-settings.json",
    _ => "/etc/claude-code/managed-settings.json",
};

const INFO: HostInfo = HostInfo {
    name: "claude",
    title: "Claude Code",
    directory_variable: Some("CLAUDE_CONFIG_DIR"),
    next_step: "Restart Claude Code, then type `/file-rewind` in the chat.",
    integration: Integration::HookCommand {
        chat: Some(ChatOptions { command: CHAT_COMMAND, color: false, intercept_warning: None }),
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
        HookEvent::new("StopFailure", EventKind::TurnEnd, HOOK_TIMEOUT),
        HookEvent::new("SessionEnd", EventKind::TurnEnd, SHUTDOWN_HOOK_TIMEOUT),
    ],
    tool_matcher: "^(Bash|PowerShell|Write|Edit|MultiEdit|NotebookEdit|EnterWorktree|ExitWorktree|mcp__.*)$",
    extra_keys: &[],
};

pub struct Claude;

impl HostAdapter for Claude {
    fn get_info(&self) -> &'static HostInfo {
        &INFO
    }

    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf {
        environment.resolve_directory(INFO.directory_variable, ".claude")
    }

    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>> {
        let directory = self.get_settings_directory(environment);
        let shell_setting = environment.hook_shell.get_setting();
        let hook_entries = HookEntries { shell_setting, ..PROTOCOL.create_hook_entries(environment)? };
        let skill = Skill {
            chat_command: CHAT_COMMAND,
            front_matter: "argument-hint: list | diff N | restore N | undo | help\n\
                disable-model-invocation: true\n",
            extra_files: &[],
        };
        let mut targets = vec![InstallTarget::from_editor(directory.join("settings.json"), hook_entries)];
        targets.extend(skill.list_install_targets(&directory));
        Ok(targets)
    }

    fn diagnose_settings(&self, environment: &InstallEnvironment) -> Vec<Finding> {
        let user_path = self.get_settings_directory(environment).join("settings.json");
        if let Err(finding) = json::read_strict::<IgnoredAny>(&user_path, INFO.title, Dialect::WithBom) {
            return vec![finding];
        }
        let policy_path = Path::new(MANAGED_SETTINGS_PATH);
        let policy = json::read_or_null(policy_path);
        let policy_keys = ["disableAllHooks", "allowManagedHooksOnly"];
        if let Some(key) = policy_keys.into_iter().find(|key| policy[key] == true) {
            return vec![Finding::from_disabling_policy(key, policy_path)];
        }
        let project_paths = environment.project_root.iter().flat_map(|root| {
            [".claude/settings.local.json", ".claude/settings.json"].map(|name| root.join(name))
        });
        Finding::find_disable_all_hooks(project_paths.chain([user_path])).into_iter().collect()
    }

    fn list_install_notes(&self, environment: &InstallEnvironment) -> Vec<SetupNote> {
        find_skill_conflict(&self.get_settings_directory(environment), CHAT_COMMAND).into_iter().collect()
    }

    fn get_conversation(&self) -> Option<&'static dyn Conversation> {
        Some(&ClaudeConversation)
    }

    fn parse_event(&self, input: &mut dyn Read) -> Payload {
        let mut input = PROTOCOL.parse_input_with_raw_keys(input, &["cursor_version", "timestamp"]);
        if is_from_other_host(&input) {
            return Payload::default();
        }
        input.describe_tool_call(|tool| match tool {
            "Bash" => ToolKind::Shell(ShellDialect::Bash),
            "PowerShell" => ToolKind::Shell(ShellDialect::PowerShell),
            "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => ToolKind::Edit,
            _ => ToolKind::Other,
        });
        // A background task reports its result in a synthetic prompt that has no `agent_id`.
        input.join_synthetic_prompt("<task-notification>");
        let HookInput { mut payload, event_name, working_directory, .. } = input;
        let tool = payload.event.as_ref().and_then(|event| event.tool.as_deref()).unwrap_or_default();
        // A reply must name its event, and `format_output` receives only the kind.
        payload.transcript_path.take_if(|_| event_name.as_deref() == Some("PostToolUseFailure"));
        // The variable keeps its value when the session enters a worktree; only the payload's `cwd` changes.
        payload.start_directory = get_env_path("CLAUDE_PROJECT_DIR");
        if working_directory.is_absolute() {
            let is_new_worktree = tool == "EnterWorktree" && event_name.as_deref() == Some("PostToolUse");
            payload.session_directory = Some(SessionDirectory { path: working_directory, is_new_worktree });
        }
        payload
    }

    fn format_output(&self, reply: &HookReply, event_kind: Option<EventKind>) -> Option<String> {
        // Cursor can take empty output for invalid JSON, which blocks the tool.
        let is_cursor_event = || event_kind.is_none() && get_env_path("CURSOR_PROJECT_DIR").is_some();
        let mut json = self.format_reply(reply).or_else(|| is_cursor_event().then(|| json!({})))?;
        if let HookReply::Continue { context: Some(_), .. } = reply {
            json["hookSpecificOutput"]["hookEventName"] = PROTOCOL.find_event_name(event_kind).into();
        }
        Some(json.to_string())
    }

    fn format_reply(&self, reply: &HookReply) -> Option<Value> {
        match reply {
            HookReply::Continue { notice, context } => {
                PROTOCOL.format_continue_reply(notice.as_deref(), context.as_deref())
            }
            HookReply::Deny { reason } => Some(PROTOCOL.format_deny_reply(reason)),
            HookReply::Intercept(response) => Some(json!({
                "decision": "block",
                "reason": response.to_string(),
                "hookSpecificOutput": { "hookEventName": "UserPromptSubmit", "suppressOriginalPrompt": true },
            })),
        }
    }
}

/// Cursor, Copilot CLI and VS Code also run Claude Code's hooks, but their own hooks record their events. A variable
/// alone isn't enough, because a Claude Code that one of them starts inherits it.
fn is_from_other_host(input: &HookInput) -> bool {
    let has_field = |key| input.fields.parse_value::<IgnoredAny>(key).is_some();
    let has_variable = |name| get_env_path(name).is_some();
    // Cursor's CLI appends the payload as a here-document, which goes to the command's `exit 1`.
    let is_cursor =
        has_field("cursor_version") || input.event_name.is_none() && has_variable("CURSOR_PROJECT_DIR");
    is_cursor
        || has_field("timestamp")
            && (has_variable("COPILOT_PROJECT_DIR") || !has_variable("CLAUDE_PROJECT_DIR"))
}
