//! The host's end of the connection to a worker process. It opens no file of the project or the store.

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use parking_lot::Mutex;

use super::encoding::encode_error;
use super::protocol::{
    Answer, AttachmentKind, ClientMessage, EXIT_VERSION_MISMATCH, FrameSender, RequestHeader, RequestId,
    VERSION, WORKER_COMMAND, WorkerMessage, read_message,
};
use super::{HostContext, Method};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::progress::Progress;
use crate::platform::{FileOwner, LocalSocket, get_effective_owner, spawn_in_new_process_group};

/// Shared by all clients, so that a restarted worker never resolves an old handle to another resource.
static NEXT_REQUEST_ID: AtomicU64 = AtomicU64::new(0);

pub struct Request<'a> {
    pub method: Method,
    pub arguments_json: String,
    pub host: HostContext,
    pub handle: Option<&'a Handle>,
    /// True if the caller cancelled it before it was sent.
    pub is_cancelled: bool,
}

pub type QuestionCallback = Box<dyn Fn(Question) + Send>;

/// They run on the client's reader thread, and must not block.
pub struct Callbacks {
    pub on_progress: Option<Box<dyn Fn(Progress) + Send>>,
    pub on_question: Option<QuestionCallback>,
    pub on_response: Box<dyn FnOnce(Response) + Send>,
}

pub struct Response {
    /// The value or the error, as `encoding` splits it.
    pub chunks: Vec<String>,
    pub attachment: Option<Attachment>,
}

impl Response {
    pub fn from_error(error: &Error) -> Response {
        Response { chunks: encode_error(error), attachment: None }
    }
}

pub enum Attachment {
    Bytes(Vec<u8>),
    Handle(Handle),
}

/// An opaque project, plan, turn or menu. Dropping it frees its memory in the worker.
pub struct Handle {
    state: Vec<u8>,
    resource: Option<(RequestId, FrameSender)>,
    /// Estimated bytes in both processes.
    pub size_hint: usize,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some((resource_id, sender)) = self.resource.take() {
            sender.send_message(&ClientMessage::Release { resource_id }, Vec::new());
        }
    }
}

/// A yes-or-no question that blocks its request. Dropping it answers `None`.
pub struct Question {
    pub json: String,
    id: RequestId,
    sender: FrameSender,
    answer: Option<Answer>,
}

impl Question {
    pub fn send_answer(mut self, answer: Option<bool>) {
        self.answer = answer.map(|is_yes| if is_yes { Answer::Yes } else { Answer::No });
    }

    pub fn send_skip(mut self) {
        self.answer = Some(Answer::Skip);
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        self.sender.send_message(&ClientMessage::Answer { id: self.id, answer: self.answer }, Vec::new());
    }
}

pub struct Canceller {
    id: RequestId,
    sender: FrameSender,
}

impl Canceller {
    pub fn cancel_request(self) {
        self.sender.send_message(&ClientMessage::Cancel { id: self.id }, Vec::new());
    }
}

/// The requests without a response, or `None` once the worker has exited.
type PendingRequests = Mutex<Option<HashMap<RequestId, (Method, Callbacks)>>>;

/// Owns one worker process. Dropping it makes the worker cancel its requests, roll back and exit.
pub struct Client {
    sender: FrameSender,
    pending: Arc<PendingRequests>,
    credentials: FileOwner,
}

impl Drop for Client {
    fn drop(&mut self) {
        self.sender.close_stream();
    }
}

impl Client {
    /// `environment` is the worker's whole environment.
    pub fn spawn_worker(executable: &Path, environment: HashMap<String, String>) -> Result<Client> {
        let try_spawn = || -> io::Result<Client> {
            let mut command = Command::new(executable);
            let socket = LocalSocket::connect_to_child(&mut command)?;
            let (sender, _) = FrameSender::spawn_writer(socket.try_clone()?)?;
            let pending = Arc::new(Mutex::new(Some(HashMap::new())));
            let client = Client { sender, pending, credentials: get_effective_owner() };
            let child = spawn_in_new_process_group(
                command.args([WORKER_COMMAND, VERSION]).env_clear().envs(environment).stderr(Stdio::null()),
            )?;
            let response_reader =
                ResponseReader { sender: client.sender.clone(), pending: client.pending.clone() };
            thread::Builder::new()
                .name("rewind-reader".into())
                .spawn(move || response_reader.read_until_exit(socket, child))?;
            Ok(client)
        };
        try_spawn().map_err(|error| {
            Error::new(
                ErrorCode::Io,
                format!("Can't start rewind's worker process {}: {error}.", executable.display()),
                Hint::CheckWorkerExecutable,
            )
            .with_source(error)
        })
    }

