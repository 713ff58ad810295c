//! `rewind restore`, `revert`, `undo`, `redo` and `yes`: print the plan, confirm, apply and report.

use crate::agent::confirmation::{ApplyResult, PlanPreview, apply_confirmed_plan, apply_or_replan};
use crate::api::{Action, Outcome, PlanReport, PlanTitle, UnrestoredPath, UnrestoredReason};
use crate::base::error::Result;
use crate::base::hint::Hint;
use crate::base::warning::PlanWarning;
use crate::cli::args::DryRunOption;
use crate::cli::console::{Console, with_applied_field};
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::cli::pending_plan::ShellPlan;
use crate::cli::progress::run_with_progress;
use crate::plan::{Plan, Request};
use crate::project::Project;
use crate::render::{self, RenderOptions};

/// The limit of a plan's diff when there is no pager.
const MAX_UNPAGED_DIFF_LINES: usize = 300;

pub fn execute_request(
    context: &CommandContext,
    project: &Project,
    request: Request,
    DryRunOption { dry_run }: DryRunOption,
) -> Result<ExitCode> {
    let console = &context.console;
    // A new request supersedes the stored plan, even if it fails.
    ShellPlan::new(project).discard_plan();
    if context.skip_confirmation && !dry_run {
        return apply_without_confirmation(console, project, &request);
    }
    let preview = run_with_progress(|operation| PlanPreview::from_project(project, request, operation))?;
    if !dry_run {
        return confirm_and_apply(console, project, &preview);
    }
    print_plan(console, &preview.plan)?;
    console.print_json(&with_applied_field(&preview.plan.report, false));
    Ok(ExitCode::Success)
}

pub fn run_yes(context: &CommandContext) -> Result<ExitCode> {
    Ok(print_outcome(&context.console, apply_pending_plan(&context.open_project()?)?, None))
}

pub fn apply_pending_plan(project: &Project) -> Result<Outcome> {
    let confirmation = ShellPlan::new(project).take_confirmation()?;
    run_with_progress(|operation| {
        apply_confirmed_plan(project, &confirmation, Hint::RepeatPlanRequest, operation)
    })
}

/// Applies a confirmed `preview`. If it would now change other paths, asks for a new confirmation.
pub fn apply_preview(console: &Console, project: &Project, preview: &PlanPreview) -> Result<ExitCode> {
    let git_preview = offer_git_restore(console, project, preview);
    let preview = git_preview.as_ref().unwrap_or(preview);
    let external_preview = offer_external_restore(console, project, preview);
    let preview = external_preview.as_ref().unwrap_or(preview);
    let confirmation = preview.plan.create_confirmation();
    match run_with_progress(|operation| apply_or_replan(project, &confirmation, &preview.request, operation))?
    {
        ApplyResult::Applied(outcome) => Ok(print_outcome(console, outcome, Some(&preview.plan.report))),
        ApplyResult::Replanned(new_preview) => {
            console
                .print_stderr(|options| render::format_warnings(&[PlanWarning::Replanned], options) + "\n");
            confirm_and_apply(console, project, &new_preview)
        }
    }
}

/// If `preview` reports lost Git state, asks on a terminal whether to add `--git`. Returns that plan if so.
fn offer_git_restore(console: &Console, project: &Project, preview: &PlanPreview) -> Option<PlanPreview> {
    let is_git_loss = |entry: &UnrestoredPath| entry.reason == UnrestoredReason::GitLoss && entry.incomplete;
    if !console.is_interactive
        || !matches!(preview.request, Request::Restore { include_git: false, .. })
        || !preview.plan.report.unrestored.iter().any(is_git_loss)
    {
        return None;
    }
    let git_preview = preview_extension(
        console,
        project,
        preview,
        preview.request.clone().with_git(true),
        |report, options| render::format_git_changes(&report.git_changes, options),
    )?;
    console.ask_question("Also restore this Git state?").then_some(git_preview)
}

/// If `preview` reports losses outside the project, asks on a terminal whether to add `--external`. Returns that plan if so.
fn offer_external_restore(
    console: &Console,
    project: &Project,
    preview: &PlanPreview,
) -> Option<PlanPreview> {
    let is_loss = |entry: &UnrestoredPath| entry.reason == UnrestoredReason::ExternalLoss && entry.incomplete;
    if !console.is_interactive || !preview.plan.report.unrestored.iter().any(is_loss) {
        return None;
    }
    let external_preview = preview_extension(
        console,
        project,
        preview,
        preview.request.clone().with_external(true),
        |report, options| render::format_external_changes(&report.external_changes, options),
    )?;
    console.ask_question("Also restore these paths outside the project?").then_some(external_preview)
}

