//! Starts the user's program for `rewind run` and `bisect`.

use std::ffi::OsString;
use std::io;
use std::process::Command;

use crate::base::error::{Error, ErrorCode};
use crate::base::hint::Hint;
use crate::cli::context::CommandContext;
use crate::platform::{create_user_command, quote_shell_argument, restore_open_file_limit};

/// Joins `args` with shell quoting.
pub fn format_command_line(args: &[OsString]) -> String {
    let quote_argument = |argument: &OsString| quote_shell_argument(argument.to_string_lossy().as_bytes());
    args.iter().map(quote_argument).collect::<Vec<_>>().join(" ")
}

pub fn build_command(context: &CommandContext, args: &[OsString]) -> Command {
    let mut command = create_user_command(&args[0]);
    command.args(&args[1..]).current_dir(&context.directory);
    restore_open_file_limit(&mut command);
    if context.console.is_json {
        command.stdout(io::stderr());
    }
    command
}

pub fn create_spawn_error(args: &[OsString], error: &io::Error) -> Error {
    Error::new(ErrorCode::Io, format!("Can't run {}: {error}.", args[0].display()), Hint::CheckCommand)
}
