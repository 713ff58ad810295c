//! The worker process. It serves one client on standard input, a socket, and exits at end-of-file.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufReader};
use std::net::Shutdown;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use super::context::{Attachment, Context, Reply, Resource};
use super::encoding::{encode_error, encode_value};
use super::protocol::{
    Answer, AttachmentKind, ClientMessage, EXIT_VERSION_MISMATCH, FrameSender, RequestHeader, RequestId,
    VERSION, WORKER_COMMAND, WorkerMessage, read_message,
};
use crate::base::error::{Result, catch_panic};
use crate::base::operation::{OperationContext, ProgressCallback};
use crate::base::progress::{Phase, Progress};
use crate::platform::{LocalSocket, close_inherited_descriptors, spawn_termination_handler};

const MAX_CONCURRENT_REQUESTS: usize = 64;
const STACK_BYTES: usize = 8 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(10);
/// How long cancelled requests get to roll back at shutdown. A thread may be blocked on a stalled mount.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(60);

struct Worker {
    executable: PathBuf,
    sender: FrameSender,
    requests: Mutex<HashMap<RequestId, ActiveRequest>>,
    resources: Mutex<HashMap<RequestId, Resource>>,
}

struct ActiveRequest {
    is_cancelled: Arc<AtomicBool>,
    answer_sender: mpsc::Sender<Option<Answer>>,
}

impl ActiveRequest {
    fn cancel_handler(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
        // Wakes a handler that waits for an answer.
        let _ = self.answer_sender.send(None);
    }
}

/// Runs the worker and returns its exit code. `arguments` follow [`WORKER_COMMAND`].
pub fn run_worker(arguments: &[OsString]) -> u8 {
    if arguments != [VERSION] {
        eprintln!("`{WORKER_COMMAND}` is internal: version {VERSION} of the JavaScript API starts it.");
        return EXIT_VERSION_MISMATCH;
    }
    match serve_client() {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("`{WORKER_COMMAND}` failed: {error}.");
            1
        }
    }
}

fn serve_client() -> io::Result<()> {
    close_inherited_descriptors();
    let executable = std::env::current_exe()?;
    // A working directory inherited from the host would keep its file system busy.
    std::env::set_current_dir("/")?;
    let socket = LocalSocket::from_stdin()?;
    stop_reading_on_signal(socket.try_clone()?)?;
    let (sender, writer_thread) = FrameSender::spawn_writer(socket.try_clone()?)?;
    let worker =
        Arc::new(Worker { executable, sender, requests: Mutex::default(), resources: Mutex::default() });
    let pool = Builder::new_current_thread()
        .max_blocking_threads(MAX_CONCURRENT_REQUESTS)
        .thread_stack_size(STACK_BYTES)
        .build()?;

    let mut reader = BufReader::new(&socket);
    while let Ok((message, payloads)) = read_message(&mut reader) {
        worker.handle_message(message, payloads, &pool);
    }
    worker.requests.lock().values().for_each(ActiveRequest::cancel_handler);
    pool.shutdown_timeout(SHUTDOWN_TIMEOUT);
    worker.sender.close_stream();
    let _ = writer_thread.join();
    Ok(())
}

/// A service manager signals every process of the host. Treating that as end-of-file rolls restores back.
fn stop_reading_on_signal(socket: LocalSocket) -> io::Result<()> {
    spawn_termination_handler(move || drop(socket.shutdown(Shutdown::Read)))
}

impl Worker {
    fn handle_message(self: &Arc<Self>, message: ClientMessage, payloads: Vec<Vec<u8>>, pool: &Runtime) {
        match message {
            ClientMessage::Request(header) => self.start_request(header, payloads, pool),
            ClientMessage::Cancel { id } => {
                if let Some(request) = self.requests.lock().get(&id) {
                    request.cancel_handler();
                }
            }
            ClientMessage::Answer { id, answer } => {
                if let Some(request) = self.requests.lock().get(&id) {
                    let _ = request.answer_sender.send(answer);
                }
            }
            ClientMessage::Release { resource_id } => {
                // Freeing a large plan here would delay the messages behind this one.
                let resource = self.resources.lock().remove(&resource_id);
                let _ = catch_panic(|| Ok(pool.spawn_blocking(move || drop(resource))));
            }
        }
    }

