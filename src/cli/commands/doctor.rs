//! `rewind doctor`.

use serde_json::json;

use crate::agent::json::build_error_json;
use crate::base::error::{ErrorCode, Result};
use crate::cli::console::merge_json_fields;
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::cli::progress::run_with_progress;
use crate::config::Config;
use crate::project::Project;
use crate::{hosts, render};

pub fn run_doctor(context: &CommandContext, repair: bool) -> Result<ExitCode> {
    let console = &context.console;
    // The config is loaded first: an error in it affects every project, so it is reported outside one too.
    let project =
        Config::load_layered(&context.options.resolve_home()?, None).and_then(|_| context.open_project());
    let hosts = hosts::diagnose_hosts(project.as_ref().ok().map(Project::get_root), &context.options)?;
    console.print_text(&render::format_diagnosis(&hosts, &console.render_options));
    match run_with_progress(|operation| project?.check_integrity(repair, operation)) {
        Ok(report) => {
            let next_step = match repair {
                _ if report.healthy => "",
                false => {
                    "`rewind doctor --repair` recovers the objects that the files on disk still contain.\n"
                }
                true => "Other checkpoints still restore. `rewind forget` erases the whole history.\n",
            };
            console.print_result(&merge_json_fields(&report, json!({ "hosts": hosts })), |options| {
                render::format_integrity_report(&report, options) + next_step
            });
            Ok(if report.healthy { ExitCode::Success } else { ExitCode::Failure })
        }
        // Hooks can be checked outside a project, as in the home directory.
        Err(error) if error.code == ErrorCode::RootRefused => {
            let report = json!({ "healthy": true, "store": null, "hosts": hosts });
            console.print_result(&report, |_| {
                "This directory isn't a project, so no store was checked.\n".into()
            });
            Ok(ExitCode::Success)
        }
        Err(error) if console.is_json => {
            let extra_fields = json!({ "healthy": false, "hosts": hosts });
            console.print_json(&merge_json_fields(build_error_json(&error), extra_fields));
            Ok(ExitCode::Failure)
        }
        Err(error) => Err(error),
    }
}
