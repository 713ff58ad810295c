//! Draws the picker: turns on the left, files and diff on the right, keys below.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Paragraph, Wrap};
use unicode_width::UnicodeWidthStr;

use super::keys::{HELP, get_key_hints};
use super::pane::{convert_style, parse_styled_line};
use super::state::Picker;
use crate::agent::confirmation::PlanPreview;
use crate::render::{self, ListRow, RenderOptions, TextStyle, escape_text, format_count, truncate_to_width};

/// A narrower screen puts the turns above the diff.
const MIN_SIDE_BY_SIDE_COLUMNS: u16 = 70;
const LINES_PER_ROW: usize = 2;

pub fn draw_picker(frame: &mut Frame, picker: &mut Picker) {
    picker.render_options.now_ms = RenderOptions::default().now_ms;
    if let Some(review) = &mut picker.review {
        review.is_displayed = review.preview.as_deref().is_some_and(PlanPreview::requires_confirmation)
            && !picker.text_pane.lines.is_empty();
    }
    let key_hints = format_key_hints(picker, frame.area().width.into());
    let [main_area, footer_area] =
        Layout::vertical([Fill(1), Length(key_hints.len() as u16)]).areas(frame.area());
    frame.render_widget(Paragraph::new(key_hints), footer_area);
    if picker.shows_help {
        draw_help(frame, main_area, picker);
    } else if picker.review.is_some() {
        draw_review(frame, main_area, picker);
    } else {
        let main_area = draw_footer(
            frame,
            main_area,
            &render::format_warnings(&picker.warnings, &get_render_options(picker)),
            picker,
        );
        let [turns_area, details_area] = match main_area.width {
            MIN_SIDE_BY_SIDE_COLUMNS.. => {
                Layout::horizontal([Length((main_area.width * 2 / 5).clamp(36, 64)), Fill(1)])
                    .areas(main_area)
            }
            _ => Layout::vertical([Percentage(40), Fill(1)]).areas(main_area),
        };
        draw_turns(frame, turns_area, picker);
        let height = if picker.files.is_empty() {
            0
        } else {
            (picker.files.len() + 2).min(usize::from(details_area.height / 3).max(3))
        };
        let [files_area, remaining_area] =
            Layout::vertical([Length(height as u16), Fill(1)]).areas(details_area);
        draw_files(frame, files_area, picker);
        let title = match &picker.plan {
            _ if picker.shows_own_diff && picker.file_cursor.is_none() => "Its own changes".into(),
            plan => plan.as_ref().map_or(String::new(), |plan| escape_text(plan.report.title.to_string())),
        };
        draw_text(frame, remaining_area, picker, &title, false);
    }
}

/// Always enables styles; `parse_styled_line` removes the colors if they are disabled.
fn get_render_options(picker: &Picker) -> RenderOptions {
    RenderOptions { color: true, ..picker.render_options.clone() }
}

fn create_panel(title: &str, is_focused: bool, picker: &Picker) -> Block<'static> {
    let border_style = convert_style(
        if is_focused { TextStyle::Accent } else { TextStyle::Dim },
        picker.render_options.color,
    );
    let title = Span::styled(format!(" {title} "), Style::new().bold().not_dim());
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(border_style);
    if title.width() > 2 { block.title(title) } else { block }
}

/// Draws styled `text` at the bottom of `area`, and returns the remaining area.
fn draw_footer(frame: &mut Frame, area: Rect, text: &str, picker: &Picker) -> Rect {
    let lines: Vec<_> =
        text.trim().lines().map(|line| parse_styled_line(line, picker.render_options.color)).collect();
    // Word wrapping can need one row more than the line width implies.
    let count_rows = |line: &Line| match line.width().div_ceil(area.width.max(1).into()) {
        row_count @ 2.. => row_count + 1,
        _ => 1,
    };
    let height = lines.iter().map(count_rows).sum::<usize>().min(usize::from(area.height / 2));
    let [remaining_area, footer_area] = Layout::vertical([Fill(1), Length(height as u16)]).areas(area);
    frame.render_widget(Paragraph::new(lines).wrap(Wrap { trim: false }), footer_area);
    remaining_area
}

/// Returns the offset nearest to `offset` at which `cursor` is among the `visible_count` visible rows.
fn compute_scroll_offset(offset: usize, cursor: usize, visible_count: usize) -> usize {
    offset.min(cursor).max((cursor + 1).saturating_sub(visible_count.max(1)))
}

