//! The state that every subcommand receives.

use std::path::PathBuf;

use serde_json::Value;

use super::args::{DryRunOption, GlobalOptions};
use super::console::{Console, with_applied_field};
use super::exit_code::ExitCode;
use super::progress::run_with_progress;
use crate::base::error::Result;
use crate::project::{Project, ProjectOptions, ProjectReader};

pub struct CommandContext {
    pub directory: PathBuf,
    pub options: ProjectOptions,
    /// `-y`.
    pub skip_confirmation: bool,
    pub console: Console,
}

/// Describes an operation that has no diff, for its confirmation prompt.
pub struct ConfirmationPrompt<'a> {
    pub description: &'a str,
    /// Printed instead of `description` with `--json`.
    pub json: Value,
    pub question: &'a str,
}

impl CommandContext {
    pub fn new(global_options: GlobalOptions, options: ProjectOptions) -> CommandContext {
        CommandContext {
            console: Console::new(&global_options),
            directory: global_options.directory.unwrap_or(".".into()),
            options,
            skip_confirmation: global_options.skip_confirmation,
        }
    }

    /// `options`, with `-C` as the working directory.
    pub fn get_install_options(&self) -> ProjectOptions {
        ProjectOptions { working_directory: Some(self.directory.clone()), ..self.options.clone() }
    }

    pub fn open_project(&self) -> Result<Project> {
        Project::open(&self.directory, &self.options)
    }

    pub fn run_query<T>(&self, query: impl FnOnce(&ProjectReader) -> Result<T>) -> Result<T> {
        run_with_progress(|operation| query(&self.open_project()?.open_reader(operation)?))
    }

    /// Returns `None` if the operation may proceed, and otherwise the command's exit code.
    pub fn confirm_or_exit(&self, prompt: ConfirmationPrompt, option: DryRunOption) -> Option<ExitCode> {
        self.console.print_text(prompt.description);
        if !option.dry_run && (self.skip_confirmation || self.console.ask_confirmation(prompt.question)) {
            return None;
        }
        self.console.print_json(&with_applied_field(prompt.json, false));
        Some(if option.dry_run { ExitCode::Success } else { ExitCode::Usage })
    }
}
