//! Builds the entries of `PlanReport::unrestored`.

use crate::api::{UnrestoredPath, UnrestoredReason};
use crate::base::external_warning::ExternalCause;
use crate::base::unrestored::{AttributionGap, GitLoss, UnrestoredCause};
use crate::history::History;
use crate::history::uncertainty::UncertaintyReason;
use crate::model::repo_path;
use crate::platform::RenameObstacle;

pub fn create_unrestored_path(path: &[u8], cause: UnrestoredCause) -> UnrestoredPath {
    use UnrestoredCause::*;
    let (reason, incomplete) = match cause {
        NeverSaved(_) | UnsavedChange { .. } | UnsavedEdit(_) | CoverageLost { .. } => {
            (UnrestoredReason::NotSaved, true)
        }
        MissingEditTarget(_) | NewUncoveredPath(_) => (UnrestoredReason::NotCovered, false),
        NewRepository => (UnrestoredReason::NewRepository, false),
        LinkedWorktree => (UnrestoredReason::Worktree, false),
        BackupImpossible(_) | BlockingDirectory => (UnrestoredReason::Obstructed, true),
        DatabaseInUse | DatabasePartlySaved => (UnrestoredReason::Database, true),
        Conflict { .. } => (UnrestoredReason::Conflict, true),
        UnsureAuthor(_) => (UnrestoredReason::Unsure, false),
        NeedsRestore { .. } => (UnrestoredReason::NeedsRestore, true),
        GitLosses { ref losses, .. } => (
            UnrestoredReason::GitLoss,
            losses.iter().any(|loss| !matches!(loss, GitLoss::MergedBranch { .. })),
        ),
        GitObjectsOverwritten { .. }
        | GitRefChanged { .. }
        | GitObjectsUnsaved { .. }
        | GitDirectoryReplaced
        | GitDirectoryBehindSymlink
        | GitFailure { .. } => (UnrestoredReason::Git, true),
        ImpossibleName | CaseCollision | SpellingKept { .. } | SymlinkForbidden => {
            (UnrestoredReason::Unsupported, true)
        }
        External(ExternalCause::NotRequested { is_new, .. }) => (UnrestoredReason::ExternalLoss, !is_new),
        External(ref cause) => (UnrestoredReason::External, *cause != ExternalCause::Recreated),
        GitWorktreeRemoved { is_registered, .. } => (UnrestoredReason::Git, !is_registered),
        RebuiltRepository => (UnrestoredReason::Git, false),
        MountPoint | Immutable | ImmutableParent | ReadOnlyMount | ForeignOwner | ForeignParent | InUse => {
            (UnrestoredReason::Immovable, true)
        }
    };
    UnrestoredPath { path: repo_path::to_display_string(path), reason, detail: cause, incomplete }
}

pub fn create_unsure_path(history: &History, path: &[u8], cause: UncertaintyReason) -> UnrestoredPath {
    let gap = match cause {
        UncertaintyReason::NoToolRunning => AttributionGap::NoToolRunning,
        UncertaintyReason::NestedProject => AttributionGap::NestedProject,
        UncertaintyReason::MissingCheckpoint => AttributionGap::MissingCheckpoint,
        UncertaintyReason::UnfinishedTool => AttributionGap::UnfinishedTool,
        UncertaintyReason::ConcurrentSession { turn } => {
            AttributionGap::ConcurrentSession { turn_number: history.get_turn_number(turn) }
        }
    };
    UnrestoredPath {
        incomplete: cause.is_attributable_to_turn(),
        ..create_unrestored_path(path, UnrestoredCause::UnsureAuthor(gap))
    }
}

pub fn get_obstacle_cause(obstacle: RenameObstacle) -> UnrestoredCause {
    match obstacle {
        RenameObstacle::MountPoint => UnrestoredCause::MountPoint,
        RenameObstacle::Immutable => UnrestoredCause::Immutable,
        RenameObstacle::ImmutableParent => UnrestoredCause::ImmutableParent,
        RenameObstacle::ReadOnlyMount => UnrestoredCause::ReadOnlyMount,
        RenameObstacle::ForeignOwner => UnrestoredCause::ForeignOwner,
        RenameObstacle::ForeignParent => UnrestoredCause::ForeignParent,
        RenameObstacle::InUse => UnrestoredCause::InUse,
    }
}
