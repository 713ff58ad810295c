//! The interface between a host and the host-neutral hook runner and installer.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::payload::Payload;
use super::settings::environment::InstallEnvironment;
use super::settings::target::InstallTarget;
use super::transcript::Conversation;
use crate::agent::chat::ChatResponse;
use crate::api::{Finding, SetupNote};
use crate::base::error::Result;
use crate::model::event::EventKind;
use crate::project::ProjectOptions;

/// The timeout in a host's hook definitions. It is far above `hookTimeoutSeconds`, which the hook enforces
/// itself, so that neither a config change nor a long confirmed restore requires another definition.
pub const HOOK_TIMEOUT: Duration = Duration::from_secs(600);
/// The timeout for an interrupt or the end of a session, for which hosts wait only briefly.
pub const SHUTDOWN_HOOK_TIMEOUT: Duration = Duration::from_secs(3);

/// Everything that is specific to one host. The methods from `check_sandbox` on apply only to
/// [`Integration::HookCommand`].
pub trait HostAdapter: Sync {
    fn get_info(&self) -> &'static HostInfo;

    /// The host counts as detected if this directory exists or [`HostInfo::directory_variable`] is set.
    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf;

    /// The files of the installation, in the order in which they are written.
    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>>;

    /// The settings that prevent a complete installation from running.
    fn diagnose_settings(&self, environment: &InstallEnvironment) -> Vec<Finding>;

    /// What `install` reports even though the hooks work.
    fn list_install_notes(&self, _environment: &InstallEnvironment) -> Vec<SetupNote> {
        Vec::new()
    }

    /// Fails if the host runs its hooks in a sandbox that denies writes to rewind's home.
    fn check_sandbox(&self, _options: &ProjectOptions) -> Result<()> {
        Ok(())
    }

    /// `None` if rewind can't read the host's transcripts.
    fn get_conversation(&self) -> Option<&'static dyn Conversation> {
        None
    }

    /// Whether the `context` of a reply reaches the model.
    fn can_add_context(&self) -> bool {
        true
    }

    /// The events whose reply can carry a notice. `None` means all. Other events' notices are deferred.
    fn list_notice_events(&self) -> Option<&'static [EventKind]> {
        None
    }

    /// Parses the hook's stdin. It must not wait for the end of `input`, which a host may leave open.
    fn parse_event(&self, _input: &mut dyn Read) -> Payload {
        Payload::default()
    }

    /// The JSON for the hook's stdout. `None` prints nothing.
    fn format_reply(&self, _reply: &HookReply) -> Option<Value> {
        None
    }

    /// The hook's stdout. A host overrides this if it depends on `event_kind`, or isn't one JSON value.
    fn format_output(&self, reply: &HookReply, _event_kind: Option<EventKind>) -> Option<String> {
        self.format_reply(reply).map(|json| json.to_string())
    }
}

pub struct HostInfo {
    /// The identifier in commands and records, such as `claude`.
    pub name: &'static str,
    /// The display name, such as "Claude Code".
    pub title: &'static str,
    /// The environment variable that relocates the settings directory, if the host has one.
    pub directory_variable: Option<&'static str>,
    /// What the user must do after `install`.
    pub next_step: &'static str,
    pub integration: Integration,
}

/// How a host reports its events.
pub enum Integration {
    /// It runs `rewind hook NAME` with a payload on stdin, so `install` copies the executable. `chat` is
    /// `None` if the hook can't keep a prompt from the model.
    HookCommand { chat: Option<ChatOptions> },
    /// It loads a plugin of the npm package, which calls the addon.
    Plugin,
}

pub struct ChatOptions {
    /// The prefix that invokes rewind in the chat.
    pub command: &'static str,
    /// Whether the host renders ANSI colors in a response.
    pub color: bool,
    /// Describes a side effect of intercepting a prompt. It is shown once per session.
    pub intercept_warning: Option<&'static str>,
}

pub enum HookReply {
    /// The host proceeds with its prompt or tool.
    Continue {
        /// Text for the user, escaped for a terminal.
        notice: Option<String>,
        /// Text for the model. Only a prompt has any, and a tool event that a `Conversation` checks.
        context: Option<String>,
    },
    /// The prompt was a chat command: the host shows the response and sends nothing to the model.
    Intercept(ChatResponse),
    /// The host must not run the tool, and gives `reason` to the model. It is one line, escaped for a terminal.
    Deny { reason: String },
}

impl HookReply {
    pub fn get_notice(&self) -> Option<&str> {
        let HookReply::Continue { notice, .. } = self else { return None };
        notice.as_deref()
    }

    /// The context, and a request to relay the notice, for a host that can't show a hook's text to the user.
    pub fn format_relayed_context(&self) -> Option<String> {
        let HookReply::Continue { notice, context } = self else { return None };
        let request = notice.iter().map(|notice| format!("Tell the user about this notice: {notice}"));
        context.iter().cloned().chain(request).reduce(|context, request| format!("{context}\n\n{request}"))
    }
}

impl HostInfo {
    pub fn uses_hook_command(&self) -> bool {
        matches!(self.integration, Integration::HookCommand { .. })
    }

    pub fn get_chat_options(&self) -> Option<&ChatOptions> {
        match &self.integration {
            Integration::HookCommand { chat } => chat.as_ref(),
            Integration::Plugin => None,
        }
    }
}
