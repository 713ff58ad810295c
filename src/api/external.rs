//! Changes to paths that are outside the project or uncovered.

use serde::Serialize;

use super::change::ChangeKind;

declare_structs! {
    /// A file, or a directory with all its contents, that was preserved for a tool call.
    pub struct ExternalChange {
        /// Absolute if it is outside the project.
        pub path: String,
        pub effect: ChangeKind,
        pub is_directory: bool,
        /// The number of files and symlinks at or below `path`.
        pub files: u32,
        /// False if some of the earlier content couldn't be saved, or has expired.
        pub saved: bool,
    }
}
