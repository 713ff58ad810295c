//! Qwen Code.

use std::env;
use std::io::Read;
use std::path::PathBuf;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::claude_protocol::ClaudeProtocol;
use super::gemini::extract_user_text;
use super::tool_input::ToolKind;
use crate::agent::chat;
use crate::api::Finding;
use crate::base::error::Result;
use crate::hosts::adapter::{
    ChatOptions, HOOK_TIMEOUT, HookReply, HostAdapter, HostInfo, Integration, SHUTDOWN_HOOK_TIMEOUT,
};
use crate::hosts::payload::{Payload, SessionDirectory};
use crate::hosts::settings::environment::{InstallEnvironment, get_env_path};
use crate::hosts::settings::hook_entries::{HookEntries, HookEvent};
use crate::hosts::settings::json::{self, Dialect};
use crate::hosts::settings::target::InstallTarget;
use crate::model::event::EventKind;
use crate::model::shell_command::Dialect as ShellDialect;

/// Identifies rewind's hooks in `/hooks` and in `hooks.disabled`.
const HANDLER_NAME: &str = "rewind";
const SUBMITTED_PROMPT_KEY: &str = "submitted_prompt";
const SYSTEM_SETTINGS_PATH: &str = match (cfg!(windows), cfg!(target_os = "macos")) {
    (true, _) => r"C:\ProgramData\qwen-code\settings.json",
    (_, true) => "/Library/Application Support/QwenCode/settings.json",
    _ => "/etc/qwen-code/settings.json",
};

const INFO: HostInfo = HostInfo {
    name: "qwen",
    title: "Qwen Code",
    directory_variable: Some("QWEN_HOME"),
    next_step: "Restart Qwen Code, then type `$rewind` in the chat.",
    integration: Integration::HookCommand {
        chat: Some(ChatOptions { command: chat::PREFIX, color: false, intercept_warning: None }),
    },
};

const PROTOCOL: ClaudeProtocol = ClaudeProtocol {
    host_name: INFO.name,
    // A timeout of 1000 or more would mean milliseconds.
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
    tool_matcher: "^(run_shell_command|monitor|write_file|edit|notebook_edit|exit_worktree|mcp__.*)$",
    extra_keys: &[SUBMITTED_PROMPT_KEY],
};

pub struct Qwen;

