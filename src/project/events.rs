//! Records agents' events: a checkpoint for each, or a missed-event record and a notice on failure.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::checkpoint::{CheckpointResult, LockedProject, truncate_utf8};
use super::coverage_notices::list_coverage_notices;
use super::discovery::resolve_real_path;
use super::tool_calls::ToolCall;
use super::{Project, ProjectOptions, bisect};
use crate::api::{HookRun, RecordResult};
use crate::base::error::{Error, ErrorCode, Result, catch_panic};
use crate::base::notice::Notice;
use crate::base::operation::OperationContext;
use crate::base::warning::BisectWarning;
use crate::bulk::{CaptureMode, describe_capture_failure};
use crate::config::Config;
use crate::history::format_rfc3339;
use crate::history::labels::build_label;
use crate::model::event::{Event, EventKind, RUN_HOST};
use crate::model::record::{Record, RecordKind};
use crate::model::repo_path::RepoPathBuf;
use crate::platform::{NULL_DEVICE, bytes_to_path, path_to_bytes};
use crate::store::StoreRegistry;
use crate::store::session_state::SessionState;

/// The fraction of `hookTimeoutSeconds` after which a checkpoint is abandoned, leaving time to record that.
const HOOK_DEADLINE_FRACTION: f32 = 0.9;
const MAX_ID_BYTES: usize = 256;
/// A tool that names more files than this is treated like a command.
const MAX_NAMED_PATHS: usize = 500;

/// Whether a prompt consumes the pending restore notices. Only a host's prompt hook can deliver them.
#[derive(Clone, Copy, PartialEq)]
enum NoticeDelivery {
    Deliver,
    Defer,
}

fn get_record_kind(kind: EventKind) -> Option<RecordKind> {
    Some(match kind {
        EventKind::SessionStart => return None,
        EventKind::Prompt => RecordKind::Prompt,
        EventKind::Run => RecordKind::Run,
        EventKind::ToolStart => RecordKind::ToolStart,
        EventKind::ToolEnd => RecordKind::ToolEnd,
        EventKind::TurnEnd => RecordKind::TurnEnd,
        EventKind::Interrupt => RecordKind::Interrupt,
    })
}

fn open_session_state(home: &Path, event: &Event) -> SessionState {
    SessionState::new(home, &event.host, &event.session)
}

impl Project {
    /// `open_workspace` for an agent's session. The session keeps its initial root, even if the agent
    /// deletes or creates a `.git`, or deletes `directory`.
    pub fn open_session(
        directory: &Path,
        options: &ProjectOptions,
        host: &str,
        session: &str,
    ) -> Result<Project> {
        let project = Project::open_with_resolver(directory, options, |resolver, directory, home| {
            let (session_state, name) =
                (SessionState::new(home, host, session), format!("root of {}", directory.display()));
            let stored_root = session_state.read_value(&name).map(|root| PathBuf::from(bytes_to_path(&root)));
            Ok(stored_root.filter(|root| root.is_absolute() && directory.starts_with(root)).unwrap_or_else(
                || {
                    let store_root =
                        |root: &&Path| drop(session_state.write_value(&name, path_to_bytes(root)));
                    resolver.find_work_tree(directory).inspect(store_root).unwrap_or(directory).into()
                },
            ))
        })?;
        project.require_directory(|| true).map(|()| project)
    }

    pub fn get_session_state(&self, host: &str, session: &str) -> SessionState {
        SessionState::new(&self.home, host, session)
    }

    /// `open_session` and `record_event` for hooks and plugins. An error or panic is returned as a notice.
    /// Without a deadline in `operation`, it times out within `hookTimeoutSeconds`.
    pub fn try_record_event(
        directory: &Path,
        options: &ProjectOptions,
        event: &Event,
        operation: &OperationContext,
    ) -> RecordResult {
        Project::try_record_with_delivery(directory, options, event, operation, NoticeDelivery::Deliver)
    }

