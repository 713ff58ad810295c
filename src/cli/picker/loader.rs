//! Loads plans, diffs and change counts on worker threads, so that key handling never blocks.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use foldhash::HashSet;

use super::row::{Row, RowKey};
use crate::agent::confirmation::PlanPreview;
use crate::api::{Checkpoint, HistoryEvent, HistoryEventKind};
use crate::base::error::{Result, catch_panic};
use crate::base::operation::OperationContext;
use crate::plan::{Plan, Request};
use crate::platform::bytes_to_path;
use crate::project::{Project, ProjectReader};
use crate::render::{self, FileChange, RenderOptions};

/// Bounds the memory use of one preview.
const MAX_PREVIEW_LINES: usize = 100_000;

/// The content to load into the text pane. Each request cancels the previous one.
pub enum LoadRequest {
    /// A new plan and its diff, from the picker's initial scan.
    Preview(Request),
    /// The diff of one file of `plan`, or of all its files if `file_index` is `None`.
    Diff { plan: Arc<Plan>, file_index: Option<usize> },
    /// A plan to confirm, from a new scan.
    Review(Request),
}

/// Which changes a request shows, and how.
pub struct View {
    pub row: Option<Row>,
    /// The search terms, in lower case, that every listed path contains.
    pub path_terms: Vec<String>,
    /// Whether the pane has the changes that `row` made, instead of the plan's.
    pub shows_own_diff: bool,
    pub show_ignored: bool,
}

impl View {
    fn matches_path(&self, path: &str) -> bool {
        self.path_terms.iter().all(|term| path.to_lowercase().contains(term))
    }

    fn get_render_options(&self) -> RenderOptions {
        RenderOptions {
            color: true,
            show_ignored: self.show_ignored,
            max_diff_lines: Some(MAX_PREVIEW_LINES),
            ..RenderOptions::default()
        }
    }
}

pub struct FileRow {
    /// Styled text with the path and the author of the change.
    pub label: String,
    pub paths: Vec<PathBuf>,
}

pub enum LoadResponse {
    Plan { plan: Arc<Plan>, files: Vec<FileRow> },
    Review(Arc<PlanPreview>),
    Lines(Vec<String>),
    Finished,
}

pub enum LoaderEvent {
    /// One of the responses to a [`LoadRequest`].
    Response { request_id: u64, response: LoadResponse },
    /// A row with its own changes filled in.
    Counts(Box<Checkpoint>),
    /// The changes outside turns, and the restores.
    Events(Vec<HistoryEvent>),
    /// The paths that each row changed, one on each line.
    Paths(Vec<(RowKey, String)>),
}

pub struct Loader {
    pub reader: Arc<ProjectReader>,
    current_request_id: Arc<AtomicU64>,
    request_sender: Sender<(u64, LoadRequest, View)>,
    row_sender: Sender<Checkpoint>,
    event_sender: Sender<LoaderEvent>,
    event_receiver: Receiver<LoaderEvent>,
}

impl Loader {
    pub fn spawn_workers(project: Project, reader: Arc<ProjectReader>, operation: OperationContext) -> Self {
        let (event_sender, event_receiver) = mpsc::channel();
        let (request_sender, request_receiver) = mpsc::channel();
        let (row_sender, row_receiver) = mpsc::channel();
        let current_request_id = Arc::<AtomicU64>::default();
        let worker = Worker {
            project,
            reader: reader.clone(),
            operation,
            current_request_id: current_request_id.clone(),
            event_sender: event_sender.clone(),
        };
        thread::spawn(move || {
            for (request_id, request, view) in request_receiver {
                worker.handle_request(request_id, request, &view);
            }
        });
        let loader =
            Loader { reader, current_request_id, request_sender, row_sender, event_sender, event_receiver };
        loader.spawn_task(move |reader, event_sender| count_changes(reader, &row_receiver, event_sender));
        loader.spawn_task(|reader, event_sender| {
            // An error is ignored here, because the selected row's preview reports it.
            let mut events = reader.list_all_events().unwrap_or_default();
            events.retain(|event| event.kind != HistoryEventKind::Commit);
            let _ = event_sender.send(LoaderEvent::Events(events));
        });
        loader
    }

