//! The Git operations of a plan.

use std::path::PathBuf;

use bstr::BString;

use crate::api::{GitChange, GitChangeKind};
use crate::git::repository::refs::{RefTarget, Reflogs, StashEntry};
use crate::git_data::ObjectFile;
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid};

#[derive(Clone, Default)]
pub struct GitPlan {
    /// In execution order.
    pub steps: Vec<GitStep>,
    /// Whether this is a `restore --git`.
    pub includes_refs: bool,
    /// The `.git` entries that the checkpoint has Git data for.
    pub(super) saved_paths: Vec<String>,
}

#[derive(Clone)]
pub struct GitStep {
    /// The work tree's `.git` entry, relative to the project root.
    pub dot_git: BString,
    pub source: SourceId,
    pub source_tree: Oid,
    /// The absolute path that `operation` creates or changes.
    pub path: PathBuf,
    pub operation: GitOperation,
    pub changes: Vec<GitChange>,
}

#[derive(Clone)]
pub enum GitOperation {
    /// Creates a missing Git directory or `.git` file with one rename.
    Create {
        node: Node,
        object_files: Vec<ObjectFile>,
    },
    /// Adds the entries of this tree that a partly deleted Git directory lacks, or has only as empty files.
    Repair(Oid),
    /// Adds the missing object files. `shallow_commits` and `alternates` are the stored files of those names.
    AddObjects {
        object_files: Vec<ObjectFile>,
        shallow_commits: Vec<u8>,
        alternates: Option<Node>,
    },
    /// Creates a linked worktree's deleted branch.
    CreateBranch {
        name: String,
        target: RefTarget,
        reflogs: Reflogs,
    },
    Update(RefUpdate),
}

/// Changes to the refs in `GitStep::path`, and to the checkout in `git_directory`.
#[derive(Clone)]
pub struct RefUpdate {
    pub refs: Vec<(String, Option<RefTarget>)>,
    /// The stored reflogs of those `refs` that are created.
    pub reflogs: Reflogs,
    pub stash: Option<Vec<StashEntry>>,
    pub git_directory: PathBuf,
    pub head: Option<RefTarget>,
    /// The index and the state of a merge or rebase, by name. `None` removes the entry.
    pub entries: Vec<(BString, Option<Node>)>,
}

impl GitPlan {
    pub fn list_changes(&self) -> Vec<GitChange> {
        self.steps.iter().flat_map(|step| step.changes.iter().cloned()).collect()
    }

    /// Whether it changes the state of an existing repository, which a model's tools must not do.
    pub fn has_ref_updates(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.operation, GitOperation::Update(_)))
    }
}

impl GitChange {
    pub(super) fn new(dot_git: &[u8], kind: GitChangeKind, name: Option<&str>) -> GitChange {
        GitChange {
            path: crate::model::repo_path::to_display_string(dot_git),
            kind,
            name: name.map(Into::into),
        }
    }
}