fn draw_turns(frame: &mut Frame, area: Rect, picker: &mut Picker) {
    let name = escape_text(picker.root.rsplit('/').next().unwrap_or_default());
    let title = format!("Turns in {name}");
    let mut block = create_panel(
        &truncate_to_width(&title, usize::from(area.width).saturating_sub(4)),
        picker.file_cursor.is_none(),
        picker,
    );
    let modes = [
        (picker.session.is_some(), " this session only "),
        (picker.only_deleted, " deleted only "),
        (picker.include_unsure, " with unsure "),
    ];
    for (_, name) in modes.into_iter().filter(|(is_enabled, _)| *is_enabled) {
        block = block.title_bottom(name);
    }
    let inner_area = block.inner(area);
    let visible_count = usize::from(inner_area.height) / LINES_PER_ROW;
    if picker.rows.len() > visible_count {
        block = block.title_bottom(
            Line::from(format!(" {} of {} ", picker.cursor + 1, picker.rows.len())).right_aligned(),
        );
    }
    frame.render_widget(block, area);
    picker.row_scroll_offset = compute_scroll_offset(
        picker.row_scroll_offset.min(picker.rows.len().saturating_sub(visible_count)),
        picker.cursor,
        visible_count,
    );
    let visible_range =
        picker.row_scroll_offset..picker.rows.len().min(picker.row_scroll_offset + visible_count.max(1));
    // In reverse, because the loader handles the most recently requested counts first.
    let mut lines: Vec<_> =
        visible_range.rev().map(|index| format_row(picker, index, inner_area.width.into())).collect();
    lines.reverse();
    let mut lines = lines.concat();
    if picker.rows.is_empty() {
        lines.push(
            Line::from(if picker.is_search_loading() { " Searching…" } else { " No turn matches." }).dim(),
        );
    }
    frame.render_widget(Paragraph::new(lines), inner_area);
}

fn format_row(picker: &mut Picker, index: usize, width: usize) -> [Line<'static>; LINES_PER_ROW] {
    let (row, options) = (picker.rows[index].clone(), get_render_options(picker));
    let loaded_row =
        row.as_checkpoint().and_then(|checkpoint| picker.get_row_with_counts(checkpoint).cloned());
    let cells = loaded_row
        .as_ref()
        .map_or_else(|| row.format_cells(&options), |loaded| ListRow::from_checkpoint(loaded, &options));
    let is_selected = index == picker.cursor;
    let cursor_marker = if is_selected { options.apply_style(TextStyle::Accent, "▌") } else { " ".into() };
    let expansion_marker = match row.as_checkpoint().map_or(0, |checkpoint| checkpoint.steps) {
        _ if row.is_within_turn() => "  ",
        _ if picker.is_expanded(&row) => "▾",
        0 => " ",
        _ => "▸",
    };
    let number = &cells.selector;
    let indent = expansion_marker.width() + number.len() + 2;
    let prompt = truncate_to_width(&cells.label, width.saturating_sub(indent + 1));
    let first_line = format!(
        "{cursor_marker}{} {} {}",
        options.apply_style(TextStyle::Dim, expansion_marker),
        options.apply_style(TextStyle::Id, number),
        if is_selected { options.apply_style(TextStyle::Bold, prompt) } else { prompt }
    );
    let (counts, counts_style) = match (cells.problem, cells.own_changes) {
        (Some(_), _) => ("not protected".into(), TextStyle::Removed),
        (None, Some(totals)) => render::format_row_totals(totals, cells.unsure_changes),
        (None, None) => (String::new(), TextStyle::Dim),
    };
    let counts = truncate_to_width(&counts, width.saturating_sub(indent + 2));
    let available_width = width.saturating_sub(indent + counts.width() + 2);
    let counts = options.apply_style(counts_style, counts);
    // The longest origin that fits: the session, the host, or none.
    let origins = [&*cells.origin, cells.origin.split(':').next().unwrap_or_default()];
    let details = origins.map(|origin| format!("{} · {origin}", cells.time)).into_iter();
    let details = details.filter(|_| !row.is_within_turn()).find(|text| text.width() <= available_width);
    let details = details.unwrap_or_else(|| truncate_to_width(&cells.time, available_width));
    let gap = available_width.saturating_sub(details.width()) + 1;
    let second_line = format!(
        "{cursor_marker}{:indent$}{}{:gap$}{counts}",
        "",
        options.apply_style(TextStyle::Dim, details),
        ""
    );
    [first_line, second_line].map(|line| parse_styled_line(&line, picker.render_options.color))
}

