//! Keeps a conversation and the files together: reports dropped turns, and forks a conversation.

use std::path::{Path, PathBuf};

use super::adapter::HostAdapter;
use super::registry::find_host;
use super::transcript::{Conversation, ForkRequest, TranscriptCursor};
use crate::api::{ConversationFork, RecordResult};
use crate::base::error::{Error, ErrorCode, Result, catch_panic};
use crate::base::hint::Hint;
use crate::base::notice::Notice;
use crate::base::operation::OperationContext;
use crate::model::event::{Event, EventKind};
use crate::platform::quote_shell_argument;
use crate::project::discovery::resolve_real_path;
use crate::project::{DroppedChanges, Project, ProjectOptions, SelectedPrompt};
use crate::render;
use crate::store::session_state::SessionState;

const CURSOR_KEY: &str = "transcript cursor";
const MAX_CONTEXT_PATHS: usize = 40;

/// One hook event's view of its session's transcript.
pub struct TranscriptCheck<'a> {
    pub event: &'a Event,
    pub path: PathBuf,
    pub start_directory: &'a Path,
    pub project_directory: &'a Path,
    pub options: &'a ProjectOptions,
    pub operation: &'a OperationContext,
}

impl TranscriptCheck<'_> {
    /// Adds a notice and the model's context to `result` if the files have changes of turns that were dropped.
    /// A failure adds nothing: the checkpoint doesn't depend on the transcript.
    pub fn report_dropped_turns(self, host: &dyn HostAdapter, result: &mut RecordResult) {
        let TranscriptCheck { event, operation, options, .. } = self;
        let conversation =
            host.get_conversation().filter(|conversation| conversation.is_checked_at(event.kind));
        let (Some(conversation), Some(home)) = (conversation, &options.home) else { return };
        if event.is_subagent || result.denial.is_some() {
            return;
        }
        let session_state = SessionState::new(home, &event.host, &event.session);
        let previous_cursor = read_cursor(&session_state);
        // Only a recorded prompt creates a cursor, so that nothing is stored while hooks are disabled.
        let Some(mut cursor) = previous_cursor.clone().or_else(|| {
            let directory = resolve_real_path(self.start_directory).ok()?;
            (event.kind == EventKind::Prompt && result.protected)
                .then(|| TranscriptCursor { directory, ..TranscriptCursor::default() })
        }) else {
            return;
        };
        let changes = catch_panic(|| {
            let turns = conversation.find_dropped_turns(event, &self.path, &mut cursor, operation);
            let Some(turns) = turns.ok().flatten().filter(|turns| !turns.is_empty()) else { return Ok(None) };
            let project =
                Project::open_session(self.project_directory, options, &event.host, &event.session)?;
            project.open_reader(operation)?.find_dropped_changes(&turns, &event.host, &event.session)
        });
        if let Ok(Some(changes)) = changes {
            let command = format_revert_command(conversation, &changes);
            cursor.pending_context = Some(format_model_context(&changes, &command));
            let DroppedChanges { turn_ids, paths } = changes;
            let (turn_count, other_count) = (turn_ids.len(), paths.len() - 1);
            result.notices.push(Notice::TurnsDropped {
                turn_count,
                first_path: paths[0].clone(),
                other_count,
                command,
            });
        }
        if matches!(event.kind, EventKind::Prompt | EventKind::ToolStart | EventKind::ToolEnd) {
            let texts = [result.context.take(), cursor.pending_context.take()];
            result.context = texts.into_iter().flatten().reduce(|first, second| format!("{first}\n{second}"));
        }
        cursor.path = self.path;
        if Some(&cursor) != previous_cursor.as_ref()
            && let Ok(json) = serde_json::to_vec(&cursor)
        {
            let _ = session_state.write_value(CURSOR_KEY, &json);
        }
    }
}

fn read_cursor(session_state: &SessionState) -> Option<TranscriptCursor> {
    serde_json::from_slice(&session_state.read_value(CURSOR_KEY)?).ok()
}

/// A revert keeps the work of the current turn, of other sessions and of the user.
fn format_revert_command(conversation: &dyn Conversation, changes: &DroppedChanges) -> String {
    let short_ids: Vec<_> = changes.turn_ids.iter().map(|id| render::abbreviate_id(id)).collect();
    format!("{} revert {}", conversation.get_chat_command(), short_ids.join(" "))
}

fn format_model_context(DroppedChanges { paths, .. }: &DroppedChanges, command: &str) -> String {
    let (listed_paths, omitted_paths) = paths.split_at(paths.len().min(MAX_CONTEXT_PATHS));
    let suffix =
        if omitted_paths.is_empty() { String::new() } else { format!(" and {} more", omitted_paths.len()) };
    format!(
        "The user went back in this conversation, but the files still have changes from the turns that were \
         dropped. Read these paths again before you rely on them: {}{suffix}. The user can revert those changes \
         with `{command}`; don't revert them unless asked.",
        serde_json::json!(listed_paths)
    )
}

/// Fails if the host of `prompt` can't fork a conversation.
pub fn check_fork_support(prompt: &SelectedPrompt) -> Result<()> {
    find_forking_host(prompt).map(drop)
}

fn find_forking_host(prompt: &SelectedPrompt) -> Result<&'static dyn Conversation> {
    let host = find_host(&prompt.host);
    host.and_then(|host| host.get_conversation()).filter(|conversation| conversation.can_fork()).ok_or_else(
        || {
            let title = host.map_or(prompt.host.as_str(), |host| host.get_info().title);
            let message = format!("That prompt is from {title}, whose conversations rewind can't fork.");
            Error::new(ErrorCode::Usage, message, Hint::OmitConversation)
        },
    )
}

/// Forks the conversation before `prompt`. The original is unchanged.
pub fn fork_conversation(project: &Project, prompt: &SelectedPrompt) -> Result<ConversationFork> {
    let SelectedPrompt { host, session, turn, .. } = prompt;
    let conversation = find_forking_host(prompt)?;
    let cursor = read_cursor(&project.get_session_state(host, session));
    let cursor = cursor
        .unwrap_or_else(|| TranscriptCursor { directory: project.get_root().into(), ..Default::default() });
    let fork = match turn {
        Some(turn) => conversation.fork_conversation(&ForkRequest { session, turn, cursor: &cursor }),
        None => Err(anyhow::anyhow!("the host sent no id for that prompt")),
    };
    let fork = fork.map_err(|error| {
        let message = format!("The conversation wasn't forked: {error}.");
        Error::new(ErrorCode::Incomplete, message, Hint::RewindInHost).with_source(error)
    })?;
    let arguments: Vec<_> =
        fork.arguments.iter().map(|argument| quote_shell_argument(argument.as_bytes())).collect();
    Ok(ConversationFork {
        host: host.clone(),
        session: fork.session,
        command: arguments.join(" "),
        directory: cursor.directory.display().to_string(),
    })
}
