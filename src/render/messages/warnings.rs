//! The text of each warning.

use super::hints::{format_interrupted_restore, format_project_moved};
use super::{Message, format_cause, format_first_and_count};
use crate::base::skip_reason::SkipReason;
use crate::base::warning::{
    ApplyWarning, BisectWarning, CoverageRemedy, CoverageWarning, GitHead, PlanWarning, ProjectWarning,
    Warning,
};

const SHORT_COMMIT_LENGTH: usize = 8;

impl Message for Warning {
    fn format_message(&self, prefix: &str) -> String {
        match self {
            Warning::Coverage(warning) => warning.format_message(prefix),
            Warning::Project(warning) => warning.format_message(prefix),
            Warning::Plan(warning) => warning.format_message(prefix),
            Warning::Apply(warning) => warning.format_message(prefix),
            Warning::Bisect(warning) => warning.format_message(prefix),
            Warning::Maintenance(warning) => warning.format_message(prefix),
            Warning::GitData(warning) => warning.format_message(prefix),
            Warning::Watch(warning) => warning.format_message(prefix),
            Warning::Storage(warning) => warning.format_message(prefix),
            Warning::External(warning) => warning.format_message(prefix),
            Warning::Bulk(warning) => warning.format_message(prefix),
            Warning::NonfatalError { message, warnings, hint } => {
                format!("{} {}", format_cause(message, warnings, prefix), hint.format_message(prefix))
            }
            Warning::Stored(text) => text.clone(),
        }
    }
}

impl Message for SkipReason {
    fn format_message(&self, _prefix: &str) -> String {
        let text = match self {
            SkipReason::Repository => "version control data",
            SkipReason::LiveState => "live state of rewind or an agent",
            SkipReason::Special => "a socket, FIFO or device",
            SkipReason::Generated => "dependencies, caches or build output",
            SkipReason::Log => "a git-ignored log",
            SkipReason::LargeIgnoredDirectory => "a git-ignored directory of over 10,000 files or 256 MiB",
            SkipReason::Ignored => "git-ignored, and captureIgnored is off",
            SkipReason::Excluded => "matches exclude or .rewindignore",
            SkipReason::Forgotten => "erased by forget",
            SkipReason::Oversize => "over maxFileBytes",
            SkipReason::Pending => "bulk data that wasn't stored yet",
            SkipReason::Unsupported => "can't be created on this system",
            SkipReason::OverBulkLimit => "over maxBulkBytes",
            SkipReason::Unreadable => "unreadable",
            SkipReason::OutOfScope => "outside the capsule",
            SkipReason::Lost => "removed by retention, or lost to damage in the store",
        };
        text.into()
    }
}

impl Message for CoverageWarning {
    fn format_message(&self, prefix: &str) -> String {
        use CoverageWarning::*;
        let format_status_hint = || format!("`{prefix} status` lists what isn't covered.");
        match self {
            UnreadablePaths { first_path, has_others } => {
                let suffix = if *has_others { " and other paths" } else { "" };
                format!("{first_path}{suffix} can't be read, and so can't be saved. {}", format_status_hint())
            }
            UncoveredEdit { path, reason, remedy } => format!(
                "{path} isn't saved ({reason}), so the agent's edits there can't be undone. {}",
                format_remedy(remedy)
            ),
            UnreadableGitIndex { work_tree } => format!(
                "Git's index for {work_tree}/ can't be read, so tracked files in dependency and build \
                 directories may not be saved. Check it with `git status`."
            ),
            CoverageLost { first_path, other_count, reason, remedy } => format!(
                "{} {} no longer saved ({reason}), so later changes there can't be undone. {}",
                format_first_and_count(first_path, *other_count),
                if *other_count == 0 { "is" } else { "are" },
                remedy.as_ref().filter(|_| *other_count == 0).map_or_else(format_status_hint, format_remedy)
            ),
            ForgottenPathWritten { path, path_argument } => format!(
                "{path} isn't saved (erased by forget), so changes to it can't be undone. \
                 To save it again, run `rewind forget --resume {path_argument}`."
            ),
        }
    }
}

fn format_remedy(remedy: &CoverageRemedy) -> String {
    match remedy {
        CoverageRemedy::RaiseMaxFileBytes => "To save it, raise maxFileBytes.".into(),
        CoverageRemedy::AddPatterns(patterns) => {
            let patterns: Vec<_> = patterns.iter().map(|pattern| format!("`{pattern}`")).collect();
            format!("To save it, add {} to .rewindignore.", patterns.join(" and "))
        }
    }
}

impl Message for ProjectWarning {
    fn format_message(&self, prefix: &str) -> String {
        use ProjectWarning::*;
        match self {
            RestoreInterrupted => format_interrupted_restore(prefix),
            RestoreRunning => "A restore is running.".into(),
            HistoryDamaged => "Some history records are damaged. Run `rewind doctor --repair`.".into(),
            CheckpointDamaged => "It is damaged; run `rewind doctor`.".into(),
            StoreSalvaged => "Part of the store was damaged. The current files were stored again; \
                 `rewind doctor` checks older checkpoints."
                .into(),
            HooksDisabled => "Hooks record nothing, because the config has \"enabled\": false.".into(),
            Moved { root } => format_project_moved(root),
            RecordedInAncestor { root } => {
                format!("Agents' turns are recorded in {root}. Run rewind there to see them.")
            }
            ContainsProjects { paths } => format!(
                "This directory has no history, but projects below it do: {}. Use `rewind -C DIRECTORY`; \
                 `rewind projects` lists them all.",
                super::format_first_and_count(
                    &paths[..paths.len().min(5)].join(", "),
                    paths.len().saturating_sub(5)
                )
            ),
            UnknownPath { path, similar_paths } => match similar_paths.join(" or ") {
                names if names.is_empty() => format!("{path} is neither in the project nor in its history."),
                names => {
                    format!("{path} is neither in the project nor in its history. Did you mean {names}?")
                }
            },
            NumericLabel => "A numeric selector is read as a list number before a label, so select this \
                save by its id."
                .into(),
            ListNumbersShifted => format!(
                "Turn numbers have changed since the last list in this chat. Numbers that you type refer \
                 to that list; those above are current. `{prefix} list` refreshes them."
            ),
            CommandNotRun => "The command wasn't run.".into(),
        }
    }
}

