//! What a command may do to files.

use std::path::{Path, PathBuf};

pub use crate::model::shell_command::Dialect;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The absolute working directory.
    pub directory: &'a Path,
    /// Whether the command may run elsewhere, which makes each relative target a guess.
    pub is_directory_guess: bool,
    /// Looks up an environment variable. `~` is `HOME`, else `USERPROFILE`.
    pub get_variable: &'a dyn Fn(&str) -> Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// The entry is unlinked or replaced by another inode. A non-empty directory is unaffected.
    Unlink,
    /// The entry and everything under it is unlinked.
    DeleteTree,
    /// An unknown subset of the entries at or under the path is unlinked, as by `find -name x -delete`.
    DeleteMatches,
    /// The file is written in place, or created.
    Overwrite,
    /// An unknown subset of the files at or under the path is written in place, unlinked or created.
    OverwriteMatches,
    /// An unknown subset of the files that Git tracks at or under the path is unlinked, replaced by another inode or
    /// created.
    ReplaceTracked,
    /// The entry is renamed, with everything under it.
    Move,
    /// The entry, and for a copied or moved directory its contents, may be created. No content is lost.
    Create,
}

impl Effect {
    /// Whether it applies to an unknown subset of the entries at or under the path.
    pub fn is_filtered(self) -> bool {
        matches!(self, Effect::DeleteMatches | Effect::OverwriteMatches | Effect::ReplaceTracked)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// Absolute, with no `.` or `..`. It need not exist, and its ancestors may be symlinks.
    pub path: PathBuf,
    pub effect: Effect,
    /// Whether the effect applies to the destination if `path` is a symlink, as for `> link` and `rm -r link/`.
    pub follows_symlink: bool,
    /// Whether the path depends on an assumption. A guess may be preserved, but is no reason for a denial.
    pub is_guess: bool,
    /// `DIR`, if the path matched `DIR/*` (or `DIR/*/`, `DIR/**`, `DIR/*/*`). It is followed if it is a symlink.
    pub wildcard_directory: Option<PathBuf>,
    /// A variable in the path that is set neither in the command nor in the environment, and counted as empty.
    pub unset_variable: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Analysis {
    /// In source order, without duplicates. A path can have several effects.
    pub targets: Vec<Target>,
    /// Whether the command may also change paths that aren't in `targets`.
    pub has_unknown_effects: bool,
}

impl Analysis {
    pub fn is_read_only(&self) -> bool {
        self.targets.is_empty() && !self.has_unknown_effects
    }
}
