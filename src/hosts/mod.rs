//! Integrations with coding agents: their hook payloads, replies and settings.
//!
//! Each host is one `HostAdapter` in `adapters`, listed in `registry`. `hook`, `install` and `settings`
//! contain no host-specific code.

mod adapter;
pub mod adapters;
mod conversation;
mod executable;
mod hook;
mod host_process;
mod install;
mod payload;
mod registry;
mod settings;
mod transcript;

pub use conversation::{check_fork_support, fork_conversation};
pub use executable::refresh_executable;
pub use hook::run_hook;
pub use install::diagnose::{diagnose_hosts, get_status, list_installed_hosts};
pub use install::setup::{install_hosts, uninstall_hosts};
pub use registry::list_host_names;

/// Parses `bytes` as the hook input of the host `host_name`. `None` for an unknown host.
#[cfg(any(test, feature = "fuzzing"))]
pub fn parse_payload(host_name: &str, mut bytes: &[u8]) -> Option<payload::Payload> {
    Some(registry::find_host(host_name)?.parse_event(&mut bytes))
}
