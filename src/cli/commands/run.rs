//! `rewind run`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process;

use serde_json::json;

use super::child_process::{build_command, create_spawn_error, format_command_line};
use crate::base::error::{Error, Result};
use crate::base::operation::OperationContext;
use crate::base::warning::ProjectWarning;
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::cli::progress::run_with_progress;
use crate::model::event::{Event, EventKind, RUN_HOST};
use crate::model::shell_command::{Dialect, ShellCommand};
use crate::platform::{Signal, SignalGuard, TERMINATION_SIGNALS, get_shell_exit_code, wait_for_child};
use crate::render;

/// The shell's exit codes for a program that can't be started or is missing.
const EXIT_NOT_EXECUTABLE: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;

pub fn run_program(context: &CommandContext, args: &[OsString]) -> Result<ExitCode> {
    let (console, project) = (&context.console, context.open_project()?);
    let session = format!("run-{}-{}", console.render_options.now_ms, process::id());
    let create_event =
        |kind| Event { text: Some(format_command_line(args)), ..Event::new(kind, RUN_HOST, &session) };
    let add_not_run_warning = |error: Error| error.with_warnings([ProjectWarning::CommandNotRun.into()]);
    // A signal that terminates the child must not cancel the checkpoint of its changes.
    let end_turn = |operation: &OperationContext| {
        project.record_event(
            &create_event(EventKind::TurnEnd),
            &OperationContext { cancelled: Default::default(), ..operation.clone() },
        )
    };
    let start_result = run_with_progress(|operation| {
        let directory = std::path::absolute(&context.directory).unwrap_or_default();
        let command = ShellCommand::new(Some(&format_command_line(args)), Dialect::NATIVE, directory);
        let start_result =
            project.record_event(&Event { command, ..create_event(EventKind::Run) }, operation)?;
        operation.check_cancelled().inspect_err(|_| drop(end_turn(operation))).map(|()| start_result)
    })
    .map_err(add_not_run_warning)?;
    console.print_stderr(|options| render::format_notices(&start_result.notices, options));

    let _guard = SignalGuard::new(&[&TERMINATION_SIGNALS[..], &[Signal::User1, Signal::User2]].concat());
    let status = build_command(context, args).spawn().and_then(wait_for_child);
    let end_result = run_with_progress(end_turn);
    console.print_stderr(|options| match end_result {
        Ok(end_result) => render::format_notices(&end_result.notices, options),
        Err(error) => render::format_warnings(&[error], options),
    });

    match status {
        Ok(status) => {
            let exit_code = get_shell_exit_code(status);
            console.print_json(&json!({ "id": start_result.id, "exitCode": exit_code }));
            if let Some(id) = start_result.id.as_deref().filter(|_| console.is_interactive) {
                console.print_stderr(|options| {
                    options.format_tip(&format!(
                        "`rewind revert {}` reverts this run.",
                        render::abbreviate_id(id)
                    ))
                });
            }
            Ok(ExitCode::Child(exit_code))
        }
        Err(error) => {
            console.report_error(&create_spawn_error(args, &error));
            let is_missing = error.kind() == ErrorKind::NotFound;
            Ok(ExitCode::Child(if is_missing { EXIT_NOT_FOUND } else { EXIT_NOT_EXECUTABLE }))
        }
    }
}
