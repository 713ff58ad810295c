//! The text of a plan's title, its summary, and the reasons why it leaves paths unrestored.

use super::Message;
use crate::api::{ChangeGroup, ChangeKind, ChangeSummary, PlanTitle};
use crate::base::checkpoint_name::CheckpointName;
use crate::base::skip_reason::SkipReason;
use crate::base::unrestored::{AttributionGap, GitLoss, UnrestoredCause};

impl Message for CheckpointName {
    fn format_message(&self, _prefix: &str) -> String {
        use CheckpointName::*;
        match self {
            Turn { number } => format!("turn {number}"),
            TurnEnd { number } => format!("the end of turn {number}"),
            Step { turn_number, step_number } => format!("step {turn_number}.{step_number}"),
            Save { number } => format!("save {number}"),
            Restore { short_id } => format!("restore {short_id}"),
            Other { short_id } => format!("checkpoint {short_id}"),
            Stable { short_id, label } if label.is_empty() => short_id.clone(),
            // Stored as a restore's label, where `get_redacted_label` finds the quotation by its quotes.
            Stable { short_id, label } => format!("{short_id} \"{label}\""),
        }
    }
}

impl Message for PlanTitle {
    fn format_message(&self, _prefix: &str) -> String {
        use PlanTitle::*;
        match self {
            Restore { target, is_before: true } => format!("Restore to before {target}"),
            Restore { target, is_before: false } => format!("Restore to {target}"),
            RestoreDeleted { target, is_before } => {
                format!("Restore what was deleted since {}{target}", if *is_before { "before " } else { "" })
            }
            RestorePaths { first_path, other_count } => {
                format!(
                    "Restore the previous version of {}",
                    super::format_first_and_count(first_path, *other_count)
                )
            }
            RevertTurnsSince { target, is_before: true } => {
                format!("Revert agents' changes since before {target}")
            }
            RevertTurnsSince { target, is_before: false } => {
                format!("Revert agents' changes since {target}")
            }
            RevertTurn { target } => format!("Revert {target}"),
            RevertTurns { targets, .. } => {
                format!("Revert {}", targets.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
            }
            RevertSession { session } => format!("Revert session {session}"),
            RevertCapsule { name } => format!("Revert the changes of capsule {name}"),
            ApplyCapsule { name } => format!("Apply capsule {name}"),
            UndoRestore => "Undo the last restore".into(),
            UndoRevert => "Undo the last revert".into(),
            Redo => "Redo the last undone change".into(),
            UndoInterruptedRestore => "Roll back the interrupted restore".into(),
            FinishInterruptedRestore => "Finish the interrupted restore".into(),
            Bisect => "Bisect".into(),
            EndBisect => "End bisect".into(),
        }
    }
}

impl Message for ChangeSummary {
    /// Such as "README.md is reverted; 2 new files are removed".
    fn format_message(&self, _prefix: &str) -> String {
        if matches!(self, ChangeSummary::GitOnly) {
            return "Git data is restored".into();
        }
        if matches!(self, ChangeSummary::ExternalOnly) {
            return "Only the paths above change".into();
        }
        let ChangeSummary::Computed { groups, counts_directories, is_rollback } = self else {
            return String::new();
        };
        if groups.is_empty() {
            return "nothing changes".into();
        }
        let (noun, suffix) = if *counts_directories { ("directories", "/") } else { ("files", "") };
        let (change_verb, add_verb, adjective) =
            if *is_rollback { ("reverted", "recreated", "new ") } else { ("edited", "created", "") };
        let format_group = |ChangeGroup { effect, first_path, count }: &ChangeGroup| match (effect, count) {
            (ChangeKind::Change, 1) => format!("{first_path}{suffix} is {change_verb}"),
            (ChangeKind::Add, 1) => format!("{first_path}{suffix} is {add_verb}"),
            (ChangeKind::Delete, 1) => format!("{first_path}{suffix} is removed"),
            (ChangeKind::Change, _) => format!("{count} {noun} are {change_verb}"),
            (ChangeKind::Add, _) => format!("{count} {noun} are {add_verb}"),
            (ChangeKind::Delete, _) => format!("{count} {adjective}{noun} are removed"),
        };
        groups.iter().map(format_group).collect::<Vec<_>>().join("; ")
    }
}

impl Message for UnrestoredCause {
    fn format_message(&self, prefix: &str) -> String {
        use UnrestoredCause::*;
        match self {
            NeverSaved(reason) => format!("it wasn't saved ({reason})"),
            UnsavedChange { reason, is_deleted: true } => format!("deleted, and it wasn't saved ({reason})"),
            UnsavedChange { reason, is_deleted: false } => format!("changed, and it wasn't saved ({reason})"),
            UnsavedEdit(reason) => format!("an agent edited it, and it wasn't saved ({reason})"),
            MissingEditTarget(reason) => format!(
                "an agent's edit named it; it doesn't exist now, and if it ever did, it wasn't saved \
                 ({reason})"
            ),
            CoverageLost { short_id } => format!(
                "it has changed, maybe in the turn that made it uncovered; \
                 `{prefix} restore {short_id} -- PATH` restores the last saved version"
            ),
            NewUncoveredPath(SkipReason::Oversize) => "a new large file, so it is kept".into(),
            NewUncoveredPath(reason) => format!("new, but not covered ({reason}), so it is kept"),
            NewRepository => "a new directory that contains a repository is kept intact".into(),
            LinkedWorktree => "a linked worktree; to restore it too, name it after `--`".into(),
            BackupImpossible(reason) => {
                format!("its current contents can't be backed up ({reason}); fix or move it, then try again")
            }
            BlockingDirectory => {
                "blocked by a directory that contains paths that must be kept; move it, then try again".into()
            }
            DatabaseInUse => {
                "a SQLite database that may be in use; stop its program, then restore it by path".into()
            }
            DatabasePartlySaved => {
                "a SQLite database that wasn't saved completely; a partial restore would corrupt it".into()
            }
            Conflict { has_markers: true } => {
                "it conflicts with a later change; resolve its conflict markers".into()
            }
            Conflict { has_markers: false } => {
                "it conflicts with a later change, so it is kept as it is".into()
            }
            NeedsRestore { short_id } => format!(
                "a revert doesn't merge bulk data or Git data; `{prefix} restore {short_id} -- PATH` restores it"
            ),
            GitLosses { losses, short_id } => format!(
                "lost since then: {}; `{prefix} restore {short_id} --git` brings that back",
                format_git_losses(losses)
            ),
            GitObjectsUnsaved { missing_count, short_id } => format!(
                "{missing_count} of its object files weren't saved; \
                 `{prefix} restore {short_id} --git` restores the rest, which `git fsck` may reject"
            ),
            GitObjectsOverwritten { file_count } => format!(
                "{file_count} of its object files were overwritten; delete those that `git fsck` names, then \
                 repeat this restore, which recovers them unless the saved copy was a hard link"
            ),
            GitRefChanged { ref_name } => {
                format!("{ref_name} has been used since that restore, so the repository is unchanged")
            }
            GitDirectoryReplaced => {
                "replaced by another kind of `.git`; move that away, then try again to rebuild the original"
                    .into()
            }
            GitWorktreeRemoved { head, .. } => format!(
                "this linked worktree of {head} no longer exists, and the checkpoint doesn't cover its files; \
                 `git worktree add` recreates it, and `{prefix} projects` shows whether it has its own checkpoints"
            ),
            GitDirectoryBehindSymlink => {
                "its directory was replaced by a symlink; repeat this restore to rebuild it".into()
            }
            GitFailure { message } => format!("{message} Fix that, then try again"),
            External(cause) => cause.format_message(prefix),
            RebuiltRepository => "the rebuilt repository is kept".into(),
            UnsureAuthor(gap) => format_attribution_gap(*gap),
            // Chats have neither `show SEL:PATH` nor redirection.
            MountPoint => "a mount point can't be replaced; unmount it, \
                 or overwrite the file from a terminal with `rewind show SEL:PATH > PATH`"
                .into(),
            Immutable => {
                "it is immutable or append-only; clear that flag with chattr or chflags, then try again"
                    .into()
            }
            ImmutableParent => "its directory is immutable or append-only; \
                 clear that flag with chattr or chflags, then try again"
                .into(),
            ReadOnlyMount => "its directory is on a read-only mount; \
                 run rewind where that is writable, outside any sandbox"
                .into(),
            InUse => "another program has it open or runs in it; close that program, then try again".into(),
            ImpossibleName => {
                format!("this system doesn't allow its name; `{prefix} show SEL:PATH` prints a file")
            }
            SpellingKept { stored_name } => format!(
                "was spelled {stored_name}; its contents are restored, but it has other entries too, so rename it yourself"
            ),
            CaseCollision => format!(
                "another entry has the same name in another case; `{prefix} show SEL:PATH` prints a file"
            ),
            SymlinkForbidden => "it is a symlink; turn on Windows' Developer Mode, then try again".into(),
            ForeignOwner => "it belongs to another user; change its owner, then try again".into(),
            ForeignParent => "its directory belongs to another user and isn't writable; \
                 change its owner or mode, then try again"
                .into(),
        }
    }
}

fn format_git_losses(losses: &[GitLoss]) -> String {
    const MAX_NAMED_LOSSES: usize = 10;
    let format_loss = |loss: &GitLoss| match loss {
        GitLoss::Repository => "files of the repository".into(),
        GitLoss::Stashes { count: 1 } => "1 stash".into(),
        GitLoss::Stashes { count } => format!("{count} stashes"),
        GitLoss::Commits { ref_name } => format!("commits of {ref_name}"),
        GitLoss::Branch { name } => format!("branch {name}"),
        GitLoss::Tag { name } => format!("tag {name}"),
        GitLoss::StagedFile { path } => format!("the staged version of {path}"),
        GitLoss::MergedBranch { name } => format!("branch {name} (its commits remain)"),
    };
    let names: Vec<_> = losses.iter().take(MAX_NAMED_LOSSES).map(format_loss).collect();
    super::format_first_and_count(&names.join(", "), losses.len() - names.len())
}

fn format_attribution_gap(gap: AttributionGap) -> String {
    let circumstance = match gap {
        AttributionGap::NoToolRunning => "while no tool of the turn was running",
        AttributionGap::NestedProject => "while the nested project had a turn of its own open",
        AttributionGap::MissingCheckpoint => "in an interval with a missing checkpoint",
        AttributionGap::UnfinishedTool => "after a tool that was interrupted or never reported its end",
        AttributionGap::ConcurrentSession { turn_number } => {
            &format!("while turn {turn_number}, in another session, also had a tool running")
        }
    };
    let condition = if gap == AttributionGap::NestedProject { " if you name it after `--`" } else { "" };
    format!("changed {circumstance}, so its author is unsure; --include-unsure reverts it too{condition}")
}