    /// False once the worker has exited, or the host has changed its user or group: the worker must not
    /// keep privileges that the host has dropped.
    pub fn is_usable(&self) -> bool {
        self.pending.lock().is_some() && self.credentials == get_effective_owner()
    }

    /// Never blocks. `on_response` is called exactly once, even if the worker crashes.
    pub fn send_request(&self, request: Request, callbacks: Callbacks) -> Canceller {
        let Request { method, arguments_json, host, handle, is_cancelled } = request;
        let id = NEXT_REQUEST_ID.fetch_add(1, Ordering::Relaxed);
        let resource_id = handle.and_then(|handle| Some(handle.resource.as_ref()?.0));
        let reports_progress = callbacks.on_progress.is_some();
        let header = RequestHeader { id, method, host, resource_id, reports_progress, is_cancelled };
        let handle_state = handle.map(|handle| handle.state.clone()).unwrap_or_default();
        match self.pending.lock().as_mut() {
            Some(pending) => drop(pending.insert(id, (method, callbacks))),
            None => (callbacks.on_response)(Response::from_error(&create_exit_error(None, false))),
        }
        self.sender.send_message(&ClientMessage::Request(header), vec![arguments_json.into(), handle_state]);
        Canceller { id, sender: self.sender.clone() }
    }
}

struct ResponseReader {
    sender: FrameSender,
    pending: Arc<PendingRequests>,
}

impl ResponseReader {
    fn read_until_exit(self, socket: LocalSocket, mut child: Child) {
        let mut reader = BufReader::new(&socket);
        while let Ok((message, payloads)) = read_message(&mut reader) {
            self.handle_message(message, payloads);
        }
        let pending_requests = self.pending.lock().take().unwrap_or_default();
        // After a malformed frame the worker is still running, and must not block on a write.
        let _ = socket.shutdown(std::net::Shutdown::Both);
        self.sender.close_stream();
        let status = child.wait().ok();
        for (method, callbacks) in pending_requests.into_values() {
            (callbacks.on_response)(Response::from_error(&create_exit_error(
                status,
                method.may_write_project(),
            )));
        }
    }

    fn handle_message(&self, message: WorkerMessage, mut payloads: Vec<Vec<u8>>) {
        match message {
            WorkerMessage::Progress { id, phase, done, total } => self.with_callbacks(id, |callbacks| {
                if let Some(on_progress) = &callbacks.on_progress {
                    on_progress(Progress { phase, done, total });
                }
            }),
            WorkerMessage::Question { id, json } => {
                let question = Question { json, id, sender: self.sender.clone(), answer: None };
                self.with_callbacks(id, |callbacks| {
                    if let Some(on_question) = &callbacks.on_question {
                        on_question(question);
                    }
                });
            }
            WorkerMessage::Response { id, attachment } => {
                let attachment =
                    attachment.and_then(|kind| Some(self.create_attachment(id, kind, payloads.pop()?)));
                let response = match payloads.into_iter().map(String::from_utf8).collect() {
                    Ok(chunks) => Response { chunks, attachment },
                    Err(error) => Response::from_error(&Error::from_internal_failure(error)),
                };
                let request = self.pending.lock().as_mut().and_then(|pending| pending.remove(&id));
                if let Some((_, callbacks)) = request {
                    (callbacks.on_response)(response);
                }
            }
        }
    }

    fn with_callbacks(&self, id: RequestId, callback: impl FnOnce(&Callbacks)) {
        if let Some((_, callbacks)) = self.pending.lock().as_ref().and_then(|pending| pending.get(&id)) {
            callback(callbacks);
        }
    }

    fn create_attachment(&self, id: RequestId, kind: AttachmentKind, payload: Vec<u8>) -> Attachment {
        match kind {
            AttachmentKind::Bytes => Attachment::Bytes(payload),
            AttachmentKind::Handle { has_resource, size_hint } => {
                let resource = has_resource.then(|| (id, self.sender.clone()));
                Attachment::Handle(Handle { state: payload, resource, size_hint })
            }
        }
    }
}

fn create_exit_error(status: Option<ExitStatus>, may_have_written: bool) -> Error {
    if status.and_then(|status| status.code()) == Some(EXIT_VERSION_MISMATCH.into()) {
        let message =
            format!("This process loaded file-rewind {VERSION}, but another version is now installed.");
        return Error::new(ErrorCode::Internal, message, Hint::RestartProcess);
    }
    let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
    let message = format!("rewind's worker process exited before it answered{status}.");
    match may_have_written {
        true => Error::new(ErrorCode::Incomplete, message, Hint::CheckForInterruptedRestore),
        false => Error::new(ErrorCode::Internal, message, Hint::RepeatCall),
    }
}