impl Message for PlanWarning {
    fn format_message(&self, prefix: &str) -> String {
        use PlanWarning::*;
        const GIT_UNCHANGED_NOTE: &str = "Only files are restored; Git's branches and commits are unchanged.";
        match self {
            BranchSwitched { from, to } => format!(
                "Since this checkpoint the branch has switched from {} to {}. {GIT_UNCHANGED_NOTE}",
                format_branch(from),
                format_branch(to)
            ),
            HeadMoved { from, to } => format!(
                "Since this checkpoint HEAD has moved to another commit ({} to {}). {GIT_UNCHANGED_NOTE}",
                format_commit(from),
                format_commit(to)
            ),
            RootMissing => "The project directory no longer exists, and will be recreated.".into(),
            RootRecreated => "The project directory was recreated since this checkpoint, so it may \
                contain a different project."
                .into(),
            UndoBlocked => {
                "This can't be applied completely, so it stays on top of the stack. Unblock the paths and \
                 repeat the command; repeating it while they are blocked skips it."
                    .into()
            }
            UndoSkipped { short_id } => format!(
                "This is still blocked, and is now skipped. \
                 `{prefix} restore {short_id} -- PATH` restores the blocked paths."
            ),
            TurnsSinceRestore => format!(
                "Agents have run since that restore. To roll back the last turn instead, use `{prefix} \
                 restore 1`."
            ),
            SessionTruncated => "The history before this session's oldest turn was removed. Its earlier \
                turns, if any, aren't reverted."
                .into(),
            RenameFollowed { old_path, new_path, other_count } => format!(
                "{old_path} has been renamed to {new_path}, so its change is reverted there.{}",
                if *other_count > 0 {
                    format!(" The same applies to {other_count} more.")
                } else {
                    String::new()
                }
            ),
            MovedIntoProject { first_path, other_count } => format!(
                "{} existed elsewhere before this checkpoint. If that location wasn't saved, this removes \
                 the only copy; `{prefix} undo` recovers it.",
                format_first_and_count(first_path, *other_count)
            ),
            LastDifference { name, short_id } => {
                format!("The files last differed at {name}; `{prefix} diff {short_id}` shows how.")
            }
            Replanned => {
                "Files changed after that plan was made, so nothing was done. This is the new plan.".into()
            }
        }
    }
}

fn format_commit(head: &GitHead) -> &str {
    head.commit.as_deref().map_or("no commit", |id| &id[..id.floor_char_boundary(SHORT_COMMIT_LENGTH)])
}

fn format_branch(head: &GitHead) -> String {
    head.branch.clone().unwrap_or_else(|| format!("a detached HEAD at {}", format_commit(head)))
}

impl Message for ApplyWarning {
    fn format_message(&self, _prefix: &str) -> String {
        use ApplyWarning::*;
        match self {
            RolledBack => "No file was changed.".into(),
            ConcurrentWrite { first_path, other_count, short_id } => {
                let suffix =
                    if *other_count > 0 { format!(" (with {other_count} more)") } else { String::new() };
                format!(
                    "{first_path}{suffix} was written during the restore. \
                     That version is saved in checkpoint {short_id}."
                )
            }
            RecreatedDuringSwap { path } => {
                format!("{path} was recreated while it was being restored, and is kept as written.")
            }
            OldEntryKept { path, kept_path } => format!(
                "Part of the old {path} is in use or couldn't be saved or removed, \
                 and is kept as {kept_path}."
            ),
            OpenFileMoved { path, kept_path } => format!(
                "A program is still writing to the old {path}, which is kept as {kept_path}. Restart it."
            ),
            CleanupFailed { cause } => {
                format!("The files are restored, but cleanup failed and will be retried. {cause}")
            }
            AgentsNotNotified { cause } => format!("Agents won't be notified of this restore. {cause}"),
        }
    }
}

impl Message for BisectWarning {
    fn format_message(&self, prefix: &str) -> String {
        use BisectWarning::*;
        match self {
            Running => "A bisect is running, so the files may be as they were at an earlier turn.".into(),
            TurnWillBeDiscarded => {
                format!("{} Changes made until it ends are rolled back.", Running.format_message(prefix))
            }
            Unrestored { path, cause } => format!("{path}: {}", cause.format_message(prefix)),
            PassedAtTurnEnd => "The command still passed when this turn ended: \
                 the breaking change came afterwards, outside the turn."
                .into(),
            SkippedTurns { oldest_turn_number } => format!(
                "The command skipped the turns just before this one, so the cause may be any turn back to turn {oldest_turn_number}."
            ),
            ConcurrentTurn { turn_number } => {
                format!("Turn {turn_number} ran concurrently, and may be the cause instead.")
            }
            WritesDiscarded(writes) => writes.format_message(prefix),
        }
    }
}
