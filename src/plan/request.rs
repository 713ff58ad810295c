//! The kinds of restore that can be requested. Each has a file in `target/`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Plan;
use crate::model::repo_path::RepoPathBuf;

/// What a revert does if a later change conflicts with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConflictStrategy {
    /// Fails, and changes nothing.
    #[default]
    Abort,
    /// Writes conflict markers into text files, and skips the other conflicts.
    Merge,
    Skip,
}

/// A request as the user stated it. `paths` are literal, and absolute or relative to the working directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Restore {
        selector: String,
        paths: Vec<PathBuf>,
        keep_mine: bool,
        include_unsure: bool,
        /// Also sets refs, the stash, HEAD and the index.
        #[serde(default)]
        include_git: bool,
        #[serde(default)]
        include_external: bool,
        /// Only adds the paths that are missing.
        #[serde(default)]
        only_deleted: bool,
        /// Applies to `keep_mine`.
        #[serde(default)]
        conflict_strategy: ConflictStrategy,
    },
    /// Restores each path's newest saved version that differs from the current one.
    RestorePaths { paths: Vec<PathBuf> },
    Revert {
        selectors: Vec<String>,
        paths: Vec<PathBuf>,
        include_unsure: bool,
        include_external: bool,
        conflict_strategy: ConflictStrategy,
    },
    RevertSession {
        session: String,
        paths: Vec<PathBuf>,
        include_unsure: bool,
        include_external: bool,
        conflict_strategy: ConflictStrategy,
    },
    /// After an interrupted restore, rolls back the part that was applied.
    Undo,
    /// After an interrupted restore, finishes it.
    Redo,
    /// Reverse-applies, or with `is_forward` applies, a patch whose paths are relative to the root.
    Capsule { name: String, patch: Vec<u8>, is_forward: bool },
}

impl Request {
    /// A revert of one turn or step, with the default options.
    pub fn create_revert(selector: String, paths: Vec<PathBuf>) -> Request {
        Request::Revert {
            selectors: vec![selector],
            paths,
            include_unsure: false,
            include_external: false,
            conflict_strategy: ConflictStrategy::Abort,
        }
    }

    /// Sets `include_external` of a restore or revert.
    pub fn with_external(mut self, is_included: bool) -> Request {
        if let Request::Restore { include_external, .. }
        | Request::Revert { include_external, .. }
        | Request::RevertSession { include_external, .. } = &mut self
        {
            *include_external = is_included;
        }
        self
    }

    /// Sets `only_deleted` of a restore.
    pub fn with_only_deleted(mut self, is_restricted: bool) -> Request {
        if let Request::Restore { only_deleted, .. } = &mut self {
            *only_deleted = is_restricted;
        }
        self
    }

    /// Sets `conflict_strategy` of a restore or revert.
    pub fn with_conflict_strategy(mut self, strategy: ConflictStrategy) -> Request {
        if let Request::Restore { conflict_strategy, .. }
        | Request::Revert { conflict_strategy, .. }
        | Request::RevertSession { conflict_strategy, .. } = &mut self
        {
            *conflict_strategy = strategy;
        }
        self
    }

    /// Sets `include_git` of a restore.
    pub fn with_git(mut self, is_included: bool) -> Request {
        if let Request::Restore { include_git, .. } = &mut self {
            *include_git = is_included;
        }
        self
    }

    /// Replaces each selector with its id in `plan`, because each new turn shifts the turn numbers.
    pub fn pin_to(&mut self, plan: &Plan) {
        match (self, &plan.request) {
            (Request::Restore { selector, .. }, ResolvedRequest::Restore { id, .. }) => {
                selector.clone_from(id)
            }
            (Request::Revert { selectors, .. }, ResolvedRequest::Revert { ids, .. }) => {
                selectors.clone_from(ids)
            }
            _ => {}
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PathVersion {
    pub path: RepoPathBuf,
    /// The record that has the version. `None` until the request is first planned, as that needs a scan.
    pub id: Option<String>,
}

/// A request that is independent of time and working directory: selectors are record ids, and paths are
/// relative to the root. It is stored in a pending confirmation, so its serde names are a file format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ResolvedRequest {
    Restore {
        id: String,
        paths: Vec<RepoPathBuf>,
        keep_mine: bool,
        include_unsure: bool,
        #[serde(default)]
        include_git: bool,
        #[serde(default)]
        include_external: bool,
        #[serde(default)]
        only_deleted: bool,
        #[serde(default)]
        conflict_strategy: ConflictStrategy,
    },
    RestorePaths {
        versions: Vec<PathVersion>,
    },
    Revert {
        ids: Vec<String>,
        paths: Vec<RepoPathBuf>,
        include_unsure: bool,
        include_external: bool,
        conflict_strategy: ConflictStrategy,
    },
    RevertSession {
        host: String,
        session: String,
        paths: Vec<RepoPathBuf>,
        include_unsure: bool,
        include_external: bool,
        conflict_strategy: ConflictStrategy,
    },
    Undo {
        id: String,
    },
    Redo {
        id: String,
    },
    Capsule {
        name: String,
        patch: RepoPathBuf,
        is_forward: bool,
    },
    /// Restores the checkpoint `id` (with `None`, changes nothing) until `BisectReset`.
    BisectCheckout {
        id: Option<String>,
        /// These stay as they are.
        kept_paths: Vec<RepoPathBuf>,
    },
    /// Rolls back a `BisectCheckout` and the writes made since.
    BisectReset,
}

impl ResolvedRequest {
    pub fn includes_external(&self) -> bool {
        use ResolvedRequest::{Restore, Revert, RevertSession};
        matches!(
            self,
            Restore { include_external: true, .. }
                | Revert { include_external: true, .. }
                | RevertSession { include_external: true, .. }
        )
    }

    pub fn is_deleted_only(&self) -> bool {
        matches!(self, ResolvedRequest::Restore { only_deleted: true, .. })
    }

    /// Whether it sets every covered file to one checkpoint's version.
    pub fn is_whole_restore(&self) -> bool {
        matches!(self, ResolvedRequest::Restore { paths, keep_mine: false, only_deleted: false, .. } if paths.is_empty())
    }

    pub(super) fn get_conflict_strategy(&self) -> ConflictStrategy {
        use ResolvedRequest::{Restore, Revert, RevertSession};
        match self {
            Restore { conflict_strategy, .. }
            | Revert { conflict_strategy, .. }
            | RevertSession { conflict_strategy, .. } => *conflict_strategy,
            _ => ConflictStrategy::Abort,
        }
    }
}
