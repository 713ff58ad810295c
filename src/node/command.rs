//! The `rewind` command inside Node. It first undoes what Node's start-up did to the process, so that
//! it behaves as the native executable does.

use std::ffi::OsString;
use std::io::Write;

use napi_derive::napi;

use crate::platform::{exit_immediately, get_raw_arguments, undo_node_startup};

/// The exit code of a Rust program after a panic.
const PANIC_EXIT_CODE: u8 = 101;

/// Runs the command and ends the process.
#[napi]
pub fn run_cli(args: Vec<String>, executable: String) {
    undo_node_startup();
    let run_command = || crate::cli::run_cli(recover_raw_arguments(args), Some(executable.into()));
    let exit_code = std::panic::catch_unwind(run_command).unwrap_or(PANIC_EXIT_CODE);
    let _ = std::io::stdout().flush();
    // Node's own exit would reset the terminal's modes, even under a pager that is still reading our output.
    exit_immediately(exit_code)
}

/// `process.argv` has U+FFFD where an argument wasn't UTF-8; the process still has the original bytes.
fn recover_raw_arguments(args: Vec<String>) -> Vec<OsString> {
    let mut raw_args = get_raw_arguments();
    let recover_argument = |argument: String| {
        raw_args.pop().filter(|raw| raw.to_string_lossy() == argument).unwrap_or_else(|| argument.into())
    };
    let mut recovered_args: Vec<OsString> = args.into_iter().rev().map(recover_argument).collect();
    recovered_args.reverse();
    recovered_args
}
