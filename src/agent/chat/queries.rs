//! The chat commands that only read the history.

use std::path::PathBuf;

use super::{Chat, ChatResponse};
use crate::agent::arguments::AuthorFilter;
use crate::agent::queries::{compare_range, suggest_range};
use crate::api::Checkpoint;
use crate::base::error::{Error, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::plan::Plan;
use crate::project::{Comparison, ListQuery};
use crate::render;

impl Chat<'_> {
    pub(super) fn list_checkpoints(
        &self,
        query: &ListQuery,
        operation: &OperationContext,
    ) -> Result<ChatResponse> {
        let listing = self.open_reader(operation)?.list_for_display(query)?;
        self.store_turn_numbers(&listing.checkpoints)?;
        let closing = format!("`{} help` lists the commands.", self.command);
        Ok(ChatResponse {
            text: render::format_query_result(&listing, query, &self.get_render_options()),
            closing,
        })
    }

    pub(super) fn list_deleted_paths(
        &self,
        query: &ListQuery,
        operation: &OperationContext,
    ) -> Result<ChatResponse> {
        let listing = self.open_reader(operation)?.list_deleted_paths(query)?;
        let turns: Vec<_> = listing.deleted.iter().filter_map(|deleted| deleted.turn.clone()).collect();
        self.store_turn_numbers(&turns)?;
        Ok(ChatResponse::from_text(render::format_deleted_paths(&listing, &self.get_render_options())))
    }

    pub(super) fn format_comparison(
        &self,
        comparison: &Comparison,
        turns: &[Checkpoint],
        stat: bool,
    ) -> Result<ChatResponse> {
        let options = self.get_render_options();
        let text: Result<String> =
            render::iter_comparison_chunks(comparison, turns, stat, &options).collect();
        text.map(ChatResponse::from_text)
    }

    pub(super) fn show_turn(
        &self,
        selector: &str,
        stat: bool,
        paths: &[PathBuf],
        operation: &OperationContext,
    ) -> Result<ChatResponse> {
        let reader = self.open_reader(operation)?;
        let format_turn = if stat { render::format_turn_stat } else { render::format_turn };
        match reader.show_turn_paths(&self.resolve_selector(&reader, selector)?, paths) {
            Ok(turn) => Ok(ChatResponse::from_text(format_turn(&turn, &self.get_render_options())?)),
            Err(error) if selector.contains(':') => Err(Error { hint: Hint::ShowFileInTerminal, ..error }),
            Err(error) => Err(error),
        }
    }

    pub(super) fn show_diff(
        &self,
        selector: &str,
        stat: bool,
        author_filter: AuthorFilter,
        paths: Vec<PathBuf>,
        operation: &OperationContext,
    ) -> Result<ChatResponse> {
        let reader = self.open_reader(operation)?;
        let resolve_selector = |selector: &str| self.resolve_selector(&reader, selector);
        if let Some(comparison) =
            compare_range(&reader, selector, &paths, author_filter.keep_mine, resolve_selector)?
        {
            return self.format_comparison(&comparison, &[], stat);
        }
        let request = author_filter.build_restore_request(resolve_selector(selector)?, paths.clone());
        let Plan { report, contents, .. } =
            reader.create_plan(&request).map_err(|error| suggest_range(error, &reader, selector, &paths))?;
        let options = &self.get_render_options();
        let diff = match stat {
            true => render::format_diffstat(&report.changes, &contents, options)?,
            false => render::format_diff(&report.changes, &contents, options)?,
        };
        let text = diff
            + &render::format_git_changes(&report.git_changes, options)
            + &render::format_unrestored_paths(&report.unrestored, &report.warnings, options);
        let closing = render::escape_text(format!("Restoring {selector}: {}", report.summary));
        Ok(ChatResponse { text, closing })
    }
}
