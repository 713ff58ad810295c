//! Parses a chat command and calls its handler.

use std::path::Path;

use super::parse::{ChatCommand, HELP, parse_command};
use super::{Chat, ChatResponse};
use crate::agent::arguments::split_selectors;
use crate::agent::confirmation::PendingPlan;
use crate::api::Status;
use crate::base::error::{Error, ErrorCode, Result, catch_panic};
use crate::base::operation::OperationContext;
use crate::base::warning::ProjectWarning;
use crate::plan::Request;
use crate::project::ListQuery;
use crate::render;
use crate::store::session_state::SessionState;

const ANSWERED_KEY: &str = "chat answered";

/// Whether any chat command of `host` was answered, which proves that its prompt hook runs.
pub fn has_answered(home: &Path, host: &str) -> bool {
    SessionState::new(home, host, "").read_value(ANSWERED_KEY).is_some()
}

impl Chat<'_> {
    /// `command_line` is the text after the prefix. The deadline of `operation` doesn't apply to `yes`.
    pub fn respond_to_command(&self, command_line: &str, operation: &OperationContext) -> ChatResponse {
        let mut uses_turn_numbers = false;
        let mut response = catch_panic(|| {
            SessionState::new(&self.options.resolve_home()?, self.host, "").try_set_flag(ANSWERED_KEY);
            // Every command consumes the pending plan, even one that doesn't parse.
            let pending_plan = self.open_plan_store()?.take_plan();
            let pending_fork = self.open_fork_store()?.take_prompt();
            let command = parse_command(command_line, self.command)?;
            uses_turn_numbers = command.uses_turn_numbers();
            match (command, pending_fork) {
                (ChatCommand::Yes, Some(prompt)) => self.apply_and_fork(pending_plan, &prompt, operation),
                (command, _) => self.execute_command(command, pending_plan, operation),
            }
        })
        .unwrap_or_else(|error| self.create_error_response(&error));
        let has_stale_numbers = || self.read_turn_numbers()?.is_stale(|| self.open_reader(operation));
        if uses_turn_numbers && catch_panic(has_stale_numbers).unwrap_or(false) {
            response.text +=
                &render::format_warnings(&[ProjectWarning::ListNumbersShifted], &self.get_render_options());
        }
        response
    }

    pub fn create_error_response(&self, error: &Error) -> ChatResponse {
        let text = render::format_error(error, &self.get_render_options());
        match error.code {
            ErrorCode::Incomplete | ErrorCode::Internal => {
                ChatResponse { text, closing: format!("Check the files with `{} status`.", self.command) }
            }
            _ => ChatResponse::from_text(text),
        }
    }

    fn execute_command(
        &self,
        command: ChatCommand,
        pending_plan: Option<PendingPlan<Request>>,
        operation: &OperationContext,
    ) -> Result<ChatResponse> {
        match command {
            ChatCommand::Help => {
                let closing = format!("Put `{}` before each. The model sees none of this.", self.command);
                Ok(ChatResponse { text: HELP.into(), closing })
            }
            ChatCommand::No => Ok(ChatResponse::from_text(String::new())),
            ChatCommand::Yes => self.apply_pending_plan(pending_plan, operation),
            ChatCommand::Status => {
                let installed_hosts = (self.list_installed_hosts)(self.options);
                let status = Status { installed_hosts, ..self.open_reader(operation)?.get_status()? };
                Ok(ChatResponse::from_text(render::format_status(&status, &self.get_render_options())))
            }
            ChatCommand::Save { label, label_tokens } => {
                let label = label.or((!label_tokens.is_empty()).then(|| label_tokens.join(" ")));
                let result = self.open_project()?.save_checkpoint(label.as_deref(), operation)?;
                Ok(ChatResponse::from_text(render::format_save_result(&result, &self.get_render_options())))
            }
            ChatCommand::List { limit, all, session, search, paths } => {
                let session = session.map(|selector| self.select_session(selector));
                let query = ListQuery {
                    limit: Some(limit),
                    include_all: all,
                    session,
                    paths,
                    ..ListQuery::default()
                };
                match search.deleted {
                    true => self.list_deleted_paths(&search.build_query(query), operation),
                    false => self.list_checkpoints(&search.build_query(query), operation),
                }
            }
            ChatCommand::Sessions => {
                let sessions = self.open_reader(operation)?.list_sessions();
                Ok(ChatResponse::from_text(render::format_sessions(&sessions, &self.get_render_options())))
            }
            ChatCommand::Show { session: Some(session), stat, paths, .. } => {
                let details =
                    self.open_reader(operation)?.show_session(&self.select_session(session), &paths)?;
                self.store_turn_numbers(&details.turns)?;
                self.format_comparison(&details.comparison, &details.turns, stat)
            }
            ChatCommand::Show { selector, stat, paths, .. } => {
                self.show_turn(&selector, stat, &paths, operation)
            }
            ChatCommand::Diff { selector, stat, author_filter, paths } => {
                self.show_diff(&selector, stat, author_filter, paths, operation)
            }
            ChatCommand::Restore {
                selector: Some(selector),
                conversation: true,
                options,
                bare_paths,
                paths,
                ..
            } => self.preview_with_fork(&selector, operation, |id| {
                options.build_request(Some(id), [bare_paths, paths].concat())
            }),
            ChatCommand::Restore { selector, options, undo: false, bare_paths, paths, .. } => self
                .preview_request(operation, |reader| {
                    let selector =
                        selector.map(|selector| self.resolve_selector(reader, &selector)).transpose()?;
                    options.build_request(selector, [bare_paths, paths].concat())
                }),
            ChatCommand::Revert { session: None, arguments, options, paths } => {
                self.preview_request(operation, |reader| {
                    let (selectors, bare_paths) = split_selectors(arguments);
                    let selectors = selectors.iter().map(|selector| self.resolve_selector(reader, selector));
                    options.build_request(selectors.collect::<Result<_>>()?, [bare_paths, paths].concat())
                })
            }
            ChatCommand::Revert { session: Some(session), arguments, options, paths } => {
                let session = self.select_session(session);
                self.preview_request(operation, |_| {
                    options.build_session_request(session, [arguments, paths].concat())
                })
            }
            ChatCommand::Undo | ChatCommand::Restore { undo: true, .. } => {
                self.preview_request(operation, |_| Ok(Request::Undo))
            }
            ChatCommand::Redo => self.preview_request(operation, |_| Ok(Request::Redo)),
        }
    }
}
