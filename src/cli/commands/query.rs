//! `rewind list`, `sessions`, `projects`, `blame`, `export` and `status`.

use std::path::Path;

use serde_json::json;

use crate::base::error::Result;
use crate::cli::args::ListArguments;
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::cli::progress::run_with_progress;
use crate::project::{ListQuery, Project};
use crate::{hosts, render};

const DEFAULT_ROW_COUNT: usize = 50;

pub fn run_list(context: &CommandContext, arguments: ListArguments) -> Result<ExitCode> {
    let (console, ListArguments { limit, all, session, search, paths }) = (&context.console, arguments);
    let query = search.build_query(ListQuery {
        limit: limit.or((!search.deleted).then_some(DEFAULT_ROW_COUNT)),
        include_all: all,
        session,
        paths: paths.into_paths(),
        searches_sensitive_files: console.render_options.show_ignored,
        ..ListQuery::default()
    });
    if search.deleted {
        let listing = context.run_query(|reader| reader.list_deleted_paths(&query))?;
        return console.print_report(&listing, |options| render::format_deleted_paths(&listing, options));
    }
    let listing = context.run_query(|reader| match console.is_json {
        true => reader.list_with_counts(&query),
        false => reader.list_for_display(&query),
    })?;
    console.print_report(&listing, |options| render::format_query_result(&listing, &query, options))
}

pub fn run_sessions(context: &CommandContext) -> Result<ExitCode> {
    let sessions = context.run_query(|reader| Ok(reader.list_sessions()))?;
    context
        .console
        .print_report(&json!({ "sessions": sessions }), |options| render::format_sessions(&sessions, options))
}

pub fn run_projects(context: &CommandContext) -> Result<ExitCode> {
    let projects = run_with_progress(|operation| Project::list_projects(&context.options, operation))?;
    context
        .console
        .print_report(&json!({ "projects": projects }), |options| render::format_projects(&projects, options))
}

pub fn run_blame(context: &CommandContext, path: &Path) -> Result<ExitCode> {
    let mut blame = context.run_query(|reader| reader.blame_file(path))?;
    if blame.sensitive && !context.console.render_options.show_ignored {
        blame.lines.iter_mut().for_each(|line| line.text.clear());
    }
    context.console.print_report(&blame, |options| render::format_blame(&blame, options))
}

pub fn run_export(context: &CommandContext, selector: &str, output_directory: &Path) -> Result<ExitCode> {
    let result = context.run_query(|reader| reader.export_checkpoint(selector, output_directory))?;
    context.console.print_result(&result, |options| render::format_export_result(&result, options));
    Ok(ExitCode::Success)
}

pub fn run_status(context: &CommandContext) -> Result<ExitCode> {
    let status = context.run_query(|reader| hosts::get_status(reader, &context.options))?;
    context.console.print_report(&status, |options| render::format_status(&status, options))
}
