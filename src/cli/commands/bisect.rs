//! `rewind bisect`.

use std::ffi::OsString;
use std::process::Stdio;

use serde_json::json;

use super::child_process::{build_command, create_spawn_error, format_command_line};
use crate::api::Checkpoint;
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::cli::args::DryRunOption;
use crate::cli::console::with_applied_field;
use crate::cli::context::{CommandContext, ConfirmationPrompt};
use crate::cli::exit_code::ExitCode;
use crate::cli::progress::run_with_progress_bar;
use crate::platform::wait_for_child;
use crate::project::{BisectOptions, TestResult};
use crate::render::{self, TextStyle};

const MAX_HEADLINE_COLUMNS: usize = 50;
/// As in `git bisect run`.
const EXIT_SKIP: i32 = 125;

pub fn run_bisect(
    context: &CommandContext,
    args: &[OsString],
    options: &BisectOptions,
    option: DryRunOption,
) -> Result<ExitCode> {
    let (console, project, command_line) =
        (&context.console, context.open_project()?, format_command_line(args));
    let prompt = ConfirmationPrompt {
        description: &render::format_bisect_plan(project.get_root(), &command_line),
        json: json!({ "root": project.get_root().to_string_lossy(), "command": command_line }),
        question: "Bisect?",
    };
    if let Some(exit_code) = context.confirm_or_exit(prompt, option) {
        return Ok(exit_code);
    }
    let result = run_with_progress_bar(|operation, bar| {
        project.bisect_turns(options, operation, &mut |turn| {
            bar.suspend_while(|| run_bisect_test(context, args, turn, operation))
        })
    })?;
    console.print_result(&with_applied_field(&result, true), |options| {
        format!("\n{}", render::format_bisect_result(&result, options))
    });
    Ok(ExitCode::Success)
}

/// Runs the command on the files as they were after `turn`.
fn run_bisect_test(
    context: &CommandContext,
    args: &[OsString],
    turn: Option<&Checkpoint>,
    operation: &OperationContext,
) -> Result<TestResult> {
    let description = turn.map_or("before the oldest turn".into(), |turn| {
        format!(
            "after turn {}: {}",
            render::format_selector(turn),
            render::truncate_to_width(&render::format_headline(turn), MAX_HEADLINE_COLUMNS)
        )
    });
    context.console.print_stderr(|options| {
        options.apply_style(TextStyle::Bold, format!("Trying the files {description}")) + "\n"
    });
    let child = build_command(context, args).stdin(Stdio::null()).spawn();
    let status = child.and_then(wait_for_child).map_err(|error| create_spawn_error(args, &error))?;
    // The exit status of a command that Ctrl-C terminated is no test result.
    operation.check_cancelled()?;
    let (result, text_style, label) = match status.code() {
        Some(0) => (TestResult::Pass, TextStyle::Added, "passes"),
        Some(EXIT_SKIP) => (TestResult::Skip, TextStyle::Dim, "skipped"),
        _ => (TestResult::Fail, TextStyle::Removed, "fails"),
    };
    context.console.print_stderr(|options| format!("  {}\n", options.apply_style(text_style, label)));
    Ok(result)
}
