//! `rewind capsule`.

use serde_json::json;

use super::restore;
use crate::base::error::Result;
use crate::capsule::CapsuleCatalog;
use crate::cli::args::CapsuleCommand;
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::cli::progress::run_with_progress;
use crate::plan::Request;
use crate::project::Project;
use crate::render;

pub fn run_capsule_command(context: &CommandContext, command: CapsuleCommand) -> Result<ExitCode> {
    let (console, capsule_store) =
        (&context.console, CapsuleCatalog::from_home(&context.options.resolve_home()?));
    let is_forward = matches!(command, CapsuleCommand::Apply { .. });
    match command {
        CapsuleCommand::Save { label } => {
            let result = run_with_progress(|operation| {
                capsule_store.save_capsule(&context.directory, label.as_deref(), operation)
            })?;
            console.print_result(&result, |options| render::format_saved_capsule(&result, options));
            Ok(ExitCode::Success)
        }
        CapsuleCommand::List => {
            let listing = capsule_store.list_capsules()?;
            console.print_report(&listing, |options| render::format_capsule_list(&listing, options))
        }
        CapsuleCommand::Show { name } => {
            console.print_contents(json!({ "name": name }), &capsule_store.read_capsule(&name)?, |patch| {
                render::format_stored_patch(patch, &console.render_options)
            })
        }
        CapsuleCommand::Restore { name, dry_run_option } | CapsuleCommand::Apply { name, dry_run_option } => {
            let request = Request::Capsule { patch: capsule_store.read_capsule(&name)?, name, is_forward };
            restore::execute_request(
                context,
                &Project::open_workspace(&context.directory, &context.options)?,
                request,
                dry_run_option,
            )
        }
        CapsuleCommand::Delete { name } => delete_capsule(context, &capsule_store, &name),
    }
}

fn delete_capsule(context: &CommandContext, capsule_store: &CapsuleCatalog, name: &str) -> Result<ExitCode> {
    let (console, escaped_name) = (&context.console, render::escape_text(name));
    if !context.skip_confirmation {
        if !console.is_interactive {
            // An unknown `name` is reported as such, not as a missing `-y`.
            capsule_store.read_capsule(name)?;
        }
        if !console.ask_confirmation(&format!("Delete {escaped_name} permanently?")) {
            console.print_json(&json!({ "name": name, "applied": false }));
            return Ok(ExitCode::Usage);
        }
    }
    console
        .print_result(&capsule_store.delete_capsule(name)?, |_| format!("Deleted capsule {escaped_name}.\n"));
    Ok(ExitCode::Success)
}