    fn spawn_task(&self, task: impl FnOnce(&ProjectReader, &Sender<LoaderEvent>) + Send + 'static) {
        let (reader, event_sender) = (self.reader.clone(), self.event_sender.clone());
        thread::spawn(move || task(&reader, &event_sender));
    }

    pub fn send_request(&self, request: LoadRequest, view: View) {
        let _ = self.request_sender.send((self.cancel_request(), request, view));
    }

    /// Cancels the current request, and returns the id for the next one.
    pub fn cancel_request(&self) -> u64 {
        self.current_request_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn request_counts(&self, row: &Checkpoint) {
        let _ = self.row_sender.send(row.clone());
    }

    pub fn request_paths(&self, keys: Vec<RowKey>) {
        self.spawn_task(move |reader, event_sender| {
            let list_paths = |(is_event, id): RowKey| {
                let paths = reader.list_changed_paths(&id, is_event).unwrap_or_default();
                ((is_event, id), paths.join("\n").to_lowercase())
            };
            let _ = event_sender.send(LoaderEvent::Paths(keys.into_iter().map(list_paths).collect()));
        });
    }

    /// Returns the next event, skipping the responses to cancelled requests.
    pub fn poll_event(&self) -> Option<LoaderEvent> {
        let current_id = self.current_request_id.load(Ordering::Relaxed);
        self.event_receiver.try_iter().find(
            |event| !matches!(event, LoaderEvent::Response { request_id, .. } if *request_id != current_id),
        )
    }
}

/// Handles the most recently requested row first, because that one is on screen.
fn count_changes(
    reader: &ProjectReader,
    row_receiver: &Receiver<Checkpoint>,
    event_sender: &Sender<LoaderEvent>,
) {
    let mut stack = Vec::new();
    loop {
        stack.extend(row_receiver.try_iter());
        let Some(mut row) = stack.pop().or_else(|| row_receiver.recv().ok()) else { return };
        // An error is ignored here, because the row's preview reports it.
        if reader.fill_own_changes(&mut row).is_ok()
            && event_sender.send(LoaderEvent::Counts(row.into())).is_err()
        {
            return;
        }
    }
}

/// Sends a response. Returns false if the request was cancelled or the picker has closed.
type SendResponse<'a> = &'a dyn Fn(LoadResponse) -> bool;

struct Worker {
    project: Project,
    reader: Arc<ProjectReader>,
    operation: OperationContext,
    current_request_id: Arc<AtomicU64>,
    event_sender: Sender<LoaderEvent>,
}

impl Worker {
    fn handle_request(&self, request_id: u64, request: LoadRequest, view: &View) {
        let is_current = || self.current_request_id.load(Ordering::Relaxed) == request_id;
        if !is_current() {
            return;
        }
        let send_response = &|response| {
            is_current() && self.event_sender.send(LoaderEvent::Response { request_id, response }).is_ok()
        };
        let result = catch_panic(|| match request {
            LoadRequest::Preview(request) => self.load_preview(&request, view, send_response),
            LoadRequest::Diff { plan, file_index } => {
                self.load_diff(&plan, self.list_files(&plan, view)?, file_index, view, send_response)
            }
            LoadRequest::Review(request) => self.load_review(request, view, send_response),
        });
        if let Err(error) = result {
            send_response(split_lines(&render::format_error(&error, &view.get_render_options())));
        }
        send_response(LoadResponse::Finished);
    }

