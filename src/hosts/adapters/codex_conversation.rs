//! Codex's conversations. Esc Esc starts a new rollout file, which inherits a prefix of an older one.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::base::operation::OperationContext;
use crate::hosts::host_process::HostProcess;
use crate::hosts::transcript::{
    Conversation, ForkRequest, HostFork, TranscriptCursor, parse_marked_line, scan_lines,
};
use crate::model::event::Event;
use crate::platform::create_user_command;
use crate::project::DroppedTurns;

const PROGRAM: &str = "codex";

pub struct CodexConversation;

impl Conversation for CodexConversation {
    /// `$rewind` would break Esc Esc.
    fn get_chat_command(&self) -> &'static str {
        "!rewind"
    }

    /// Reads nothing while the path is unchanged, and otherwise only the dropped part of the old files.
    fn find_dropped_turns(
        &self,
        _event: &Event,
        path: &Path,
        cursor: &mut TranscriptCursor,
        operation: &OperationContext,
    ) -> Result<Option<DroppedTurns>> {
        if cursor.path == path || !cursor.path.is_file() {
            return Ok(None);
        }
        let (segments, mut turn_ids) = (list_segments(path, operation)?, Vec::new());
        for (old_path, old_end) in list_segments(&cursor.path, operation)? {
            let retained_segment = segments.iter().find(|(path, _)| path.file_name() == old_path.file_name());
            let start = retained_segment.map_or(0, |(_, end)| *end);
            turn_ids.extend(list_turn_ids(&old_path, start, old_end, operation)?);
        }
        // A file that repeats its history drops none of it.
        let repeated_ids = list_turn_ids(path, 0, u64::MAX, operation)?;
        turn_ids.retain(|id| !repeated_ids.contains(id));
        Ok(Some(DroppedTurns::WithIds(turn_ids)))
    }

    fn can_fork(&self) -> bool {
        true
    }

    fn fork_conversation(&self, request: &ForkRequest) -> Result<HostFork> {
        let mut server = HostProcess::spawn_program(
            create_user_command(PROGRAM.as_ref()).arg("app-server"),
            &request.cursor.directory,
        )?;
        let client_info = json!({ "name": "rewind", "version": env!("CARGO_PKG_VERSION") });
        // `beforeTurnId` is experimental. Unlike `lastTurnId`, it can select the first prompt.
        let params = json!({ "clientInfo": client_info, "capabilities": { "experimentalApi": true } });
        send_request(&mut server, "initialize", params)?;
        send_message(&mut server, &json!({ "method": "initialized" }));
        let params =
            json!({ "threadId": request.session, "beforeTurnId": request.turn, "excludeTurns": true });
        let result = send_request(&mut server, "thread/fork", params)?;
        let session = result["thread"]["id"].as_str().context("its response has no thread id")?;
        server.wait_for_exit()?;
        Ok(HostFork {
            session: Some(session.into()),
            arguments: [PROGRAM, "resume", session].map(Into::into).into(),
        })
    }
}

/// A write error means that the server has exited, which the next read reports with its output.
fn send_message(server: &mut HostProcess, message: &Value) {
    if let Some(input) = &mut server.input {
        let _ = writeln!(input, "{message}");
    }
}

fn send_request(server: &mut HostProcess, method: &str, params: Value) -> Result<Value> {
    send_message(server, &json!({ "id": method, "method": method, "params": params }));
    while let Some(line) = server.read_line()? {
        let mut response: Value = serde_json::from_str(&line).unwrap_or_default();
        if response["id"] == method {
            ensure!(response["error"].is_null(), "`{method}` failed with {}", response["error"]["message"]);
            return Ok(response["result"].take());
        }
    }
    bail!("`{PROGRAM} app-server` exited ({})", server.last_line)
}

/// The files of the conversation at `path`, newest first, each with the length that belongs to it.
fn list_segments(path: &Path, operation: &OperationContext) -> Result<Vec<(PathBuf, u64)>> {
    let mut segments = vec![(path.to_path_buf(), u64::MAX)];
    let mut rollout_paths = None;
    loop {
        let (last_path, _) = &segments[segments.len() - 1];
        let parse_line = |_, line: &[u8]| Some(serde_json::from_slice::<Value>(line));
        let header =
            scan_lines(last_path, &mut (0..u64::MAX), operation, parse_line)?.context("empty rollout")??;
        ensure!(header["type"] == "session_meta", "unknown rollout format");
        let base = &header["payload"]["history_base"];
        if base.is_null() {
            return Ok(segments);
        }
        let suffix = format!("{}.jsonl", base["thread_id"].as_str().context("no thread_id")?);
        let base_path = rollout_paths
            .get_or_insert_with(|| list_rollout_paths(path))
            .iter()
            .find(|candidate| candidate.as_os_str().as_encoded_bytes().ends_with(suffix.as_bytes()))
            .filter(|base_path| segments.iter().all(|(path, _)| path != *base_path))
            .context("missing or cyclic history_base")?;
        segments.push((base_path.clone(), base["end_byte_offset"].as_u64().context("no end_byte_offset")?));
    }
}

/// The files in the `sessions/YEAR/MONTH/DAY` directories, one of which contains `path`.
fn list_rollout_paths(path: &Path) -> Vec<PathBuf> {
    let directory = path.ancestors().nth(4).filter(|directory| directory.ends_with("sessions"));
    let entries = directory.into_iter().flat_map(|directory| walkdir::WalkDir::new(directory).max_depth(4));
    entries.flatten().map(walkdir::DirEntry::into_path).collect()
}

fn list_turn_ids(path: &Path, start: u64, end: u64, operation: &OperationContext) -> Result<Vec<String>> {
    let mut turn_ids = Vec::new();
    scan_lines(path, &mut (start..end), operation, |_, line| {
        let payload = &parse_marked_line::<Value>(line, "\"task_started\"")?["payload"];
        turn_ids.extend(
            payload["turn_id"].as_str().filter(|_| payload["type"] == "task_started").map(String::from),
        );
        None::<()>
    })?;
    Ok(turn_ids)
}
