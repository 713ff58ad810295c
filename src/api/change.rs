//! Changes to paths, and their authors.

use serde::{Deserialize, Serialize};

declare_enums! {
    /// What happens to a path. `change` includes a change of kind or of permissions.
    #[serde(rename = "Effect")]
    pub enum ChangeKind { Add, Change, Delete }

    pub enum EntryKind {
        File,
        Link,
        #[serde(rename = "folder")]
        Directory,
    }

    /// Who made a change: a turn's edit tool, a command that only that turn's session was running,
    /// the user between turns, rewind itself, or an unknown author.
    pub enum Author { Edit, Command, User, Rewind, Unsure }
}

declare_structs! {
    pub struct Entry {
        pub kind: EntryKind,
        /// Permission bits; 0 for a symlink.
        pub mode: u32,
        /// The Git blob id of a file's bytes or a symlink's target.
        pub id: Option<String>,
    }

    /// The author of a change.
    #[serde(rename = "Credit")]
    pub struct Attribution {
        pub author: Author,
        /// The turn's number in `list`.
        pub turn: Option<u32>,
        pub session: Option<String>,
        /// True unless the change is from the session whose turn is being reverted.
        #[serde(rename = "foreign")]
        pub is_other_session: bool,
        /// In a revert, the command that was running, if it doesn't name the path. The change may then be the user's.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub running_command: Option<String>,
    }

    /// One path that differs. A directory is listed only if it is added, deleted or changes mode.
    pub struct Change {
        pub path: String,
        /// The path's bytes in hex, when they aren't UTF-8.
        pub path_hex: Option<String>,
        pub effect: ChangeKind,
        pub before: Option<Entry>,
        pub after: Option<Entry>,
        /// Diffs name such a file but hide its contents unless asked.
        pub sensitive: bool,
        /// In a restore, the authors of the reverted changes; in `show`, the author of the change.
        #[serde(rename = "credits")]
        pub attributions: Vec<Attribution>,
    }
}

#[derive(Clone, Debug)]
pub enum ChangeSummary {
    NotComputed,
    /// Git data changes, and no file does.
    GitOnly,
    /// Only paths that were preserved for a tool call change.
    ExternalOnly,
    /// One group for each effect that occurs. Directories are counted only if no file changes.
    Computed {
        groups: Vec<ChangeGroup>,
        counts_directories: bool,
        /// False if the files get new content, as from `capsule apply` or conflict markers.
        is_rollback: bool,
    },
}

#[derive(Clone, Debug)]
pub struct ChangeGroup {
    pub effect: ChangeKind,
    pub first_path: String,
    pub count: usize,
}
