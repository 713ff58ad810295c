//! The messages between a client and its worker process, and their framing.
//!
//! A frame is a list of byte strings: a JSON header, then the payloads that the header documents. The list
//! and each string start with their length as a little-endian `u64`.

use std::io::{self, BufWriter, Read, Write};
use std::net::Shutdown;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Method;
use crate::base::progress::Phase;
use crate::model::repo_path::RepoPathBuf;
use crate::platform::LocalSocket;

/// The first argument of the executable when it runs as a worker. The second is [`VERSION`].
pub const WORKER_COMMAND: &str = "api-worker";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The worker's exit code when a package upgrade replaced the executable under a running host.
pub const EXIT_VERSION_MISMATCH: u8 = 64;

/// Unique in the host process. It also identifies the resource that the request leaves in the worker.
pub type RequestId = u64;

/// The host's state at the time of a call.
#[derive(Clone, Serialize, Deserialize)]
pub struct HostContext {
    /// `None` if the working directory was deleted and the host has no record of its path.
    pub working_directory: Option<RepoPathBuf>,
    /// The value of `HOME`.
    pub user_home: Option<String>,
    /// The value of `REWIND_HOME`.
    pub rewind_home: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RequestHeader {
    pub id: RequestId,
    pub method: Method,
    pub host: HostContext,
    pub resource_id: Option<RequestId>,
    pub reports_progress: bool,
    pub is_cancelled: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Answer {
    Yes,
    No,
    /// Only a bisect trial can be skipped.
    Skip,
}

#[derive(Serialize, Deserialize)]
pub enum ClientMessage {
    /// Payloads: the arguments as JSON, then the handle's state, which is empty without a handle.
    Request(RequestHeader),
    Cancel {
        id: RequestId,
    },
    /// `answer` is `None` if the host dropped the question.
    Answer {
        id: RequestId,
        answer: Option<Answer>,
    },
    Release {
        resource_id: RequestId,
    },
}

#[derive(Serialize, Deserialize)]
pub enum WorkerMessage {
    Progress {
        id: RequestId,
        phase: Phase,
        done: i64,
        total: Option<i64>,
    },
    Question {
        id: RequestId,
        json: String,
    },
    /// Payloads: the chunks from `encoding`, then the attachment if there is one.
    Response {
        id: RequestId,
        attachment: Option<AttachmentKind>,
    },
}

#[derive(Serialize, Deserialize)]
pub enum AttachmentKind {
    Bytes,
    Handle { has_resource: bool, size_hint: usize },
}

type Frame = Vec<Vec<u8>>;

/// Queues frames for a writer thread, so that a suspended peer blocks neither an event loop nor a restore.
#[derive(Clone)]
pub struct FrameSender(Sender<Option<Frame>>);

impl FrameSender {
    /// The returned thread ends after `close_stream`, or when the peer has disconnected.
    pub fn spawn_writer(socket: LocalSocket) -> io::Result<(FrameSender, JoinHandle<()>)> {
        let (sender, frames) = mpsc::channel::<Option<Frame>>();
        let writer_thread = thread::Builder::new().name("rewind-writer".into()).spawn(move || {
            let mut writer = BufWriter::new(&socket);
            // After a write error the peer has disconnected, which the reading side reports.
            let _ =
                frames.iter().map_while(|frame| frame).try_for_each(|frame| write_frame(&mut writer, &frame));
            let _ = socket.shutdown(Shutdown::Write);
        })?;
        Ok((FrameSender(sender), writer_thread))
    }

    pub fn send_message(&self, header: &impl Serialize, mut payloads: Vec<Vec<u8>>) {
        payloads.insert(0, serde_json::to_vec(header).expect("message headers are plain data"));
        let _ = self.0.send(Some(payloads));
    }

    /// Sends end-of-file after the queued frames, and discards later ones.
    pub fn close_stream(&self) {
        let _ = self.0.send(None);
    }
}

fn write_frame(writer: &mut impl Write, frame: &Frame) -> io::Result<()> {
    writer.write_all(&(frame.len() as u64).to_le_bytes())?;
    for part in frame {
        writer.write_all(&(part.len() as u64).to_le_bytes())?;
        writer.write_all(part)?;
    }
    writer.flush()
}

/// Reads one header and its payloads. End-of-file is an error.
pub fn read_message<H: DeserializeOwned>(reader: &mut impl Read) -> io::Result<(H, Vec<Vec<u8>>)> {
    let part_count = read_length(reader)?;
    let header = serde_json::from_slice(&read_part(reader)?)?;
    let payloads = (1..part_count).map(|_| read_part(reader)).collect::<io::Result<_>>()?;
    Ok((header, payloads))
}

fn read_length(reader: &mut impl Read) -> io::Result<usize> {
    let mut bytes = [0; 8];
    reader.read_exact(&mut bytes)?;
    usize::try_from(u64::from_le_bytes(bytes)).map_err(io::Error::other)
}

fn read_part(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = read_length(reader)?;
    let mut part = Vec::new();
    // An allocation failure must be an error, because an abort would end the host.
    part.try_reserve_exact(length)?;
    part.resize(length, 0);
    reader.read_exact(&mut part).map(|()| part)
}
