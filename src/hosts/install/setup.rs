//! `install` and `uninstall`.

use super::detection::detect_hosts;
use super::diagnose::find_syntax_error;
use crate::api::{FileChange, FindingKind, HostSetup, Setup, SetupNote};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::hosts::adapter::HostAdapter;
use crate::hosts::executable;
use crate::hosts::registry::{HOSTS, find_host, list_host_names};
use crate::hosts::settings::change::PlannedChange;
use crate::hosts::settings::environment::InstallEnvironment;
use crate::hosts::settings::target::TargetKind;
use crate::project::ProjectOptions;

/// Installs rewind in the hosts `names`, or in all detected hosts if `names` is empty.
pub fn install_hosts(names: &[String], dry_run: bool, options: &ProjectOptions) -> Result<Setup> {
    let installer = Installer { environment: InstallEnvironment::new(options)?, dry_run };
    let hosts = installer.select_hosts(names)?;
    if hosts.is_empty() {
        return Err(Error::new(
            ErrorCode::NotFound,
            "No agent's settings were found in your home directory.",
            Hint::NameHost { host_names: list_host_names() },
        ));
    }
    Ok(installer.set_up_hosts(&hosts, Installer::install_host))
}

/// Removes only what [`install_hosts`] added. The projects' stores remain.
pub fn uninstall_hosts(names: &[String], dry_run: bool, options: &ProjectOptions) -> Result<Setup> {
    let installer = Installer { environment: InstallEnvironment::new(options)?, dry_run };
    Ok(installer.set_up_hosts(&installer.select_hosts(names)?, Installer::uninstall_host))
}

struct Installer {
    environment: InstallEnvironment,
    dry_run: bool,
}

impl Installer {
    fn select_hosts(&self, names: &[String]) -> Result<Vec<&'static dyn HostAdapter>> {
        if names.is_empty() {
            return Ok(detect_hosts(&self.environment));
        }
        if let Some(name) = names.iter().find(|name| find_host(name).is_none()) {
            let hint = Hint::NameSupportedHost { host_names: list_host_names() };
            return Err(Error::new(ErrorCode::Usage, format!("rewind can't set up {name}."), hint));
        }
        Ok(HOSTS
            .iter()
            .copied()
            .filter(|host| names.iter().any(|name| name == host.get_info().name))
            .collect())
    }

    /// Runs `action` for each of `hosts`, even after it has failed for one.
    fn set_up_hosts(
        &self,
        hosts: &[&dyn HostAdapter],
        action: fn(&Self, &dyn HostAdapter) -> Result<HostSetup>,
    ) -> Setup {
        let mut setup = Setup { dry_run: self.dry_run, hosts: Vec::new(), failures: Vec::new() };
        for &host in hosts {
            match action(self, host) {
                Ok(host_setup) => setup.hosts.push(host_setup),
                Err(error) => {
                    let message = format!("{}: {}", host.get_info().title, error.message);
                    setup.failures.push(Error { message, ..error });
                }
            }
        }
        setup
    }

    fn install_host(&self, host: &dyn HostAdapter) -> Result<HostSetup> {
        let (environment, info) = (&self.environment, host.get_info());
        let targets = host.list_install_targets(environment)?;
        if targets.is_empty() {
            return Err(Error::new(
                ErrorCode::NotFound,
                format!("It has no settings in {} yet.", host.get_settings_directory(environment).display()),
                Hint::StartHostOnce { host_title: info.title },
            ));
        }
        let changes = targets.iter().map(|target| target.plan_install(environment)).collect::<Result<_>>()?;
        if let Some(finding) = find_syntax_error(host, environment) {
            // `set_up_hosts` prefixes the title.
            let message = finding.message.replacen(info.title, "It", 1);
            return Err(Error::new(ErrorCode::Settings, message, Hint::FixSettingsThenInstall));
        }
        let mut downgrade_note = None;
        if !self.dry_run && info.uses_hook_command() {
            downgrade_note = executable::install_copy(environment.get_executable()?, &environment.home)?;
        }
        let mut host_setup = self.apply_changes(host, changes)?;
        host_setup.notes.extend(downgrade_note.into_iter().chain(host.list_install_notes(environment)));
        let mut findings = host.diagnose_settings(environment);
        if !host_setup.changes.is_empty() {
            host_setup.notes.push(SetupNote::NextStep(Hint::FinishHostSetup { next_step: info.next_step }));
            // New hooks are never trusted yet, and `next_step` says so.
            findings
                .retain(|finding| !matches!(finding.kind, FindingKind::Untrusted | FindingKind::Modified));
        }
        host_setup.notes.extend(findings.into_iter().map(SetupNote::Obstacle));
        Ok(host_setup)
    }

    fn uninstall_host(&self, host: &dyn HostAdapter) -> Result<HostSetup> {
        let targets = host.list_install_targets(&self.environment)?;
        let changes = targets.iter().rev().map(|target| target.plan_uninstall(&self.environment));
        let mut host_setup = self.apply_changes(host, changes.collect::<Result<_>>()?)?;
        if !host_setup.changes.is_empty() {
            host_setup.notes.push(SetupNote::RestartHost { host_title: host.get_info().title });
        }
        for target in targets {
            if matches!(target.kind, TargetKind::PackageLink { is_shared: true }) {
                host_setup.notes.push(SetupNote::SharedLinkKept { path: target.path.display().to_string() });
            }
        }
        Ok(host_setup)
    }

    /// Takes all of a host's changes at once, so a file that can't be edited leaves the others unchanged.
    fn apply_changes(
        &self,
        host: &dyn HostAdapter,
        changes: Vec<Option<PlannedChange>>,
    ) -> Result<HostSetup> {
        let mut file_changes = Vec::new();
        for change in changes.into_iter().flatten() {
            if !self.dry_run {
                change.apply_change()?;
            }
            file_changes.push(FileChange { path: change.path.display().to_string(), effect: change.kind });
        }
        let info = host.get_info();
        Ok(HostSetup { host: info.name, title: info.title, changes: file_changes, notes: Vec::new() })
    }
}