    /// Records a prompt in the project at `directory` for the turn of `event`, which began in the project at
    /// `previous_directory`. The label is copied from there.
    pub fn resume_turn(
        previous_directory: &Path,
        directory: &Path,
        options: &ProjectOptions,
        event: &Event,
        operation: &OperationContext,
    ) -> RecordResult {
        let find_label = || {
            let project = Project::open_session(previous_directory, options, &event.host, &event.session)?;
            let is_session_prompt = |record: &Record| {
                (record.kind, record.is_subagent) == (RecordKind::Prompt, false)
                    && record.host.as_ref() == Some(&event.host)
                    && record.session.as_ref() == Some(&event.session)
            };
            Ok(project
                .resolve_store()?
                .read_log()?
                .records
                .into_iter()
                .rfind(is_session_prompt)
                .map(|record| record.label))
        };
        let prompt = Event {
            turn: event.turn.clone(),
            text: catch_panic(find_label).ok().flatten(),
            ..Event::new(EventKind::Prompt, &event.host, &event.session)
        };
        Project::try_record_with_delivery(directory, options, &prompt, operation, NoticeDelivery::Defer)
    }

    fn try_record_with_delivery(
        directory: &Path,
        options: &ProjectOptions,
        event: &Event,
        operation: &OperationContext,
        delivery: NoticeDelivery,
    ) -> RecordResult {
        let call = ToolCall::analyze_event(event, directory);
        if let Some(result) = call.find_early_result(options) {
            return result;
        }
        let result = catch_panic(|| {
            let open_project = || {
                let project = Project::open_session(directory, options, &event.host, &event.session)?;
                project.load_config().map(|config| (project, config))
            };
            let (project, config) = match open_project() {
                Ok(opened) => opened,
                Err(error) => {
                    let denial = call.deny_unpreserved(directory, options, &error).ok_or(error)?;
                    return Ok(RecordResult { denial: Some(denial), ..RecordResult::default() });
                }
            };
            let deadline = operation
                .deadline
                .or_else(|| Some(Instant::now() + config.hook_timeout.mul_f32(HOOK_DEADLINE_FRACTION)));
            project.checkpoint_event(
                &call,
                config,
                &OperationContext { deadline, ..operation.clone() },
                delivery,
            )
        });
        result.unwrap_or_else(|error| Project::record_missed_event(directory, options, event, &error))
    }

    /// Marks `event` as unprotected, for a hook that failed with `error` before or during `try_record_event`.
    pub fn record_missed_event(
        directory: &Path,
        options: &ProjectOptions,
        event: &Event,
        error: &Error,
    ) -> RecordResult {
        let mut record_result = RecordResult::default();
        let home = options.resolve_home().unwrap_or_else(|_| NULL_DEVICE.into());
        let config = Config::load_layered(&home, options.config.as_ref()).unwrap_or_default();
        record_result.denial = ToolCall::analyze_event(event, directory).check_homes(options, &config);
        if !config.enabled || record_result.denial.is_some() {
            return record_result;
        }
        let _ = catch_panic(|| {
            Project::open_session(directory, options, &event.host, &event.session)
                .map(|project| project.mark_missed(event, error))
        });
        // A session start only warms the store, so its timeout isn't reported. The next prompt reports its own.
        let is_warm_up_timeout = event.kind == EventKind::SessionStart && error.code == ErrorCode::Timeout;
        let notice = Notice::UnprotectedTurn(error.clone());
        if !is_warm_up_timeout && open_session_state(&home, event).is_new_notice(&notice) {
            record_result.notices.push(notice);
        }
        record_result
    }

    /// Checkpoints an agent's event. An error is recorded as a missed event, then returned.
    pub fn record_event(&self, event: &Event, operation: &OperationContext) -> Result<RecordResult> {
        let call = ToolCall::analyze_event(event, &self.working_directory);
        if let Some(result) = call.find_early_result(&self.options) {
            return Ok(result);
        }
        let result = self
            .load_config()
            .and_then(|config| self.checkpoint_event(&call, config, operation, NoticeDelivery::Deliver));
        result.inspect_err(|error| self.mark_missed(event, error))
    }

