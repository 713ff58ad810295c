//! The user's pager: `REWIND_PAGER`, else `PAGER`, else `less`.

use std::env;
use std::io::Write;
use std::path::{MAIN_SEPARATOR, Path};
use std::process::{Child, Stdio};

use crate::base::error::Result;
use crate::platform::{SignalGuard, create_user_command, restore_open_file_limit};

pub struct Pager(Child);

/// Returns `None` if no pager can be started.
pub fn spawn_pager() -> Option<Pager> {
    let command_line = env::var("REWIND_PAGER").or_else(|_| env::var("PAGER")).unwrap_or("less".into());
    let args = shlex::split(&command_line.replace(MAIN_SEPARATOR, "/"))?;
    let mut command = create_user_command(args.first()?.as_ref());
    restore_open_file_limit(&mut command);
    if Path::new(&args[0]).file_stem().is_some_and(|name| name == "less") {
        // Pass colors through, keep the text on screen at exit, and show the quit key in the prompt.
        command.args(["-FRX", "-Psspace for more, q when done"]).env("LESSCHARSET", "utf-8");
    }
    command.args(&args[1..]).stdin(Stdio::piped()).spawn().ok().map(Pager)
}

impl Pager {
    /// Writes `chunks` until the pager closes its input, then waits for it to exit.
    pub fn write_chunks(mut self, mut chunks: impl Iterator<Item = Result<String>>) -> Result<()> {
        // The pager handles Ctrl-C. If this process exited first, the pager and the shell would share the terminal.
        let _guard = SignalGuard::delegate_interrupts();
        let mut stdin = self.0.stdin.take().expect("the pager's input is piped");
        let last_chunk = chunks
            .find(|chunk| chunk.as_ref().ok().is_none_or(|text| stdin.write_all(text.as_bytes()).is_err()));
        drop(stdin);
        let _ = self.0.wait();
        last_chunk.transpose().map(drop)
    }
}
