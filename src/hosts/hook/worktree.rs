//! Follows a session between the worktrees of a repository.
//!
//! Each worktree is a project, so a turn that moves is recorded as one turn in each.

use std::path::{Path, PathBuf};

use crate::api::RecordResult;
use crate::base::notice::Notice;
use crate::base::operation::OperationContext;
use crate::git::repository::discover::find_common_directory;
use crate::hosts::payload::SessionDirectory;
use crate::model::event::{Event, EventKind};
use crate::platform::{bytes_to_path, path_to_bytes};
use crate::project::discovery::{RootResolver, resolve_real_path};
use crate::project::{Project, ProjectOptions};
use crate::store::session_state::SessionState;

/// The project directories of an event and of the session's previous event.
pub struct WorktreeRoute {
    pub directory: PathBuf,
    previous_directory: PathBuf,
    is_start_directory: bool,
    session_state: SessionState,
    state_key: String,
}

impl WorktreeRoute {
    /// `start_directory` is the directory in which the host was started. `None` if rewind has no home.
    pub fn resolve_route(
        start_directory: &Path,
        session_directory: &SessionDirectory,
        event: &Event,
        options: &ProjectOptions,
    ) -> Option<WorktreeRoute> {
        let session_state = SessionState::new(options.home.as_ref()?, &event.host, &event.session);
        let state_key = format!("worktree of {}", start_directory.display());
        let previous_directory: PathBuf = session_state
            .read_value(&state_key)
            .map_or_else(|| start_directory.into(), |path| bytes_to_path(&path).into());
        let directory = match session_directory.path == previous_directory {
            true => None,
            false => find_destination(start_directory, &previous_directory, session_directory, options),
        };
        let directory = directory.unwrap_or_else(|| previous_directory.clone());
        Some(WorktreeRoute {
            is_start_directory: directory == start_directory,
            directory,
            previous_directory,
            session_state,
            state_key,
        })
    }

    /// [`Project::try_record_event`], plus the records that end and resume the turn if the project has changed.
    pub fn record_event(
        &self,
        options: &ProjectOptions,
        event: &Event,
        operation: &OperationContext,
    ) -> RecordResult {
        let (previous, current) = (&self.previous_directory, &self.directory);
        let record_in =
            |directory: &Path, event: &Event| Project::try_record_event(directory, options, event, operation);
        if previous == current {
            return record_in(current, event);
        }
        let turn_end = Event::new(EventKind::TurnEnd, &event.host, &event.session);
        let resume_turn = || Project::resume_turn(previous, current, options, event, operation);
        let mut results = Vec::new();
        if event.is_subagent {
            // A subagent has its own worktree, and the session doesn't move. The turn is ended immediately,
            // because the session's end isn't reported there; a subagent's steps join an ended turn too.
            let visit_key = format!("turn {:?} in {}", event.turn, current.display());
            if event.kind == EventKind::ToolStart && self.session_state.try_set_flag(&visit_key) {
                results.extend([resume_turn(), record_in(current, &turn_end)]);
            }
            return merge_notices(results, record_in(current, event));
        }

        // If this fails, the next event repeats the move, which joins the same turn.
        let _ = self.session_state.write_value(&self.state_key, path_to_bytes(current));
        if event.kind == EventKind::ToolEnd {
            results.push(record_in(previous, event));
        }
        let mut end_result = record_in(previous, &turn_end);
        // The host removed that worktree on request, and the notice's command wouldn't work in `current`.
        end_result.notices.retain(|notice| previous.exists() || !matches!(notice, Notice::Deletions(_)));
        results.push(end_result);
        let mut result = match event.kind {
            EventKind::ToolEnd => resume_turn(),
            EventKind::ToolStart => {
                results.push(resume_turn());
                record_in(current, event)
            }
            _ => record_in(current, event),
        };
        if result.protected && !self.is_start_directory {
            let notice = Notice::ProjectChanged { root: current.display().to_string() };
            result.notices.extend(self.session_state.is_new_notice(&notice).then_some(notice));
        }
        merge_notices(results, result)
    }
}

fn merge_notices(earlier_results: Vec<RecordResult>, last_result: RecordResult) -> RecordResult {
    let notices =
        earlier_results.into_iter().flat_map(|result| result.notices).chain(last_result.notices).collect();
    RecordResult { notices, ..last_result }
}

/// The directory to record in when the session is in `session_directory`. `None` if it is still `previous`.
fn find_destination(
    start_directory: &Path,
    previous: &Path,
    session_directory: &SessionDirectory,
    options: &ProjectOptions,
) -> Option<PathBuf> {
    if session_directory.path == start_directory {
        return Some(start_directory.into());
    }
    if session_directory.is_new_worktree {
        // A host's worktree hook can supply a directory that isn't a Git worktree.
        return Some(session_directory.path.clone());
    }
    // The common case after `cd`, which costs one `stat` per level.
    let mut intermediate_directories =
        session_directory.path.ancestors().take_while(|ancestor| *ancestor != previous);
    if session_directory.path.starts_with(previous)
        && !intermediate_directories.any(|ancestor| ancestor.join(".git").exists())
    {
        return None;
    }
    let (real_start, real_previous) =
        (resolve_real_path(start_directory).ok()?, resolve_real_path(previous).ok()?);
    let start_root = RootResolver::new(options.user_home.as_deref()).find_workspace_root(&real_start);
    let common_directory = find_common_directory(start_root);
    let real_working_directory = resolve_real_path(&session_directory.path).ok()?;
    for ancestor in real_working_directory.ancestors() {
        if ancestor == real_previous {
            return None;
        } else if ancestor == start_root {
            return Some(start_directory.into());
        } else if common_directory.is_some() && find_common_directory(ancestor) == common_directory {
            return Some(ancestor.into());
        }
    }
    None
}
