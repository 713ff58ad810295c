//! `rewind gc`.

use serde_json::json;

use crate::api::GcReport;
use crate::base::error::Result;
use crate::cli::args::DryRunOption;
use crate::cli::console::with_applied_field;
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::cli::progress::run_with_progress;
use crate::maintenance::estimate::GcMode;
use crate::project::Project;
use crate::render;

pub fn run_gc(
    context: &CommandContext,
    all_projects: bool,
    DryRunOption { dry_run }: DryRunOption,
) -> Result<ExitCode> {
    let console = &context.console;
    let format_report =
        |report: &GcReport| render::format_gc_result(report, dry_run, &console.render_options);
    let collect_garbage = |mode: GcMode| {
        run_with_progress(|operation| match all_projects {
            true => Project::collect_all_garbage(&context.options, mode, operation),
            false => Ok(vec![context.open_project()?.collect_garbage(mode, operation)?]),
        })
    };
    let mut reports = collect_garbage(if dry_run { GcMode::DryRun } else { GcMode::Unconfirmed })?;
    console.print_text(&match reports.is_empty() {
        true => "No project has a history yet.\n".into(),
        false => reports.iter().map(format_report).collect::<String>(),
    });
    let unconfirmed_reports: Vec<_> =
        reports.iter().filter(|report| !report.unconfirmed.is_empty()).collect();
    if !unconfirmed_reports.is_empty() {
        match console.is_json {
            true => console.print_stderr(|_| render::format_pending_removals(&unconfirmed_reports)),
            false => console.print_text(&render::format_pending_removals(&unconfirmed_reports)),
        }
        if !dry_run
            && (context.skip_confirmation || console.is_interactive && console.ask_confirmation("Remove?"))
        {
            let stores: Vec<_> = unconfirmed_reports.iter().map(|report| report.store.clone()).collect();
            for confirmed_report in collect_garbage(GcMode::Confirmed(&stores))? {
                console.print_text(&format_report(&confirmed_report));
                if let Some(report) = reports.iter_mut().find(|report| report.store == confirmed_report.store)
                {
                    *report = merge_reports(report, confirmed_report);
                }
            }
        } else if !dry_run && !console.is_interactive {
            console.print_text(
                "These removals were skipped: there is no terminal to ask on. Add -y to confirm.\n",
            );
        }
    }
    let json = if all_projects { json!({ "projects": reports }) } else { json!(reports[0]) };
    console.print_json(&with_applied_field(json, !dry_run));
    let is_complete = reports.iter().all(|report| report.unconfirmed.is_empty());
    Ok(if is_complete || dry_run { ExitCode::Success } else { ExitCode::Usage })
}

/// The combined result of two consecutive collections of one store.
fn merge_reports(first: &GcReport, second: GcReport) -> GcReport {
    GcReport {
        removed_turns: first.removed_turns + second.removed_turns,
        removed_steps: first.removed_steps + second.removed_steps,
        removed_versions: first.removed_versions + second.removed_versions,
        bytes_before: first.bytes_before,
        ..second
    }
}
