//! Why the guard denies a command.

/// `path` is the directory that the command would delete recursively.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    pub path: String,
    pub cause: DenialCause,
    /// A variable in the path that isn't set, and so expands to nothing.
    pub unset_variable: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DenialCause {
    /// `path` is or contains the user's home directory.
    UserHome,
    /// `path` is the root of a drive or network share.
    DriveRoot,
    /// `path` is, contains or is inside rewind's home.
    RewindHome,
    /// `path` is outside the project, and preserving it failed.
    NotPreserved { cause: String },
}
