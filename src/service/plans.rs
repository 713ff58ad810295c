//! Handlers that create plans, format their diffs and apply them.

use std::path::PathBuf;

use super::arguments::{NoArguments, create_usage_error, declare_arguments};
use super::capsules::open_capsule_store;
use super::context::{Context, Reply};
use super::handles::{PlanHandle, ProjectHandle};
use super::projects::open_reader;
use super::protocol::Answer;
use crate::agent::arguments::{
    AuthorFilter, ConflictOptions, RestoreOptions, RevertOptions, deserialize_nonempty_paths,
};
use crate::agent::json::build_turn_json;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::plan::{Plan, Request};
use crate::project::{BisectOptions, Project, StepDetails, TestResult, TurnDetails};
use crate::render::{self, RenderOptions};

/// Estimated memory use, for the host's garbage collector.
pub const PLAN_BYTES: usize = 256 << 10;
pub const CHANGE_BYTES: usize = 512;

declare_arguments! {
    pub struct RestoreArguments {
        #[serde(default, deserialize_with = "deserialize_present")]
        selector: Option<String>,
        #[serde(default, deserialize_with = "deserialize_nonempty_paths")]
        paths: Vec<PathBuf>,
        #[serde(default)]
        keep_mine: bool,
        #[serde(default)]
        include_unsure: bool,
        #[serde(default)]
        git: bool,
        #[serde(default)]
        external: bool,
        #[serde(default)]
        deleted: bool,
        #[serde(default)]
        merge: bool,
        #[serde(default)]
        skip_conflicts: bool,
    }

    /// Has either `selectors` or `session`.
    pub struct RevertArguments {
        #[serde(default)]
        selectors: Vec<String>,
        session: Option<String>,
        #[serde(default, deserialize_with = "deserialize_nonempty_paths")]
        paths: Vec<PathBuf>,
        #[serde(default)]
        include_unsure: bool,
        #[serde(default)]
        external: bool,
        #[serde(default)]
        merge: bool,
        #[serde(default)]
        skip_conflicts: bool,
    }

    pub struct CapsulePlanArguments {
        name: String,
        #[serde(default)]
        forward: bool,
    }

    pub struct BisectArguments {
        good: Option<String>,
        #[serde(default)]
        keep: Vec<PathBuf>,
    }

    pub struct ShowArguments {
        selector: String,
        #[serde(default, deserialize_with = "deserialize_nonempty_paths")]
        paths: Vec<PathBuf>,
    }

    pub struct DiffArguments {
        #[serde(default)]
        show_ignored: bool,
        #[serde(default)]
        color: bool,
        max_lines: Option<usize>,
    }

    pub struct PatchArguments {
        #[serde(default)]
        pub show_ignored: bool,
    }
}

/// Rejects `null`, which would otherwise count as absent.
fn deserialize_present<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<String>, D::Error> {
    serde::Deserialize::deserialize(deserializer).map(Some)
}

impl From<DiffArguments> for RenderOptions {
    fn from(DiffArguments { show_ignored, color, max_lines }: DiffArguments) -> RenderOptions {
        RenderOptions { show_ignored, color, max_diff_lines: max_lines, ..RenderOptions::default() }
    }
}

fn create_plan(context: &Context, project: ProjectHandle, request: &Request) -> Result<Reply> {
    let plan = project.get_project(context).open_reader(&context.operation)?.create_plan(request)?;
    let plan_bytes = PLAN_BYTES + plan.report.changes.len() * CHANGE_BYTES;
    let handle = PlanHandle { project, confirmation: plan.create_confirmation() };
    Reply::from_value(&plan.report)?.with_resource(&handle, plan, plan_bytes)
}

pub fn plan_restore(context: &Context, arguments: RestoreArguments) -> Result<Reply> {
    let RestoreArguments {
        selector,
        paths,
        keep_mine,
        include_unsure,
        git,
        external,
        deleted,
        merge,
        skip_conflicts,
    } = arguments;
    let (author_filter, conflict_options) =
        (AuthorFilter { keep_mine, include_unsure }, ConflictOptions { merge, skip_conflicts });
    let options = RestoreOptions { author_filter, conflict_options, deleted, git, external };
    create_plan(context, context.parse_handle()?, &options.build_request(selector, paths)?)
}

