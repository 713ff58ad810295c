//! One export for each [`Method`].

use napi::Env;
use napi::bindgen_prelude::{External, Function};
use napi::threadsafe_function::ThreadsafeFunctionCallMode::NonBlocking;
use napi_derive::napi;

use super::call::{Call, ResponsePromise};
use crate::service::Method;
use crate::service::client::{Handle, Question, QuestionCallback};

macro_rules! export_plain_methods {
    ($($name:ident => $method:ident,)*) => {$(
        #[napi(catch_unwind)]
        pub fn $name<'env>(env: &'env Env, call: &Call) -> ResponsePromise<'env> {
            call.send_request(env, Method::$method, None, None)
        }
    )*};
}

macro_rules! export_handle_methods {
    ($($name:ident => $method:ident,)*) => {$(
        #[napi(catch_unwind)]
        pub fn $name<'env>(env: &'env Env, call: &Call, handle: &External<Handle>) -> ResponsePromise<'env> {
            call.send_request(env, Method::$method, Some(handle), None)
        }
    )*};
}

/// These call `may_write` immediately before their first write, and stop unless it returns true.
macro_rules! export_guarded_methods {
    ($($name:ident => $method:ident,)*) => {$(
        #[napi(catch_unwind)]
        pub fn $name<'env>(env: &'env Env, call: &Call, may_write: Function<(), bool>) -> ResponsePromise<'env> {
            call.send_request(env, Method::$method, None, Some(create_write_guard(&may_write)?))
        }
    )*};
}

export_plain_methods! {
    open_project => OpenProject,
    collect_all_garbage => CollectAllGarbage,
    list_projects => ListProjects,
    get_capsule_panel => GetCapsulePanel,
    record_pi_event => RecordPiEvent,
    run_pi_command => RunPiCommand,
    open_pi_menu => OpenPiMenu,
    list_recent_prompts => ListRecentPrompts,
}

export_handle_methods! {
    save_checkpoint => SaveCheckpoint,
    record_event => RecordEvent,
    list_checkpoints => ListCheckpoints,
    list_history => ListHistory,
    list_deleted_paths => ListDeletedPaths,
    list_sessions => ListSessions,
    fork_conversation => ForkConversation,
    compare_checkpoints => CompareCheckpoints,
    compare_session => CompareSession,
    format_comparison_diff => FormatComparisonDiff,
    format_comparison_patch => FormatComparisonPatch,
    read_file => ReadFile,
    get_status => GetStatus,
    blame_file => BlameFile,
    export_checkpoint => ExportCheckpoint,
    check_integrity => CheckIntegrity,
    collect_garbage => CollectGarbage,
    forget_paths => ForgetPaths,
    resume_paths => ResumePaths,
    plan_restore => PlanRestore,
    plan_revert => PlanRevert,
    plan_undo => PlanUndo,
    plan_redo => PlanRedo,
    plan_capsule => PlanCapsule,
    format_plan_diff => FormatPlanDiff,
    format_plan_patch => FormatPlanPatch,
    apply_plan => ApplyPlan,
    show_turn => ShowTurn,
    format_turn_diff => FormatTurnDiff,
    save_capsule => SaveCapsule,
    list_capsules => ListCapsules,
    read_capsule => ReadCapsule,
    delete_capsule => DeleteCapsule,
    preview_pi_choice => PreviewPiChoice,
    apply_pi_choice => ApplyPiChoice,
}

export_guarded_methods! {
    save_plugin_capsule => SavePluginCapsule,
    restore_plugin_capsule => RestorePluginCapsule,
    call_pi_tool => CallPiTool,
}

fn create_write_guard(may_write: &Function<(), bool>) -> napi::Result<QuestionCallback> {
    let may_write = may_write.build_threadsafe_function().weak::<true>().build()?;
    Ok(Box::new(move |question| {
        may_write.call_with_return_value((), NonBlocking, move |is_allowed, _| {
            question.send_answer(is_allowed.ok());
            Ok(())
        });
    }))
}

/// Asks whether a turn passes the bisect test. Answering with `undefined`, or garbage collection, ends the search.
#[napi]
pub struct BisectTrial(Option<Question>);

#[napi]
impl BisectTrial {
    /// The turn whose result is on disk, as JSON; `null` for the state before the oldest turn.
    #[napi(getter)]
    pub fn turn_json(&self) -> &str {
        self.0.as_ref().map_or("null", |question| &question.json)
    }

    /// Only the first answer counts.
    #[napi]
    pub fn send_answer(&mut self, is_passing: Option<bool>) {
        if let Some(question) = self.0.take() {
            question.send_answer(is_passing);
        }
    }

    /// Answers that the turn can't be tested.
    #[napi]
    pub fn send_skip(&mut self) {
        if let Some(question) = self.0.take() {
            question.send_skip();
        }
    }
}

#[napi(catch_unwind)]
pub fn bisect_turns<'env>(
    env: &'env Env,
    call: &Call,
    handle: &External<Handle>,
    on_trial: Function<BisectTrial, ()>,
) -> ResponsePromise<'env> {
    let on_trial = on_trial.build_threadsafe_function().build()?;
    let on_question: QuestionCallback = Box::new(move |question| {
        on_trial.call(BisectTrial(Some(question)), NonBlocking);
    });
    call.send_request(env, Method::BisectTurns, Some(handle), Some(on_question))
}
