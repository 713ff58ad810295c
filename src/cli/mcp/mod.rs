//! `rewind mcp`: a Model Context Protocol server on standard input and output.
//!
//! Tool calls run one at a time on the main thread. Another thread reads the input, so that pings and
//! cancellations are handled during a call.

mod protocol;
mod tools;

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use parking_lot::Mutex;
use serde_json::Value;

use super::context::CommandContext;
use super::exit_code::ExitCode;
use crate::agent::tools::ToolSession;
use crate::base::error::{Error, IoResultExt, Result};
use crate::base::operation::OperationContext;
use crate::platform::{SignalGuard, TERMINATION_SIGNALS};
use crate::project::discovery::resolve_real_path;
use protocol::{Action, MAX_MESSAGE_BYTES, ToolCall};

/// The unanswered tool calls, by request id. The running one has its cancellation flag.
type PendingCalls = Mutex<HashMap<Value, Option<Arc<AtomicBool>>>>;

/// Serves until standard input closes or a termination signal arrives.
pub fn run_server(context: &CommandContext) -> Result<ExitCode> {
    // Resolved once, because the agent may delete the working directory.
    let directory = resolve_real_path(&context.directory)?;
    // A preview can be confirmed only on the connection that requested it.
    let session = format!("{:032x}", fastrand::u128(..));
    let (pending_calls, (sender, receiver)) = (Arc::<PendingCalls>::default(), mpsc::channel());
    let reader_calls = pending_calls.clone();
    let reader = thread::Builder::new()
        .spawn(move || read_messages(&reader_calls, &sender))
        .map_err(Error::from_internal_failure)?;
    for call in receiver {
        // A signal cancels the call, so that a restore is never left half applied.
        let guard = SignalGuard::new(&TERMINATION_SIGNALS);
        match pending_calls.lock().get_mut(&call.id) {
            Some(flag) => *flag = Some(guard.cancelled.clone()),
            None => continue,
        }
        let tool_session = ToolSession {
            directory: &directory,
            options: &context.options,
            host: "mcp",
            session: &session,
            operation: &OperationContext {
                cancelled: guard.cancelled.clone(),
                ..OperationContext::default()
            },
            before_write: &|| Ok(()),
        };
        let result = tools::call_tool(&tool_session, call.tool, &call.arguments);
        // A cancelled request gets no response.
        if pending_calls.lock().remove(&call.id).is_some() {
            write_message(&call.create_response(result));
            if guard.cancelled.load(Ordering::SeqCst) {
                return Ok(ExitCode::Failure);
            }
        }
    }
    let read_result = reader.join().map_err(|_| Error::from_internal_failure("the input thread panicked"))?;
    read_result.with_io_context("read", "standard input").map(|()| ExitCode::Success)
}

fn read_messages(pending_calls: &PendingCalls, sender: &mpsc::Sender<ToolCall>) -> io::Result<()> {
    let mut input = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        match protocol::handle_message(&line) {
            Action::Ignore => {}
            Action::Respond(response) => write_message(&response),
            Action::Cancel(id) => {
                // The lock is held while the flag is set, so that it can't cancel the next call instead.
                if let Some(Some(flag)) = pending_calls.lock().remove(&id) {
                    flag.store(true, Ordering::SeqCst);
                }
            }
            Action::CallTool(call) => {
                pending_calls.lock().entry(call.id.clone()).or_default();
                let _ = sender.send(call);
            }
        }
        if line.len() > MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
    }
}

/// Ignores a write error: the client has exited, so the input ends too.
fn write_message(message: &Value) {
    let mut output = io::stdout().lock();
    let _ = output.write_all(format!("{message}\n").as_bytes()).and_then(|()| output.flush());
}
