//! The interface to a host's conversation, and read-only access to its JSON Lines transcript.
//!
//! The formats are private. A reader that finds anything unexpected reports no dropped turn.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::base::operation::OperationContext;
use crate::model::event::{Event, EventKind};
use crate::project::DroppedTurns;

const CHUNK_BYTES: usize = 64 << 10;

pub trait Conversation: Sync {
    /// How the user runs rewind in this host's chat.
    fn get_chat_command(&self) -> &'static str;

    /// Whether an event of `kind` can reveal that the user went back.
    fn is_checked_at(&self, kind: EventKind) -> bool {
        kind == EventKind::Prompt
    }

    /// The turns that left the conversation since `cursor`, which it advances. `path` is the current transcript,
    /// and `cursor.path` still the previous one.
    fn find_dropped_turns(
        &self,
        event: &Event,
        path: &Path,
        cursor: &mut TranscriptCursor,
        operation: &OperationContext,
    ) -> Result<Option<DroppedTurns>>;

    fn can_fork(&self) -> bool {
        false
    }

    /// Has the host copy the conversation up to the prompt. An error message is a clause.
    fn fork_conversation(&self, _request: &ForkRequest) -> Result<HostFork> {
        bail!("the host has no interface for it")
    }
}

/// What a session's hooks have read of its transcript.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TranscriptCursor {
    pub path: PathBuf,
    /// The directory in which the host was started.
    pub directory: PathBuf,
    pub offset: u64,
    /// The id of a prompt that the host hasn't written yet.
    pub pending_turn: Option<String>,
    /// Text for the model that no reply could carry yet.
    pub pending_context: Option<String>,
}

pub struct ForkRequest<'a> {
    pub session: &'a str,
    /// The host's id for the first prompt to omit.
    pub turn: &'a str,
    pub cursor: &'a TranscriptCursor,
}

pub struct HostFork {
    /// `None` if nothing precedes the prompt, so that `arguments` start a new conversation.
    pub session: Option<String>,
    /// The command line that opens the fork.
    pub arguments: Vec<String>,
}

/// 0 if the file doesn't exist.
pub fn get_file_length(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

/// Opening a FIFO would block.
fn open_transcript(path: &Path) -> Result<File> {
    anyhow::ensure!(path.is_file(), "the transcript {} doesn't exist", path.display());
    Ok(File::open(path)?)
}

/// Calls `visit` with the offset and bytes of each complete line in `range`, until it returns a value.
/// `range.start` advances past the visited lines.
pub fn scan_lines<T>(
    path: &Path,
    range: &mut Range<u64>,
    operation: &OperationContext,
    mut visit: impl FnMut(u64, &[u8]) -> Option<T>,
) -> Result<Option<T>> {
    let mut file = open_transcript(path)?;
    file.seek(SeekFrom::Start(range.start))?;
    let mut reader = BufReader::with_capacity(CHUNK_BYTES, file.take(range.end.saturating_sub(range.start)));
    let mut line = Vec::new();
    while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        operation.check_cancelled()?;
        let value = visit(range.start, &line);
        range.start += line.len() as u64;
        if value.is_some() {
            return Ok(value);
        }
        line.clear();
    }
    Ok(None)
}

/// Calls `visit` with each line before the offset `end`, last first, until it returns a value.
pub fn scan_lines_backward<T>(
    path: &Path,
    mut end: u64,
    operation: &OperationContext,
    mut visit: impl FnMut(&[u8]) -> Option<T>,
) -> Result<Option<T>> {
    let (mut file, mut remainder) = (open_transcript(path)?, Vec::new());
    while end > 0 {
        operation.check_cancelled()?;
        // The chunk grows with a long line, so that copying the remainder stays linear.
        let start = end.saturating_sub(CHUNK_BYTES.max(remainder.len()) as u64);
        let mut chunk = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut chunk)?;
        chunk.append(&mut remainder);
        while let Some(newline) = memchr::memrchr(b'\n', &chunk) {
            if let Some(value) = visit(&chunk[newline + 1..]) {
                return Ok(Some(value));
            }
            chunk.truncate(newline);
        }
        (remainder, end) = (chunk, start);
    }
    Ok(visit(&remainder))
}

/// Parses `line` only if it contains `marker`, since most of a transcript is tool output.
pub fn parse_marked_line<'a, T: Deserialize<'a>>(line: &'a [u8], marker: &str) -> Option<T> {
    memchr::memmem::find(line, marker.as_bytes())?;
    serde_json::from_slice(line).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scan_lines_backward_yields_lines_that_span_chunks() {
        let lines = [1, 3 * CHUNK_BYTES, CHUNK_BYTES - 1, CHUNK_BYTES, 0, 7].map(|length| "x".repeat(length));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, lines.join("\n")).unwrap();
        let mut lengths = Vec::new();
        scan_lines_backward(
            file.path(),
            get_file_length(file.path()),
            &OperationContext::default(),
            |line| {
                lengths.insert(0, line.len());
                None::<()>
            },
        )
        .unwrap();
        assert_eq!(lengths, lines.map(|line| line.len()));
    }
}
