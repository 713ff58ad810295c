//! The tables of `list --deleted`, `sessions` and `projects`.

use super::text::{get_max_width, pad_to_width};
use super::{
    RenderOptions, TextStyle, abbreviate_id, escape_text, format_count, format_headline, format_selector,
    format_size, format_time, format_warnings, truncate_to_width,
};
use crate::api::{Author, DeletedListing, DeletedPath, ProjectSummary, SessionSummary};

/// A wider cell shifts the rest of its own row, and no other.
const MAX_PADDED_COLUMNS: usize = 60;
const MIN_LAST_CELL_COLUMNS: usize = 20;
const MAX_PROMPT_COLUMNS: usize = 100;

/// Aligns escaped `rows`. Only the last column is truncated, so the others can be copied into a command.
fn format_table<const N: usize>(
    rows: &[[String; N]],
    styles: [TextStyle; N],
    options: &RenderOptions,
) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        get_max_width(rows.iter().map(|row| &row[column])).min(MAX_PADDED_COLUMNS)
    });
    let offset: usize = widths[..N - 1].iter().map(|width| width + 2).sum();
    let last_width = options.width.unwrap_or(usize::MAX).saturating_sub(offset).max(MIN_LAST_CELL_COLUMNS);
    let format_row = |row: &[String; N]| {
        let cells: [String; N] = std::array::from_fn(|column| {
            let text = match column + 1 == N {
                true => truncate_to_width(&row[column], last_width),
                false => pad_to_width(&row[column], widths[column]),
            };
            options.apply_style(styles[column], text)
        });
        cells.join("  ") + "\n"
    };
    rows.iter().map(format_row).collect()
}

fn describe_deletion(deleted: &DeletedPath) -> String {
    let author = match (&deleted.turn, deleted.author) {
        (Some(turn), _) => {
            format!(
                "turn {}: {}",
                format_selector(turn),
                truncate_to_width(&format_headline(turn), MAX_PROMPT_COLUMNS)
            )
        }
        (None, Author::User) => "you, between turns".into(),
        (None, Author::Rewind) => "rewind, in a restore".into(),
        (None, _) => "an unknown author".into(),
    };
    match &deleted.renamed_to {
        Some(path) => format!("renamed to {} by {author}", escape_text(path)),
        None => format!("by {author}"),
    }
}

pub fn format_deleted_paths(listing: &DeletedListing, options: &RenderOptions) -> String {
    let (warnings, total_count) = (format_warnings(&listing.warnings, options), listing.total as usize);
    if total_count == 0 {
        return warnings + "No deleted file was found in the history.\n";
    }
    let create_row = |deleted: &DeletedPath| {
        let raw_path = deleted.path_hex.as_ref().and_then(|text| hex::decode(text).ok());
        let path = escape_text(raw_path.as_deref().unwrap_or(deleted.path.as_bytes()));
        [
            abbreviate_id(&deleted.selector).into(),
            format_time(deleted.epoch_ms, options),
            path + if deleted.is_directory { "/" } else { "" },
            describe_deletion(deleted),
        ]
    };
    let rows: Vec<_> = listing.deleted.iter().map(create_row).collect();
    let styles = [TextStyle::Id, TextStyle::Dim, TextStyle::Bold, TextStyle::Dim];
    let mut tip = format!("`{} restore ID -- PATH` brings a path back.", options.command_prefix);
    if listing.deleted.iter().any(|deleted| deleted.is_external) {
        tip += " For one outside the project, use `--external -- PATH`.";
    }
    format_table(&rows, styles, options)
        + &format_omitted_count(rows.len(), total_count, options)
        + "\n"
        + &warnings
        + &options.format_tip(&tip)
}

pub(super) fn format_omitted_count(row_count: usize, total_count: usize, options: &RenderOptions) -> String {
    match total_count - row_count {
        0 => String::new(),
        omitted_count => {
            options.format_tip(&format!("… and {omitted_count} older; `-n {total_count}` shows all."))
        }
    }
}

pub fn format_sessions(sessions: &[SessionSummary], options: &RenderOptions) -> String {
    if sessions.is_empty() {
        return "No agent session is recorded in this project.\n".into();
    }
    let create_row = |session: &SessionSummary| {
        let mut times =
            [session.start_epoch_ms, session.last_epoch_ms].map(|time| format_time(time, options)).to_vec();
        times.dedup();
        let prompt = escape_text(session.first_prompt.trim().lines().next().unwrap_or("(no text)"));
        [
            escape_text(&session.selector),
            times.join(" to "),
            format_count(session.turns as usize, "turn"),
            truncate_to_width(&prompt, MAX_PROMPT_COLUMNS),
        ]
    };
    let rows: Vec<_> = sessions.iter().map(create_row).collect();
    let prefix = &options.command_prefix;
    let tip = format!(
        "`{prefix} show --session ID` shows what one did; `{prefix} revert --session ID` reverts it."
    );
    format_table(&rows, [TextStyle::Accent, TextStyle::Dim, TextStyle::Dim, TextStyle::Bold], options)
        + "\n"
        + &options.format_tip(&tip)
}

pub fn format_projects(projects: &[ProjectSummary], options: &RenderOptions) -> String {
    if projects.is_empty() {
        return "No project has a history yet.\n".into();
    }
    let create_row = |project: &ProjectSummary| {
        let last_turn = match (&project.problem, &project.last_turn) {
            (Some(problem), _) => escape_text(problem),
            (None, Some(turn)) => {
                format!("last {}: {}", format_time(turn.epoch_ms, options), format_headline(turn))
            }
            (None, None) => "nothing recorded".into(),
        };
        [
            escape_text(&project.root) + if project.exists { "" } else { " (missing)" },
            format_size(project.bytes as u64),
            format_count(project.turns as usize, "turn"),
            truncate_to_width(&last_turn, MAX_PROMPT_COLUMNS),
        ]
    };
    let rows: Vec<_> = projects.iter().map(create_row).collect();
    let total_size = format_size(projects.iter().map(|project| project.bytes as u64).sum());
    let tip = format!(
        "{total_size} in {}. `rewind -C DIRECTORY` opens one, even if it is missing.",
        format_count(projects.len(), "project")
    );
    format_table(&rows, [TextStyle::Bold, TextStyle::Accent, TextStyle::Dim, TextStyle::Dim], options)
        + "\n"
        + &options.format_tip(&tip)
}
