//! The subcommands, and the dispatch to them.

mod bisect;
mod capsule;
mod child_process;
mod completions;
mod conversation;
mod diff;
mod doctor;
mod forget;
mod gc;
mod install;
mod query;
pub mod restore;
mod run;
mod save;
mod show;
mod undo;

use super::args::Command;
use super::context::CommandContext;
use super::exit_code::ExitCode;
use super::pending_plan::ShellPlan;
use crate::agent::arguments::split_selectors;
use crate::base::error::Result;
use crate::hosts;
use crate::plan::Request;
use crate::project::BisectOptions;

pub fn dispatch_command(context: &CommandContext, command: Command) -> Result<ExitCode> {
    if matches!(
        command,
        Command::Bisect { .. } | Command::Capsule(_) | Command::Forget { .. } | Command::Gc { .. }
    ) && let Ok(project) = context.open_project()
    {
        // These can ask for confirmation too, and `rewind yes` must not then apply an earlier plan.
        ShellPlan::new(&project).discard_plan();
    }
    let execute_request =
        |request, option| restore::execute_request(context, &context.open_project()?, request, option);
    match command {
        Command::List(arguments) => query::run_list(context, arguments),
        Command::Diff(arguments) => diff::run_diff(context, arguments),
        Command::Show(arguments) => show::run_show(context, arguments),
        Command::Sessions => query::run_sessions(context),
        Command::Projects => query::run_projects(context),
        Command::Blame { path } => query::run_blame(context, &path),
        Command::Export { selector, output_directory } => {
            query::run_export(context, &selector, &output_directory)
        }
        Command::Status => query::run_status(context),
        Command::Undo(dry_run_option) | Command::Restore { undo: true, dry_run_option, .. } => {
            undo::run_undo(context, dry_run_option)
        }
        Command::Redo(dry_run_option) => execute_request(Request::Redo, dry_run_option),
        Command::Yes => conversation::run_yes(context),
        Command::Restore {
            selector: Some(selector),
            conversation: true,
            options,
            dry_run_option,
            paths,
            ..
        } => {
            let build_request = |id| options.build_request(Some(id), paths.into_paths());
            conversation::run_restore(context, &selector, build_request, dry_run_option)
        }
        Command::Restore { selector, options, dry_run_option, paths, .. } => {
            execute_request(options.build_request(selector, paths.into_paths())?, dry_run_option)
        }
        Command::Revert { session: Some(session), options, dry_run_option, paths, .. } => {
            execute_request(options.build_session_request(session, paths)?, dry_run_option)
        }
        Command::Revert { selectors, options, dry_run_option, paths, .. } => {
            let (selectors, bare_paths) = split_selectors(selectors);
            execute_request(options.build_request(selectors, [bare_paths, paths].concat())?, dry_run_option)
        }
        Command::Run(program) => run::run_program(context, &program.args),
        Command::Bisect { good, keep, dry_run_option, program } => bisect::run_bisect(
            context,
            &program.args,
            &BisectOptions { good, kept_paths: keep },
            dry_run_option,
        ),
        Command::Capsule(command) => capsule::run_capsule_command(context, command),
        Command::Save { label } => save::run_save(context, label.as_deref()),
        Command::Doctor { repair } => doctor::run_doctor(context, repair),
        Command::Gc { all, dry_run_option } => gc::run_gc(context, all, dry_run_option),
        Command::Forget { resume: true, dry_run_option, paths } => {
            forget::run_resume(context, &paths, dry_run_option)
        }
        Command::Forget { dry_run_option, paths, .. } => forget::run_forget(context, &paths, dry_run_option),
        Command::Install(arguments) => install::run_install(context, &arguments),
        Command::Uninstall(arguments) => install::run_uninstall(context, &arguments),
        Command::Mcp => super::mcp::run_server(context),
        Command::Hook { mut args } => {
            args.extend(["-C".into(), context.directory.clone().into()]);
            hosts::run_hook(&args, &context.options);
            Ok(ExitCode::Success)
        }
        Command::Completions { shell } => completions::run_completions(context, shell),
    }
}