/// Plans `request`, which extends that of `preview`, and prints what it adds.
fn preview_extension(
    console: &Console,
    project: &Project,
    preview: &PlanPreview,
    request: Request,
    format_additions: fn(&PlanReport, &RenderOptions) -> String,
) -> Option<PlanPreview> {
    let extended = run_with_progress(|operation| PlanPreview::from_project(project, request, operation))
        .inspect_err(|error| console.print_stderr(|options| render::format_error(error, options)))
        .ok()?;
    let (report, options) = (&extended.plan.report, &console.render_options);
    let previewed_paths = preview.plan.report.changes.iter().map(|change| &change.path);
    console.print_text(&match report.changes.iter().map(|change| &change.path).eq(previewed_paths) {
        true => format!("\n{}", format_additions(report, options)),
        false => render::format_plan(&extended.plan, &limit_diff_lines(options)).ok()?,
    });
    Some(extended)
}

fn confirm_and_apply(console: &Console, project: &Project, preview: &PlanPreview) -> Result<ExitCode> {
    print_plan(console, &preview.plan)?;
    let question = match preview.plan.report.action {
        Action::Capsule if matches!(preview.plan.report.title, PlanTitle::ApplyCapsule { .. }) => "Apply?",
        Action::Revert | Action::Capsule => "Revert?",
        Action::Undo => "Undo?",
        Action::Redo => "Redo?",
        Action::Restore | Action::Bisect => "Restore?",
    };
    if !preview.requires_confirmation() || console.ask_confirmation(question) {
        return apply_preview(console, project, preview);
    }
    console.print_json(&with_applied_field(&preview.plan.report, false));
    // With a read-only home, as in an agent's sandbox, only `-y` is offered.
    if !console.is_interactive && !console.is_json && ShellPlan::new(project).store_plan(preview).is_ok() {
        console.print_stderr(|options| options.format_tip("Or run `rewind yes` to apply this plan."));
    }
    Ok(ExitCode::Usage)
}

/// The plan is rendered afterwards, so that its diff never delays the restore.
fn apply_without_confirmation(console: &Console, project: &Project, request: &Request) -> Result<ExitCode> {
    let mut applied_plan = None;
    let outcome = run_with_progress(|operation| {
        project.plan_and_apply(request, operation, &mut |plan| {
            applied_plan = (!console.is_json).then(|| plan.clone());
            Ok(())
        })
    })?;
    if let Some(plan) = &applied_plan {
        // The files have changed, so a diff that fails mustn't fail the command.
        let text = render::format_plan(plan, &limit_diff_lines(&console.render_options));
        console.print_text(&text.unwrap_or_else(|_| {
            render::format_plan_header(&plan.report, &console.render_options)
                + &render::format_plan_footer(&plan.report, &console.render_options)
        }));
    }
    Ok(print_outcome(console, outcome, applied_plan.as_ref().map(|plan| &plan.report)))
}

fn limit_diff_lines(options: &RenderOptions) -> RenderOptions {
    RenderOptions { max_diff_lines: Some(MAX_UNPAGED_DIFF_LINES), ..options.clone() }
}

fn print_plan(console: &Console, plan: &Plan) -> Result<()> {
    if console.is_json {
        return Ok(());
    }
    let options = if console.can_page() {
        console.render_options.clone()
    } else {
        limit_diff_lines(&console.render_options)
    };
    console.print_paged(render::iter_plan_chunks(plan, &options))?;
    console.print_text(&render::format_plan_footer(&plan.report, &options));
    Ok(())
}

/// Omits the unrestored paths and warnings that `printed_plan` has already listed.
fn print_outcome(console: &Console, mut outcome: Outcome, printed_plan: Option<&PlanReport>) -> ExitCode {
    let summary = render::format_outcome_summary(&outcome, &console.render_options);
    if let Some(plan) = printed_plan.filter(|_| !console.is_json) {
        let printed_paths: foldhash::HashSet<_> =
            plan.unrestored.iter().map(|unrestored| (&unrestored.path, unrestored.reason)).collect();
        outcome
            .unrestored
            .retain(|unrestored| !printed_paths.contains(&(&unrestored.path, unrestored.reason)));
        outcome.warnings.retain(|warning| !plan.warnings.contains(warning));
    }
    let is_empty = outcome.changes.is_empty()
        && outcome.git_changes.is_empty()
        && outcome.external_changes.is_empty()
        && outcome.unrestored.is_empty()
        && outcome.warnings.is_empty();
    console.print_result(&with_applied_field(&outcome, true), |options| match printed_plan {
        Some(_) if is_empty => String::new(),
        _ => render::format_unrestored_paths(&outcome.unrestored, &outcome.warnings, options) + &summary,
    });
    if !console.is_json && !outcome.changes.is_empty() && std::env::current_dir().is_err() {
        console.print_stderr(|options| {
            options.format_tip(
                "This shell is in a directory that was deleted or replaced. Use `cd` to enter one that exists.",
            )
        });
    }
    if outcome.complete { ExitCode::Success } else { ExitCode::Incomplete }
}
