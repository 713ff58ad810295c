//! The text of each hint.

use super::{Message, format_first_and_count};
use crate::base::hint::{DiscardedWrites, Hint, UsageHelp};

impl Message for Hint {
    fn format_message(&self, prefix: &str) -> String {
        use Hint::*;
        match self {
            ReportBug => "This is a bug in rewind; please report it.".into(),
            Retry => "Try again.".into(),
            RerunWhenReady => "Run it again when ready.".into(),
            RerunCommand => "Run the command again.".into(),
            CheckPermissions => "Check its owner and permissions.".into(),
            CheckPath => "Check the path.".into(),
            CheckDisk => "Check the disk, then try again.".into(),
            UseWritableDisk => "Run rewind where that disk is writable, outside any sandbox.".into(),
            FreeDiskSpace => "Free some disk space, or run `rewind gc --all`.".into(),
            FreeDiskSpaceThenCollect => "Free some disk space, then run `rewind gc`.".into(),
            FixConfig => "Fix it; nothing is saved until then.".into(),
            FixIgnoreFile => "Fix or remove it; nothing is saved until then.".into(),
            SetRewindHome => "Set REWIND_HOME.".into(),
            UseProjectDirectory => {
                "Run rewind in a project directory instead. `rewind projects` lists them.".into()
            }
            NameDeletedProject => {
                "Check the path. If it was deleted, name its project's root directory.".into()
            }
            ProjectMoved { root } => format_project_moved(root),
            UseRelativePaths => "Paths are relative to the current directory.".into(),
            ReduceProjectSize => {
                "Add the directory to .rewindignore, or start the agent in a smaller directory.".into()
            }
            FinishCheckpoint => format!(
                "Its progress is kept. Run `{prefix} save` to finish it now, or list large directories in \
                 .rewindignore."
            ),
            ShortenLabel => "Shorten it.".into(),
            RepairStore => "Run `rewind doctor --repair`.".into(),
            UpgradeRewind => "Upgrade rewind. The store wasn't modified.".into(),
            WaitForLock => "Wait for it to finish.".into(),
            RunGc => "Use `rewind gc`.".into(),
            NothingToCollect => "There is nothing left to collect.".into(),
            OmitPathToForgetAll => "To erase all its history, name no path.".into(),
            NamePathsToResume => {
                format!("Name the paths to save again; `{prefix} status` lists the forgotten ones.")
            }
            ListUncoveredPaths => format!("`{prefix} status` lists what isn't saved, and why."),
            ResumeAncestor => "Resume that directory instead.".into(),
            ListCheckpoints => format!("`{prefix} list` shows the available checkpoints."),
            ListCheckpointsOrMovePath => format!(
                "`{prefix} list` shows the available checkpoints. A path goes after `--`, as in \
                 `{prefix} diff 1 -- PATH` or `{prefix} restore -- PATH`."
            ),
            ListAllCheckpoints => format!("`{prefix} list --all` shows every checkpoint."),
            ListRestores => format!("`{prefix} list --all` shows earlier restores."),
            ListTurnsForPath => format!("`{prefix} list -- PATH` shows the turns that changed a path."),
            ListTurnsForDeletedPath => {
                format!("`{prefix} list --deleted` shows the deleted files that can be restored.")
            }
            SelectAnotherCheckpoint => format!("Select another from `{prefix} list`."),
            UseLongerId => "Use a longer id prefix.".into(),
            ShowSessionId => format!("`{prefix} sessions` lists the sessions."),
            QualifySession { selectors } => format!("Name one with its host: {}.", selectors.join(" or ")),
            NameSearchText => "Name the text that was added or removed.".into(),
            UseTimeFormat => "Use a value such as 30m, 2h, 3d, today, yesterday or 2026-01-31.".into(),
            UseRange { range } => format!("To compare two checkpoints, use `{prefix} diff {range}`."),
            DiffSession => format!("`{prefix} diff --session ID` shows only one session's changes."),
            NameTextFile => "Name a text file in the project.".into(),
            NameNewDirectory => "Name a new directory.".into(),
            NothingChanged => "Nothing was changed.".into(),
            ReviewNewPlan => "Nothing was changed. Review the new plan.".into(),
            UseLiteralPaths => "Paths are literal, and relative to the current directory.".into(),
            SelectWholeTurn => format!("Name a prompt, a run or a step, or use `{prefix} restore`."),
            UseSimilarPath { paths } => format!("Did you mean {}?", paths.join(" or ")),
            RestoreLastVersion(version) => format!(
                "It last existed {} {}; `{prefix} restore -- {}` restores it.",
                if version.is_before { "before" } else { "at" },
                version.checkpoint,
                version.path_argument
            ),
            ResolveConflicts(conflicts) => conflicts.format_message(prefix),
            RestoreLastTurn { number: 1 } => format!("To roll back the last turn, use `{prefix} restore 1`."),
            RestoreLastTurn { number } => {
                format!("To roll back the last turn that changed files, use `{prefix} restore {number}`.")
            }
            ApplyToOriginalProject => "Apply it to the project that made it.".into(),
            MakeReadable => "Make it readable or move it, then try again.".into(),
            UndoOrRedoFailedRestore => format!(
                "Nothing is lost. `{prefix} undo` rolls back the restore, and `{prefix} redo` finishes it."
            ),
            ResolveInterruptedRestore => format_interrupted_restore(prefix),
            WaitForBisect => "Wait for it to finish, or stop it with Ctrl-C.".into(),
            ListHistory => format!("`{prefix} list` shows the history."),
            UseFailingCommand => "Use a command that fails.".into(),
            UseOncePassingCommand => "If the test is newer than the turns, name its file with --keep. If you know a checkpoint where it passes, name that with --good.".into(),
            KeepExistingPath => "--keep takes paths that exist now, relative to the current directory.".into(),
            RunUndo => format!("Run `{prefix} undo`."),
            RecoverDiscardedWrites { original, writes } => {
                writes.iter().fold(original.format_message(prefix), |text, writes| {
                    text + " " + &writes.format_message(prefix)
                })
            }
            SaveLargeFiles => format!("Use `{prefix} save` or Git itself for files of this size."),
            SaveUncapturedFiles => format!("Use `{prefix} save` for staged, untracked and filtered files."),
            SaveWithoutGit => format!("Use `{prefix} save`, which needs no Git."),
            CheckGitRepository => {
                format!("Check it with `git status`, or use `{prefix} save`, which needs no Git.")
            }
            FetchGitObject => {
                "In a partial clone, `git diff` fetches it; otherwise check with `git fsck`.".into()
            }
            DisableSplitIndex => "Run `git update-index --no-split-index`.".into(),
            DisableSparseIndex => "Run `git sparse-checkout reapply --no-sparse-index`.".into(),
            ReduceCapsuleSize => {
                format!(
                    "Stage the large changes or capture a subdirectory; `{prefix} save` has no such \
                    limit."
                )
            }
            UseUneditedPatch => {
                "Use the unedited output of `git diff --binary`, with its line endings intact.".into()
            }
            DistrustCapsule => "Nothing was changed; don't trust this capsule.".into(),
            RestoreCapsuleAtOrigin => "Restore it where it was saved, or try `git apply -R`.".into(),
            RestoreCapsuleElsewhere => {
                "Nothing was changed. Restore it in a project where it applies.".into()
            }
            RevertEditsAfterCapsule => {
                "That may be done already, or the capsule may be from another project; otherwise revert the \
                 later edits first."
                    .into()
            }
            UndoPartialCapsule => format!("`{prefix} undo` rolls back that part."),
            SelectListedCapsule => "Select a label, id or name from the list of capsules.".into(),
            UseValidCapsuleName => {
                "Use a file name of at most 255 bytes that ends in .patch, with no directory, leading or \
                 trailing space, or control character."
                    .into()
            }
            DeleteCapsules => "Delete capsules that you no longer need.".into(),
            ClearCapsuleDirectory => "Move other files out of it.".into(),
            ReplaceWithDirectory => "Replace it with a real directory.".into(),
            RaiseHookTimeout => {
                "If this repeats, check for a stalled mount or raise `hookTimeoutSeconds`.".into()
            }
            CheckHookInput => "Check that the host writes one JSON object to the hook's stdin.".into(),
            NameHookEvent => "Name the event after the host; see `rewind hook --help`.".into(),
            SaveManually => format!("Run `{prefix} save` for a checkpoint now."),
            UpdateAndDiagnose => "Update rewind, then run `rewind doctor`.".into(),
            ShowChatHelp => format!("`{prefix} help` lists the commands."),
            RefreshList => format!("Run `{prefix} list` again."),
            ShowFileInTerminal => "A file's contents are shown only in a terminal.".into(),
            RequestChatPlan => format!("Request a plan first, as in `{prefix} restore 1`."),
            OmitConversation => "Without --conversation, only the files are restored.".into(),
            RewindInHost => "This doesn't affect the files. Go back in the conversation in the agent itself.".into(),
            ReopenPicker => format!("Open {prefix} again to see the new plan."),
            SetHome => "Set HOME.".into(),
            ChangeRewindHome => "Set REWIND_HOME to another directory.".into(),
            ReinstallRewind => "Install rewind again.".into(),
            UseNpmCommand => "Use the `rewind` command that npm installed.".into(),
            NameHost { host_names } => format!(
                "Name the agent, as in `rewind install codex`. The choices are {}.",
                host_names.join(", ")
            ),
            NameSupportedHost { host_names } => {
                format!("Name one of {}. Any other agent can call `rewind hook`.", host_names.join(", "))
            }
            StartHostOnce { host_title } => format!("Start {host_title} once, then run this again."),
            InstallHost { host_name } => format!("Run `rewind install {host_name}`."),
            FinishHostSetup { next_step } => next_step.to_string(),
            FixSettingsThenRetry => "It wasn't changed. Correct the file, then try again.".into(),
            FixSettingsThenInstall => "No file was changed. Correct it, then run this again.".into(),
            FixSettingsToRunHooks => "Correct the file; until then no hook runs.".into(),
            RemoveSetting => "Remove that setting.".into(),
            AskAdministrator => "Ask your administrator to allow user hooks.".into(),
            ReviewCodexHooks => "Review them with `/hooks` in Codex.".into(),
            LeaveGeminiSandbox => {
                "Start Gemini CLI without its sandbox, or set REWIND_HOME to a directory that the sandbox \
                 can write, such as ~/.cache/rewind, and run `rewind install gemini` again."
                    .into()
            }
            CheckCommand => {
                let shell_command = if cfg!(windows) { "cmd /c ..." } else { "sh -c '...'" };
                format!("Check its name and permissions. Shell syntax needs `-- {shell_command}`.")
            }
            ShowUsage(help) => format_usage_help(help),
            AddSelector { subcommand } => {
                format!(
                    "`{prefix} {subcommand} 1` rolls back the newest turn; `{prefix} list` shows the \
                    others."
                )
            }
            RequestPlanThenConfirm => {
                format!("Request a plan, as in `{prefix} restore 1`, then run `{prefix} yes`.")
            }
            RepeatPlanRequest => "Nothing was changed. Run the first command again for a new plan.".into(),
            CheckArgumentTypes => "Compare the call with its type in index.d.ts.".into(),
            EnableInOptions => "Open the project with `config: { enabled: true }`.".into(),
            CheckWorkerExecutable => {
                "Check that the file is executable and that this process may spawn children, or reinstall \
                 file-rewind."
                    .into()
            }
            RestartProcess => "Restart the process.".into(),
            RepeatCall => "Repeat the call, which starts a new worker process.".into(),
            CheckForInterruptedRestore => format!(
                "If `{prefix} status` reports an interrupted restore, `{prefix} undo` rolls it back and \
                 `{prefix} redo` finishes it."
            ),
            UseReportedStore => "Pass the `store` field of a result of the same call.".into(),
            RequestResultAgain => "Request the plan or turn again.".into(),
            CheckToolSchema => "The tool's input schema lists its arguments and their types.".into(),
            UseCheckpointId => "Use the id from rewind_list or from the plan.".into(),
            PreviewBeforeConfirming => {
                "Call with the same arguments and without confirm, and show that plan to the user.".into()
            }
        }
    }
}

impl Message for DiscardedWrites {
    fn format_message(&self, prefix: &str) -> String {
        format!(
            "{} changed while the command ran, and the changes were rolled back. If that was your work: \
             `{prefix} restore {} -- PATH`.",
            format_first_and_count(&self.first_path, self.other_count),
            self.short_id
        )
    }
}

pub(super) fn format_project_moved(root: &str) -> String {
    format!("This directory was moved to {root}, with its history.")
}

pub(super) fn format_interrupted_restore(prefix: &str) -> String {
    format!(
        "A restore was interrupted, so only some of its files may have been restored. `{prefix} undo` \
         rolls it back; `{prefix} redo` finishes it."
    )
}

fn format_usage_help(help: &UsageHelp) -> String {
    let [suggestion, subcommand] = [&help.suggestion, &help.subcommand]
        .map(|text| text.as_ref().map_or(String::new(), |text| format!("{text} ")));
    format!("{suggestion}`rewind {subcommand}--help` has examples.")
}
