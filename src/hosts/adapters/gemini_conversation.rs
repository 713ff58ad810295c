//! Gemini CLI's conversations. `/rewind` appends a record with the id of the first dropped message.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::agent::chat;
use crate::base::operation::OperationContext;
use crate::hosts::transcript::{
    Conversation, TranscriptCursor, get_file_length, parse_marked_line, scan_lines, scan_lines_backward,
};
use crate::model::event::Event;
use crate::project::DroppedTurns;

const REWIND_KEY: &str = "$rewindTo";

pub struct GeminiConversation;

impl Conversation for GeminiConversation {
    fn get_chat_command(&self) -> &'static str {
        chat::PREFIX
    }

    /// Reads what was appended since the previous prompt. Payloads have no turn id, so turns are matched by time.
    fn find_dropped_turns(
        &self,
        _event: &Event,
        path: &Path,
        cursor: &mut TranscriptCursor,
        operation: &OperationContext,
    ) -> Result<Option<DroppedTurns>> {
        let length = get_file_length(path);
        let start = std::mem::replace(&mut cursor.offset, length);
        if cursor.path != path {
            return Ok(None);
        }
        let mut rewinds = Vec::new();
        scan_lines(path, &mut (start..length), operation, |offset, line| {
            let record: Value = parse_marked_line(line, REWIND_KEY)?;
            rewinds.push((offset, record[REWIND_KEY].as_str()?.to_owned()));
            None::<()>
        })?;
        let mut times_ms = Vec::new();
        for (offset, id) in rewinds {
            let find_message =
                |line: &[u8]| parse_marked_line::<Value>(line, &id).filter(|record| record["id"] == id);
            times_ms.extend(
                scan_lines_backward(path, offset, operation, find_message)?.and_then(get_prompt_time),
            );
        }
        Ok(times_ms.into_iter().min().map(DroppedTurns::Since))
    }
}

/// `None` for a message within a turn, to which Gemini CLI rolls back after a failed request.
fn get_prompt_time(message: Value) -> Option<i64> {
    let is_prompt = message["type"] == "user" && message["content"][0]["functionResponse"].is_null();
    let timestamp = message["timestamp"].as_str().filter(|_| is_prompt)?;
    timestamp.parse().ok().map(jiff::Timestamp::as_millisecond)
}
