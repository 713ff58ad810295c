//! The `rewind` command. It also runs inside Node, so it returns its exit code instead of exiting.

mod args;
mod commands;
mod console;
mod context;
mod exit_code;
mod mcp;
mod pager;
mod pending_plan;
mod picker;
mod progress;
mod usage;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

use crate::base::error::{Result, catch_panic};
use crate::hosts;
use crate::platform::USER_HOME_VARIABLE;
use crate::project::{CAPTURE_COMMAND, GIT_CLEANUP_COMMAND, Project, ProjectOptions, WATCHER_COMMAND};
use args::{Arguments, Command, ListArguments};
use context::CommandContext;
use exit_code::ExitCode;

/// Runs the command and returns its exit code. `args` excludes the program name.
/// `executable` is the native executable, which hooks and maintenance run.
pub fn run_cli(args: Vec<OsString>, executable: Option<PathBuf>) -> u8 {
    let options = ProjectOptions::new(executable, [USER_HOME_VARIABLE, "REWIND_HOME"].map(std::env::var_os));
    // `hook` and `upkeep` can run for every tool call, so they avoid the cost of building the parser.
    let exit_code = match args.split_first() {
        Some((name, hook_args)) if name == "hook" => {
            hosts::run_hook(hook_args, &options);
            ExitCode::Success
        }
        Some((name, maintenance_args)) if name == "upkeep" => {
            catch_panic(|| Project::run_maintenance(maintenance_args))
                .map_or(ExitCode::Failure, |()| ExitCode::Success)
        }
        Some((name, capture_args)) if name == CAPTURE_COMMAND => {
            catch_panic(|| Project::run_capture_process(capture_args, &options))
                .map_or(ExitCode::Failure, |()| ExitCode::Success)
        }
        Some((name, cleanup_args)) if name == GIT_CLEANUP_COMMAND => {
            catch_panic(|| Project::run_git_cleanup(cleanup_args))
                .map_or(ExitCode::Failure, |()| ExitCode::Success)
        }
        Some((name, watcher_args)) if name == WATCHER_COMMAND => {
            catch_panic(|| Project::run_watcher_process(watcher_args, &options))
                .map_or(ExitCode::Failure, |()| ExitCode::Success)
        }
        _ => match Arguments::try_parse_from([OsString::from("rewind")].iter().chain(&args)) {
            Ok(Arguments { global, command }) => {
                let context = CommandContext::new(global, options);
                catch_panic(|| run_command(&context, command))
                    .unwrap_or_else(|error| context.console.report_error(&error))
            }
            Err(parse_error) => usage::print_usage(&parse_error, &args),
        },
    };
    exit_code.into()
}

fn run_command(context: &CommandContext, command: Option<Command>) -> Result<ExitCode> {
    if !matches!(command, Some(Command::Hook { .. })) {
        // An outdated copy of the executable still works, and `doctor` reports it.
        let _ = hosts::refresh_executable(&context.options);
    }
    match command {
        Some(command) => commands::dispatch_command(context, command),
        None if context.console.is_interactive && console::supports_ansi() => picker::run_picker(context),
        None => commands::dispatch_command(context, Command::List(ListArguments::default())),
    }
}
