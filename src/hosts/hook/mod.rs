//! `rewind hook`: reads one event and writes at most one reply, always within the deadline.

mod arguments;
mod deferred_notices;
mod output;
mod runner;
mod subagent;
mod worktree;

use std::ffi::OsString;
use std::io;

use crate::base::error::catch_panic;
use crate::project::ProjectOptions;
use crate::render;
use arguments::HookArguments;
use output::{format_unprotected_notice, write_line};
use runner::HookRunner;

/// Runs the hook with the `args` after `hook`. It never fails: the caller exits 0, and must not join other
/// threads. If the handler is blocked at the deadline, this terminates the process.
pub fn run_hook(args: &[OsString], options: &ProjectOptions) {
    let arguments = match HookArguments::parse_args(args) {
        Ok(arguments) => arguments,
        Err(help) if !help.use_stderr() => return write_line(io::stdout(), help),
        Err(error) => return write_line(io::stderr(), render::escape_lines(error.to_string())),
    };
    if let Err(error) = catch_panic(|| HookRunner::new(arguments, options).map(HookRunner::run_hook)) {
        write_line(io::stderr(), format_unprotected_notice(&error));
    }
}
