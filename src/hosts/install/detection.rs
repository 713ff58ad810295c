//! Finds the hosts that this machine has.

use crate::hosts::adapter::HostAdapter;
use crate::hosts::registry::HOSTS;
use crate::hosts::settings::environment::{InstallEnvironment, get_env_path};

/// Omits a host that has no install target yet.
pub fn detect_hosts(environment: &InstallEnvironment) -> Vec<&'static dyn HostAdapter> {
    let is_detected = |host: &&dyn HostAdapter| {
        let has_settings = host.get_info().directory_variable.and_then(get_env_path).is_some()
            || host.get_settings_directory(environment).is_dir();
        has_settings && !host.list_install_targets(environment).is_ok_and(|targets| targets.is_empty())
    };
    HOSTS.iter().copied().filter(is_detected).collect()
}
