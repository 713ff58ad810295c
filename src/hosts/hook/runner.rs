//! Handles one event on the main thread, while a watchdog thread enforces the deadline.
//!
//! The watchdog can reply even if the handler is blocked in a system call or on stdin. The handler never waits
//! for that thread to start.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::arguments::{EventSource, HookArguments};
use super::deferred_notices::exchange_notices;
use super::output::{HookOutcome, write_outcome};
use super::subagent::assign_root_session;
use super::worktree::WorktreeRoute;
use crate::agent::chat::{self, Chat, ChatResponse};
use crate::agent::watchdog::{Watchdog, WatchdogHandle, assign_turn_id};
use crate::api::RecordResult;
use crate::base::error::{Error, Result, catch_panic};
use crate::base::operation::OperationContext;
use crate::hosts::adapter::{ChatOptions, HOOK_TIMEOUT};
use crate::hosts::conversation::{TranscriptCheck, check_fork_support, fork_conversation};
use crate::hosts::install::diagnose::list_installed_hosts;
use crate::hosts::payload::Payload;
use crate::model::event::{Event, EventKind};
use crate::platform::exit_immediately;
use crate::project::{Project, ProjectOptions};
use crate::store::session_state::SessionState;

/// How long recording a missed event may take after the deadline.
const TIMEOUT_GRACE_PERIOD: Duration = Duration::from_millis(400);
/// The minimum timeout for reading the payload. An unread chat command would reach the model.
const MIN_PAYLOAD_TIMEOUT: Duration = Duration::from_secs(2);
/// The limit on how much earlier than the watchdog's deadline the handler's own deadline is.
const MAX_DEADLINE_MARGIN: Duration = Duration::from_secs(1);

pub struct HookRunner {
    start_time: Instant,
    /// `hookTimeoutSeconds`.
    configured_timeout: Duration,
    options: ProjectOptions,
    source: EventSource,
    /// The directory in which the host was started: from `-C`, or else from the payload.
    start_directory: OnceLock<PathBuf>,
    /// Set after the payload is read, if it has a `session_directory`.
    route: OnceLock<WorktreeRoute>,
    /// Set after the payload is read.
    event_kind: OnceLock<EventKind>,
    is_reply_claimed: AtomicBool,
}

impl HookRunner {
    pub fn new(mut arguments: HookArguments, options: &ProjectOptions) -> Result<Arc<HookRunner>> {
        let start_time = Instant::now();
        let home = arguments.home.take().or_else(|| options.home.clone());
        let config = arguments.config.take().or_else(|| options.config.clone());
        let options = ProjectOptions { home, config, ..options.clone() };
        Ok(Arc::new(HookRunner {
            start_time,
            start_directory: arguments.start_directory.take().map(OnceLock::from).unwrap_or_default(),
            source: arguments.into_event_source()?,
            configured_timeout: options.get_hook_timeout(),
            options,
            route: OnceLock::new(),
            event_kind: OnceLock::new(),
            is_reply_claimed: AtomicBool::new(false),
        }))
    }

    pub fn run_hook(self: Arc<Self>) {
        let (watchdog, handle) = Watchdog::new();
        let runner = self.clone();
        let watchdog_thread = thread::Builder::new().spawn(move || runner.run_watchdog(watchdog));
        match (catch_panic(|| Ok(self.handle_event(&handle))), watchdog_thread) {
            (Ok(outcome), _) if self.try_claim_reply() => self.write_reply(outcome),
            // The handler panicked or missed the deadline, so the watchdog replies.
            (result, Ok(watchdog_thread)) => {
                match result {
                    Ok(HookOutcome::Recorded(record_result)) => handle.send_result(Ok(record_result)),
                    Ok(_) => drop(handle),
                    Err(error) => handle.send_result(Err(error)),
                }
                let _ = watchdog_thread.join();
            }
            (result, Err(_)) => self.write_reply(result.unwrap_or_else(HookOutcome::Failed)),
        }
    }