    fn mark_missed(&self, event: &Event, error: &Error) {
        let (Some(kind), Ok(store)) = (get_record_kind(event.kind), self.resolve_store()) else { return };
        let previous_seq = store.read_last_record().ok().flatten().map_or(0, |last_record| last_record.seq);
        let mut record = self.build_record(
            event,
            &self.resolve_paths(event),
            Record { problem: Some(error.message.clone()), previous_seq, ..Record::new(kind) },
        );
        record.assign_id();
        store.mark_missed(&record, store.create_if_missing().is_err());
    }

    fn build_record(&self, event: &Event, real_paths: &[PathBuf], record: Record) -> Record {
        let truncate_id = |text: &String| truncate_utf8(text, MAX_ID_BYTES);

        let is_start = event.kind == EventKind::ToolStart;
        Record {
            label: build_label(event),
            host: Some(truncate_id(&event.host)),
            session: Some(truncate_id(&event.session)),
            turn: event
                .turn
                .as_ref()
                .map(truncate_id)
                .filter(|_| is_start || event.kind == EventKind::Prompt),
            is_subagent: event.is_subagent,
            tool: event.tool.as_ref().map(truncate_id).or_else(|| is_start.then(|| "tool".into())),
            tool_call_id: event.tool_call_id.as_ref().map(truncate_id),
            paths: (is_start && (1..=MAX_NAMED_PATHS).contains(&event.paths.len()))
                .then(|| self.list_named_paths(&event.paths, real_paths)),
            ..record
        }
    }

    /// The paths that an edit tool is about to write, with symlinks resolved.
    fn resolve_paths(&self, event: &Event) -> Vec<PathBuf> {
        let paths = event.paths.iter().filter(|_| event.kind == EventKind::ToolStart).take(MAX_NAMED_PATHS);
        paths.filter_map(|path| resolve_real_path(&self.working_directory.join(path)).ok()).collect()
    }

    /// A tool writes through symlinks, so the result has both `paths` and their resolved `real_paths`.
    fn list_named_paths(&self, paths: &[PathBuf], real_paths: &[PathBuf]) -> Vec<RepoPathBuf> {
        let mut named_paths: Vec<_> =
            paths.iter().chain(real_paths).filter_map(|path| self.to_repo_path(path).ok()).collect();
        named_paths.sort();
        named_paths.dedup();
        named_paths.into_iter().map(RepoPathBuf).collect()
    }

    /// Whether `event` is a redundant turn end. Hosts report a session's end as a turn end, even with no open turn.
    fn has_no_open_turn(&self, event: &Event) -> Result<bool> {
        if event.kind != EventKind::TurnEnd {
            return Ok(false);
        }
        let (store, end_record) =
            (self.resolve_store()?, self.build_record(event, &[], Record::new(RecordKind::TurnEnd)));
        let last_record = store.read_last_record()?;
        let has_ended = last_record.as_ref().is_none_or(|last_record| {
            (last_record.kind, &last_record.host, &last_record.session, last_record.is_subagent)
                == (end_record.kind, &end_record.host, &end_record.session, false)
        });
        let last_time = last_record.map_or(i64::MIN, |last_record| last_record.time);
        Ok(has_ended && store.read_missed_events()?.last().is_none_or(|missed| missed.time < last_time))
    }

