//! A scrollable text pane. Only visible lines are laid out, so drawing time is independent of the line count.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::render::{TextStyle, parse_spans};

#[derive(Default)]
pub struct Pane {
    pub lines: Vec<String>,
    pub is_loading: bool,
    pub scroll_offset: usize,
    /// The number of completely visible lines in the last frame.
    pub visible_line_count: usize,
}

impl Pane {
    pub fn new_loading() -> Self {
        Pane { is_loading: true, ..Pane::default() }
    }

    pub fn append_lines(&mut self, lines: Vec<String>) {
        let is_first_chunk = self.lines.is_empty();
        self.lines.extend(lines.into_iter().skip_while(|line| is_first_chunk && line.is_empty()));
    }

    pub fn scroll_by(&mut self, delta: isize) {
        if delta < 0 || self.scroll_offset + self.visible_line_count < self.lines.len() {
            // Wrapped lines take more rows, so a jump to the end leaves only half a page visible.
            let max_offset = self.lines.len().saturating_sub(self.visible_line_count.div_ceil(2).max(1));
            self.scroll_offset =
                self.scroll_offset.saturating_add_signed(delta).min(max_offset.max(self.scroll_offset));
        }
    }

    pub fn get_page_size(&self) -> isize {
        self.visible_line_count.max(1) as isize
    }

    /// "41-60 of 900", or `None` if all lines are visible.
    pub fn format_position(&self) -> Option<String> {
        let (first_line, last_line, line_count) =
            (self.scroll_offset + 1, self.scroll_offset + self.visible_line_count, self.lines.len());
        (self.visible_line_count < line_count).then(|| format!(" {first_line}-{last_line} of {line_count} "))
    }

    /// Wraps long lines, because the user must see all of a plan to confirm it.
    pub fn draw_lines(&mut self, area: Rect, buffer: &mut Buffer, has_color: bool) {
        self.visible_line_count = 0;
        let mut y = area.top();
        for text in &self.lines[self.scroll_offset..] {
            let mut x = area.left();
            let line = parse_styled_line(text, has_color);
            let (mut follows_space, mut offset) = (false, 0);
            let plain_text = line.to_string();
            for grapheme in line.styled_graphemes(Style::new()) {
                // A word moves to the next row as a whole, unless it is too wide for any row.
                let word_width =
                    follows_space.then(|| measure_word(plain_text.get(offset..)?, area.width)).flatten();
                let width = word_width.unwrap_or(0).max(grapheme.symbol.width() as u16);
                (follows_space, offset) = (grapheme.symbol == " ", offset + grapheme.symbol.len());
                if x + width > area.right() {
                    (x, y) = (area.left() + 1, y + 1);
                    if y < area.bottom() && !area.is_empty() {
                        buffer.set_string(area.left(), y, "↪", Style::new().dim());
                    }
                }
                if y >= area.bottom() || area.is_empty() {
                    return;
                }
                x = buffer
                    .set_stringn(x, y, grapheme.symbol, usize::from(area.right() - x), grapheme.style)
                    .0;
            }
            if y >= area.bottom() {
                return;
            }
            y += 1;
            self.visible_line_count += 1;
        }
    }
}

/// The width of the first word of `text`, if it fits in a continuation row of `row_width` columns.
fn measure_word(text: &str, row_width: u16) -> Option<u16> {
    let word = text.split(' ').next()?;
    u16::try_from(word.width()).ok().filter(|&width| width < row_width)
}

pub fn convert_style(text_style: TextStyle, has_color: bool) -> Style {
    let create_colored_style =
        |foreground| if has_color { Style::new().fg(foreground) } else { Style::new() };
    match text_style {
        TextStyle::Bold => Style::new().bold(),
        TextStyle::Dim => Style::new().dim(),
        TextStyle::Added => create_colored_style(Color::Green),
        TextStyle::Removed => create_colored_style(Color::Red),
        TextStyle::AddedWord => create_colored_style(Color::Green).reversed(),
        TextStyle::RemovedWord => create_colored_style(Color::Red).reversed(),
        TextStyle::Warning => create_colored_style(Color::Yellow),
        TextStyle::Accent => create_colored_style(Color::Cyan),
        TextStyle::Id => create_colored_style(Color::Magenta),
    }
}

/// Converts a line with the escape sequences of `render` to styled spans.
pub fn parse_styled_line(text: &str, has_color: bool) -> Line<'static> {
    let create_span = |(text_style, text): (Option<TextStyle>, &str)| {
        Span::styled(
            text.to_owned(),
            text_style.map_or(Style::new(), |text_style| convert_style(text_style, has_color)),
        )
    };
    parse_spans(text).map(create_span).collect()
}
