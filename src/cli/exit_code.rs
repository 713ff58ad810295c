//! The exit codes of the command. Their values are part of its public interface.

use crate::base::error::{Error, ErrorCode};

#[derive(Clone, Copy)]
pub enum ExitCode {
    Success,
    /// The command failed and changed no file.
    Failure,
    /// Invalid arguments, or a confirmation that is missing or was declined.
    Usage,
    /// Files were changed, but some paths weren't restored.
    Incomplete,
    /// The exit code of the program that `rewind run` started, as a shell reports it.
    Child(u8),
}

impl ExitCode {
    pub fn from_error(error: &Error) -> ExitCode {
        match error.code {
            ErrorCode::Usage => ExitCode::Usage,
            ErrorCode::Incomplete => ExitCode::Incomplete,
            _ => ExitCode::Failure,
        }
    }
}

impl From<ExitCode> for u8 {
    fn from(exit_code: ExitCode) -> u8 {
        match exit_code {
            ExitCode::Success => 0,
            ExitCode::Failure => 1,
            ExitCode::Usage => 2,
            ExitCode::Incomplete => 3,
            ExitCode::Child(code) => code,
        }
    }
}
