//! Gemini CLI.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::claude_protocol::{ClaudeProtocol, HookInput};
use super::gemini_conversation::GeminiConversation;
use crate::agent::chat;
use crate::api::Finding;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::hosts::adapter::{
    ChatOptions, HOOK_TIMEOUT, HookReply, HostAdapter, HostInfo, Integration, SHUTDOWN_HOOK_TIMEOUT,
};
use crate::hosts::payload::Payload;
use crate::hosts::settings::environment::{InstallEnvironment, get_env_path};
use crate::hosts::settings::hook_entries::{HookEntries, HookEvent};
use crate::hosts::settings::json::{self, Dialect};
use crate::hosts::settings::target::InstallTarget;
use crate::hosts::transcript::Conversation;
use crate::model::event::EventKind;
use crate::model::shell_command::{Dialect as ShellDialect, ShellCommand};
use crate::platform::{create_private_directory, create_temp_file};
use crate::project::ProjectOptions;

/// Identifies rewind's hooks on screen and in `hooksConfig.disabled`.
const HANDLER_NAME: &str = "rewind";
const SYSTEM_SETTINGS_PATH: &str = match (cfg!(windows), cfg!(target_os = "macos")) {
    (true, _) => r"C:\ProgramData\gemini-cli\settings.json",
    (_, true) => "/Library/Application Support/GeminiCli/settings.json",
    _ => "/etc/gemini-cli/settings.json",
};

const INFO: HostInfo = HostInfo {
    name: "gemini",
    title: "Gemini CLI",
    directory_variable: Some("GEMINI_CLI_HOME"),
    // "Trusted folders" is the name of Gemini CLI's feature.
    next_step: "Restart Gemini CLI, then type `$rewind` in the chat. Its hooks run only in trusted folders.",
    integration: Integration::HookCommand {
        chat: Some(ChatOptions { command: chat::PREFIX, color: false, intercept_warning: None }),
    },
};

const PROTOCOL: ClaudeProtocol = ClaudeProtocol {
    host_name: INFO.name,
    events: &[
        HookEvent::new("SessionStart", EventKind::SessionStart, HOOK_TIMEOUT),
        HookEvent::new("BeforeAgent", EventKind::Prompt, HOOK_TIMEOUT),
        HookEvent::new("BeforeTool", EventKind::ToolStart, HOOK_TIMEOUT),
        HookEvent::new("AfterTool", EventKind::ToolEnd, HOOK_TIMEOUT),
        HookEvent::new("AfterAgent", EventKind::TurnEnd, HOOK_TIMEOUT),
        HookEvent::new("SessionEnd", EventKind::TurnEnd, SHUTDOWN_HOOK_TIMEOUT),
    ],
    tool_matcher: "^(run_shell_command|write_file|replace|mcp_.*)$",
    extra_keys: &[],
};

pub struct Gemini;

