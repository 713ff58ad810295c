//! Completes an event from a tool's input, or from a prompt's text.

use bstr::BString;

use super::claude_protocol::HookInput;
use super::codex::list_patched_paths;
use crate::hosts::payload::decode_lossy;
use crate::model::event::EventKind;
use crate::model::shell_command::{Dialect, ShellCommand};

#[derive(Clone, Copy)]
pub enum ToolKind {
    /// Its input names a file, or contains a patch in Codex's format.
    Edit,
    Shell(Dialect),
    /// A shell tool whose command can outlive the call, whatever its input asks for.
    BackgroundShell(Dialect),
    /// It may write anywhere.
    Other,
}

impl HookInput {
    /// Assigns a prompt that starts with `tag`, which the host generated, to the session's latest turn.
    pub fn join_synthetic_prompt(&mut self, tag: &str) {
        if let Some(event) = self.payload.event.as_mut().filter(|event| event.kind == EventKind::Prompt) {
            event.is_subagent |= event.text.as_ref().is_some_and(|prompt| prompt.starts_with(tag));
        }
    }

    /// Sets the event's `paths` or `command`, depending on what `classify_tool` returns for the tool's name.
    pub fn describe_tool_call(&mut self, classify_tool: impl FnOnce(&str) -> ToolKind) {
        let Some(event) = &mut self.payload.event else { return };
        let working_directory = &self.working_directory;
        match event.tool.as_deref().map_or(ToolKind::Other, classify_tool) {
            ToolKind::Edit => {
                // A patch contains file contents, which must not become a label.
                let patch = event.text.take();
                let patch =
                    patch.or_else(|| self.fields.parse_value::<BString>("tool_input").map(decode_lossy));
                let patched_paths = list_patched_paths(patch.as_deref().unwrap_or_default());
                event.paths.extend(patched_paths.iter().map(|path| working_directory.join(path)));
                event.paths.extend(self.file_path.iter().map(|path| working_directory.join(path)));
            }
            kind @ (ToolKind::Shell(dialect) | ToolKind::BackgroundShell(dialect)) => {
                let is_background = self.is_background || matches!(kind, ToolKind::BackgroundShell(_));
                let directory = working_directory.join(&self.command_directory);
                event.command = ShellCommand::new(event.text.as_deref(), dialect, directory)
                    .map(|command| ShellCommand { is_background, ..command });
            }
            ToolKind::Other => {}
        }
    }
}
