//! The native executable. Command hooks call it because Node's start-up costs more than a checkpoint,
//! and the JavaScript API runs it as its worker process.

#![deny(unsafe_code)]

use std::process::ExitCode;

use rewind::{WORKER_COMMAND, reserve_descriptors, run_cli, run_worker};

fn main() -> ExitCode {
    reserve_descriptors();
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    ExitCode::from(match arguments.split_first() {
        Some((command, rest)) if command == WORKER_COMMAND => run_worker(rest),
        _ => run_cli(arguments, std::env::current_exe().ok()),
    })
}