pub fn plan_revert(context: &Context, arguments: RevertArguments) -> Result<Reply> {
    let RevertArguments { selectors, session, paths, include_unsure, external, merge, skip_conflicts } =
        arguments;
    let options = RevertOptions {
        include_unsure,
        conflict_options: ConflictOptions { merge, skip_conflicts },
        external,
    };
    let request = match session {
        None => options.build_request(selectors, paths),
        Some(session) if selectors.is_empty() => options.build_session_request(session, paths),
        Some(_) => Err(create_usage_error("`session` can't be combined with a selector")),
    };
    create_plan(context, context.parse_handle()?, &request?)
}

pub fn plan_undo(context: &Context, _: NoArguments) -> Result<Reply> {
    create_plan(context, context.parse_handle()?, &Request::Undo)
}

pub fn plan_redo(context: &Context, _: NoArguments) -> Result<Reply> {
    create_plan(context, context.parse_handle()?, &Request::Redo)
}

pub fn plan_capsule(
    context: &Context,
    CapsulePlanArguments { name, forward }: CapsulePlanArguments,
) -> Result<Reply> {
    let patch = open_capsule_store(context)?.read_capsule(&name)?;
    let handle: ProjectHandle = context.parse_handle()?;
    let options = handle.get_options(context);
    let workspace = Project::open_workspace(handle.get_directory(), &options)?;
    create_plan(
        context,
        ProjectHandle::new(&workspace, &options),
        &Request::Capsule { name, patch, is_forward: forward },
    )
}

pub fn format_plan_diff(context: &Context, arguments: DiffArguments) -> Result<Reply> {
    let Plan { report, contents, .. } = context.get_resource()?;
    Reply::from_value(render::format_diff(
        &report.changes,
        &contents.with_operation(&context.operation),
        &arguments.into(),
    )?)
}

pub fn format_plan_patch(context: &Context, arguments: PatchArguments) -> Result<Reply> {
    let Plan { report, contents, .. } = context.get_resource()?;
    render::format_patch(
        &report.changes,
        &contents.with_operation(&context.operation),
        arguments.show_ignored,
    )
    .map(Reply::from_bytes)
}

pub fn apply_plan(context: &Context, _: NoArguments) -> Result<Reply> {
    let PlanHandle { project, confirmation } = context.parse_handle()?;
    Reply::from_value(project.get_project(context).apply_confirmed(&confirmation, &context.operation)?)
}

pub fn show_turn(context: &Context, ShowArguments { selector, paths }: ShowArguments) -> Result<Reply> {
    let turn = open_reader(context)?.show_turn_paths(&selector, &paths)?;
    let change_count: usize = turn.steps.iter().map(|step| step.changes.len()).sum();
    let reply = Reply::from_value(build_turn_json(&turn))?;
    reply.with_resource(&(), turn, PLAN_BYTES + change_count * CHANGE_BYTES)
}

pub fn format_turn_diff(context: &Context, arguments: DiffArguments) -> Result<Reply> {
    let turn: &TurnDetails = context.get_resource()?;
    let clone_step =
        |step: &StepDetails| StepDetails { step: step.step.clone(), changes: step.changes.clone() };
    let cancellable_turn = TurnDetails {
        checkpoint: turn.checkpoint.clone(),
        steps: turn.steps.iter().map(clone_step).collect(),
        contents: turn.contents.with_operation(&context.operation),
        external_changes: turn.external_changes.clone(),
        is_filtered: turn.is_filtered,
    };
    Reply::from_value(render::format_turn(&cancellable_turn, &arguments.into())?)
}

/// Each question is the turn whose result is on disk, or `null` for the state before the oldest turn.
pub fn bisect_turns(context: &Context, BisectArguments { good, keep }: BisectArguments) -> Result<Reply> {
    let options = BisectOptions { good, kept_paths: keep };
    Reply::from_value(context.get_project()?.bisect_turns(&options, &context.operation, &mut |turn| {
        match context.ask_host(turn)? {
            Some(Answer::Yes) => Ok(TestResult::Pass),
            Some(Answer::No) => Ok(TestResult::Fail),
            Some(Answer::Skip) => Ok(TestResult::Skip),
            None => Err(Error::new(ErrorCode::Aborted, "The search was stopped.", Hint::RerunWhenReady)),
        }
    })?)
}
