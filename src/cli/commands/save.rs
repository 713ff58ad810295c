//! `rewind save`.

use crate::base::error::Result;
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::cli::progress::run_with_progress;
use crate::render;

pub fn run_save(context: &CommandContext, label: Option<&str>) -> Result<ExitCode> {
    let result = run_with_progress(|operation| context.open_project()?.save_checkpoint(label, operation))?;
    context.console.print_result(&result, |options| render::format_save_result(&result, options));
    Ok(ExitCode::Success)
}
