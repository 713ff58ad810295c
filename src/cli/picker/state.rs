//! The picker's state and its transitions.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::loader::{FileRow, LoadRequest, LoadResponse, Loader, LoaderEvent, View};
use super::pane::Pane;
use super::row::{Row, RowKey};
use crate::agent::arguments::AuthorFilter;
use crate::agent::confirmation::PlanPreview;
use crate::api::{Checkpoint, HistoryEvent, Listing};
use crate::base::warning::Warning;
use crate::plan::{Plan, Request};
use crate::render::RenderOptions;

/// A plan that is displayed for confirmation.
#[derive(Default)]
pub struct Review {
    /// `None` while it loads, and if planning failed.
    pub preview: Option<Arc<PlanPreview>>,
    /// Whether a plan that requires confirmation has been drawn. Until then, `y` is ignored.
    pub is_displayed: bool,
}

/// What a plan for the selected row does.
#[derive(Clone, Copy)]
pub enum RowAction {
    Restore,
    Revert,
}

pub struct Picker {
    pub loader: Loader,
    pub render_options: RenderOptions,
    pub root: String,
    pub warnings: Vec<Warning>,
    /// The turns and, once they have loaded, the events between them.
    turns: Vec<Rc<Row>>,
    /// The steps of each expanded turn.
    steps: HashMap<RowKey, Vec<Rc<Row>>>,
    /// Checkpoints with their own changes, by id; `None` while those load.
    rows_with_counts: HashMap<String, Option<Checkpoint>>,
    /// Each row's changed paths in lower case, once a search has begun; `None` while they load.
    search_paths: HashMap<RowKey, Option<String>>,

    pub search: String,
    pub is_editing_search: bool,
    /// The host and id of the only session that is shown.
    pub session: Option<(String, String)>,
    /// The search terms that limit `files`.
    pub path_terms: Vec<String>,
    pub keep_mine: bool,
    /// Excludes `keep_mine`.
    pub only_deleted: bool,
    pub include_unsure: bool,
    pub shows_own_diff: bool,
    pub shows_help: bool,

    pub rows: Vec<Rc<Row>>,
    pub cursor: usize,
    pub row_scroll_offset: usize,

    pub plan: Option<Arc<Plan>>,
    pub files: Vec<FileRow>,
    /// `Some` while the file list has the focus.
    pub file_cursor: Option<usize>,
    pub file_scroll_offset: usize,
    pub checked_files: BTreeSet<usize>,
    pub text_pane: Pane,
    pub review: Option<Review>,
    /// An action that waits for `files`, which it is limited to.
    pending_action: Option<RowAction>,
}

impl Picker {
    pub fn new(listing: Listing, cursor: usize, loader: Loader, render_options: RenderOptions) -> Self {
        let turns: Vec<_> = listing.checkpoints.into_iter().map(Row::from_checkpoint).map(Rc::new).collect();
        let mut picker = Picker {
            loader,
            render_options,
            root: listing.root,
            warnings: listing.warnings,
            turns: turns.clone(),
            steps: HashMap::default(),
            rows_with_counts: HashMap::default(),
            search_paths: HashMap::default(),
            search: String::new(),
            is_editing_search: false,
            session: None,
            path_terms: Vec::new(),
            keep_mine: false,
            only_deleted: false,
            include_unsure: false,
            shows_own_diff: false,
            shows_help: false,
            rows: turns,
            cursor,
            row_scroll_offset: 0,
            plan: None,
            files: Vec::new(),
            file_cursor: None,
            file_scroll_offset: 0,
            checked_files: BTreeSet::new(),
            text_pane: Pane::default(),
            review: None,
            pending_action: None,
        };
        picker.load_preview();
        picker
    }

    pub fn get_selected_row(&self) -> Option<&Rc<Row>> {
        self.rows.get(self.cursor)
    }

    pub fn is_expanded(&self, turn: &Row) -> bool {
        self.steps.contains_key(&turn.get_key())
    }

    pub fn is_search_loading(&self) -> bool {
        self.search_paths.values().any(Option::is_none)
    }

    /// Returns `row` with its own changes, or `None` while they load. The first call requests them.
    pub fn get_row_with_counts(&mut self, row: &Checkpoint) -> Option<&Checkpoint> {
        let entry = self.rows_with_counts.entry(row.id.clone()).or_insert_with(|| {
            self.loader.request_counts(row);
            None
        });
        entry.as_ref()
    }

