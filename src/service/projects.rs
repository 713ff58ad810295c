//! Handlers that open a project, record events, read its history and maintain its store.

use std::path::PathBuf;

use serde_json::Value;

use super::arguments::{HostPath, NoArguments, create_usage_error, declare_arguments};
use super::context::{Context, Reply};
use super::handles::ProjectHandle;
use crate::agent::arguments::deserialize_nonempty_paths;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::hosts;
use crate::maintenance::estimate::GcMode;
use crate::model::event::{Event, EventKind};
use crate::model::shell_command::{Dialect, ShellCommand};
use crate::project::{Project, ProjectOptions, ProjectReader};
use crate::store::{Store, StoreRegistry};

declare_arguments! {
    pub struct OpenArguments {
        #[serde(rename = "dir")]
        directory: HostPath,
        home: Option<HostPath>,
        config: Option<Value>,
    }

    pub struct ForkArguments {
        selector: String,
    }

    pub struct GcArguments {
        #[serde(default)]
        dry_run: bool,
        confirmed_stores: Option<Vec<String>>,
    }

    pub struct GcAllArguments {
        home: Option<HostPath>,
        config: Option<Value>,
        #[serde(default)]
        dry_run: bool,
        confirmed_stores: Option<Vec<String>>,
    }

    pub struct SaveArguments {
        label: Option<String>,
    }

    pub struct RecordArguments {
        #[serde(rename = "event")]
        kind: EventKind,
        host: Option<String>,
        session: Option<String>,
        turn: Option<String>,
        #[serde(default, rename = "nested")]
        is_subagent: bool,
        prompt: Option<String>,
        command: Option<String>,
        #[serde(rename = "shell")]
        dialect: Option<Dialect>,
        #[serde(default, rename = "cwd")]
        command_directory: PathBuf,
        tool: Option<String>,
        #[serde(rename = "call")]
        tool_call_id: Option<String>,
        #[serde(default)]
        paths: Vec<PathBuf>,
    }

    pub struct ReadFileArguments {
        selector: String,
        path: PathBuf,
    }

    pub struct BlameArguments {
        path: PathBuf,
    }

    pub struct ExportArguments {
        selector: String,
        #[serde(rename = "folder")]
        output_directory: HostPath,
    }

    pub struct DoctorArguments {
        #[serde(default)]
        repair: bool,
    }

    pub struct ForgetArguments {
        #[serde(default, deserialize_with = "deserialize_nonempty_paths")]
        paths: Vec<PathBuf>,
    }

    pub struct ResumeArguments {
        paths: Vec<PathBuf>,
        #[serde(default)]
        dry_run: bool,
    }
}

pub fn build_options(
    context: &Context,
    home: Option<HostPath>,
    config: Option<Value>,
) -> Result<ProjectOptions> {
    let defaults = context.get_default_options()?;
    let home = home.map(|home| context.resolve_path(&home)).transpose()?;
    Ok(ProjectOptions { home: home.or_else(|| defaults.home.clone()), config, ..defaults })
}

pub fn open_reader(context: &Context) -> Result<ProjectReader> {
    context.get_project()?.open_reader(&context.operation)
}

pub fn open_project(
    context: &Context,
    OpenArguments { directory, home, config }: OpenArguments,
) -> Result<Reply> {
    let options = build_options(context, home, config)?;
    let project = Project::open(&context.resolve_path(&directory)?, &options)?;
    Reply::from_value(project.get_root().to_string_lossy())?
        .with_handle(&ProjectHandle::new(&project, &options))
}

pub fn collect_all_garbage(context: &Context, arguments: GcAllArguments) -> Result<Reply> {
    let GcAllArguments { home, config, dry_run, confirmed_stores } = arguments;
    let options = build_options(context, home, config)?;
    let list_stores = || StoreRegistry::new(&options.resolve_home()?).list_stores();
    let mode = select_gc_mode(dry_run, confirmed_stores.as_deref(), list_stores)?;
    Reply::from_value(Project::collect_all_garbage(&options, mode, &context.operation)?)
}

/// `list_stores` returns the stores that `confirmed_stores` may name.
fn select_gc_mode(
    dry_run: bool,
    confirmed_stores: Option<&[String]>,
    list_stores: impl FnOnce() -> Result<Vec<Store>>,
) -> Result<GcMode<'_>> {
    let confirmed_stores = match (dry_run, confirmed_stores) {
        (true, None) => return Ok(GcMode::DryRun),
        (false, None) => return Ok(GcMode::Unconfirmed),
        (true, Some(_)) => {
            return Err(create_usage_error("`dryRun` and `confirmedStores` can't be combined"));
        }
        (false, Some(confirmed_stores)) => confirmed_stores,
    };
    let stores = list_stores()?;
    match confirmed_stores
        .iter()
        .find(|path| !stores.iter().any(|store| store.path.to_string_lossy() == **path))
    {
        Some(path) => Err(Error::new(
            ErrorCode::NotFound,
            format!("`confirmedStores` names \"{path}\", which isn't a store that this call collects."),
            Hint::UseReportedStore,
        )),
        None => Ok(GcMode::Confirmed(confirmed_stores)),
    }
}

