//! The list of supported hosts.

use std::sync::LazyLock;

use super::adapter::HostAdapter;
use super::adapters;

/// In the order in which commands report them.
pub static HOSTS: &[&dyn HostAdapter] = &[
    &adapters::codex::Codex,
    &adapters::claude::Claude,
    &adapters::gemini::Gemini,
    &adapters::copilot::Copilot,
    &adapters::opencode::OpenCode,
    &adapters::qwen::Qwen,
    &adapters::cursor::Cursor,
    &adapters::pi::Pi,
    &adapters::pi_harness::PiHarness,
    &adapters::hatfield::Hatfield,
];

pub fn find_host(name: &str) -> Option<&'static dyn HostAdapter> {
    HOSTS.iter().copied().find(|host| host.get_info().name == name)
}

pub fn list_host_names() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> =
        LazyLock::new(|| HOSTS.iter().map(|host| host.get_info().name).collect());
    &NAMES
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::chat::ChatResponse;
    use crate::hosts::adapter::HookReply;
    use crate::hosts::parse_payload;

    /// The default `parse_event` would ignore every event silently.
    #[test]
    fn every_hook_command_host_reports_truncated_payload() {
        for info in HOSTS.iter().map(|host| host.get_info()).filter(|info| info.uses_hook_command()) {
            assert!(parse_payload(info.name, b"{").unwrap().error.is_some(), "{}", info.name);
        }
    }

    /// The default `format_reply` would pass chat commands on to the model.
    #[test]
    fn every_chat_host_formats_intercept_reply() {
        let reply =
            HookReply::Intercept(ChatResponse { text: String::new(), closing: "closing line".into() });
        for host in HOSTS.iter().filter(|host| host.get_info().get_chat_options().is_some()) {
            let json = host.format_output(&reply, None).unwrap_or_default();
            assert!(json.contains("closing line"), "{}", host.get_info().name);
        }
    }
}