    fn write_reply(&self, outcome: HookOutcome) {
        write_outcome(outcome, &self.source, self.event_kind.get().copied());
    }

    /// Returns true for exactly one thread, which then writes the reply.
    fn try_claim_reply(&self) -> bool {
        !self.is_reply_claimed.swap(true, Ordering::SeqCst)
    }

    /// Leaves time within `host_timeout` to record a missed event and reply.
    fn compute_deadline(&self, host_timeout: Duration) -> Instant {
        self.start_time + self.configured_timeout.min(host_timeout.saturating_sub(2 * TIMEOUT_GRACE_PERIOD))
    }

    /// If the handler panics or times out, writes the reply and terminates the process.
    fn run_watchdog(self: Arc<Self>, mut watchdog: Watchdog) {
        let deadline = self.compute_deadline(HOOK_TIMEOUT).max(self.start_time + MIN_PAYLOAD_TIMEOUT);
        if let Err(error) = watchdog.wait_for_result(deadline)
            && self.try_claim_reply()
        {
            self.write_reply(self.clone().run_fallback(watchdog, error));
            exit_immediately(0);
        }
    }

    fn run_fallback(self: Arc<Self>, mut watchdog: Watchdog, error: Error) -> HookOutcome {
        let Some(event) = watchdog.take_event() else { return HookOutcome::Failed(error) };
        if let Some(response) = self.reject_chat_command(&event, &error) {
            return HookOutcome::Intercepted(response);
        }
        let failure = HookOutcome::Failed(error.clone());
        watchdog
            .run_fallback(TIMEOUT_GRACE_PERIOD, move || self.record_missed_event(&event, &error))
            .map_or(failure, HookOutcome::Recorded)
    }

    fn handle_event(&self, watchdog: &WatchdogHandle) -> HookOutcome {
        let payload = match &self.source {
            EventSource::Stdin(host) => host.parse_event(&mut io::stdin().lock()),
            EventSource::Arguments(event) => Payload { event: Some(event.clone()), ..Payload::default() },
        };
        let Some(mut event) = payload.event else {
            return payload.error.map_or(HookOutcome::Ignored, HookOutcome::Failed);
        };
        assign_turn_id(&mut event);
        self.event_kind.get_or_init(|| event.kind);
        if let (Some(session), Some(home)) = (&payload.subagent_session, &self.options.home) {
            assign_root_session(&mut event, session, home);
        }
        if let Some(directory) = payload.start_directory {
            self.start_directory.get_or_init(|| directory);
        }
        let deadline = self.compute_deadline(payload.timeout.unwrap_or(HOOK_TIMEOUT));
        let chat_command = self.extract_chat_command(&event);
        // A confirmed restore must not be interrupted.
        let is_confirmation = chat_command.is_some_and(chat::is_confirmation);
        watchdog.start_event(&event, (!is_confirmation).then_some(deadline));

        // The handler's own deadline is earlier, so that it has time to save its progress.
        let margin = ((deadline - self.start_time) / 4).min(MAX_DEADLINE_MARGIN);
        let operation = OperationContext { deadline: Some(deadline - margin), ..OperationContext::default() };
        if let Some(directory) = &payload.session_directory
            && let Some(route) =
                WorktreeRoute::resolve_route(self.get_start_directory(), directory, &event, &self.options)
        {
            self.route.get_or_init(|| route);
        }
        let error = payload.error.or_else(|| match self.source {
            EventSource::Stdin(host) => host.check_sandbox(&self.options).err(),
            EventSource::Arguments(_) => None,
        });
        if let Some(chat) = self.create_chat(&event) {
            if let (Some(command), None) = (chat_command, &error) {
                let response = chat.respond_to_command(command, &operation);
                return HookOutcome::Intercepted(self.append_intercept_warning(response, &event));
            }
            chat.clear_pending_plan();
        }
        let Some(error) = error else {
            let mut result = self.record_event(&event, &operation);
            if let (EventSource::Stdin(host), Some(path)) = (&self.source, payload.transcript_path) {
                let (start_directory, project_directory) =
                    (self.get_start_directory(), self.get_project_directory());
                let (event, options, operation) = (&event, &self.options, &operation);
                TranscriptCheck { event, path, start_directory, project_directory, options, operation }
                    .report_dropped_turns(*host, &mut result);
            }
            return HookOutcome::Recorded(result);
        };
        match self.reject_chat_command(&event, &error) {
            Some(response) => HookOutcome::Intercepted(response),
            None => HookOutcome::Recorded(self.record_missed_event(&event, &error)),
        }
    }