fn draw_files(frame: &mut Frame, area: Rect, picker: &mut Picker) {
    let title = match (picker.checked_files.len(), format_count(picker.files.len(), "file")) {
        (0, total) if !picker.path_terms.is_empty() => format!("{total} matching the search"),
        (0, total) => total,
        (checked_count, total) => format!("{checked_count} of {total} selected"),
    };
    let block = create_panel(&title, picker.file_cursor.is_some(), picker);
    let visible_count = block.inner(area).height.into();
    picker.file_scroll_offset = compute_scroll_offset(
        picker.file_scroll_offset,
        picker.file_cursor.unwrap_or(picker.file_scroll_offset),
        visible_count,
    );
    let options = get_render_options(picker);
    let format_line = |index: usize| {
        let cursor_marker = if picker.file_cursor == Some(index) {
            options.apply_style(TextStyle::Accent, "▌")
        } else {
            " ".into()
        };
        let checkbox = match picker.checked_files.contains(&index) {
            true => options.apply_style(TextStyle::Bold, "[x] "),
            false if picker.file_cursor.is_some() || !picker.checked_files.is_empty() => {
                options.apply_style(TextStyle::Dim, "[ ] ")
            }
            false => String::new(),
        };
        parse_styled_line(
            &format!("{cursor_marker}{checkbox}{}", picker.files[index].label),
            picker.render_options.color,
        )
    };
    let lines: Vec<_> =
        (picker.file_scroll_offset..picker.files.len()).take(visible_count).map(format_line).collect();
    frame.render_widget(Paragraph::new(lines).block(block), area);
}

fn draw_text(frame: &mut Frame, area: Rect, picker: &mut Picker, title: &str, is_focused: bool) {
    let mut block = create_panel(title, is_focused, picker);
    let inner_area = block.inner(area);
    picker.text_pane.draw_lines(inner_area, frame.buffer_mut(), picker.render_options.color);
    if let Some(position) = picker.text_pane.format_position() {
        block = block.title_bottom(Line::from(position).right_aligned());
    }
    frame.render_widget(block, area);
    if picker.text_pane.lines.is_empty() && picker.get_selected_row().is_some() {
        let placeholder = if picker.text_pane.is_loading { "Loading…" } else { "Nothing to change." };
        frame.render_widget(Line::from(placeholder).dim(), inner_area);
    }
}

fn draw_review(frame: &mut Frame, area: Rect, picker: &mut Picker) {
    let plan = picker.review.as_ref().and_then(|review| review.preview.as_ref()).map(|preview| &preview.plan);
    let options = RenderOptions { keep_mine_action: "Esc and then m", ..get_render_options(picker) };
    let footer = plan.map_or(String::new(), |plan| render::format_plan_footer(&plan.report, &options));
    // Only the last lines of the footer are fixed. The scrolling text has all unrestored paths and warnings.
    let skipped_line_count = footer.lines().count().saturating_sub(usize::from(area.height / 4).max(1));
    let area = draw_footer(
        frame,
        area,
        &footer.lines().skip(skipped_line_count).collect::<Vec<_>>().join("\n"),
        picker,
    );
    draw_text(frame, area, picker, "Plan", true);
}

fn draw_help(frame: &mut Frame, area: Rect, picker: &Picker) {
    let accent_style = convert_style(TextStyle::Accent, picker.render_options.color);
    let format_line = |(key, description): &(&str, &'static str)| {
        Line::from(vec![Span::styled(format!(" {key:11}"), accent_style), (*description).into()])
    };
    frame.render_widget(
        Paragraph::new(HELP.iter().map(format_line).collect::<Vec<_>>())
            .block(create_panel("Keys", true, picker)),
        area,
    );
}

/// The search query, if any, then as many key hints as fit on two lines.
fn format_key_hints(picker: &Picker, width: usize) -> Vec<Line<'static>> {
    let key_style = convert_style(TextStyle::Accent, picker.render_options.color).bold();
    let mut lines = vec![Line::default()];
    for (key, description) in get_key_hints(picker) {
        let hint = [Span::styled(format!(" {key} "), key_style), Span::raw(format!("{description} "))];
        if lines[lines.len() - 1].width() + hint[0].width() + hint[1].width() > width + 1 {
            lines.push(Line::default());
        }
        lines.last_mut().expect("there is a first line").extend(hint);
    }
    lines.truncate(2);
    if (picker.is_editing_search || !picker.search.is_empty()) && picker.review.is_none() {
        let caret = Span::raw(if picker.is_editing_search { " " } else { "" }).reversed();
        lines.insert(
            0,
            Line::from(vec![Span::styled(" /", key_style), escape_text(&picker.search).into(), caret]),
        );
    }
    lines
}
