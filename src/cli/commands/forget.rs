//! `rewind forget`.

use std::path::PathBuf;

use serde_json::json;

use crate::base::error::Result;
use crate::cli::args::DryRunOption;
use crate::cli::console::with_applied_field;
use crate::cli::context::{CommandContext, ConfirmationPrompt};
use crate::cli::exit_code::ExitCode;
use crate::cli::progress::run_with_progress;
use crate::render;

pub fn run_forget(context: &CommandContext, paths: &[PathBuf], option: DryRunOption) -> Result<ExitCode> {
    let (console, project) = (&context.console, context.open_project()?);
    let path_names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    let warnings = project.list_forget_warnings(paths)?;
    let description = render::format_forget_plan(project.get_root(), paths)
        + &render::format_warnings(&warnings, &console.render_options);
    let json =
        json!({ "root": project.get_root().to_string_lossy(), "paths": path_names, "warnings": warnings });
    let prompt = ConfirmationPrompt { description: &description, json, question: "Erase?" };
    if let Some(exit_code) = context.confirm_or_exit(prompt, option) {
        return Ok(exit_code);
    }
    let mut report = run_with_progress(|operation| project.forget_paths(paths, operation))?;
    // In text output, the description has already listed `warnings`.
    report.warnings.retain(|warning| console.is_json || !warnings.contains(warning));
    console.print_result(&with_applied_field(&report, true), |options| {
        render::format_gc_report(&report, options)
    });
    Ok(ExitCode::Success)
}

/// `rewind forget --resume`.
pub fn run_resume(
    context: &CommandContext,
    paths: &[PathBuf],
    DryRunOption { dry_run }: DryRunOption,
) -> Result<ExitCode> {
    let project = context.open_project()?;
    let result = run_with_progress(|operation| project.resume_paths(paths, dry_run, operation))?;
    context.console.print_result(&with_applied_field(&result, !dry_run), |_| {
        render::format_resume_result(&result, dry_run)
    });
    Ok(ExitCode::Success)
}
