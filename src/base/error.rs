//! The error type: a stable code, the cause, and the next step.

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::hint::Hint;
use super::warning::Warning;

pub type Result<T> = std::result::Result<T, Error>;

/// The class of an error, for programs. The names are part of the API and of `--json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum ErrorCode {
    /// An invalid argument, payload or path.
    Usage,
    Config,
    /// The home directory, one of its ancestors, or `/`.
    RootRefused,
    NotFound,
    Ambiguous,
    /// The selected turn has no checkpoint.
    Unprotected,
    NothingToUndo,
    NothingToRedo,
    /// Applying would touch paths that the confirmed plan didn't name.
    PlanChanged,
    Conflict,
    Damaged,
    NewerFormat,
    Limit,
    DiskFull,
    Aborted,
    Timeout,
    /// A restore and its rollback both failed. The only code that means files have changed.
    Incomplete,
    /// A capsule that is malformed, unsafe or empty.
    Capsule,
    /// The project's Git repository is missing or can't be read.
    Git,
    /// A host's settings can't be read or changed.
    Settings,
    Io,
    Internal,
}

/// Any part may quote users' text, so it is escaped before it reaches a terminal.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    pub code: ErrorCode,
    /// The cause, as a sentence. It is for display only: code must not parse it or append to it.
    pub message: String,
    pub hint: Hint,
    /// The project paths concerned, for conflicts and changed plans.
    pub paths: Vec<String>,
    /// The side effects of the failure, displayed after `message`.
    pub warnings: Vec<Warning>,
    #[source]
    pub source: Option<Arc<anyhow::Error>>,
}

impl Error {
    pub fn new(code: ErrorCode, message: impl Into<String>, hint: Hint) -> Self {
        Error { code, message: message.into(), hint, paths: Vec::new(), warnings: Vec::new(), source: None }
    }

    pub fn from_corruption(reason: impl fmt::Display) -> Self {
        Error::new(ErrorCode::Damaged, format!("The store is damaged: {reason}."), Hint::RepairStore)
    }

    pub fn from_internal_failure(reason: impl fmt::Display) -> Self {
        Error::new(ErrorCode::Internal, format!("Internal error: {reason}."), Hint::ReportBug)
    }

    pub fn from_io(verb: &str, path: &Path, error: io::Error) -> Self {
        use io::ErrorKind::*;
        let (code, hint) = match error.kind() {
            StorageFull | QuotaExceeded => (ErrorCode::DiskFull, Hint::FreeDiskSpace),
            PermissionDenied => (ErrorCode::Io, Hint::CheckPermissions),
            ReadOnlyFilesystem => (ErrorCode::Io, Hint::UseWritableDisk),
            NotFound | NotADirectory => (ErrorCode::Io, Hint::CheckPath),
            _ => (ErrorCode::Io, Hint::CheckDisk),
        };
        Error::new(code, format!("Can't {verb} {}: {error}.", path.display()), hint).with_source(error)
    }

    pub fn with_paths(self, paths: Vec<String>) -> Self {
        Error { paths, ..self }
    }

    pub fn with_warnings(mut self, warnings: impl IntoIterator<Item = Warning>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    pub fn with_source(self, source: impl Into<anyhow::Error>) -> Self {
        Error { source: Some(Arc::new(source.into())), ..self }
    }
}

impl From<Error> for Warning {
    fn from(Error { message, warnings, hint, .. }: Error) -> Self {
        Warning::NonfatalError { message, warnings, hint }
    }
}

pub trait IoResultExt<T> {
    /// Names the action and the path of a failed system call:
    /// `fs::read(path).with_io_context("read", path)?`.
    fn with_io_context(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoResultExt<T> for std::result::Result<T, E> {
    fn with_io_context(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| Error::from_io(verb, path.as_ref(), error.into()))
    }
}

/// Maps `NotFound`, and no other error, to `None`.
pub fn ignore_not_found<T, E: Into<io::Error>>(result: std::result::Result<T, E>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Runs `operation` and converts a panic to an error, so that a bug never terminates a host's process.
pub fn catch_panic<T>(operation: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(operation)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::from_internal_failure(text.unwrap_or("a panic")))
    })
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn io_error_is_exposed_as_source() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("missing");
        let error = std::fs::read(&path).with_io_context("read", &path).unwrap_err().clone();
        let source = error.source().and_then(|source| source.downcast_ref::<io::Error>()).unwrap();
        assert_eq!(source.kind(), io::ErrorKind::NotFound);
        assert!(source.raw_os_error().is_some());
        assert_eq!((error.code, error.hint), (ErrorCode::Io, Hint::CheckPath));
    }
}