    fn start_request(self: &Arc<Self>, header: RequestHeader, payloads: Vec<Vec<u8>>, pool: &Runtime) {
        let RequestHeader { id, method, host, resource_id, reports_progress, is_cancelled } = header;
        let [arguments_json, handle_state] = payloads.try_into().unwrap_or_default();
        let is_cancelled = Arc::new(AtomicBool::new(is_cancelled));
        let (answer_sender, answer_receiver) = mpsc::channel();
        self.requests.lock().insert(id, ActiveRequest { is_cancelled: is_cancelled.clone(), answer_sender });
        // Looked up now, because the handle's `Release` may be the next message.
        let resource = resource_id.and_then(|resource_id| self.resources.lock().get(&resource_id).cloned());

        let worker = self.clone();
        let run_handler = move || {
            let progress = reports_progress.then(|| Arc::new(ProgressThrottle::new(id, &worker.sender)));
            let on_progress = progress
                .clone()
                .map(|progress| Arc::new(move |update| progress.report_update(update)) as ProgressCallback);
            let send_question = &|json| {
                worker.sender.send_message(&WorkerMessage::Question { id, json }, Vec::new());
                answer_receiver.recv().ok().flatten()
            };
            let operation =
                OperationContext { cancelled: is_cancelled, on_progress, ..OperationContext::default() };
            let executable = &worker.executable;
            let context = Context { operation, host, executable, handle_state, resource, send_question };
            let result = catch_panic(|| method.call_handler(&context, &arguments_json));
            if let Some(progress) = progress {
                progress.flush_update();
            }
            worker.finish_request(id, result);
        };
        // The pool panics when the system refuses it a thread.
        if let Err(error) = catch_panic(|| Ok(pool.spawn_blocking(run_handler))) {
            if let Some(request) = self.requests.lock().get(&id) {
                request.cancel_handler();
            }
            self.finish_request(id, Err(error));
        }
    }

    fn finish_request(&self, id: RequestId, result: Result<Reply>) {
        self.requests.lock().remove(&id);
        let (chunks, attachment) = match result {
            Ok(Reply { value, attachment }) => (encode_value(value), attachment),
            Err(error) => (encode_error(&error), None),
        };
        let mut payloads: Vec<_> = chunks.into_iter().map(String::into_bytes).collect();
        let attachment = attachment.map(|attachment| match attachment {
            Attachment::Bytes(bytes) => {
                payloads.push(bytes);
                AttachmentKind::Bytes
            }
            Attachment::Handle { state, resource, size_hint } => {
                payloads.push(state);
                let has_resource = resource.is_some();
                self.resources.lock().extend(resource.map(|resource| (id, resource)));
                AttachmentKind::Handle { has_resource, size_hint }
            }
        });
        self.sender.send_message(&WorkerMessage::Response { id, attachment }, payloads);
    }
}

/// Sends the first and last update of each phase, and between them one per `PROGRESS_INTERVAL`.
struct ProgressThrottle {
    id: RequestId,
    sender: FrameSender,
    state: Mutex<ThrottleState>,
}

#[derive(Default)]
struct ThrottleState {
    last_sent: Option<(Phase, Instant)>,
    unsent: Option<Progress>,
}

impl ProgressThrottle {
    fn new(id: RequestId, sender: &FrameSender) -> Self {
        ProgressThrottle { id, sender: sender.clone(), state: Mutex::default() }
    }

    fn report_update(&self, update: Progress) {
        let mut state = self.state.lock();
        let previous = state.unsent.take();
        match state.last_sent.filter(|(phase, _)| *phase == update.phase) {
            Some((_, time)) if time.elapsed() < PROGRESS_INTERVAL => return state.unsent = Some(update),
            Some(_) => {}
            None => previous.into_iter().for_each(|previous| self.send_update(previous)),
        }
        state.last_sent = Some((update.phase, Instant::now()));
        self.send_update(update);
    }

    fn flush_update(&self) {
        if let Some(update) = self.state.lock().unsent.take() {
            self.send_update(update);
        }
    }

    fn send_update(&self, Progress { phase, done, total }: Progress) {
        self.sender.send_message(&WorkerMessage::Progress { id: self.id, phase, done, total }, Vec::new());
    }
}