impl HostAdapter for Qwen {
    fn get_info(&self) -> &'static HostInfo {
        &INFO
    }

    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf {
        environment.resolve_directory(INFO.directory_variable, ".qwen")
    }

    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>> {
        let hook_entries = HookEntries {
            handler_name: Some(HANDLER_NAME),
            shell_setting: environment.hook_shell.get_setting(),
            ..PROTOCOL.create_hook_entries(environment)?
        };
        let path = self.get_settings_directory(environment).join("settings.json");
        Ok(vec![InstallTarget::from_editor(path, hook_entries)])
    }

    fn diagnose_settings(&self, environment: &InstallEnvironment) -> Vec<Finding> {
        let user_path = self.get_settings_directory(environment).join("settings.json");
        if let Err(finding) =
            json::read_strict::<IgnoredAny>(&user_path, INFO.title, Dialect::WithBomAndComments)
        {
            return vec![finding];
        }
        let system_path =
            get_env_path("QWEN_CODE_SYSTEM_SETTINGS_PATH").unwrap_or(SYSTEM_SETTINGS_PATH.into());
        // A project's list can't disable the user's hooks.
        let disabled_by_name = [&system_path, &user_path].into_iter().filter(|path| {
            let names = &json::read_or_null(path)["hooks"]["disabled"];
            names.as_array().is_some_and(|names| names.contains(&HANDLER_NAME.into()))
        });
        let mut findings: Vec<_> =
            disabled_by_name.map(|path| Finding::from_disabling_key("hooks.disabled", path)).collect();
        let project_path = environment.project_root.as_ref().map(|root| root.join(".qwen/settings.json"));
        let paths = [Some(system_path), project_path, Some(user_path)].into_iter().flatten();
        findings.extend(Finding::find_disable_all_hooks(paths));
        findings
    }

    fn parse_event(&self, input: &mut dyn Read) -> Payload {
        let mut input = PROTOCOL.parse_input(input);
        let get_dialect = || select_dialect(cfg!(windows), |name| env::var(name).unwrap_or_default());
        input.describe_tool_call(|tool| match tool {
            "run_shell_command" => ToolKind::Shell(get_dialect()),
            "monitor" => ToolKind::BackgroundShell(get_dialect()),
            "write_file" | "edit" | "notebook_edit" => ToolKind::Edit,
            _ => ToolKind::Other,
        });
        input.join_synthetic_prompt("<task-notification>");
        if let Some(event) = input.payload.event.as_mut().filter(|event| event.kind == EventKind::Prompt) {
            let submitted_prompt = input.fields.take_string(SUBMITTED_PROMPT_KEY);
            let is_mid_turn = submitted_prompt.is_none() && event.turn.is_none();
            let text = submitted_prompt
                .unwrap_or_else(|| extract_user_text(event.text.as_deref().unwrap_or_default()).into());
            // A mid-turn prompt belongs to the running turn, unless it is a chat command.
            event.is_subagent |= is_mid_turn && chat::extract_command(&text, chat::PREFIX).is_none();
            event.text = Some(text);
        }
        let session_directory = Some(input.working_directory)
            .filter(|path| path.is_absolute())
            .map(|path| SessionDirectory { path, is_new_worktree: false });
        Payload { start_directory: get_env_path("QWEN_PROJECT_DIR"), session_directory, ..input.payload }
    }

    fn format_reply(&self, reply: &HookReply) -> Option<Value> {
        match reply {
            HookReply::Continue { notice, context } => {
                PROTOCOL.format_continue_reply(notice.as_deref(), context.as_deref())
            }
            HookReply::Deny { reason } => Some(PROTOCOL.format_deny_reply(reason)),
            HookReply::Intercept(response) => {
                Some(json!({ "decision": "block", "reason": response.to_string() }))
            }
        }
    }

    /// Qwen Code shows a `systemMessage` only at the end of a turn. Before that, the model relays the notice.
    fn format_output(&self, reply: &HookReply, event_kind: Option<EventKind>) -> Option<String> {
        let output = match (PROTOCOL.find_event_name(event_kind), reply.format_relayed_context()) {
            (Some(event_name), Some(context)) if event_kind != Some(EventKind::TurnEnd) => {
                json!({ "hookSpecificOutput": { "hookEventName": event_name, "additionalContext": context } })
            }
            _ => self.format_reply(reply)?,
        };
        Some(output.to_string())
    }
}

/// The shell that Qwen Code selects for its tools, given the environment that its hooks inherit.
fn select_dialect(is_windows: bool, get_variable: impl Fn(&str) -> String) -> ShellDialect {
    let (system, terminal) = (get_variable("MSYSTEM"), get_variable("TERM"));
    let is_git_bash = ["MINGW", "MSYS"].iter().any(|prefix| system.starts_with(prefix))
        || ["msys", "cygwin"].iter().any(|name| terminal.contains(name));
    let interpreter = get_variable("ComSpec").to_ascii_lowercase();
    if !is_windows || is_git_bash {
        ShellDialect::Bash
    } else if interpreter.ends_with("powershell.exe") || interpreter.ends_with("pwsh.exe") {
        ShellDialect::PowerShell
    } else {
        ShellDialect::Cmd
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_dialect_follows_environment() {
        for (is_windows, variable, value, expected) in [
            (false, "ComSpec", "pwsh.exe", ShellDialect::Bash),
            (true, "ComSpec", r"C:\Windows\system32\cmd.exe", ShellDialect::Cmd),
            (true, "ComSpec", r"C:\Program Files\PowerShell\7\PWSH.exe", ShellDialect::PowerShell),
            (true, "MSYSTEM", "MINGW64", ShellDialect::Bash),
            (true, "TERM", "cygwin", ShellDialect::Bash),
        ] {
            let get_variable = |name: &str| if name == variable { value.into() } else { String::new() };
            assert_eq!(select_dialect(is_windows, get_variable), expected, "{variable}={value}");
        }
    }
}
