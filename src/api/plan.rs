//! Plans and their outcomes.

use serde::{Deserialize, Serialize};

use super::change::{Change, ChangeSummary};
use super::external::ExternalChange;
use super::history::Checkpoint;
use crate::base::checkpoint_name::CheckpointName;
use crate::base::unrestored::UnrestoredCause;
use crate::base::warning::Warning;

declare_enums! {
    pub enum Action { Restore, Revert, Capsule, Undo, Redo, Bisect }

    /// Why a plan doesn't restore a path.
    #[serde(rename = "LeftReason")]
    pub enum UnrestoredReason {
        /// The checkpoint didn't save it, and it has since changed or been deleted.
        NotSaved,
        /// It is newer than the checkpoint but isn't covered, so it is kept.
        NotCovered,
        /// A new directory that contains a repository is kept intact.
        NewRepository,
        /// The current entry can't be saved, so it can't be replaced.
        #[serde(rename = "in-the-way")]
        Obstructed,
        /// Part of a SQLite database that may be in use, or that was only partly saved.
        Database,
        /// The author of this change is unknown, so a revert keeps it.
        Unsure,
        /// Not reported any more: a revert follows renames.
        Renamed,
        /// A revert conflicts with a later change. The path is unchanged, or has conflict markers.
        Conflict,
        /// A nested linked worktree is restored only when it is named or missing.
        Worktree,
        /// A mount point, a file that is immutable or in use, or an entry of a directory that can't be written.
        Immovable,
        /// Git state that was destroyed, and that the `git` option brings back.
        GitLoss,
        /// A Git directory that can't be restored, or that an undo keeps.
        Git,
        /// Changed bulk data or a deleted `.git`, which a restore brings back and a revert doesn't.
        NeedsRestore,
        /// This system doesn't allow its name, or doesn't let this user create a symlink.
        Unsupported,
        /// A path outside the project that a tool destroyed, and that the `external` option brings back.
        ExternalLoss,
        /// A path that was preserved for a tool call and can't be restored, or that an undo keeps.
        External,
    }

    pub enum GitChangeKind {
        /// A missing `.git` is created.
        Rebuild,
        /// The missing files of a partly deleted Git directory are created.
        Repair,
        Objects,
        CreateRef,
        MoveRef,
        DeleteRef,
        Stash,
        Head,
        Index,
        /// The state of an unfinished merge, rebase, cherry-pick or revert.
        MergeState,
    }
}

declare_structs! {
    /// One change to a Git repository.
    pub struct GitChange {
        /// The work tree's `.git`.
        pub path: String,
        pub kind: GitChangeKind,
        /// The full name of the ref; for `head`, of the branch that is checked out.
        pub name: Option<String>,
    }

    #[serde(rename = "Left")]
    pub struct UnrestoredPath {
        pub path: String,
        pub reason: UnrestoredReason,
        /// The cause and, where there is one, the next step.
        pub detail: UnrestoredCause,
        /// True if the path couldn't be restored, which makes the exit code 3.
        pub incomplete: bool,
    }

    /// The description of a plan.
    pub struct PlanReport {
        pub action: Action,
        /// What it does, such as "Restore to before turn 3".
        pub title: PlanTitle,
        pub root: String,
        /// True when the root is above the directory the project was opened in.
        pub root_is_above: bool,
        pub target: Option<Checkpoint>,
        /// Sorted by path. `before` is the current state.
        pub changes: Vec<Change>,
        pub git_changes: Vec<GitChange>,
        pub external_changes: Vec<ExternalChange>,
        #[serde(rename = "left")]
        pub unrestored: Vec<UnrestoredPath>,
        /// Such as a commit or a branch switch since the checkpoint.
        pub warnings: Vec<Warning>,
        pub summary: ChangeSummary,
    }

    pub struct Outcome {
        pub action: Action,
        /// The plan's title.
        pub title: PlanTitle,
        /// The safety checkpoint. Absent when there was nothing to do.
        pub id: Option<String>,
        pub changes: Vec<Change>,
        pub git_changes: Vec<GitChange>,
        pub external_changes: Vec<ExternalChange>,
        #[serde(rename = "left")]
        pub unrestored: Vec<UnrestoredPath>,
        /// False if a path in `left` couldn't be restored.
        pub complete: bool,
        pub warnings: Vec<Warning>,
        pub summary: ChangeSummary,
    }
}

#[derive(Clone, Debug)]
pub enum PlanTitle {
    /// `is_before` is true if `target` names an action, and the checkpoint is the state before it.
    Restore {
        target: CheckpointName,
        is_before: bool,
    },
    RestoreDeleted {
        target: CheckpointName,
        is_before: bool,
    },
    RestorePaths {
        first_path: String,
        other_count: usize,
    },
    RevertTurnsSince {
        target: CheckpointName,
        is_before: bool,
    },
    RevertTurn {
        target: CheckpointName,
    },
    /// `short_ids` has the id of each of `targets`.
    RevertTurns {
        targets: Vec<CheckpointName>,
        short_ids: Vec<String>,
    },
    RevertSession {
        session: String,
    },
    RevertCapsule {
        name: String,
    },
    ApplyCapsule {
        name: String,
    },
    UndoRestore,
    UndoRevert,
    Redo,
    UndoInterruptedRestore,
    FinishInterruptedRestore,
    Bisect,
    EndBisect,
}

impl PlanTitle {
    /// This title, with `new_name` as its target if that is `old_name`. Several targets are renamed to their ids.
    pub fn rename_target(mut self, old_name: &CheckpointName, new_name: CheckpointName) -> Self {
        if let PlanTitle::RevertTurns { targets, short_ids } = &mut self {
            let to_name = |short_id: &String| CheckpointName::Stable {
                short_id: short_id.clone(),
                label: String::new(),
            };
            *targets = short_ids.iter().map(to_name).collect();
        }
        if let PlanTitle::Restore { target, .. }
        | PlanTitle::RestoreDeleted { target, .. }
        | PlanTitle::RevertTurnsSince { target, .. }
        | PlanTitle::RevertTurn { target } = &mut self
            && target == old_name
        {
            *target = new_name;
        }
        self
    }
}
