//! The messages between a checkpoint and the watcher, as JSON.

use serde::{Deserialize, Serialize};

use crate::model::Oid;
use crate::model::repo_path::RepoPathBuf;
use crate::platform::{get_mount_namespace_id, stat_path};
use crate::worktree::hints::WatchToken;

/// A watcher answers only a process with its own identity.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ProcessIdentity {
    /// The version, and the executable's size, which its copy for the hooks shares.
    pub build: (String, u64),
    pub mount_namespace: Option<u64>,
}

impl ProcessIdentity {
    pub fn from_executable(executable: &std::path::Path) -> ProcessIdentity {
        let executable_bytes = stat_path(executable).map_or(0, |stat| stat.size);
        ProcessIdentity {
            build: (env!("CARGO_PKG_VERSION").into(), executable_bytes),
            mount_namespace: get_mount_namespace_id(),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub identity: ProcessIdentity,
    /// The stat cache's token. The watcher discards the changes up to it.
    pub token: WatchToken,
    /// The stat cache's root tree.
    pub tree: Oid,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub token: WatchToken,
    /// The paths that may have changed between the two tokens. `None` if any path may have.
    pub changed_paths: Option<Vec<RepoPathBuf>>,
}
