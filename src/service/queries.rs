//! Handlers that search the history, and compare checkpoints and sessions.

use std::path::PathBuf;

use super::arguments::{HostPath, NoArguments, declare_arguments};
use super::context::{Context, Reply};
use super::plans::{CHANGE_BYTES, DiffArguments, PLAN_BYTES, PatchArguments};
use super::projects::{build_options, open_reader};
use crate::agent::arguments::deserialize_nonempty_paths;
use crate::base::error::Result;
use crate::project::{Comparison, ListQuery, Project};
use crate::render;

declare_arguments! {
    pub struct ListArguments {
        limit: Option<usize>,
        #[serde(default)]
        all: bool,
        session: Option<String>,
        #[serde(default)]
        paths: Vec<PathBuf>,
        grep: Option<String>,
        content: Option<String>,
        #[serde(default)]
        show_ignored: bool,
        since: Option<String>,
    }

    pub struct ProjectListArguments {
        home: Option<HostPath>,
    }

    pub struct CompareArguments {
        from: String,
        to: Option<String>,
        #[serde(default, deserialize_with = "deserialize_nonempty_paths")]
        paths: Vec<PathBuf>,
    }

    pub struct SessionArguments {
        session: String,
        #[serde(default, deserialize_with = "deserialize_nonempty_paths")]
        paths: Vec<PathBuf>,
    }
}

impl From<ListArguments> for ListQuery {
    fn from(arguments: ListArguments) -> ListQuery {
        let ListArguments { limit, all, session, paths, grep, content, show_ignored, since } = arguments;
        ListQuery {
            limit,
            include_all: all,
            session,
            paths,
            grep,
            content,
            searches_sensitive_files: show_ignored,
            since,
        }
    }
}

pub fn list_checkpoints(context: &Context, arguments: ListArguments) -> Result<Reply> {
    Reply::from_value(open_reader(context)?.list_with_counts(&arguments.into())?.checkpoints)
}

pub fn list_history(context: &Context, arguments: ListArguments) -> Result<Reply> {
    Reply::from_value(open_reader(context)?.list_with_counts(&arguments.into())?)
}

pub fn list_deleted_paths(context: &Context, arguments: ListArguments) -> Result<Reply> {
    Reply::from_value(open_reader(context)?.list_deleted_paths(&arguments.into())?)
}

pub fn list_sessions(context: &Context, _: NoArguments) -> Result<Reply> {
    Reply::from_value(open_reader(context)?.list_sessions())
}

pub fn list_projects(
    context: &Context,
    ProjectListArguments { home }: ProjectListArguments,
) -> Result<Reply> {
    Reply::from_value(Project::list_projects(&build_options(context, home, None)?, &context.operation)?)
}

fn create_comparison_reply(comparison: Comparison) -> Result<Reply> {
    let resource_bytes = PLAN_BYTES + comparison.report.changes.len() * CHANGE_BYTES;
    Reply::from_value(&comparison.report)?.with_resource(&(), comparison, resource_bytes)
}

pub fn compare_checkpoints(
    context: &Context,
    CompareArguments { from, to, paths }: CompareArguments,
) -> Result<Reply> {
    create_comparison_reply(open_reader(context)?.compare_checkpoints(&from, to.as_deref(), &paths)?)
}

pub fn compare_session(
    context: &Context,
    SessionArguments { session, paths }: SessionArguments,
) -> Result<Reply> {
    create_comparison_reply(open_reader(context)?.compare_session(&session, &paths)?)
}

pub fn format_comparison_diff(context: &Context, arguments: DiffArguments) -> Result<Reply> {
    let Comparison { report, contents } = context.get_resource()?;
    let contents = contents.with_operation(&context.operation);
    Reply::from_value(render::format_diff(&report.changes, &contents, &arguments.into())?)
}

pub fn format_comparison_patch(context: &Context, arguments: PatchArguments) -> Result<Reply> {
    let Comparison { report, contents } = context.get_resource()?;
    let contents = contents.with_operation(&context.operation);
    render::format_patch(&report.changes, &contents, arguments.show_ignored).map(Reply::from_bytes)
}