    /// Handles the loader's queued events, and returns whether there was any.
    pub fn process_events(&mut self) -> bool {
        let (mut has_events, mut has_new_rows) = (false, false);
        while let Some(event) = self.loader.poll_event() {
            has_events = true;
            match event {
                LoaderEvent::Response { response, .. } => self.handle_response(response),
                LoaderEvent::Counts(row) => drop(self.rows_with_counts.insert(row.id.clone(), Some(*row))),
                LoaderEvent::Events(events) => {
                    self.insert_events(events);
                    has_new_rows = true;
                }
                LoaderEvent::Paths(paths) => {
                    self.search_paths.extend(paths.into_iter().map(|(key, paths)| (key, Some(paths))));
                    has_new_rows = true;
                }
            }
        }
        if has_new_rows && self.review.is_none() {
            self.apply_filter();
        }
        if let Some(action) = self.pending_action.take() {
            self.begin_row_review(action);
        }
        has_events
    }

    fn insert_events(&mut self, events: Vec<HistoryEvent>) {
        for event in events.into_iter().rev() {
            self.turns.insert(event.position as usize, Rc::new(Row::Event(event.into())));
        }
        if !self.search_paths.is_empty() {
            self.request_search_paths();
        }
    }

    fn handle_response(&mut self, response: LoadResponse) {
        match response {
            LoadResponse::Plan { plan, files } => {
                (self.plan, self.files) = (Some(plan), files);
                if self.file_cursor.is_some() {
                    self.focus_file(Some(0));
                }
            }
            LoadResponse::Review(preview) => {
                if let Some(review) = &mut self.review {
                    review.preview = Some(preview);
                }
            }
            LoadResponse::Lines(lines) => self.text_pane.append_lines(lines),
            LoadResponse::Finished => self.text_pane.is_loading = false,
        }
    }

    fn get_search_paths(&self, row: &Row) -> &str {
        self.search_paths.get(&row.get_key()).and_then(Option::as_deref).unwrap_or_default()
    }

    /// The search terms that occur in a path that the selected turn or event changed.
    fn list_path_terms(&self) -> Vec<String> {
        let turn = self.rows.iter().take(self.cursor + 1).rfind(|row| !row.is_within_turn());
        let paths = turn.map_or("", |turn| self.get_search_paths(turn));
        self.search
            .to_lowercase()
            .split_whitespace()
            .filter(|term| paths.contains(term))
            .map(Into::into)
            .collect()
    }

    /// Recomputes `rows`, and keeps the selected row if it still matches.
    pub fn apply_filter(&mut self) {
        let selected_key = self.get_selected_row().map(|row| row.get_key());
        let search = self.search.to_lowercase();
        let matches_filter = |turn: &&Rc<Row>| {
            let matches_term = |term: &str| {
                self.get_search_paths(turn).contains(term) || turn.get_label().to_lowercase().contains(term)
            };
            (self.session.is_none() || turn.get_session() == self.session)
                && search.split_whitespace().all(matches_term)
        };
        let iter_turn_rows = |turn: &Rc<Row>| {
            [turn.clone()].into_iter().chain(self.steps.get(&turn.get_key()).cloned().unwrap_or_default())
        };
        self.rows = self.turns.iter().filter(matches_filter).flat_map(iter_turn_rows).collect();
        let selected_index = self.rows.iter().position(|row| Some(row.get_key()) == selected_key);
        self.cursor = selected_index.unwrap_or(0);
        if selected_index.is_none() || self.list_path_terms() != self.path_terms {
            self.load_preview();
        }
    }

    pub fn begin_search(&mut self) {
        self.is_editing_search = true;
        if self.file_cursor.is_some() {
            self.focus_file(None);
        }
        self.request_search_paths();
    }

    fn request_search_paths(&mut self) {
        let keys: Vec<_> = self
            .turns
            .iter()
            .map(|row| row.get_key())
            .filter(|key| !self.search_paths.contains_key(key))
            .collect();
        self.search_paths.extend(keys.iter().map(|key| (key.clone(), None)));
        self.loader.request_paths(keys);
    }

    /// An event isn't a turn, so both actions restore its paths.
    fn build_request(&self, action: RowAction, paths: Vec<PathBuf>) -> Option<Request> {
        let row = self.get_selected_row()?;
        let selector = row.get_id().to_owned();
        if matches!(action, RowAction::Revert) && !row.is_event() {
            let mut request = Request::create_revert(selector, paths);
            if let Request::Revert { include_unsure, .. } = &mut request {
                *include_unsure = self.include_unsure;
            }
            return Some(request);
        }
        let keep_mine = self.keep_mine && !row.is_event();
        let author_filter = AuthorFilter { keep_mine, include_unsure: keep_mine && self.include_unsure };
        Some(author_filter.build_restore_request(selector, paths).with_only_deleted(self.only_deleted))
    }

    /// Whether `files` may be only a part of `plan`.
    pub fn has_file_filter(&self) -> bool {
        !self.path_terms.is_empty() || self.get_selected_row().is_some_and(|row| row.is_event())
    }

