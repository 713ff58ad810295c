//! The hook protocol that Claude Code defined and other hosts adopted: its payload fields, replies and
//! settings. An adapter applies its host's deviations to what these functions return.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use bstr::BString;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::hosts::payload::{DEFAULT_SESSION, Payload, PayloadFields, create_malformed_error, decode_lossy};
use crate::hosts::settings::environment::InstallEnvironment;
use crate::hosts::settings::hook_command::format_hook_command;
use crate::hosts::settings::hook_entries::{HookEntries, HookEvent};
use crate::hosts::settings::hook_shell::HookShell;
use crate::model::event::{Event, EventKind};

const STRING_KEYS: [&str; 10] = [
    "transcript_path",
    "hook_event_name",
    "session_id",
    "turn_id",
    "prompt_id",
    "agent_id",
    "cwd",
    "prompt",
    "tool_name",
    "tool_use_id",
];

/// One host's variant of the protocol.
pub struct ClaudeProtocol {
    pub host_name: &'static str,
    pub events: &'static [HookEvent],
    /// A regular expression for the tools that can write.
    pub tool_matcher: &'static str,
    /// Additional string fields, which the adapter takes from [`HookInput::fields`].
    pub extra_keys: &'static [&'static str],
}

/// A payload, and the details from which an adapter completes it, notably [`Event::paths`].
pub struct HookInput {
    pub payload: Payload,
    /// The host's name for the event.
    pub event_name: Option<String>,
    /// The base of a tool's relative paths. Empty if the payload has no `cwd`.
    pub working_directory: PathBuf,
    /// The file that the tool's input names.
    pub file_path: Option<PathBuf>,
    /// The directory that a shell tool's input names. Empty if it names none.
    pub command_directory: PathBuf,
    /// Whether a shell tool's input asks for a background process.
    pub is_background: bool,
    pub fields: PayloadFields,
}

#[derive(Default, Deserialize)]
struct ToolInput {
    #[serde(alias = "patchText")]
    command: Option<BString>,
    #[serde(alias = "notebook_path", alias = "path", alias = "filePath")]
    file_path: Option<BString>,
    #[serde(alias = "directory", alias = "workdir", alias = "working_directory")]
    dir_path: Option<BString>,
    #[serde(default, alias = "is_background")]
    run_in_background: Value,
}

impl ClaudeProtocol {
    pub fn parse_input(&self, input: &mut dyn Read) -> HookInput {
        self.parse_input_with_raw_keys(input, &[])
    }

    /// Also keeps the fields `raw_keys`, which may be any JSON.
    pub fn parse_input_with_raw_keys(&self, input: &mut dyn Read, raw_keys: &[&'static str]) -> HookInput {
        let string_keys = STRING_KEYS.iter().chain(self.extra_keys).copied();
        let mut fields = PayloadFields::new(string_keys, &[&["tool_input"], raw_keys].concat());
        let mut error = fields.read_object(self.host_name, input).err();
        let event_name = fields.take_string("hook_event_name");
        if event_name.is_none() {
            error.get_or_insert_with(|| create_malformed_error(self.host_name, "it has no hook_event_name"));
        }
        let hook_event = self.events.iter().find(|hook_event| Some(hook_event.name) == event_name.as_deref());
        // The input of an MCP tool can have any shape.
        let ToolInput { command, file_path, dir_path, run_in_background } =
            fields.parse_value("tool_input").unwrap_or_default();
        let payload = Payload {
            event: hook_event.map(|hook_event| self.build_event(hook_event.kind, &mut fields, command)),
            timeout: hook_event.map(|hook_event| hook_event.timeout),
            error,
            transcript_path: fields.take_string("transcript_path").map(Into::into),
            ..Payload::default()
        };
        HookInput {
            payload,
            event_name,
            working_directory: fields.take_string("cwd").unwrap_or_default().into(),
            file_path: file_path.map(|path| decode_lossy(path).into()),
            command_directory: dir_path.map(decode_lossy).unwrap_or_default().into(),
            is_background: run_in_background == true,
            fields,
        }
    }

    fn build_event(&self, kind: EventKind, fields: &mut PayloadFields, command: Option<BString>) -> Event {
        let session = fields.take_string("session_id").unwrap_or_else(|| DEFAULT_SESSION.into());
        let mut event = Event::new(kind, self.host_name, session);
        event.turn = fields.take_string("turn_id").or_else(|| fields.take_string("prompt_id"));
        event.is_subagent = fields.take_string("agent_id").is_some();
        match kind {
            EventKind::Prompt => event.text = fields.take_string("prompt"),
            EventKind::ToolStart | EventKind::ToolEnd => {
                event.text = command.map(decode_lossy);
                event.tool = fields.take_string("tool_name");
                event.tool_call_id = fields.take_string("tool_use_id");
            }
            _ => {}
        }
        event
    }

    /// The host's name for the first event of `kind`.
    pub fn find_event_name(&self, kind: Option<EventKind>) -> Option<&'static str> {
        self.events.iter().find(|event| Some(event.kind) == kind).map(|event| event.name)
    }

    /// The reply that shows `notice` to the user and adds `context` to the model's prompt.
    pub fn format_continue_reply(&self, notice: Option<&str>, context: Option<&str>) -> Option<Value> {
        let mut reply = Value::Null;
        if let Some(notice) = notice {
            reply["systemMessage"] = notice.into();
        }
        if let Some(context) = context {
            let event_name = self.find_event_name(Some(EventKind::Prompt));
            reply["hookSpecificOutput"] =
                json!({ "hookEventName": event_name, "additionalContext": context });
        }
        (!reply.is_null()).then_some(reply)
    }

    /// The reply to `PreToolUse` that denies the tool call, and gives `reason` to the model.
    pub fn format_deny_reply(&self, reason: &str) -> Value {
        json!({ "hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        } })
    }

    /// The editor that registers `events` in the host's settings.
    pub fn create_hook_entries(&self, environment: &InstallEnvironment) -> Result<HookEntries> {
        // Exit code 1 is only a warning. A POSIX shell's 127 or 2, for a missing or corrupt program, can block.
        let failure_handler = if environment.hook_shell == HookShell::Posix { " || exit 1" } else { "" };
        Ok(HookEntries {
            host_name: self.host_name,
            events: self.events,
            tool_matcher: self.tool_matcher,
            command: format_hook_command(self.host_name, environment)? + failure_handler,
            shell_setting: None,
            handler_name: None,
            timeout_unit: Duration::from_secs(1),
            is_group_pinned: Box::new(|_, _| false),
        })
    }
}