    /// The files of `plan` that match the search. For an event, only those that it changed.
    fn list_files<'a>(&self, plan: &'a Plan, view: &View) -> Result<Vec<FileChange<'a>>> {
        let event_paths: Option<HashSet<_>> = match &view.row {
            Some(Row::Event(event)) => {
                Some(self.reader.list_changed_paths(&event.id, true)?.into_iter().collect())
            }
            _ => None,
        };
        let is_listed = |path: &String| {
            view.matches_path(path) && event_paths.as_ref().is_none_or(|paths| paths.contains(path))
        };
        let mut files = render::group_file_changes(&plan.report.changes, Some(&plan.contents));
        files.retain(|file| is_listed(&file.from.path) || is_listed(&file.to.path));
        Ok(files)
    }

    fn load_preview(&self, request: &Request, view: &View, send_response: SendResponse) -> Result<()> {
        let plan = Arc::new(self.reader.create_plan(request)?);
        let (files, options) = (self.list_files(&plan, view)?, view.get_render_options());
        let width = render::compute_name_width(&files);
        let rows = files.iter().map(|file| self.build_file_row(file, width, &plan, &options)).collect();
        send_response(LoadResponse::Plan { plan: plan.clone(), files: rows });
        self.load_diff(&plan, files, None, view, send_response)
    }

    fn load_diff(
        &self,
        plan: &Plan,
        mut files: Vec<FileChange>,
        file_index: Option<usize>,
        view: &View,
        send_response: SendResponse,
    ) -> Result<()> {
        let options = view.get_render_options();
        match (file_index, &view.row) {
            (Some(index), _) => files = Vec::from_iter(files.get(index).copied()),
            (None, Some(row)) if view.shows_own_diff => return self.load_own_diff(row, view, send_response),
            (None, _) => _ = send_response(split_lines(&format_unrestored_paths(plan, &options))),
        }
        let truncation_hint = "Tab shows each file.".into();
        send_chunks(render::iter_diff_chunks(files, &plan.contents, &options, truncation_hint), send_response)
    }

    fn load_own_diff(&self, row: &Row, view: &View, send_response: SendResponse) -> Result<()> {
        let options = view.get_render_options();
        if let Row::Event(event) = row {
            let mut comparison = self.reader.compare_checkpoints(&event.id, event.end_id.as_deref(), &[])?;
            comparison.report.changes.retain(|change| view.matches_path(&change.path));
            return send_chunks(
                render::iter_comparison_chunks(&comparison, &[], false, &options),
                send_response,
            );
        }
        let mut turn = self.reader.list_turn_changes(row.get_id())?;
        if !view.path_terms.is_empty() {
            turn.retain_changes(|change| view.matches_path(&change.path));
        }
        send_chunks(render::iter_turn_chunks(&turn, &options), send_response)
    }

    fn load_review(&self, request: Request, view: &View, send_response: SendResponse) -> Result<()> {
        let preview = Arc::new(PlanPreview::from_project(&self.project, request, &self.operation)?);
        send_response(LoadResponse::Review(preview.clone()));
        let options = view.get_render_options();
        let mut chunks = render::iter_plan_chunks(&preview.plan, &options);
        let header = chunks.next().into_iter().chain([Ok(format_unrestored_paths(&preview.plan, &options))]);
        send_chunks(header.chain(chunks), send_response)
    }

    fn build_file_row(
        &self,
        file: &FileChange,
        width: usize,
        plan: &Plan,
        options: &RenderOptions,
    ) -> FileRow {
        let to_absolute_path = |path: bstr::BString| self.project.get_root().join(bytes_to_path(&path));
        let mut paths =
            vec![to_absolute_path(file.from.get_raw_path()), to_absolute_path(file.to.get_raw_path())];
        paths.dedup();
        FileRow { label: render::format_file_row(file, width, &plan.report, options), paths }
    }
}

fn format_unrestored_paths(plan: &Plan, options: &RenderOptions) -> String {
    render::format_unrestored_paths(&plan.report.unrestored, &plan.report.warnings, options)
}

fn send_chunks(chunks: impl Iterator<Item = Result<String>>, send_response: SendResponse) -> Result<()> {
    for chunk in chunks {
        if !send_response(split_lines(&chunk?)) {
            break;
        }
    }
    Ok(())
}

fn split_lines(text: &str) -> LoadResponse {
    LoadResponse::Lines(text.lines().map(|line| line.replace('\t', "    ")).collect())
}
