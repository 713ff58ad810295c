//! Codex CLI.

use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::claude_protocol::{ClaudeProtocol, HookInput};
use super::codex_conversation::CodexConversation;
use super::codex_trust::HookTrust;
use crate::agent::chat;
use crate::api::{Finding, SetupNote};
use crate::base::error::Result;
use crate::hosts::adapter::{
    ChatOptions, HOOK_TIMEOUT, HookReply, HostAdapter, HostInfo, Integration, SHUTDOWN_HOOK_TIMEOUT,
};
use crate::hosts::payload::Payload;
use crate::hosts::settings::environment::InstallEnvironment;
use crate::hosts::settings::hook_entries::HookEvent;
use crate::hosts::settings::json::{self, Dialect};
use crate::hosts::settings::skill::{Skill, find_skill_conflict};
use crate::hosts::settings::target::InstallTarget;
use crate::hosts::transcript::Conversation;
use crate::model::event::EventKind;
use crate::model::shell_command::{Dialect as ShellDialect, ShellCommand};

const HOOKS_FILE_NAME: &str = "hooks.json";
const PARENT_CALL_KEY: &str = "parent_tool_use_id";
/// Codex counts a blocked prompt on screen but not in its history, whichever reply blocks it.
const INTERCEPT_WARNING: &str = "After a `$rewind` command, Codex's Esc Esc can fail or pick the wrong prompt \
    until you run `/fork` or resume the session. `!rewind list`, `!rewind restore N` and `!rewind yes` don't \
    have this effect.";

const INFO: HostInfo = HostInfo {
    name: "codex",
    title: "Codex",
    directory_variable: Some("CODEX_HOME"),
    next_step: "Start Codex and trust the new hooks when it asks, or with `/hooks`; until then they don't run. \
        Then type `!rewind` in the chat.",
    integration: Integration::HookCommand {
        chat: Some(ChatOptions {
            command: chat::PREFIX,
            color: true,
            intercept_warning: Some(INTERCEPT_WARNING),
        }),
    },
};

const PROTOCOL: ClaudeProtocol = ClaudeProtocol {
    host_name: INFO.name,
    events: &[
        HookEvent::new("SessionStart", EventKind::SessionStart, HOOK_TIMEOUT),
        HookEvent::new("UserPromptSubmit", EventKind::Prompt, HOOK_TIMEOUT),
        HookEvent::new("PreToolUse", EventKind::ToolStart, HOOK_TIMEOUT),
        HookEvent::new("PostToolUse", EventKind::ToolEnd, HOOK_TIMEOUT),
        HookEvent::new("Stop", EventKind::TurnEnd, HOOK_TIMEOUT),
        // Codex allows these two at most 3 seconds.
        HookEvent::new("Interrupt", EventKind::Interrupt, SHUTDOWN_HOOK_TIMEOUT),
        HookEvent::new("SessionEnd", EventKind::TurnEnd, SHUTDOWN_HOOK_TIMEOUT),
    ],
    tool_matcher: "^(Bash|apply_patch|mcp__.*)$",
    extra_keys: &[PARENT_CALL_KEY],
};

/// Codex ignores the entire file if it has a comment, a byte-order mark or an unknown key.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct HooksFile {
    #[serde(default)]
    hooks: Value,
    #[serde(rename = "description")]
    _description: Option<String>,
}

pub struct Codex;

