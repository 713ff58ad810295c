//! Bounds the time that a host waits for an event, even if the handler blocks in a system call.
//!
//! The handler and the [`Watchdog`] run on two threads. A hook process runs the handler on its main thread,
//! so that it never waits for a thread to start; [`record_with_timeout`] runs the watchdog there.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use crate::api::RecordResult;
use crate::base::error::{Error, ErrorCode, Result, catch_panic};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::model::event::{Event, EventKind};
use crate::project::{Project, ProjectOptions};

/// The name prefix of the model's tools. They create their own checkpoints, outside the turn.
const OWN_TOOL_PREFIX: &str = "rewind_";
/// In [`record_with_timeout`], the time past the hook timeout for the checkpoint, and again for the fallback.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
const STACK_BYTES: usize = 8 << 20;

enum Message {
    Started { event: Box<Event>, deadline: Option<Instant> },
    Finished(Result<RecordResult>),
}

/// The handler's end of the channel to a [`Watchdog`].
pub struct WatchdogHandle(Sender<Message>);

impl WatchdogHandle {
    /// Replaces the watchdog's deadline. With `deadline: None`, the handler is never timed out.
    pub fn start_event(&self, event: &Event, deadline: Option<Instant>) {
        let _ = self.0.send(Message::Started { event: Box::new(event.clone()), deadline });
    }

    pub fn send_result(self, result: Result<RecordResult>) {
        let _ = self.0.send(Message::Finished(result));
    }

    /// Runs `task` on a detached thread and sends its result.
    fn spawn_task(self, task: impl FnOnce() -> RecordResult + Send + 'static) -> io::Result<()> {
        let run_task = move || self.send_result(catch_panic(|| Ok(task())));
        thread::Builder::new().stack_size(STACK_BYTES).spawn(run_task).map(drop)
    }
}

pub struct Watchdog {
    sender: Sender<Message>,
    receiver: Receiver<Message>,
    event: Option<Box<Event>>,
}

impl Watchdog {
    /// Starts no thread.
    pub fn new() -> (Watchdog, WatchdogHandle) {
        let (sender, receiver) = mpsc::channel();
        (Watchdog { sender: sender.clone(), receiver, event: None }, WatchdogHandle(sender))
    }

    /// Returns the handler's result or a timeout error. `deadline` applies until `start_event` replaces it.
    pub fn wait_for_result(&mut self, deadline: Instant) -> Result<RecordResult> {
        let mut deadline = Some(deadline);
        loop {
            match self.receiver.recv_timeout(deadline.map_or(Duration::MAX, get_remaining_time)) {
                Ok(Message::Started { event, deadline: event_deadline }) => {
                    (self.event, deadline) = (Some(event), event_deadline);
                }
                Ok(Message::Finished(result)) => return result,
                Err(_) => return Err(self.create_timeout_error()),
            }
        }
    }

    /// Takes the event of `start_event`. `None` if the handler never received one.
    pub fn take_event(&mut self) -> Option<Event> {
        self.event.take().map(|event| *event)
    }

    /// Runs `record_missed_event` on another thread, since it can block just as the handler did. Returns its
    /// result or the handler's late one, or `None` if neither arrives within `grace_period`.
    pub fn run_fallback(
        self,
        grace_period: Duration,
        record_missed_event: impl FnOnce() -> RecordResult + Send + 'static,
    ) -> Option<RecordResult> {
        let _ = WatchdogHandle(self.sender).spawn_task(record_missed_event);
        let deadline = Instant::now() + grace_period;
        let mut silent_result = None;
        while let Ok(message) = self.receiver.recv_timeout(get_remaining_time(deadline)) {
            let Message::Finished(Ok(result)) = message else { continue };
            if !result.notices.is_empty() || result.context.is_some() || result.denial.is_some() {
                return Some(result);
            }
            // A notice is issued once per session, so the other thread's result may contain it.
            silent_result = Some(result);
        }
        silent_result
    }

    fn create_timeout_error(&self) -> Error {
        let (resource, hint) = match self.event {
            Some(_) => ("the disk", Hint::RaiseHookTimeout),
            None => ("the host's payload", Hint::CheckHookInput),
        };
        Error::new(ErrorCode::Timeout, format!("Timed out while waiting for {resource}."), hint)
    }
}

fn get_remaining_time(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now())
}

/// Gives a prompt without a turn id a random one. A prompt that times out can be both recorded and marked
/// as missed, and the id merges those records into one turn.
pub fn assign_turn_id(event: &mut Event) {
    if event.kind == EventKind::Prompt {
        event.turn.get_or_insert_with(|| format!("{:016x}", fastrand::u64(..)));
    }
}

pub struct RecordRequest {
    pub directory: PathBuf,
    pub options: ProjectOptions,
    pub event: Event,
    /// True if `event.tool` can't write, so it needs no checkpoint.
    pub is_read_only_tool: bool,
}

/// Records an event for a long-lived host. Returns within `hookTimeoutSeconds` and two grace periods.
pub fn record_with_timeout(mut request: RecordRequest, operation: &OperationContext) -> Result<RecordResult> {
    let is_own_tool = request.event.tool.as_ref().is_some_and(|tool| tool.starts_with(OWN_TOOL_PREFIX));
    if request.is_read_only_tool || is_own_tool {
        return Ok(RecordResult { protected: true, ..RecordResult::default() });
    }
    assign_turn_id(&mut request.event);
    let deadline = Instant::now() + request.options.get_hook_timeout() + GRACE_PERIOD;
    let request = Arc::new(request);
    let record_event = {
        let (request, operation) = (request.clone(), operation.clone());
        move || Project::try_record_event(&request.directory, &request.options, &request.event, &operation)
    };
    let (mut watchdog, handle) = Watchdog::new();
    handle.start_event(&request.event, Some(deadline));
    let spawn_result = handle.spawn_task(record_event).map_err(Error::from_internal_failure);
    spawn_result.and_then(|()| watchdog.wait_for_result(deadline)).or_else(|error| {
        let record_missed_event = {
            let error = error.clone();
            move || Project::record_missed_event(&request.directory, &request.options, &request.event, &error)
        };
        watchdog.run_fallback(GRACE_PERIOD, record_missed_event).ok_or(error)
    })
}