    /// Plans `action` for `checked_files`, or else for all of `files`.
    pub fn begin_row_review(&mut self, action: RowAction) {
        let is_loading = self.has_file_filter() && self.plan.is_none() && self.text_pane.is_loading;
        if is_loading || !self.search.is_empty() && self.is_search_loading() {
            self.pending_action = Some(action);
            return;
        }
        let selects_all = self.checked_files.is_empty() && self.has_file_filter();
        let files = self
            .files
            .iter()
            .enumerate()
            .filter(|(index, _)| selects_all || self.checked_files.contains(index));
        let paths: Vec<_> = files.flat_map(|(_, file)| file.paths.clone()).collect();
        // A request without paths would select every file.
        if !(selects_all && paths.is_empty()) {
            self.begin_review(self.build_request(action, paths));
        }
    }

    /// Call it for every key, because the action was requested for the state before that key.
    pub fn cancel_pending_action(&mut self) {
        self.pending_action = None;
    }

    fn request_load(&mut self, request: LoadRequest) {
        self.text_pane = Pane::new_loading();
        let view = View {
            row: self.get_selected_row().map(|row| Row::clone(row)),
            path_terms: self.path_terms.clone(),
            shows_own_diff: self.shows_own_diff,
            show_ignored: self.render_options.show_ignored,
        };
        self.loader.send_request(request, view);
    }

    /// Loads the text pane again, and keeps the file selection.
    pub fn reload_text(&mut self) {
        match self.review.as_ref().map(|review| review.preview.clone()) {
            Some(preview) => self.begin_review(preview.map(|preview| preview.request.clone())),
            None if self.plan.is_some() => self.focus_file(self.file_cursor),
            None => self.load_preview(),
        }
    }

    pub fn load_preview(&mut self) {
        self.path_terms = self.list_path_terms();
        (self.plan, self.file_cursor, self.file_scroll_offset) = (None, None, 0);
        self.files.clear();
        self.checked_files.clear();
        match self.build_request(RowAction::Restore, Vec::new()) {
            Some(request) => self.request_load(LoadRequest::Preview(request)),
            None => {
                self.loader.cancel_request();
                self.text_pane = Pane::default();
            }
        }
    }

    /// Focuses the file at `index` and loads its diff. `None` focuses the turn list and loads the full diff.
    pub fn focus_file(&mut self, index: Option<usize>) {
        match self.plan.clone() {
            Some(plan) => {
                self.file_cursor = index.filter(|&index| index < self.files.len());
                self.request_load(LoadRequest::Diff { plan, file_index: self.file_cursor });
            }
            // `handle_response` applies the focus when the plan has loaded.
            None => self.file_cursor = index.filter(|_| self.text_pane.is_loading),
        }
    }

    pub fn move_cursor(&mut self, delta: isize) {
        let move_index =
            |index: usize, count: usize| index.saturating_add_signed(delta).min(count.saturating_sub(1));
        match self.file_cursor {
            Some(index) if move_index(index, self.files.len()) != index => {
                self.focus_file(Some(move_index(index, self.files.len())))
            }
            None if move_index(self.cursor, self.rows.len()) != self.cursor => {
                self.cursor = move_index(self.cursor, self.rows.len());
                self.load_preview();
            }
            _ => {}
        }
    }

    pub fn expand_turn(&mut self) {
        let Some(turn) = self.get_selected_row().filter(|row| !row.is_within_turn() && !row.is_event())
        else {
            return;
        };
        // A turn without steps can still have an end.
        let Some(steps) = self.loader.reader.list_steps(turn.get_id()).ok().filter(|steps| !steps.is_empty())
        else {
            return;
        };
        self.steps.insert(turn.get_key(), steps.into_iter().map(Row::from_checkpoint).map(Rc::new).collect());
        self.apply_filter();
    }

    pub fn collapse_turn(&mut self) {
        let Some(turn_index) = self.rows.iter().take(self.cursor + 1).rposition(|row| !row.is_within_turn())
        else {
            return;
        };
        self.move_cursor(turn_index as isize - self.cursor as isize);
        self.steps.remove(&self.rows[turn_index].get_key());
        self.apply_filter();
    }

    pub fn toggle_session(&mut self) {
        let selected_session = self.get_selected_row().and_then(|row| row.get_session());
        self.session = selected_session.filter(|_| self.session.is_none());
        self.apply_filter();
    }

    pub fn begin_review(&mut self, request: Option<Request>) {
        if let Some(request) = request {
            self.request_load(LoadRequest::Review(request));
            self.review = Some(Review::default());
        }
    }

    pub fn end_review(&mut self) {
        self.review = None;
        self.reload_text();
        self.apply_filter();
    }
}
