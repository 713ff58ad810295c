//! `rewind install` and `uninstall`.

use serde_json::json;

use crate::agent::json::build_error_json;
use crate::api::Setup;
use crate::base::error::Result;
use crate::cli::args::HostArguments;
use crate::cli::console::{Console, merge_json_fields};
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::hosts;
use crate::render::{self, RenderOptions};

pub fn run_install(context: &CommandContext, arguments: &HostArguments) -> Result<ExitCode> {
    let setup = hosts::install_hosts(
        &arguments.names,
        arguments.dry_run_option.dry_run,
        &context.get_install_options(),
    )?;
    Ok(print_setup(&context.console, &setup, |options| render::format_setup(&setup, true, options)))
}

pub fn run_uninstall(context: &CommandContext, arguments: &HostArguments) -> Result<ExitCode> {
    let setup = hosts::uninstall_hosts(
        &arguments.names,
        arguments.dry_run_option.dry_run,
        &context.get_install_options(),
    )?;
    Ok(print_setup(&context.console, &setup, |options| render::format_setup(&setup, false, options)))
}

fn print_setup(
    console: &Console,
    setup: &Setup,
    format_text: impl FnOnce(&RenderOptions) -> String,
) -> ExitCode {
    let error_json = setup.failures.first().map_or(json!({}), build_error_json);
    console.print_result(&merge_json_fields(setup, error_json), format_text);
    if !console.is_json {
        console.print_stderr(|options| {
            setup.failures.iter().map(|error| render::format_error(error, options)).collect()
        });
    }
    if setup.failures.is_empty() { ExitCode::Success } else { ExitCode::Failure }
}
