//! `rewind restore --conversation`: restores the files, then forks the host's conversation.

use serde_json::json;

use super::restore;
use crate::agent::confirmation::PlanPreview;
use crate::agent::json::build_error_json;
use crate::api::Outcome;
use crate::base::error::Result;
use crate::cli::args::DryRunOption;
use crate::cli::console::{Console, merge_json_fields, with_applied_field};
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::cli::pending_plan::ShellPlan;
use crate::cli::progress::run_with_progress;
use crate::hosts;
use crate::plan::Request;
use crate::project::{Project, SelectedPrompt};
use crate::render;

/// `build_request` receives the prompt's id in place of `selector`.
pub fn run_restore(
    context: &CommandContext,
    selector: &str,
    build_request: impl FnOnce(String) -> Result<Request>,
    option: DryRunOption,
) -> Result<ExitCode> {
    let (console, project) = (&context.console, &context.open_project()?);
    ShellPlan::new(project).discard_plan();
    let prompt = context.run_query(|reader| reader.select_prompt(selector))?;
    hosts::check_fork_support(&prompt)?;
    let request = build_request(prompt.checkpoint_id.clone())?;
    if console.is_json && !option.dry_run {
        let outcome = if context.skip_confirmation {
            run_with_progress(|operation| project.plan_and_apply(&request, operation, &mut |_| Ok(())))?
        } else {
            let PlanPreview { plan, .. } =
                run_with_progress(|operation| PlanPreview::from_project(project, request, operation))?;
            if plan.requires_confirmation() {
                console.print_json(&with_applied_field(&plan.report, false));
                return Ok(ExitCode::Usage);
            }
            run_with_progress(|operation| project.apply_confirmed(&plan.create_confirmation(), operation))?
        };
        return Ok(fork_and_print_json(console, project, &prompt, &outcome));
    }
    let exit_code = restore::execute_request(context, project, request, option)?;
    if option.dry_run {
        return Ok(exit_code);
    }
    if matches!(exit_code, ExitCode::Usage) && !console.is_interactive {
        // If this fails, the plan wasn't stored either.
        let _ = ShellPlan::new(project).forks.store_prompt(&prompt);
    }
    Ok(fork_if_applied(console, project, &prompt, exit_code))
}

/// `rewind yes`, and the fork that its plan requested.
pub fn run_yes(context: &CommandContext) -> Result<ExitCode> {
    let (console, project) = (&context.console, &context.open_project()?);
    match ShellPlan::new(project).forks.take_prompt() {
        None => restore::run_yes(context),
        Some(prompt) if console.is_json => {
            Ok(fork_and_print_json(console, project, &prompt, &restore::apply_pending_plan(project)?))
        }
        Some(prompt) => Ok(fork_if_applied(console, project, &prompt, restore::run_yes(context)?)),
    }
}

/// Prints one object: `outcome`, and the fork or its error.
fn fork_and_print_json(
    console: &Console,
    project: &Project,
    prompt: &SelectedPrompt,
    outcome: &Outcome,
) -> ExitCode {
    let fork = hosts::fork_conversation(project, prompt);
    let fields = fork.as_ref().map_or_else(build_error_json, |fork| json!({ "conversation": fork }));
    console.print_json(&merge_json_fields(with_applied_field(outcome, true), fields));
    if outcome.complete && fork.is_ok() { ExitCode::Success } else { ExitCode::Incomplete }
}

fn fork_if_applied(
    console: &Console,
    project: &Project,
    prompt: &SelectedPrompt,
    exit_code: ExitCode,
) -> ExitCode {
    if !matches!(exit_code, ExitCode::Success | ExitCode::Incomplete) {
        return exit_code;
    }
    match hosts::fork_conversation(project, prompt) {
        Ok(fork) => console.print_text(&fork.format_text()),
        Err(error) => {
            console.print_stderr(|options| render::format_error(&error, options));
            return ExitCode::Incomplete;
        }
    }
    exit_code
}
