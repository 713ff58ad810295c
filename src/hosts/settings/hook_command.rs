//! The shell command that `install` registers. Hosts can tie trust to its text, so it must stay the same
//! across releases.

use std::path::Path;

use super::environment::InstallEnvironment;
use super::hook_shell::HookShell;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::hosts::executable::get_copy_path;

/// The program and its arguments. They name the home, because hooks don't inherit the terminal's `REWIND_HOME`.
pub fn list_hook_arguments(host_name: &str, home: &Path) -> Result<[String; 5]> {
    let program = get_utf8_path(&get_copy_path(home))?;
    Ok([program, "hook".into(), host_name.into(), "--home".into(), get_utf8_path(home)?])
}

pub fn format_hook_command(host_name: &str, environment: &InstallEnvironment) -> Result<String> {
    let shell = environment.hook_shell;
    let [program, .., home] = list_hook_arguments(host_name, &environment.home)?;
    let (program, home) = (shell.quote_argument(&program), shell.quote_argument(&home));
    let call_operator = if shell == HookShell::PowerShell { "& " } else { "" };
    Ok(format!("{call_operator}{program} hook {host_name} --home {home}"))
}

/// Whether `command` starts with a result of [`format_hook_command`] for `host_name`, any home and any shell.
pub fn is_hook_command(command: &str, host_name: &str) -> bool {
    if let Some(call) = command.strip_prefix("& ") {
        let relative_path = get_copy_path(Path::new(""));
        return call.split_once(&format!(" hook {host_name} --home ")).is_some_and(|(program, _)| {
            Path::new(program.trim_end_matches(['\'', ')'])).ends_with(relative_path)
        });
    }
    let arguments = shlex::split(command).unwrap_or_default();
    let [program, subcommand, host, flag, home, ..] = &arguments[..] else { return false };
    [subcommand, host, flag] == ["hook", host_name, "--home"]
        && Path::new(program) == get_copy_path(home.as_ref())
}

fn get_utf8_path(path: &Path) -> Result<String> {
    path.to_str().map(Into::into).ok_or_else(|| {
        let message = format!("{} isn't valid UTF-8, so a settings file can't name it.", path.display());
        Error::new(ErrorCode::Settings, message, Hint::ChangeRewindHome)
    })
}
