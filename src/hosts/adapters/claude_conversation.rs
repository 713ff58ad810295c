//! Claude Code's conversations. A transcript is a tree, and the first prompt after `/rewind` starts a branch.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::agent::chat;
use crate::base::operation::OperationContext;
use crate::hosts::host_process::HostProcess;
use crate::hosts::transcript::{
    Conversation, ForkRequest, HostFork, TranscriptCursor, get_file_length, parse_marked_line, scan_lines,
    scan_lines_backward,
};
use crate::model::event::{Event, EventKind};
use crate::platform::create_user_command;
use crate::project::DroppedTurns;

/// A skill named `rewind` would shadow Claude Code's own `/rewind`.
pub const CHAT_COMMAND: &str = "/file-rewind";
const PROGRAM: &str = "claude";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    uuid: String,
    parent_uuid: Option<String>,
    /// The parent across a compaction.
    logical_parent_uuid: Option<String>,
    /// Set on a prompt and on its tools' results.
    prompt_id: Option<String>,
    #[serde(default)]
    is_sidechain: bool,
}

impl Entry {
    fn parse_line(line: &[u8], marker: &str) -> Option<Entry> {
        parse_marked_line::<Entry>(line, marker).filter(|entry| !entry.is_sidechain)
    }

    fn into_parent(self) -> Option<String> {
        self.parent_uuid.or(self.logical_parent_uuid)
    }
}

pub struct ClaudeConversation;

impl Conversation for ClaudeConversation {
    fn get_chat_command(&self) -> &'static str {
        CHAT_COMMAND
    }

    /// A prompt is written only after its hook has returned.
    fn is_checked_at(&self, kind: EventKind) -> bool {
        kind != EventKind::SessionStart
    }

    fn find_dropped_turns(
        &self,
        event: &Event,
        path: &Path,
        cursor: &mut TranscriptCursor,
        operation: &OperationContext,
    ) -> Result<Option<DroppedTurns>> {
        if cursor.path != path {
            cursor.offset = 0;
        }
        // At a prompt, this covers a previous turn that was interrupted before any other hook.
        let dropped_turns = check_pending_turn(path, cursor, operation);
        if event.kind == EventKind::Prompt {
            (cursor.offset, cursor.pending_turn) = (get_file_length(path), event.turn.clone());
        }
        dropped_turns
    }

    fn can_fork(&self) -> bool {
        true
    }

    fn fork_conversation(&self, &ForkRequest { session, turn, cursor }: &ForkRequest) -> Result<HostFork> {
        let prompt = find_prompt(&cursor.path, &mut (0..u64::MAX), turn, &OperationContext::default())?;
        let (_, entry) =
            prompt.with_context(|| format!("{} doesn't have that prompt", cursor.path.display()))?;
        let Some(parent) = entry.into_parent() else {
            return Ok(HostFork { session: None, arguments: vec![PROGRAM.into()] });
        };
        let new_session = generate_uuid();
        // Forking needs a prompt. rewind's hook doesn't record a chat command, this extra hook blocks it even
        // if rewind's is gone, and there is no tool in case a policy disables both.
        let hooks =
            json!({ "UserPromptSubmit": [{ "hooks": [{ "type": "command", "command": "exit 2" }] }] });
        let mut command = create_user_command(PROGRAM.as_ref());
        command
            .args(["-p", &format!("{} no", chat::PREFIX), &format!("--resume={session}"), "--fork-session"])
            .args(["--session-id", &new_session, &format!("--resume-session-at={parent}")])
            .args(["--settings", &json!({ "disableAllHooks": false, "hooks": hooks }).to_string()])
            .args(["--strict-mcp-config", "--tools", ""])
            // Set in a hook or `!` command, where it would mark the fork as a nested session.
            .env_remove("CLAUDECODE");
        let mut process = HostProcess::spawn_program(&mut command, &cursor.directory)?;
        process.wait_for_exit()?;
        ensure!(
            has_transcript(&cursor.path, &new_session),
            "`{PROGRAM}` created none ({})",
            process.last_line
        );
        Ok(HostFork {
            arguments: [PROGRAM, "--resume", &new_session].map(Into::into).into(),
            session: Some(new_session),
        })
    }
}

/// Whether any project directory beside that of `known_path` has a transcript of `session`.
fn has_transcript(known_path: &Path, session: &str) -> bool {
    let entries = known_path.ancestors().nth(2).and_then(|directory| directory.read_dir().ok());
    entries
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| entry.path().join(format!("{session}.jsonl")).is_file())
}

fn generate_uuid() -> String {
    let [a, b, c, d, e] = [32, 16, 12, 12, 48].map(|bit_count| fastrand::u64(..1 << bit_count));
    format!("{a:08x}-{b:04x}-4{c:03x}-8{d:03x}-{e:012x}")
}

/// The offset and entry of the prompt `turn`.
fn find_prompt(
    path: &Path,
    range: &mut Range<u64>,
    turn: &str,
    operation: &OperationContext,
) -> Result<Option<(u64, Entry)>> {
    scan_lines(path, range, operation, |offset, line| {
        Some((
            offset,
            Entry::parse_line(line, turn).filter(|entry| entry.prompt_id.as_deref() == Some(turn))?,
        ))
    })
}

/// Once the pending prompt is written, follows its ancestors back to the previous prompt on its branch. The
/// prompts in between were dropped. Without a rewind, this reads only the end of the previous turn.
fn check_pending_turn(
    path: &Path,
    cursor: &mut TranscriptCursor,
    operation: &OperationContext,
) -> Result<Option<DroppedTurns>> {
    let Some(turn) = &cursor.pending_turn else { return Ok(None) };
    let mut range = cursor.offset..u64::MAX;
    let prompt = find_prompt(path, &mut range, turn, operation)?;
    cursor.offset = range.start;
    let Some((offset, entry)) = prompt else { return Ok(None) };
    cursor.pending_turn = None;
    let (mut ancestor, mut turn_ids) = (entry.into_parent(), BTreeSet::new());
    let retained_turn = scan_lines_backward(path, offset, operation, |line| {
        let entry = Entry::parse_line(line, "\"parentUuid\"")?;
        if ancestor.as_ref() != Some(&entry.uuid) {
            turn_ids.extend(entry.prompt_id);
        } else if entry.prompt_id.is_some() {
            return entry.prompt_id;
        } else {
            ancestor = entry.into_parent();
        }
        None
    })?;
    ensure!(retained_turn.is_some() || ancestor.is_none(), "an ancestor is missing");
    // The results of parallel tool calls are on side branches of a retained turn.
    turn_ids.retain(|id| Some(id) != retained_turn.as_ref());
    Ok(Some(DroppedTurns::WithIds(turn_ids.into_iter().collect())))
}
