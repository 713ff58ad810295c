//! The output of `list`.

use super::change_totals::format_row_changes;
use super::checkpoint::SHORT_ID_LENGTH;
use super::messages::TERMINAL_PREFIX;
use super::overview::format_omitted_count;
use super::text::{get_max_width, pad_to_width};
use super::{
    RenderOptions, TextStyle, abbreviate_id, escape_text, format_headline, format_origin, format_selector,
    format_time, format_warnings, truncate_to_width,
};
use crate::api::{Author, ChangeTotals, Checkpoint, HistoryEvent, HistoryEventKind, Listing};
use crate::base::warning::{ProjectWarning, Warning};
use crate::project::ListQuery;

/// The maximum width of the label column in single-line rows.
const MAX_LABEL_COLUMNS: usize = 60;
const MAX_SESSION_COLUMNS: usize = 32;
/// Below this width, each row's changes go on a second line.
const MIN_SINGLE_LINE_COLUMNS: usize = 120;
/// The spaces between two columns.
const COLUMN_GAP: usize = 2;

/// The escaped text of a checkpoint or an event.
pub struct ListRow<'a> {
    pub selector: String,
    id: &'a str,
    pub time: String,
    /// The session, or else the host or author.
    pub origin: String,
    pub label: String,
    /// Why it can't be restored.
    pub problem: Option<&'a str>,
    pub own_changes: Option<&'a ChangeTotals>,
    pub unsure_changes: Option<&'a ChangeTotals>,
}

impl<'a> ListRow<'a> {
    pub fn from_checkpoint(checkpoint: &'a Checkpoint, options: &RenderOptions) -> Self {
        let format_session = |selector| truncate_to_width(&escape_text(selector), MAX_SESSION_COLUMNS);
        ListRow {
            selector: format_selector(checkpoint),
            id: abbreviate_id(&checkpoint.id),
            time: format_time(checkpoint.epoch_ms, options),
            origin: checkpoint
                .session_selector
                .as_ref()
                .map_or_else(|| format_origin(checkpoint), format_session),
            label: format_headline(checkpoint),
            problem: (!checkpoint.protected)
                .then(|| checkpoint.problem.as_deref().unwrap_or("no checkpoint was made")),
            own_changes: checkpoint.own_changes.as_ref(),
            unsure_changes: checkpoint.unsure_changes.as_ref(),
        }
    }

    pub fn from_event(event: &'a HistoryEvent, options: &RenderOptions) -> Self {
        let origin = match (event.kind, event.author) {
            (HistoryEventKind::Commit, _) => "git",
            (HistoryEventKind::Restore, _) => "rewind",
            (HistoryEventKind::Changes, Some(Author::User)) => "you",
            (HistoryEventKind::Changes, _) => "unsure",
        };
        ListRow {
            selector: "-".into(),
            // A commit's label has its own id, which this one would be mistaken for.
            id: if event.kind == HistoryEventKind::Commit { "" } else { abbreviate_id(&event.id) },
            time: format_time(event.epoch_ms, options),
            origin: origin.into(),
            label: escape_text(event.label.lines().next().unwrap_or_default()),
            problem: None,
            own_changes: event.own_changes.as_ref(),
            unsure_changes: None,
        }
    }

    fn format_details(&self, width: usize, options: &RenderOptions) -> String {
        match (self.problem, self.own_changes) {
            (Some(problem), _) => {
                let text = truncate_to_width(&format!("not protected: {}", escape_text(problem)), width);
                options.apply_style(TextStyle::Removed, text)
            }
            (None, Some(totals)) => format_row_changes(totals, self.unsure_changes, width, options),
            (None, None) => String::new(),
        }
    }
}

/// Column widths, shared by all rows.
struct ListLayout {
    is_single_line: bool,
    selector_width: usize,
    time_width: usize,
    origin_width: usize,
    label_width: usize,
    details_width: usize,
}

impl ListLayout {
    fn new(rows: &[ListRow], options: &RenderOptions) -> ListLayout {
        let selector_width = get_max_width(rows.iter().map(|row| &row.selector));
        let time_width = get_max_width(rows.iter().map(|row| &row.time));
        let origin_width = get_max_width(rows.iter().map(|row| &row.origin));

        let total_width = options.width.unwrap_or(usize::MAX);
        let label_offset = selector_width + SHORT_ID_LENGTH + time_width + origin_width + 4 * COLUMN_GAP;
        let available_width = total_width.saturating_sub(label_offset);
        let is_single_line = total_width >= MIN_SINGLE_LINE_COLUMNS;
        let (label_width, details_width) = if is_single_line {
            let label_width = get_max_width(rows.iter().map(|row| &row.label))
                .min(MAX_LABEL_COLUMNS)
                .min(available_width / 2);
            (label_width, available_width.saturating_sub(label_width + COLUMN_GAP))
        } else {
            (available_width, total_width.saturating_sub(selector_width + COLUMN_GAP))
        };
        ListLayout { is_single_line, selector_width, time_width, origin_width, label_width, details_width }
    }

