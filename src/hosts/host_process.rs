//! Runs a host's own program, with a timeout.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Dropping it kills the program, if that still runs.
pub struct HostProcess {
    child: Child,
    pub input: Option<ChildStdin>,
    lines: Receiver<String>,
    /// The last line of output that isn't blank, which usually names the cause of a failure.
    pub last_line: String,
    deadline: Instant,
}

impl HostProcess {
    /// `directory` is ignored if it no longer exists.
    pub fn spawn_program(command: &mut Command, directory: &Path) -> Result<HostProcess> {
        if directory.is_dir() {
            command.current_dir(directory);
        }
        let program = command.get_program().to_string_lossy().into_owned();
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.map_err(|error| anyhow::anyhow!("`{program}` can't be run ({error})"))?;
        let (sender, lines) = mpsc::channel();
        let streams: [Box<dyn Read + Send>; 2] = [
            Box::new(child.stdout.take().context("stdout isn't piped")?),
            Box::new(child.stderr.take().context("stderr isn't piped")?),
        ];
        let (input, deadline) = (child.stdin.take(), Instant::now() + TIMEOUT);
        let process = HostProcess { child, input, lines, last_line: "no output".into(), deadline };
        for stream in streams {
            let sender = sender.clone();
            thread::Builder::new().spawn(move || {
                let mut lines = BufReader::new(stream).split(b'\n').map_while(Result::ok);
                lines.try_for_each(|line| sender.send(String::from_utf8_lossy(&line).into_owned()))
            })?;
        }
        Ok(process)
    }

    /// The next line of stdout or stderr. `None` once both are closed.
    pub fn read_line(&mut self) -> Result<Option<String>> {
        match self.lines.recv_timeout(self.deadline.saturating_duration_since(Instant::now())) {
            Ok(line) => {
                if !line.trim().is_empty() {
                    self.last_line.clone_from(&line);
                }
                Ok(Some(line))
            }
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            Err(RecvTimeoutError::Timeout) => {
                bail!("the host didn't finish in {} seconds", TIMEOUT.as_secs())
            }
        }
    }

    /// Closes the input, and waits for the end of the output.
    pub fn wait_for_exit(&mut self) -> Result<()> {
        self.input = None;
        while self.read_line()?.is_some() {}
        Ok(())
    }
}

impl Drop for HostProcess {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