pub fn save_checkpoint(context: &Context, SaveArguments { label }: SaveArguments) -> Result<Reply> {
    Reply::from_value(context.get_project()?.save_checkpoint(label.as_deref(), &context.operation)?)
}

pub fn record_event(context: &Context, arguments: RecordArguments) -> Result<Reply> {
    let RecordArguments {
        kind,
        host,
        session,
        turn,
        is_subagent,
        prompt,
        command,
        dialect,
        command_directory,
        tool,
        tool_call_id,
        paths,
    } = arguments;
    let [host, session] = [host, session].map(|name| name.unwrap_or_else(|| "api".into()));
    let text = prompt.or(command);
    let command = dialect.and_then(|dialect| ShellCommand::new(text.as_deref(), dialect, command_directory));
    let event = Event {
        turn,
        is_subagent,
        text,
        tool,
        tool_call_id,
        paths,
        command,
        ..Event::new(kind, host, session)
    };
    let result = context.get_project()?.record_event(&event, &context.operation)?;
    if event.kind == EventKind::Run && result.id.is_none() {
        return Err(Error::new(
            ErrorCode::Unprotected,
            "`enabled` is false in the config, so the run would have no checkpoint.",
            Hint::EnableInOptions,
        ));
    }
    Reply::from_value(result)
}

pub fn read_file(context: &Context, arguments: ReadFileArguments) -> Result<Reply> {
    let mut bytes = Vec::new();
    open_reader(context)?.show_file(&arguments.selector, &arguments.path, &mut bytes)?;
    Ok(Reply::from_bytes(bytes))
}

pub fn get_status(context: &Context, _: NoArguments) -> Result<Reply> {
    let options = context.parse_handle::<ProjectHandle>()?.get_options(context);
    Reply::from_value(hosts::get_status(&open_reader(context)?, &options)?)
}

pub fn fork_conversation(context: &Context, ForkArguments { selector }: ForkArguments) -> Result<Reply> {
    let prompt = open_reader(context)?.select_prompt(&selector)?;
    Reply::from_value(hosts::fork_conversation(&context.get_project()?, &prompt)?)
}

pub fn blame_file(context: &Context, BlameArguments { path }: BlameArguments) -> Result<Reply> {
    Reply::from_value(open_reader(context)?.blame_file(&path)?)
}

pub fn export_checkpoint(context: &Context, arguments: ExportArguments) -> Result<Reply> {
    let output_directory = context.resolve_path(&arguments.output_directory)?;
    Reply::from_value(open_reader(context)?.export_checkpoint(&arguments.selector, &output_directory)?)
}

pub fn check_integrity(context: &Context, DoctorArguments { repair }: DoctorArguments) -> Result<Reply> {
    Reply::from_value(context.get_project()?.check_integrity(repair, &context.operation)?)
}

pub fn collect_garbage(context: &Context, arguments: GcArguments) -> Result<Reply> {
    let handle: ProjectHandle = context.parse_handle()?;
    let project = handle.get_project(context);
    let list_stores = || {
        Ok(vec![
            StoreRegistry::new(&handle.get_options(context).resolve_home()?)
                .resolve_store(project.get_root())?,
        ])
    };
    let mode = select_gc_mode(arguments.dry_run, arguments.confirmed_stores.as_deref(), list_stores)?;
    Reply::from_value(project.collect_garbage(mode, &context.operation)?)
}

pub fn forget_paths(context: &Context, ForgetArguments { paths }: ForgetArguments) -> Result<Reply> {
    Reply::from_value(context.get_project()?.forget_paths(&paths, &context.operation)?)
}

pub fn resume_paths(context: &Context, ResumeArguments { paths, dry_run }: ResumeArguments) -> Result<Reply> {
    // An empty path would select the whole directory.
    if paths.is_empty() || paths.iter().any(|path| path.as_os_str().is_empty()) {
        return Err(create_usage_error("`paths` is empty or has an empty entry"));
    }
    Reply::from_value(context.get_project()?.resume_paths(&paths, dry_run, &context.operation)?)
}