    fn format_row(&self, row: &ListRow, options: &RenderOptions) -> String {
        let (selector_width, gap) = (self.selector_width, " ".repeat(COLUMN_GAP));
        let label = truncate_to_width(&row.label, self.label_width);
        let cells = [
            options.apply_style(TextStyle::Bold, format!("{:>selector_width$}", row.selector)),
            options.apply_style(TextStyle::Id, pad_to_width(row.id, SHORT_ID_LENGTH)),
            options.apply_style(TextStyle::Dim, pad_to_width(&row.time, self.time_width)),
            options.apply_style(TextStyle::Accent, pad_to_width(&row.origin, self.origin_width)),
            match row.format_details(self.details_width, options) {
                details if details.is_empty() => label,
                details if self.is_single_line => pad_to_width(&label, self.label_width) + &gap + &details,
                details => format!("{label}\n{:selector_width$}{gap}{details}", ""),
            },
        ];
        cells.join(&gap) + "\n"
    }
}

/// `checkpoints`, with each of `events` at its position.
pub(super) fn format_rows(
    checkpoints: &[Checkpoint],
    events: &[HistoryEvent],
    options: &RenderOptions,
) -> String {
    let event_rows = events.iter().map(|event| (event.position, ListRow::from_event(event, options)));
    let checkpoint_rows = checkpoints.iter().map(|checkpoint| ListRow::from_checkpoint(checkpoint, options));
    let mut rows: Vec<_> = event_rows.chain((0..).zip(checkpoint_rows)).collect();
    rows.sort_by_key(|(position, _)| *position);
    let rows: Vec<_> = rows.into_iter().map(|(_, row)| row).collect();
    let layout = ListLayout::new(&rows, options);
    rows.iter().map(|row| layout.format_row(row, options)).collect()
}

/// `format_list` for the result of `query`.
pub fn format_query_result(listing: &Listing, query: &ListQuery, options: &RenderOptions) -> String {
    let text = match query.is_filtered() && listing.total == 0 && listing.events.is_empty() {
        true => {
            let message = format!("No turn matches. `{} list` shows them all.\n", options.command_prefix);
            format_warnings(&listing.warnings, options) + &message
        }
        false => format_list(listing, options),
    };
    // The note is the same whether or not a sensitive file would match.
    if query.skips_sensitive_files() {
        return text + &options.format_tip("Sensitive files weren't searched; --show-ignored includes them.");
    }
    text
}

/// The rows, warnings and tips. For an empty history, the likely causes.
pub fn format_list(listing: &Listing, options: &RenderOptions) -> String {
    let (rows, prefix) = (&listing.checkpoints, &options.command_prefix);
    if listing.total == 0 && listing.events.is_empty() {
        return format_warnings(&listing.warnings, options) + &format_empty_history(listing, options);
    }
    let mut output = format_rows(rows, &listing.events, options);
    output += &format_omitted_count(rows.len(), listing.total as usize, options);
    output += "\n";
    output += &format_warnings(&listing.warnings, options);
    if let Some(turn_end) = &listing.last_end {
        output += &options.format_tip(&format!(
            "Files have changed since the last turn ended; `{prefix} restore {}` restores its result.",
            format_selector(turn_end)
        ));
    }
    output += &options.format_tip(&format!(
        "`{prefix} restore N` restores the state before N; `{prefix} diff N` previews it."
    ));
    if listing.events.iter().any(|event| event.kind != HistoryEventKind::Commit) {
        output += &options.format_tip("For a row without a number, use its id as N.");
    }
    output
}

fn format_empty_history(listing: &Listing, options: &RenderOptions) -> String {
    let heading = format!("No checkpoints in {} yet.", escape_text(&listing.root));
    // A chat command is handled by a hook, so the hooks are known to run.
    if options.command_prefix != TERMINAL_PREFIX {
        return heading + " The hooks run, so each prompt from now on gets one.\n";
    }
    // That warning has the cause.
    let is_above_projects =
        |warning: &Warning| matches!(warning, Warning::Project(ProjectWarning::ContainsProjects { .. }));
    if listing.warnings.iter().any(is_above_projects) {
        return heading + "\n";
    }
    let lines = [
        "If an agent has run here, the possible causes are:",
        "  - Its hooks aren't installed. `rewind install` adds them.",
        "  - They aren't trusted yet. In Codex, approve them with /hooks.",
        "  - It was started in another directory. `rewind projects` lists them.",
        "`rewind doctor` checks the hooks; `rewind save` makes a checkpoint now.",
    ];
    format!("{heading}\n\n{}\n", lines.join("\n"))
}
