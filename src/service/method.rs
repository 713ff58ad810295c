//! The table of methods and their handlers.

use serde::{Deserialize, Serialize};

use super::arguments::parse_arguments;
use super::context::{Context, Reply};
use super::{capsules, pi, plans, projects, queries};
use crate::base::error::Result;

macro_rules! declare_methods {
    ($($name:ident => $handler:path,)*) => {
        #[derive(Clone, Copy, Debug, Serialize, Deserialize)]
        pub enum Method { $($name,)* }

        impl Method {
            pub(super) fn call_handler(self, context: &Context, arguments_json: &[u8]) -> Result<Reply> {
                match self {$(
                    Method::$name => {
                        let arguments = parse_arguments(arguments_json)?;
                        context.operation.check_cancelled()?;
                        $handler(context, arguments)
                    }
                )*}
            }
        }
    };
}

declare_methods! {
    OpenProject => projects::open_project,
    CollectAllGarbage => projects::collect_all_garbage,
    SaveCheckpoint => projects::save_checkpoint,
    RecordEvent => projects::record_event,
    ListCheckpoints => queries::list_checkpoints,
    ListHistory => queries::list_history,
    ListDeletedPaths => queries::list_deleted_paths,
    ListSessions => queries::list_sessions,
    ForkConversation => projects::fork_conversation,
    ListProjects => queries::list_projects,
    CompareCheckpoints => queries::compare_checkpoints,
    CompareSession => queries::compare_session,
    FormatComparisonDiff => queries::format_comparison_diff,
    FormatComparisonPatch => queries::format_comparison_patch,
    ReadFile => projects::read_file,
    GetStatus => projects::get_status,
    BlameFile => projects::blame_file,
    ExportCheckpoint => projects::export_checkpoint,
    CheckIntegrity => projects::check_integrity,
    CollectGarbage => projects::collect_garbage,
    ForgetPaths => projects::forget_paths,
    ResumePaths => projects::resume_paths,
    PlanRestore => plans::plan_restore,
    PlanRevert => plans::plan_revert,
    PlanUndo => plans::plan_undo,
    PlanRedo => plans::plan_redo,
    PlanCapsule => plans::plan_capsule,
    FormatPlanDiff => plans::format_plan_diff,
    FormatPlanPatch => plans::format_plan_patch,
    ApplyPlan => plans::apply_plan,
    ShowTurn => plans::show_turn,
    FormatTurnDiff => plans::format_turn_diff,
    BisectTurns => plans::bisect_turns,
    SaveCapsule => capsules::save_capsule,
    ListCapsules => capsules::list_capsules,
    ReadCapsule => capsules::read_capsule,
    DeleteCapsule => capsules::delete_capsule,
    GetCapsulePanel => capsules::get_capsule_panel,
    SavePluginCapsule => capsules::save_plugin_capsule,
    RestorePluginCapsule => capsules::restore_plugin_capsule,
    RecordPiEvent => pi::record_event,
    RunPiCommand => pi::run_command,
    OpenPiMenu => pi::open_menu,
    PreviewPiChoice => pi::preview_choice,
    ApplyPiChoice => pi::apply_choice,
    CallPiTool => pi::call_tool,
    ListRecentPrompts => pi::list_recent_prompts,
}

impl Method {
    /// Whether a crash during this method can leave a restore unfinished.
    pub(super) fn may_write_project(self) -> bool {
        use Method::*;
        matches!(
            self,
            ApplyPlan | BisectTurns | RestorePluginCapsule | RunPiCommand | ApplyPiChoice | CallPiTool
        )
    }
}
