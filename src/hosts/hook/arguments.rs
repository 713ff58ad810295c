//! The command line of `rewind hook`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::hosts::adapter::HostAdapter;
use crate::hosts::payload::DEFAULT_SESSION;
use crate::hosts::registry::{HOSTS, find_host};
use crate::model::event::{Event, EventKind};
use crate::model::shell_command::{Dialect, ShellCommand};

/// Records an agent's event. Always exits 0.
#[derive(Default, Parser)]
#[command(name = "rewind hook")]
pub struct HookArguments {
    #[arg(help = format_host_help())]
    host: String,
    /// session-start, prompt, tool-start, tool-end, turn-end or interrupt
    #[arg(value_name = "EVENT", value_parser = parse_event_kind)]
    event_kind: Option<EventKind>,
    /// The directory the host was started in
    #[arg(short = 'C', value_name = "DIR")]
    pub start_directory: Option<PathBuf>,
    /// rewind's home, in place of REWIND_HOME
    #[arg(long, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// Config keys that override the config file's, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<serde_json::Value>(text))]
    pub config: Option<serde_json::Value>,
    /// The host's id for the conversation
    #[arg(long, value_name = "ID", default_value = DEFAULT_SESSION, allow_hyphen_values = true)]
    session: String,
    /// The prompt, or the tool's command line
    #[arg(long, visible_aliases = ["prompt", "command"], allow_hyphen_values = true)]
    text: Option<OsString>,
    /// The tool's name
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Pairs a tool-end with its tool-start
    #[arg(long = "call", value_name = "ID", allow_hyphen_values = true)]
    tool_call_id: Option<String>,
    /// A file that an edit tool names; repeat it for each
    #[arg(long = "path", value_name = "PATH", allow_hyphen_values = true)]
    paths: Vec<PathBuf>,
    /// The shell that runs --command: bash, powershell or cmd. If tool-start then prints a reason, don't run it
    #[arg(long = "shell", value_name = "NAME", value_parser = parse_dialect)]
    dialect: Option<Dialect>,
    /// The directory that --command runs in
    #[arg(long = "cwd", value_name = "DIR", allow_hyphen_values = true)]
    command_directory: Option<PathBuf>,
}

#[allow(clippy::large_enum_variant, reason = "one value per hook")]
pub enum EventSource {
    /// A payload, which the host's adapter parses.
    Stdin(&'static dyn HostAdapter),
    /// The command line, for a host without an adapter.
    Arguments(Event),
}

impl HookArguments {
    /// `args` excludes `rewind hook`.
    pub fn parse_args(args: &[OsString]) -> clap::error::Result<HookArguments> {
        match args {
            // The installed command bypasses clap, which would take 5% of the hook's time in a small project.
            [host, flag, home] if flag == "--home" => Ok(HookArguments {
                host: host.to_string_lossy().into(),
                home: Some(home.into()),
                ..HookArguments::default()
            }),
            _ => HookArguments::try_parse_from([OsString::from("rewind hook")].iter().chain(args)),
        }
    }

    pub fn into_event_source(self) -> Result<EventSource> {
        let (dialect, directory) = (self.dialect, self.command_directory.unwrap_or_default());
        let HookArguments { host, event_kind, session, text, tool, tool_call_id, paths, .. } = self;
        if let Some(kind) = event_kind {
            let text = text.map(|text| text.to_string_lossy().into_owned());
            let command = dialect.and_then(|dialect| ShellCommand::new(text.as_deref(), dialect, directory));
            let event = Event { text, tool, tool_call_id, paths, command, ..Event::new(kind, host, session) };
            return Ok(EventSource::Arguments(event));
        }
        let adapter = find_host(&host).filter(|adapter| adapter.get_info().uses_hook_command());
        adapter.map(EventSource::Stdin).ok_or_else(|| {
            let message = format!("rewind doesn't know the payloads of {host}.");
            Error::new(ErrorCode::Usage, message, Hint::NameHookEvent)
        })
    }
}

fn format_host_help() -> String {
    let infos = HOSTS.iter().map(|host| host.get_info()).filter(|info| info.uses_hook_command());
    let names: Vec<_> = infos.map(|info| info.name).collect();
    format!("A host whose payload comes on stdin ({}); with EVENT, any name", names.join(", "))
}

fn parse_dialect(name: &str) -> std::result::Result<Dialect, &'static str> {
    serde_json::from_value(name.into()).map_err(|_| "use bash, powershell or cmd")
}

fn parse_event_kind(name: &str) -> std::result::Result<EventKind, &'static str> {
    let kind = serde_json::from_value(name.into()).ok().filter(|kind| *kind != EventKind::Run);
    kind.ok_or("use session-start, prompt, tool-start, tool-end, turn-end or interrupt")
}
