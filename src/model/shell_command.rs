//! The command that a shell tool runs.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// Also sh, zsh and Git Bash.
    #[serde(alias = "sh", alias = "zsh")]
    Bash,
    PowerShell,
    Cmd,
}

impl Dialect {
    /// The dialect of a host that runs PowerShell on Windows, and a POSIX shell elsewhere.
    pub const NATIVE: Dialect = if cfg!(windows) { Dialect::PowerShell } else { Dialect::Bash };
}

#[derive(Clone, Debug)]
pub struct ShellCommand {
    /// Analyzed, and never stored.
    pub source: String,
    pub dialect: Dialect,
    /// Absolute, or relative to the directory that the project is opened in.
    pub directory: PathBuf,
    /// Whether the command may run elsewhere. A relative path is then preserved, but causes no denial.
    pub is_directory_guess: bool,
    /// Whether the host reports the end of the tool call while the command still runs.
    pub is_background: bool,
}

impl ShellCommand {
    /// `None` if there is no `source`. An empty `directory` is a guess.
    pub fn new(source: Option<&str>, dialect: Dialect, directory: PathBuf) -> Option<ShellCommand> {
        let is_directory_guess = directory.as_os_str().is_empty();
        Some(ShellCommand {
            source: source?.into(),
            dialect,
            directory,
            is_directory_guess,
            is_background: false,
        })
    }
}