impl HostAdapter for Gemini {
    fn get_info(&self) -> &'static HostInfo {
        &INFO
    }

    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf {
        environment.resolve_directory(INFO.directory_variable, "").join(".gemini")
    }

    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>> {
        let hook_entries = HookEntries {
            handler_name: Some(HANDLER_NAME),
            timeout_unit: Duration::from_millis(1),
            ..PROTOCOL.create_hook_entries(environment)?
        };
        let path = self.get_settings_directory(environment).join("settings.json");
        Ok(vec![InstallTarget::from_editor(path, hook_entries)])
    }

    fn diagnose_settings(&self, environment: &InstallEnvironment) -> Vec<Finding> {
        let user_path = self.get_settings_directory(environment).join("settings.json");
        if let Err(finding) = json::read_strict::<IgnoredAny>(&user_path, INFO.title, Dialect::WithComments) {
            return vec![finding];
        }
        let system_path =
            get_env_path("GEMINI_CLI_SYSTEM_SETTINGS_PATH").unwrap_or(SYSTEM_SETTINGS_PATH.into());
        let workspace_path = environment.project_root.as_ref().map(|root| root.join(".gemini/settings.json"));
        // In order of precedence. The first `enabled` applies, while the `disabled` lists are merged.
        let paths = [Some(system_path), workspace_path, Some(user_path)].into_iter().flatten();
        let layers: Vec<_> =
            paths.map(|path| (json::read_or_null(&path)["hooksConfig"].clone(), path)).collect();
        let disabled_globally = layers
            .iter()
            .find(|(config, _)| config["enabled"].is_boolean())
            .filter(|(config, _)| config["enabled"] == false)
            .map(|(_, path)| Finding::from_disabling_key("hooksConfig.enabled", path));
        let disabled_by_name = layers
            .iter()
            .filter(|(config, _)| {
                config["disabled"].as_array().is_some_and(|names| names.contains(&HANDLER_NAME.into()))
            })
            .map(|(_, path)| Finding::from_disabling_key("hooksConfig.disabled", path));
        disabled_globally.into_iter().chain(disabled_by_name).collect()
    }

    /// Hooks inherit the sandbox of `gemini --sandbox`, which sets `SANDBOX`. On macOS it denies writes to
    /// `~/.rewind`.
    fn check_sandbox(&self, options: &ProjectOptions) -> Result<()> {
        if get_env_path("SANDBOX").is_none() {
            return Ok(());
        }
        let home = options.resolve_home()?;
        match create_private_directory(&home).and_then(|()| create_temp_file(&home)) {
            Err(error) if error.code == ErrorCode::Io => Err(Error::new(
                ErrorCode::Settings,
                format!("Gemini CLI's sandbox denies writes to {}.", home.display()),
                Hint::LeaveGeminiSandbox,
            )),
            _ => Ok(()),
        }
    }

    fn get_conversation(&self) -> Option<&'static dyn Conversation> {
        Some(&GeminiConversation)
    }

    fn parse_event(&self, input: &mut dyn Read) -> Payload {
        let HookInput { mut payload, working_directory, file_path, command_directory, is_background, .. } =
            PROTOCOL.parse_input(input);
        let Some(event) = &mut payload.event else { return payload };
        if event.kind == EventKind::Prompt {
            event.text = event.text.as_deref().map(|prompt| extract_user_text(prompt).into());
        }
        if let (Some(tool), Some(file_path)) = (&event.tool, file_path) {
            event.paths.extend(resolve_edited_path(tool, &file_path, &working_directory));
        }
        if event.tool.as_deref() == Some("run_shell_command") {
            let directory = working_directory.join(command_directory);
            event.command = ShellCommand::new(event.text.as_deref(), ShellDialect::NATIVE, directory)
                .map(|command| ShellCommand { is_background, ..command });
        }
        Payload { start_directory: get_env_path("GEMINI_PROJECT_DIR"), ..payload }
    }

    fn format_reply(&self, reply: &HookReply) -> Option<Value> {
        match reply {
            HookReply::Continue { notice, context } => {
                PROTOCOL.format_continue_reply(notice.as_deref(), context.as_deref())
            }
            HookReply::Deny { reason } => Some(json!({ "decision": "deny", "reason": reason })),
            HookReply::Intercept(response) => {
                Some(json!({ "decision": "deny", "reason": escape_markdown(&response.to_string()) }))
            }
        }
    }
}

/// If a relative `file_path` doesn't exist, Gemini CLI drops a leading `@`, and `replace` searches the workspace
/// for it. The target is then unknown, so the tool counts as a command.
fn resolve_edited_path(tool: &str, file_path: &Path, working_directory: &Path) -> Option<PathBuf> {
    let may_be_corrected = match tool {
        "replace" => true,
        "write_file" => file_path.as_os_str().as_encoded_bytes().starts_with(b"@"),
        _ => return None,
    };
    let path = working_directory.join(file_path);
    (!may_be_corrected || file_path.is_absolute() || path.exists()).then_some(path)
}

/// Strips other hooks' context from the start of `prompt`, and the contents of `@` files from its end.
pub(super) fn extract_user_text(prompt: &str) -> &str {
    let text = prompt
        .strip_prefix("<hook_context>")
        .and_then(|suffix| suffix.split_once("</hook_context>"))
        .map_or(prompt, |(_, user_text)| user_text.trim_start());
    text.split_once("\n--- Content from referenced files ---").map_or(text, |(user_text, _)| user_text)
}

/// Gemini CLI renders a `reason` as inline Markdown and LaTeX, directly after a heading. Code spans are verbatim.
pub(super) fn escape_markdown(text: &str) -> String {
    let escape_line = |line: &str| {
        if !line.contains(['*', '_', '~', '`', '<', '[', '$', '\\']) {
            return format!("\n{line}");
        }
        let max_backtick_run = line.split(|character| character != '`').map(str::len).max().unwrap_or(0);
        format!("\n{fence} {line} {fence}", fence = "`".repeat(max_backtick_run + 1))
    };
    text.lines().map(escape_line).collect()
}
