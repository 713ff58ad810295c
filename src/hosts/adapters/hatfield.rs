//! Hatfield. The PHP extension in `npm/hatfield` sends its events as payloads, and is installed per project.

use std::io::Read;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::hatfield_settings;
use crate::agent::chat::extract_command;
use crate::api::Finding;
use crate::base::error::Result;
use crate::hosts::adapter::{ChatOptions, HookReply, HostAdapter, HostInfo, Integration};
use crate::hosts::payload::{DEFAULT_SESSION, Payload, PayloadFields, create_malformed_error};
use crate::hosts::settings::environment::InstallEnvironment;
use crate::hosts::settings::target::InstallTarget;
use crate::model::event::{Event, EventKind};
use crate::model::shell_command::{Dialect, ShellCommand};
use crate::project::discovery::{RootResolver, resolve_real_path};

const CHAT_COMMAND: &str = "/rewind";
const SETTINGS_DIRECTORY: &str = ".hatfield";
const STRING_KEYS: [&str; 8] = ["type", "session", "directory", "status", "text", "tool", "call", "cwd"];

const INFO: HostInfo = HostInfo {
    name: "hatfield",
    title: "Hatfield",
    directory_variable: None,
    next_step: "Start a new Hatfield session in this project, then type `/rewind`. It replaces the command of \
        Hatfield's own file-rewind extension.",
    integration: Integration::HookCommand {
        chat: Some(ChatOptions { command: CHAT_COMMAND, color: false, intercept_warning: None }),
    },
};

pub struct Hatfield;

impl HostAdapter for Hatfield {
    fn get_info(&self) -> &'static HostInfo {
        &INFO
    }

    /// Empty outside a project, where Hatfield is never detected.
    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf {
        find_settings_directory(environment).unwrap_or_default()
    }

    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>> {
        let user_directory = environment.user_home.join(SETTINGS_DIRECTORY);
        Ok(hatfield_settings::list_install_targets(&find_settings_directory(environment)?, &user_directory))
    }

    fn diagnose_settings(&self, environment: &InstallEnvironment) -> Vec<Finding> {
        let user_directory = environment.user_home.join(SETTINGS_DIRECTORY);
        let finding = find_settings_directory(environment)
            .map(|directory| hatfield_settings::diagnose_settings(&directory, &user_directory));
        finding.ok().flatten().into_iter().collect()
    }

    fn can_add_context(&self) -> bool {
        false
    }

    fn parse_event(&self, input: &mut dyn Read) -> Payload {
        let mut fields = PayloadFields::new(STRING_KEYS, &["payload"]);
        let mut error = fields.read_object(INFO.name, input).err();
        let event_type = fields.take_string("type");
        if event_type.is_none() {
            error.get_or_insert_with(|| create_malformed_error(INFO.name, "it has no type"));
        }
        Payload {
            start_directory: fields.take_string("directory").map(Into::into),
            event: event_type.and_then(|event_type| build_event(&event_type, fields)),
            error,
            ..Payload::default()
        }
    }

    /// Always an object, so that the extension can tell a success from a crash.
    fn format_reply(&self, reply: &HookReply) -> Option<Value> {
        Some(match reply {
            HookReply::Continue { notice, .. } => json!({ "notice": notice }),
            HookReply::Deny { reason } => json!({ "denial": reason }),
            HookReply::Intercept(response) => json!({ "response": response.to_string() }),
        })
    }
}

/// Hatfield reads the `.hatfield` of the directory that it starts in. This is the nearest existing one in the
/// project, or else the root's.
fn find_settings_directory(environment: &InstallEnvironment) -> Result<PathBuf> {
    let working_directory = resolve_real_path(&environment.working_directory)?;
    let selected_root = environment.project_root.as_ref().filter(|root| !working_directory.starts_with(root));
    let start_directory = selected_root.unwrap_or(&working_directory);
    let resolver = RootResolver::new(Some(&environment.user_home));
    let root = resolver.find_workspace_root(start_directory);
    resolver.validate_root(root, &environment.home)?;
    let ancestors = start_directory.ancestors().take_while(|ancestor| ancestor.starts_with(root));
    let mut directories = ancestors.map(|ancestor| ancestor.join(SETTINGS_DIRECTORY));
    Ok(directories.find(|directory| directory.is_dir()).unwrap_or_else(|| root.join(SETTINGS_DIRECTORY)))
}

fn build_event(event_type: &str, mut fields: PayloadFields) -> Option<Event> {
    let session = fields.take_string("session").filter(|session| !session.is_empty());
    let payload: Value = fields.parse_value("payload").unwrap_or_default();
    let get_string = |key: &str| payload[key].as_str().map(String::from);
    let create_event = |kind| Event::new(kind, INFO.name, session.as_deref().unwrap_or(DEFAULT_SESSION));
    let create_prompt = |text: Option<String>| {
        // Hatfield has already sent this prompt to the model, so it must not run as a chat command.
        let text = text.map(|text| match extract_command(&text, CHAT_COMMAND) {
            Some(_) => format!("\"{text}\""),
            None => text,
        });
        Event { text, ..create_event(EventKind::Prompt) }
    };
    Some(match event_type {
        "command" => {
            let arguments = fields.take_string("text").filter(|text| !text.trim().is_empty());
            let default_arguments = if session.is_some() { "list --session" } else { "list" };
            let text = format!("{CHAT_COMMAND} {}", arguments.as_deref().unwrap_or(default_arguments));
            Event { text: Some(text), ..create_event(EventKind::Prompt) }
        }
        "run_started" => {
            let messages = payload["payload"]["messages"].as_array().into_iter().flatten();
            create_prompt(messages.rev().find(|message| message["role"] == "user").and_then(get_message_text))
        }
        "agent_command_applied" => {
            let kind = payload["kind"].as_str().filter(|kind| ["follow_up", "steer"].contains(kind))?;
            let text = get_string("text").or_else(|| get_message_text(&payload["message"]));
            Event { is_subagent: kind == "steer", ..create_prompt(text) }
        }
        "agent_end" if payload["reason"] == "cancelled" => create_event(EventKind::Interrupt),
        "agent_end" => create_event(EventKind::TurnEnd),
        "llm_step_failed" if fields.take_string("status")? == "failed" => create_event(EventKind::TurnEnd),
        "tool_call" | "tool_result" => {
            let kind = if event_type == "tool_call" { EventKind::ToolStart } else { EventKind::ToolEnd };
            let (tool, tool_call_id) = (fields.take_string("tool"), fields.take_string("call"));
            let mut event = Event { tool, tool_call_id, ..create_event(kind) };
            let directory = PathBuf::from(fields.take_string("cwd").unwrap_or_default());
            match event.tool.as_deref() {
                Some("bash") => {
                    event.text = get_string("command");
                    event.command = ShellCommand::new(event.text.as_deref(), Dialect::Bash, directory);
                }
                Some("write" | "edit") => {
                    let path = get_string("path").map(PathBuf::from);
                    event.paths.extend(path.map(|path| {
                        match (path.strip_prefix("~"), std::env::home_dir()) {
                            (Ok(relative_path), Some(user_home)) => user_home.join(relative_path),
                            _ => directory.join(&path),
                        }
                    }));
                }
                _ => {}
            }
            event
        }
        _ => return None,
    })
}

fn get_message_text(message: &Value) -> Option<String> {
    message["content"].as_array()?.iter().find_map(|block| block["text"].as_str()).map(Into::into)
}
