//! Cursor. This follows its documentation; no client has been run.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde_json::json;

use super::claude_protocol::{ClaudeProtocol, HookInput};
use super::tool_input::ToolKind;
use crate::agent::chat;
use crate::api::Finding;
use crate::base::error::Result;
use crate::hosts::adapter::{
    ChatOptions, HOOK_TIMEOUT, HookReply, HostAdapter, HostInfo, Integration, SHUTDOWN_HOOK_TIMEOUT,
};
use crate::hosts::payload::{Payload, SessionDirectory};
use crate::hosts::settings::environment::InstallEnvironment;
use crate::hosts::settings::flat_hook_entries::FlatHookEntries;
use crate::hosts::settings::hook_command::format_hook_command;
use crate::hosts::settings::hook_entries::{HookEntries, HookEvent};
use crate::hosts::settings::json::{self, Dialect};
use crate::hosts::settings::target::InstallTarget;
use crate::model::event::EventKind;
use crate::model::shell_command::Dialect as ShellDialect;

const HOOKS_FILE_NAME: &str = "hooks.json";
const ROOTS_KEY: &str = "workspace_roots";

const INFO: HostInfo = HostInfo {
    name: "cursor",
    title: "Cursor",
    directory_variable: None,
    next_step: "Type `$rewind` in Cursor's chat. If the model answers instead of rewind, restart Cursor.",
    integration: Integration::HookCommand {
        chat: Some(ChatOptions { command: chat::PREFIX, color: false, intercept_warning: None }),
    },
};

const PROTOCOL: ClaudeProtocol = ClaudeProtocol {
    host_name: INFO.name,
    events: &[
        HookEvent::new("sessionStart", EventKind::SessionStart, HOOK_TIMEOUT),
        HookEvent::new("beforeSubmitPrompt", EventKind::Prompt, HOOK_TIMEOUT),
        HookEvent::new("preToolUse", EventKind::ToolStart, HOOK_TIMEOUT),
        HookEvent::new("postToolUse", EventKind::ToolEnd, HOOK_TIMEOUT),
        HookEvent::new("postToolUseFailure", EventKind::ToolEnd, HOOK_TIMEOUT),
        HookEvent::new("stop", EventKind::TurnEnd, HOOK_TIMEOUT),
        HookEvent::new("sessionEnd", EventKind::TurnEnd, SHUTDOWN_HOOK_TIMEOUT),
    ],
    tool_matcher: "^(Shell|Write|Delete|MCP:.*)$",
    extra_keys: &["conversation_id", "generation_id", "status"],
};

pub struct Cursor;

impl HostAdapter for Cursor {
    fn get_info(&self) -> &'static HostInfo {
        &INFO
    }

    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf {
        environment.resolve_directory(INFO.directory_variable, ".cursor")
    }

    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>> {
        // Cursor appends a here-document or builds a pipeline, so the command has no suffix. Only exit code 2 blocks.
        let command = format_hook_command(INFO.name, environment)?;
        let entries = HookEntries { command, ..PROTOCOL.create_hook_entries(environment)? };
        let path = self.get_settings_directory(environment).join(HOOKS_FILE_NAME);
        Ok(vec![InstallTarget::from_editor(path, FlatHookEntries(entries))])
    }

    fn diagnose_settings(&self, environment: &InstallEnvironment) -> Vec<Finding> {
        let path = self.get_settings_directory(environment).join(HOOKS_FILE_NAME);
        json::read_strict::<IgnoredAny>(&path, INFO.title, Dialect::WithComments).err().into_iter().collect()
    }

    /// Only these replies have `additional_context`.
    fn list_notice_events(&self) -> Option<&'static [EventKind]> {
        Some(&[EventKind::SessionStart, EventKind::Prompt, EventKind::ToolEnd])
    }

    fn parse_event(&self, input: &mut dyn Read) -> Payload {
        let mut input = PROTOCOL.parse_input_with_raw_keys(input, &[ROOTS_KEY]);
        let roots: Vec<String> = input.fields.parse_value(ROOTS_KEY).unwrap_or_default();
        let roots: Vec<_> = roots.iter().map(|root| parse_root(root, cfg!(windows))).collect();
        // The hook starts in `~/.cursor`, which must never become the project.
        let Some(first_root) = roots.first() else {
            return Payload { error: input.payload.error, ..Payload::default() };
        };
        if !input.working_directory.is_absolute() {
            input.working_directory = first_root.into();
        }
        input.describe_tool_call(|tool| match tool {
            "Shell" => ToolKind::BackgroundShell(ShellDialect::NATIVE),
            "Write" | "Delete" => ToolKind::Edit,
            _ => ToolKind::Other,
        });
        let HookInput { mut payload, mut fields, working_directory, command_directory, .. } = input;
        let Some(event) = &mut payload.event else { return payload };
        if let Some(conversation_id) = fields.take_string("conversation_id") {
            event.session = conversation_id;
        }
        // An id that never changes would join all prompts into one turn.
        event.turn = fields.take_string("generation_id").filter(|id| !id.is_empty() && *id != event.session);
        if fields.take_string("status").as_deref() == Some("aborted") && event.kind == EventKind::TurnEnd {
            event.kind = EventKind::Interrupt;
        }
        // The shell keeps its directory between commands, unless the input names one.
        if let Some(command) = &mut event.command {
            command.is_directory_guess = !command_directory.is_absolute();
        }
        // Each root is a project, and the turn moves to the one in which a tool works.
        if roots.len() > 1 {
            let location = event.paths.first().unwrap_or(&working_directory);
            let root = roots.iter().find(|root| location.starts_with(root)).unwrap_or(first_root);
            payload.session_directory = Some(SessionDirectory { path: root.into(), is_new_worktree: true });
        }
        Payload { start_directory: Some(first_root.into()), ..payload }
    }

    /// Always JSON, because Cursor can take empty output for an error. `permission` is optional, and
    /// `allow` could replace the user's approval.
    fn format_output(&self, reply: &HookReply, event_kind: Option<EventKind>) -> Option<String> {
        let mut output = match reply {
            HookReply::Continue { .. } if event_kind == Some(EventKind::Prompt) => {
                json!({ "continue": true })
            }
            HookReply::Continue { .. } => json!({}),
            HookReply::Deny { reason } => {
                json!({ "permission": "deny", "user_message": reason, "agent_message": reason })
            }
            HookReply::Intercept(response) => {
                json!({ "continue": false, "user_message": response.to_string() })
            }
        };
        if let Some(context) = reply.format_relayed_context() {
            output["additional_context"] = context.into();
        }
        Some(output.to_string())
    }
}

/// A root is the path of a URI, such as `/c:/Users` on Windows.
fn parse_root(root: &str, is_windows: bool) -> &Path {
    match root.as_bytes() {
        [b'/', drive, b':', ..] if is_windows && drive.is_ascii_alphabetic() => Path::new(&root[1..]),
        _ => Path::new(root),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slash_before_drive_is_removed_only_on_windows() {
        assert_eq!(parse_root("/c:/Users/A B", true), Path::new("c:/Users/A B"));
        assert_eq!(parse_root("/c:/Users/A B", false), Path::new("/c:/Users/A B"));
        assert_eq!(parse_root("//server/share", true), Path::new("//server/share"));
    }
}