impl HostAdapter for Codex {
    fn get_info(&self) -> &'static HostInfo {
        &INFO
    }

    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf {
        environment.resolve_directory(INFO.directory_variable, ".codex")
    }

    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>> {
        let directory = self.get_settings_directory(environment);
        let hooks_path = directory.join(HOOKS_FILE_NAME);
        let mut hook_entries = PROTOCOL.create_hook_entries(environment)?;
        if let Ok(trust) = HookTrust::read(&hooks_path) {
            hook_entries.is_group_pinned =
                Box::new(move |event_name, group_index| trust.has_later_group(event_name, group_index));
        }
        let skill = Skill {
            chat_command: chat::PREFIX,
            front_matter: "",
            extra_files: &[("agents/openai.yaml", "policy:\n  allow_implicit_invocation: false\n")],
        };
        let mut targets = vec![InstallTarget::from_editor(hooks_path, hook_entries)];
        targets.extend(skill.list_install_targets(&directory));
        Ok(targets)
    }

    fn diagnose_settings(&self, environment: &InstallEnvironment) -> Vec<Finding> {
        let hooks_path = self.get_settings_directory(environment).join(HOOKS_FILE_NAME);
        json::read_strict::<HooksFile>(&hooks_path, INFO.title, Dialect::Standard)
            .and_then(|file| {
                Ok(HookTrust::read(&hooks_path)?.diagnose_hooks(&PROTOCOL, &file.unwrap_or_default().hooks))
            })
            .unwrap_or_else(|finding| vec![finding])
    }

    fn list_install_notes(&self, environment: &InstallEnvironment) -> Vec<SetupNote> {
        let directories = [self.get_settings_directory(environment), environment.user_home.join(".agents")];
        directories.iter().filter_map(|directory| find_skill_conflict(directory, chat::PREFIX)).collect()
    }

    fn get_conversation(&self) -> Option<&'static dyn Conversation> {
        Some(&CodexConversation)
    }

    fn parse_event(&self, input: &mut dyn Read) -> Payload {
        let HookInput { mut payload, working_directory, mut fields, .. } = PROTOCOL.parse_input(input);
        let parent_call_id = fields.take_string(PARENT_CALL_KEY);
        // A patch that Codex finds in a shell command starts twice and ends once, with the nested call's id.
        payload.event.take_if(|event| event.kind == EventKind::ToolStart && parent_call_id.is_some());
        if let Some(event) = &mut payload.event
            && matches!(event.kind, EventKind::ToolStart | EventKind::ToolEnd)
        {
            event.tool_call_id = parent_call_id.or(event.tool_call_id.take());
            if let (Some("apply_patch"), Some(patch)) = (event.tool.as_deref(), &event.text) {
                event.paths.extend(list_patched_paths(patch).iter().map(|path| working_directory.join(path)));
            }
            if event.tool.as_deref() == Some("Bash") {
                // Not every version reports a command's `workdir` as `cwd`.
                event.command =
                    ShellCommand::new(event.text.as_deref(), ShellDialect::NATIVE, working_directory)
                        .map(|command| ShellCommand { is_directory_guess: true, ..command });
            }
            // A patch contains file contents, which must not become a label.
            event.text.take_if(|command| command.contains("*** Begin Patch"));
        }
        payload
    }

    fn format_reply(&self, reply: &HookReply) -> Option<Value> {
        match reply {
            HookReply::Continue { notice, context } => {
                PROTOCOL.format_continue_reply(notice.as_deref(), context.as_deref())
            }
            HookReply::Deny { reason } => Some(PROTOCOL.format_deny_reply(reason)),
            // Only `systemMessage` renders color. With an empty `reason` or an unknown key, Codex doesn't block.
            HookReply::Intercept(response) if response.text.contains('\x1b') => Some(json!({
                "decision": "block",
                "reason": response.closing,
                "systemMessage": response.text.trim_end(),
            })),
            HookReply::Intercept(response) => {
                Some(json!({ "decision": "block", "reason": response.to_string() }))
            }
        }
    }
}

/// The paths in the file headers of an `apply_patch` input.
pub(super) fn list_patched_paths(patch: &str) -> Vec<&str> {
    const UPDATE_HEADER: &str = "*** Update File: ";
    const FILE_HEADERS: [&str; 3] = ["*** Add File: ", "*** Delete File: ", UPDATE_HEADER];
    let (mut paths, mut is_in_update) = (Vec::new(), false);
    for line in patch.lines() {
        // Codex accepts indented headers, except in an update hunk, where a leading space marks a context line.
        let line = if is_in_update { line } else { line.trim_start() };
        let path = FILE_HEADERS.iter().find_map(|header| line.strip_prefix(header));
        if path.is_some() {
            is_in_update = line.starts_with(UPDATE_HEADER);
        }
        paths.extend(path.or_else(|| line.strip_prefix("*** Move to: ")).map(str::trim));
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_nested_patch(event_name: &str) -> Payload {
        let input = json!({
            "hook_event_name": event_name,
            "cwd": "/project",
            "tool_name": "apply_patch",
            "tool_use_id": "nested-call",
            "parent_tool_use_id": "shell-call",
            "tool_input": { "command": "*** Begin Patch\n*** Add File: a.txt\n+content\n*** End Patch" },
        });
        Codex.parse_event(&mut input.to_string().as_bytes())
    }

    #[test]
    fn nested_patch_start_is_ignored() {
        let payload = parse_nested_patch("PreToolUse");
        assert!(payload.event.is_none() && payload.error.is_none());
    }

    #[test]
    fn nested_patch_end_closes_parent_call_without_file_contents() {
        let event = parse_nested_patch("PostToolUse").event.unwrap();
        assert_eq!(event.tool_call_id.as_deref(), Some("shell-call"));
        assert_eq!(event.paths, [PathBuf::from("/project/a.txt")]);
        assert_eq!(event.text, None);
    }
}