    fn get_start_directory(&self) -> &Path {
        self.start_directory.get().map_or(Path::new("."), PathBuf::as_path)
    }

    fn get_project_directory(&self) -> &Path {
        self.route.get().map_or(self.get_start_directory(), |route| &route.directory)
    }

    fn record_event(&self, event: &Event, operation: &OperationContext) -> RecordResult {
        let result = match self.route.get() {
            Some(route) => route.record_event(&self.options, event, operation),
            None => Project::try_record_event(self.get_start_directory(), &self.options, event, operation),
        };
        self.exchange_notices(event, result)
    }

    fn record_missed_event(&self, event: &Event, error: &Error) -> RecordResult {
        let result = Project::record_missed_event(self.get_project_directory(), &self.options, event, error);
        self.exchange_notices(event, result)
    }

    fn exchange_notices(&self, event: &Event, mut result: RecordResult) -> RecordResult {
        if let (EventSource::Stdin(host), Some(home)) = (&self.source, &self.options.home)
            && let Some(kinds) = host.list_notice_events()
        {
            let session_state = SessionState::new(home, &event.host, &event.session);
            exchange_notices(&session_state, &mut result.notices, kinds.contains(&event.kind));
        }
        result
    }

    /// `None` unless `event` is a prompt that the user typed, as opposed to a subagent's or a synthetic one.
    fn get_chat_options(&self, event: &Event) -> Option<&'static ChatOptions> {
        match self.source {
            EventSource::Stdin(host) if event.kind == EventKind::Prompt && !event.is_subagent => {
                host.get_info().get_chat_options()
            }
            _ => None,
        }
    }

    fn extract_chat_command<'a>(&self, event: &'a Event) -> Option<&'a str> {
        chat::extract_command(event.text.as_deref()?, self.get_chat_options(event)?.command)
    }

    fn create_chat<'a>(&'a self, event: &'a Event) -> Option<Chat<'a>> {
        let ChatOptions { command, color, .. } = *self.get_chat_options(event)?;
        Some(Chat {
            directory: self.get_project_directory(),
            options: &self.options,
            host: &event.host,
            session: &event.session,
            command,
            color,
            informs_model: matches!(self.source, EventSource::Stdin(host) if host.can_add_context()),
            list_installed_hosts,
            check_fork_support,
            fork_conversation,
        })
    }

    /// The response that reports `error`, if `event` is a chat command.
    fn reject_chat_command(&self, event: &Event, error: &Error) -> Option<ChatResponse> {
        self.extract_chat_command(event)?;
        Some(self.create_chat(event)?.create_error_response(error))
    }

    /// Appends the host's `intercept_warning` to the first response of a session.
    fn append_intercept_warning(&self, mut response: ChatResponse, event: &Event) -> ChatResponse {
        if let Some(warning) = self.get_chat_options(event).and_then(|options| options.intercept_warning)
            && let Ok(home) = self.options.resolve_home()
            && SessionState::new(&home, &event.host, &event.session).try_set_flag(warning)
        {
            response.closing = format!("{} {warning}", response.closing);
        }
        response
    }
}
