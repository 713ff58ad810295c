//! `rewind undo`.

use super::restore::execute_request;
use crate::agent::arguments::AuthorFilter;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::cli::args::DryRunOption;
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::plan::Request;

/// With no restore to undo, a terminal is offered the plan for the last turn that changed files. `-y` never
/// applies that plan, because it isn't what was requested.
pub fn run_undo(context: &CommandContext, option: DryRunOption) -> Result<ExitCode> {
    let (console, project) = (&context.console, context.open_project()?);
    match execute_request(context, &project, Request::Undo, option) {
        Err(Error {
            code: ErrorCode::NothingToUndo,
            hint: Hint::RestoreLastTurn { number },
            message,
            ..
        }) if console.is_interactive && !context.skip_confirmation => {
            console
                .print_text(&format!("{message} This plan rolls back the last turn that changed files.\n\n"));
            let request = AuthorFilter::default().build_restore_request(number.to_string(), Vec::new());
            execute_request(context, &project, request, option)
        }
        result => result,
    }
}
