//! What a hook writes to stdout and stderr.

use std::io::{self, Write};

use super::arguments::EventSource;
use crate::agent::chat::ChatResponse;
use crate::api::RecordResult;
use crate::base::error::Error;
use crate::hosts::adapter::HookReply;
use crate::model::event::EventKind;
use crate::render;

pub enum HookOutcome {
    /// rewind doesn't use this event.
    Ignored,
    /// Nothing was recorded, not even a missed event.
    Failed(Error),
    Recorded(RecordResult),
    /// The prompt was a chat command.
    Intercepted(ChatResponse),
}

impl HookOutcome {
    fn into_reply(self) -> HookReply {
        match self {
            HookOutcome::Ignored => HookReply::Continue { notice: None, context: None },
            HookOutcome::Failed(error) => {
                HookReply::Continue { notice: Some(format_unprotected_notice(&error)), context: None }
            }
            HookOutcome::Recorded(RecordResult { denial: Some(denial), .. }) => {
                HookReply::Deny { reason: render::escape_text(denial.to_string()) }
            }
            HookOutcome::Recorded(RecordResult { notices, context, .. }) => {
                let lines: Vec<_> =
                    notices.iter().map(|notice| render::escape_lines(notice.to_string())).collect();
                HookReply::Continue { notice: (!lines.is_empty()).then(|| lines.join("\n")), context }
            }
            HookOutcome::Intercepted(response) => HookReply::Intercept(response),
        }
    }
}

/// Writes the adapter's reply. Without an adapter, the notice goes to stderr, and the context or a denial to stdout.
pub fn write_outcome(outcome: HookOutcome, source: &EventSource, event_kind: Option<EventKind>) {
    let (stdout_text, stderr_text) = match (source, outcome.into_reply()) {
        (EventSource::Stdin(host), reply) => (host.format_output(&reply, event_kind), None),
        (EventSource::Arguments(_), HookReply::Continue { notice, context }) => (context, notice),
        (EventSource::Arguments(_), HookReply::Intercept(response)) => (Some(response.to_string()), None),
        (EventSource::Arguments(_), HookReply::Deny { reason }) => (Some(reason), None),
    };
    if let Some(text) = stderr_text {
        write_line(io::stderr(), text);
    }
    if let Some(text) = stdout_text {
        write_line(io::stdout(), text);
    }
}

/// Ignores a write error: it means that the host has closed the pipe, so there is nobody to report it to.
pub fn write_line(mut stream: impl Write, text: impl ToString) {
    let _ = writeln!(stream, "{}", text.to_string().trim_end()).and_then(|()| stream.flush());
}

pub fn format_unprotected_notice(error: &Error) -> String {
    format!("rewind: this turn is not protected. {}", render::escape_text(error.to_string()))
}
