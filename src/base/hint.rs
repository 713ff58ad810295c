//! The next step that an error suggests. `render::messages` formats it.

use super::checkpoint_name::CheckpointName;
use super::revert_conflict::RevertConflicts;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    // General and I/O errors.
    ReportBug,
    Retry,
    RerunWhenReady,
    RerunCommand,
    CheckPermissions,
    CheckPath,
    CheckDisk,
    UseWritableDisk,
    FreeDiskSpace,
    FreeDiskSpaceThenCollect,

    // Configuration, project discovery and scans.
    FixConfig,
    FixIgnoreFile,
    SetRewindHome,
    UseProjectDirectory,
    NameDeletedProject,
    ProjectMoved { root: String },
    UseRelativePaths,
    ReduceProjectSize,
    FinishCheckpoint,
    ShortenLabel,

    // The store and its maintenance.
    RepairStore,
    UpgradeRewind,
    WaitForLock,
    RunGc,
    NothingToCollect,
    OmitPathToForgetAll,
    NamePathsToResume,
    ListUncoveredPaths,
    ResumeAncestor,

    // Selectors and queries.
    ListCheckpoints,
    ListCheckpointsOrMovePath,
    ListAllCheckpoints,
    ListRestores,
    ListTurnsForPath,
    ListTurnsForDeletedPath,
    SelectAnotherCheckpoint,
    UseLongerId,
    ShowSessionId,
    QualifySession { selectors: Vec<String> },
    NameSearchText,
    UseTimeFormat,
    UseRange { range: String },
    DiffSession,
    NameTextFile,
    NameNewDirectory,

    // Plans and restores.
    NothingChanged,
    ReviewNewPlan,
    UseLiteralPaths,
    SelectWholeTurn,
    UseSimilarPath { paths: Vec<String> },
    RestoreLastVersion(Box<LastVersion>),
    ResolveConflicts(Box<RevertConflicts>),
    RestoreLastTurn { number: u32 },
    ApplyToOriginalProject,
    MakeReadable,
    UndoOrRedoFailedRestore,
    ResolveInterruptedRestore,

    // Bisect.
    WaitForBisect,
    ListHistory,
    UseFailingCommand,
    UseOncePassingCommand,
    KeepExistingPath,
    RunUndo,
    RecoverDiscardedWrites { original: Box<Hint>, writes: Box<[DiscardedWrites]> },

    // Capsules.
    SaveLargeFiles,
    SaveUncapturedFiles,
    SaveWithoutGit,
    CheckGitRepository,
    FetchGitObject,
    DisableSplitIndex,
    DisableSparseIndex,
    ReduceCapsuleSize,
    UseUneditedPatch,
    DistrustCapsule,
    RestoreCapsuleAtOrigin,
    RestoreCapsuleElsewhere,
    RevertEditsAfterCapsule,
    UndoPartialCapsule,
    SelectListedCapsule,
    UseValidCapsuleName,
    DeleteCapsules,
    ClearCapsuleDirectory,
    ReplaceWithDirectory,

    // Hooks and chat commands.
    RaiseHookTimeout,
    CheckHookInput,
    NameHookEvent,
    SaveManually,
    UpdateAndDiagnose,
    ShowChatHelp,
    RefreshList,
    ShowFileInTerminal,
    RequestChatPlan,
    ReopenPicker,
    OmitConversation,
    RewindInHost,

    // Installation.
    SetHome,
    ChangeRewindHome,
    ReinstallRewind,
    UseNpmCommand,
    NameHost { host_names: &'static [&'static str] },
    NameSupportedHost { host_names: &'static [&'static str] },
    StartHostOnce { host_title: &'static str },
    InstallHost { host_name: &'static str },
    FinishHostSetup { next_step: &'static str },
    FixSettingsThenRetry,
    FixSettingsThenInstall,
    FixSettingsToRunHooks,
    RemoveSetting,
    AskAdministrator,
    ReviewCodexHooks,
    LeaveGeminiSandbox,

    // The command line.
    CheckCommand,
    ShowUsage(Box<UsageHelp>),
    AddSelector { subcommand: String },
    RequestPlanThenConfirm,
    RepeatPlanRequest,

    // The API and the model's tools.
    CheckArgumentTypes,
    EnableInOptions,
    CheckWorkerExecutable,
    RestartProcess,
    RepeatCall,
    CheckForInterruptedRestore,
    UseReportedStore,
    RequestResultAgain,
    UseCheckpointId,
    CheckToolSchema,
    PreviewBeforeConfirming,
}

/// The newest checkpoint that has a missing path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LastVersion {
    pub checkpoint: CheckpointName,
    /// Whether `checkpoint` names an action, and is the state before it.
    pub is_before: bool,
    /// Quoted for a shell, and relative to the working directory.
    pub path_argument: String,
}

/// Paths that were written while bisect's command ran, and were then reset.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DiscardedWrites {
    pub first_path: String,
    pub other_count: usize,
    /// The checkpoint that has the written versions.
    pub short_id: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UsageHelp {
    pub subcommand: Option<String>,
    /// The argument parser's sentence about a similar name.
    pub suggestion: Option<String>,
}
