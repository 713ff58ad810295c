//! OpenCode. It has plugins instead of hooks, so `install` writes a plugin that runs the hook.

use std::env;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::claude_protocol::ClaudeProtocol;
use super::tool_input::ToolKind;
use crate::api::Finding;
use crate::base::error::Result;
use crate::hosts::adapter::{ChatOptions, HOOK_TIMEOUT, HookReply, HostAdapter, HostInfo, Integration};
use crate::hosts::payload::Payload;
use crate::hosts::settings::environment::InstallEnvironment;
use crate::hosts::settings::generated_file::{GeneratedFile, MARKER};
use crate::hosts::settings::hook_command::list_hook_arguments;
use crate::hosts::settings::hook_entries::HookEvent;
use crate::hosts::settings::target::InstallTarget;
use crate::model::event::EventKind;
use crate::model::shell_command::Dialect;

const PLUGIN_SOURCE: &str = include_str!("opencode_plugin.mjs");
/// The expression in `PLUGIN_SOURCE` that the options replace.
const OPTIONS_PLACEHOLDER: &str = "JSON.parse('PLUGIN_OPTIONS')";
const CHAT_COMMAND: &str = "/rewind";

const INFO: HostInfo = HostInfo {
    name: "opencode",
    title: "OpenCode",
    // `OPENCODE_CONFIG_DIR` adds a directory, and doesn't replace this one.
    directory_variable: None,
    next_step: "Restart OpenCode, then type `/rewind` in the chat.",
    integration: Integration::HookCommand {
        chat: Some(ChatOptions { command: CHAT_COMMAND, color: false, intercept_warning: None }),
    },
};

const PROTOCOL: ClaudeProtocol = ClaudeProtocol {
    host_name: INFO.name,
    events: &[
        HookEvent::new("chat.message", EventKind::Prompt, HOOK_TIMEOUT),
        HookEvent::new("tool.execute.before", EventKind::ToolStart, HOOK_TIMEOUT),
        HookEvent::new("tool.execute.after", EventKind::ToolEnd, HOOK_TIMEOUT),
        HookEvent::new("session.idle", EventKind::TurnEnd, HOOK_TIMEOUT),
        HookEvent::new("session.aborted", EventKind::Interrupt, HOOK_TIMEOUT),
    ],
    // Plugins' and MCP servers' tools can have any name.
    tool_matcher: "^(?!(read|glob|grep|list|lsp|skill|task|question|todowrite|webfetch|websearch|invalid)$)",
    extra_keys: &["shell"],
};

pub struct OpenCode;

impl HostAdapter for OpenCode {
    fn get_info(&self) -> &'static HostInfo {
        &INFO
    }

    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf {
        environment.resolve_directory(Some("XDG_CONFIG_HOME"), ".config").join("opencode")
    }

    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>> {
        let options = json!({
            "hookCommand": list_hook_arguments(INFO.name, &environment.home)?,
            "timeoutMs": HOOK_TIMEOUT.as_secs() * 1000,
            "toolMatcher": PROTOCOL.tool_matcher,
            "chatCommand": CHAT_COMMAND,
        });
        let source = PLUGIN_SOURCE.replacen(OPTIONS_PLACEHOLDER, &options.to_string(), 1);
        let file = GeneratedFile { content: format!("// {MARKER}\n{source}"), registers_hooks: true };
        let path = self.get_settings_directory(environment).join("plugins").join("rewind.js");
        Ok(vec![InstallTarget::from_editor(path, file)])
    }

    /// No setting disables a plugin in the `plugins` directory.
    fn diagnose_settings(&self, _environment: &InstallEnvironment) -> Vec<Finding> {
        Vec::new()
    }

    fn parse_event(&self, input: &mut dyn Read) -> Payload {
        let mut input = PROTOCOL.parse_input(input);
        let shell_path = input.fields.take_string("shell").or_else(|| env::var("SHELL").ok());
        input.describe_tool_call(|tool| match tool {
            "bash" => ToolKind::Shell(select_dialect(&shell_path.unwrap_or_default())),
            "write" | "edit" | "apply_patch" => ToolKind::Edit,
            _ => ToolKind::Other,
        });
        if let Some(event) = input.payload.event.as_mut().filter(|event| event.kind == EventKind::Prompt) {
            event.text = event.text.as_deref().map(unquote_prompt);
        }
        let start_directory = Some(input.working_directory).filter(|directory| directory.is_absolute());
        Payload { start_directory, ..input.payload }
    }

    /// The plugin defines this format.
    fn format_reply(&self, reply: &HookReply) -> Option<Value> {
        match reply {
            HookReply::Continue { notice: None, context: None } => None,
            HookReply::Continue { notice, context } => Some(json!({ "notice": notice, "context": context })),
            HookReply::Deny { reason } => Some(json!({ "denial": reason })),
            HookReply::Intercept(response) => Some(json!({ "response": response.to_string() })),
        }
    }
}

/// The `bash` tool runs `shell_path`: the `shell` setting, or else `SHELL`. The default on Windows is PowerShell.
fn select_dialect(shell_path: &str) -> Dialect {
    match Path::new(&shell_path.to_ascii_lowercase()).file_stem().and_then(|name| name.to_str()) {
        Some("bash" | "sh" | "zsh") => Dialect::Bash,
        Some("pwsh" | "powershell") => Dialect::PowerShell,
        Some("cmd") => Dialect::Cmd,
        _ => Dialect::NATIVE,
    }
}

/// `opencode run` puts double quotes around an argument that contains a space, and escapes those in it.
fn unquote_prompt(prompt: &str) -> String {
    match prompt.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
        Some(text) if !text.replace("\\\"", "").contains('"') => text.replace("\\\"", "\""),
        _ => prompt.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_quoted_argument_is_unquoted() {
        assert_eq!(unquote_prompt(r#""say \"hi\" twice""#), r#"say "hi" twice"#);
        assert_eq!(unquote_prompt(r#""a" or "b""#), r#""a" or "b""#);
        assert_eq!(unquote_prompt("\""), "\"");
    }
}
