//! `rewind completions`.

use bstr::ByteSlice;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::base::error::Result;
use crate::cli::args::Arguments;
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::hosts;

pub fn run_completions(context: &CommandContext, shell: Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "rewind", &mut script);
    // clap completes no positional values in fish.
    if shell == Shell::Fish {
        let (hosts, shells) = (hosts::list_host_names().join(" "), "bash zsh fish");
        for (command, values) in [("install", &*hosts), ("uninstall", &*hosts), ("completions", shells)] {
            let condition = format!("__fish_rewind_using_subcommand {command}");
            script.extend(format!("complete -c rewind -n \"{condition}\" -f -a \"{values}\"\n").bytes());
        }
    }
    // With two colons, zsh stops offering options once a selector or a host has been typed.
    for argument_id in ["bare_paths", "paths", "names"] {
        script = script.replace(format!("'*::{argument_id}"), format!("'*:{argument_id}"));
    }
    context.console.print_bytes([Ok(script)])
}