    fn checkpoint_event(
        &self,
        call: &ToolCall,
        config: Config,
        operation: &OperationContext,
        delivery: NoticeDelivery,
    ) -> Result<RecordResult> {
        let (event, mut record_result) = (call.event, RecordResult::default());
        if !config.enabled && event.host != RUN_HOST {
            return Ok(record_result);
        }
        let preservation = self.preserve_outside(call, &config, operation, || {
            let store = self.resolve_store()?;
            store.create_if_missing().map(|()| store)
        });
        if preservation.denial.is_some() {
            return Ok(RecordResult { denial: preservation.denial, ..record_result });
        }
        if self.has_no_open_turn(event)? {
            self.finalize_tool_calls(event, operation);
            return Ok(record_result);
        }
        let mut locked_project = self.lock_store(config, operation)?;
        let session_state = open_session_state(&self.home, event);
        let follows_restore = locked_project
            .transaction
            .last_record
            .as_ref()
            .is_some_and(|last_record| last_record.kind == RecordKind::Done);
        let real_paths = self.resolve_paths(event);
        let mut record = get_record_kind(event.kind).map(|kind| match kind {
            RecordKind::Prompt | RecordKind::Run | RecordKind::ToolStart => {
                self.build_record(event, &real_paths, self.create_record(kind, &locked_project))
            }
            _ => self.build_record(event, &[], Record::new(kind)),
        });
        record.iter_mut().for_each(|record| self.set_named_targets(call, record));
        locked_project.destructive_targets = self.list_destructive_targets(call);
        let is_run = event.kind == EventKind::Run || event.host == RUN_HOST;
        let mode = if is_run { CaptureMode::Foreground } else { CaptureMode::Background };
        let CheckpointResult { scan, has_queued_jobs } =
            self.create_checkpoint(&mut locked_project, record.as_mut(), mode, operation)?;
        let LockedProject { transaction, config, mut warnings, .. } = locked_project;
        if event.kind == EventKind::Prompt && !event.is_subagent && delivery == NoticeDelivery::Deliver {
            record_result.context =
                self.take_model_context(&transaction.store, &session_state, follows_restore);
        }
        if event.kind == EventKind::Prompt && bisect::is_running(&transaction.store) {
            warnings.push(BisectWarning::TurnWillBeDiscarded.into());
        }
        let store = transaction.store.clone();
        drop(transaction);
        if has_queued_jobs {
            let result = self.complete_capture(&store, record.as_ref().map(|record| record.id), operation);
            warnings.extend(result.unwrap_or_else(|error| vec![describe_capture_failure(error)]));
        }
        if let Some(record) = &record {
            warnings.extend(self.complete_preservation(
                (call, preservation),
                (&store, &config),
                (record, &scan),
                operation,
            ));
        }
        warnings.extend(self.finalize_tool_calls(event, operation));
        warnings.extend(list_coverage_notices(&config, event, record.as_ref(), &scan));
        let external_path = (real_paths.into_iter())
            .find(|path| !config.capture_external && self.create_capture_scope().is_external(path))
            .map(|path| Notice::ExternalPath { path: path.display().to_string(), root: self.format_root() });
        let notices = warnings.into_iter().map(Notice::Warning).chain(external_path);
        let notices = notices.chain(
            record.as_ref().and_then(|record| self.check_turn_deletions(&store, &session_state, record)),
        );
        record_result.notices = notices.filter(|notice| session_state.is_new_notice(notice)).collect();
        Ok(RecordResult { id: record.map(|record| record.id.to_string()), protected: true, ..record_result })
    }

    /// The time of each host's latest hook run, over all projects.
    pub fn list_hook_runs(options: &ProjectOptions) -> Result<Vec<HookRun>> {
        let mut latest_times = BTreeMap::new();
        for store in StoreRegistry::new(&options.resolve_home()?).list_stores()? {
            for record in store
                .read_log()
                .unwrap_or_default()
                .records
                .into_iter()
                .chain(store.read_missed_events().unwrap_or_default())
            {
                if let Some(host) = record.host {
                    let time = latest_times.entry(host).or_insert(record.time);
                    *time = record.time.max(*time);
                }
            }
        }
        Ok(latest_times.into_iter().map(|(host, time)| create_hook_run(host, time)).collect())
    }
}

pub fn create_hook_run(host: String, epoch_ms: i64) -> HookRun {
    HookRun { host, time: format_rfc3339(epoch_ms), epoch_ms }
}
