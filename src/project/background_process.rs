//! Starts and initializes the detached processes that run maintenance and pending captures.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use super::Project;
use crate::platform::{close_inherited_descriptors, detach_process, spawn_detached};
use crate::store::Store;

impl Project {
    /// Runs `executable COMMAND_NAME HOME STORE ROOT EXTRA_ARGS... [CONFIG_OVERRIDES]`. The child inherits
    /// `lock` as its standard input, so the lock is held from before this process exits.
    pub(super) fn spawn_background_process(
        &self,
        executable: &Path,
        command_name: &str,
        store: &Store,
        extra_args: &[&str],
        lock: impl Into<Stdio>,
    ) -> io::Result<()> {
        let mut command = Command::new(executable);
        command.arg(command_name).args([&self.home, &store.path, &self.root]).args(extra_args);
        command.args(self.options.config.as_ref().map(ToString::to_string));
        let mut child = spawn_detached(command.stdin(lock).stdout(Stdio::null()).stderr(Stdio::null()))?;
        // Reaps the child, which would otherwise stay a zombie in a long-lived host.
        drop(std::thread::Builder::new().spawn(move || child.wait()));
        Ok(())
    }
}

/// Detaches this process from its parent, and returns the config overrides in `trailing_args`.
pub(super) fn initialize_background_process(trailing_args: &[OsString]) -> Option<serde_json::Value> {
    close_inherited_descriptors();
    detach_process();
    trailing_args.first().and_then(|json| serde_json::from_slice(json.as_encoded_bytes()).ok())
}
