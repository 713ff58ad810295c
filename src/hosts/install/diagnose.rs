//! Reports which hosts have rewind installed, and what prevents their hooks from running.

use std::path::Path;

use super::detection::detect_hosts;
use crate::agent::chat;
use crate::api::{Diagnosis, Finding, FindingKind, Status};
use crate::base::error::Result;
use crate::base::hint::Hint;
use crate::config::Config;
use crate::hosts::adapter::HostAdapter;
use crate::hosts::executable;
use crate::hosts::registry::{HOSTS, find_host};
use crate::hosts::settings::environment::InstallEnvironment;
use crate::hosts::settings::target::{InstallState, InstallTarget};
use crate::project::{Project, ProjectOptions, ProjectReader};

/// [`ProjectReader::get_status`], with `installed_hosts` filled in.
pub fn get_status(reader: &ProjectReader, options: &ProjectOptions) -> Result<Status> {
    let mut status = reader.get_status()?;
    status.installed_hosts = list_project_hosts(Some(status.root.as_ref()), options);
    // A custom host has no settings file to inspect; a recorded hook run shows that its hooks are configured.
    let custom_host_run = status.last_hook.as_ref().filter(|run| find_host(&run.host).is_none());
    status.installed_hosts.extend(custom_host_run.map(|run| run.host.clone()));
    Ok(status)
}

/// The names of the hosts whose settings register rewind's hooks or plugin.
pub fn list_installed_hosts(options: &ProjectOptions) -> Vec<String> {
    list_project_hosts(None, options)
}

fn list_project_hosts(project_root: Option<&Path>, options: &ProjectOptions) -> Vec<String> {
    let Ok(environment) = InstallEnvironment::new(options) else { return Vec::new() };
    let environment = environment.with_project_root(project_root);
    let is_installed = |host: &&dyn HostAdapter| {
        host.list_install_targets(&environment)
            .is_ok_and(|targets| targets.iter().any(InstallTarget::has_hooks))
    };
    HOSTS.iter().copied().filter(is_installed).map(|host| host.get_info().name.into()).collect()
}

/// Diagnoses each detected host, including its settings under `project_root`.
pub fn diagnose_hosts(project_root: Option<&Path>, options: &ProjectOptions) -> Result<Vec<Diagnosis>> {
    let environment = InstallEnvironment::new(options)?.with_project_root(project_root);
    let home = &environment.home;
    let hook_runs = Project::list_hook_runs(options)?;
    let is_disabled = Config::load_layered(home, None).is_ok_and(|config| !config.enabled);
    let diagnose_host = |host: &dyn HostAdapter| {
        let info = host.get_info();
        let last_run = hook_runs.iter().find(|run| run.host == info.name).cloned();
        let InstallationCheck { is_installed, mut findings } = check_installation(host, &environment)
            .unwrap_or_else(|error| InstallationCheck {
                is_installed: false,
                findings: vec![Finding::new(FindingKind::Unreadable, error.message, error.hint)],
            });
        if is_installed && is_disabled {
            findings.push(Finding::from_disabling_key("enabled", &Config::get_path(home)));
        }
        if findings.is_empty() && last_run.is_none() && !chat::has_answered(home, info.name) {
            findings.push(Finding::new(
                FindingKind::NeverRan,
                format!("{} hasn't called rewind yet.", info.title),
                Hint::FinishHostSetup { next_step: info.next_step },
            ));
        }
        Diagnosis {
            host: info.name,
            title: info.title,
            installed: is_installed,
            last_run,
            problems: findings,
        }
    };
    Ok(detect_hosts(&environment).into_iter().map(diagnose_host).collect())
}

/// Why `host` itself can't parse its settings.
pub fn find_syntax_error(host: &dyn HostAdapter, environment: &InstallEnvironment) -> Option<Finding> {
    host.diagnose_settings(environment).into_iter().find(|finding| finding.kind == FindingKind::Unreadable)
}

struct InstallationCheck {
    is_installed: bool,
    findings: Vec<Finding>,
}

fn check_installation(host: &dyn HostAdapter, environment: &InstallEnvironment) -> Result<InstallationCheck> {
    let info = host.get_info();
    let create_finding =
        |kind, message| Finding::new(kind, message, Hint::InstallHost { host_name: info.name });
    let targets = host.list_install_targets(environment)?;
    let states = targets.iter().map(|target| target.get_state(environment)).collect::<Result<Vec<_>>>()?;
    if states.iter().all(|state| *state == InstallState::Missing) {
        let finding = find_syntax_error(host, environment).unwrap_or_else(|| {
            create_finding(FindingKind::Missing, format!("rewind isn't installed in {}.", info.title))
        });
        return Ok(InstallationCheck { is_installed: false, findings: vec![finding] });
    }
    let mut findings = Vec::new();
    for (target, state) in targets.iter().zip(states) {
        let (path, defects) = (target.path.display(), target.list_defects()?);
        findings.push(match state {
            _ if !defects.is_empty() => create_finding(
                FindingKind::Misconfigured,
                format!("rewind's hooks in {path} can miss changes: {}.", defects.join("; ")),
            ),
            InstallState::Missing => {
                create_finding(FindingKind::Missing, format!("rewind's part of {path} is missing."))
            }
            InstallState::Outdated => create_finding(
                FindingKind::Outdated,
                format!(
                    "{path} is incomplete, or was set up by another installation or with another REWIND_HOME."
                ),
            ),
            InstallState::Current => continue,
        });
    }
    if info.uses_hook_command() {
        let message = executable::diagnose_copy(environment.get_executable()?, &environment.home);
        findings.extend(message.map(|message| create_finding(FindingKind::Executable, message)));
    }
    findings.extend(host.diagnose_settings(environment));
    Ok(InstallationCheck { is_installed: true, findings })
}
