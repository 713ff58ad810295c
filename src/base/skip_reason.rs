//! The reasons for which a path isn't covered.

use serde::{Deserialize, Serialize};

/// Why a checkpoint didn't save a path.
#[cfg_attr(feature = "node", napi_derive::napi(string_enum = "kebab-case"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SkipReason {
    /// `.git`, `.jj`, `.hg` or `.svn`.
    Repository,
    /// rewind's own home, or a host's live state.
    LiveState,
    /// A socket, FIFO or device.
    Special,
    /// Dependencies, caches and build output.
    Generated,
    /// A git-ignored `*.log` file.
    Log,
    /// A git-ignored directory of over 10,000 files or 256 MiB.
    #[serde(rename = "heavy")]
    LargeIgnoredDirectory,
    /// Git-ignored, with `captureIgnored` off.
    Ignored,
    /// Matches `exclude` or `.rewindignore`.
    Excluded,
    Forgotten,
    Oversize,
    Unreadable,
    /// It was saved, and then removed by retention or lost to damage in the store.
    Lost,
    /// A capsule's safety checkpoint covers only the paths in the capsule.
    #[serde(rename = "elsewhere")]
    OutOfScope,
    /// Bulk data that the background process hasn't stored, or that changed before it was stored.
    Pending,
    /// Bulk data that doesn't fit in `maxBulkBytes`.
    OverBulkLimit,
    /// It is saved, but an export can't create its name or symlink on this system.
    Unsupported,
}
