//! Warnings about the capture of Git data.

/// `directory` is a Git directory: relative to the project root, or absolute if it is outside the project.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GitDataWarning {
    CaptureFailed { directory: String, cause: String },
    CaptureTimedOut { directory: String },
    RepositoryUnstable { directory: String },
    ObjectsPending { directory: String },
    NoSpaceForObjects { directory: String },
    ForgetErasesRepository { directory: String },
}
