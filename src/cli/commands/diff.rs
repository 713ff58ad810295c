//! `rewind diff`.

use std::iter::once;

use bstr::ByteSlice;
use serde_json::{Value, json};

use crate::agent::queries::{compare_range, suggest_range};
use crate::api::Change;
use crate::base::error::Result;
use crate::cli::args::DiffArguments;
use crate::cli::console::{Console, merge_json_fields};
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::plan::{ContentReader, Plan};
use crate::project::Comparison;
use crate::render::{self, Charset, RenderOptions};

enum DiffResult {
    Plan(Box<Plan>),
    Comparison(Comparison),
}

pub fn run_diff(context: &CommandContext, arguments: DiffArguments) -> Result<ExitCode> {
    let DiffArguments { selector, session, stat, author_filter, paths } = arguments;
    let paths = paths.into_paths();
    let result = context.run_query(|reader| {
        let comparison = match &session {
            Some(session) => Some(reader.compare_session(session, &paths)?),
            None => compare_range(reader, &selector, &paths, author_filter.keep_mine, |end| Ok(end.into()))?,
        };
        if let Some(comparison) = comparison {
            return Ok(DiffResult::Comparison(comparison));
        }
        let plan = reader.create_plan(&author_filter.build_restore_request(selector.clone(), paths.clone()));
        Ok(DiffResult::Plan(plan.map_err(|error| suggest_range(error, reader, &selector, &paths))?.into()))
    })?;
    match result {
        DiffResult::Plan(plan) => print_plan(&context.console, &plan, stat),
        DiffResult::Comparison(comparison) => print_comparison(&context.console, &comparison, stat),
    }
}

/// An object with the field `stat` or `patch`.
pub fn build_diff_json(
    changes: &[Change],
    contents: &ContentReader,
    stat: bool,
    options: &RenderOptions,
) -> Result<Value> {
    if stat {
        let files = render::group_file_changes(changes, Some(contents));
        return Ok(json!({ "stat": render::count_changed_lines(&files, contents, options)? }));
    }
    let chunks = render::iter_patch_chunks(changes, contents, options.show_ignored, Charset::Utf8);
    Ok(json!({ "patch": chunks.collect::<Result<Vec<_>>>()?.concat().to_str_lossy() }))
}

fn print_comparison(console: &Console, comparison: &Comparison, stat: bool) -> Result<ExitCode> {
    let (Comparison { report, contents }, options) = (comparison, &console.render_options);
    if console.is_json {
        console.print_json_report(&merge_json_fields(
            report,
            build_diff_json(&report.changes, contents, stat, options)?,
        ))
    } else if stat || console.is_terminal || options.color {
        console.print_paged(render::iter_comparison_chunks(comparison, &[], stat, options))
    } else {
        console.print_stderr(|options| render::format_comparison_notes(report, options));
        console.print_bytes(render::iter_patch_chunks(
            &report.changes,
            contents,
            options.show_ignored,
            Charset::Any,
        ))
    }
}

fn print_plan(console: &Console, plan: &Plan, stat: bool) -> Result<ExitCode> {
    let options = &console.render_options;
    let (report, changes, contents) = (&plan.report, &plan.report.changes, &plan.contents);
    let iter_footer = || once(Ok(render::format_plan_footer(report, options)));
    if console.is_json {
        console
            .print_json_report(&merge_json_fields(report, build_diff_json(changes, contents, stat, options)?))
    } else if stat {
        let diffstat = render::format_plan_header(report, options)
            + "\n"
            + &render::format_diffstat(changes, contents, options)?;
        console.print_paged(once(Ok(diffstat)).chain(iter_footer()))
    } else if console.is_terminal || options.color {
        console.print_paged(render::iter_plan_chunks(plan, options).chain(iter_footer()))
    } else {
        console.print_stderr(|options| {
            render::format_unrestored_paths(&report.unrestored, &report.warnings, options)
        });
        console.print_bytes(render::iter_patch_chunks(changes, contents, options.show_ignored, Charset::Any))
    }
}
