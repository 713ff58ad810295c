//! The output of `blame`.

use super::checkpoint::format_metadata_line;
use super::style::measure_styled_width;
use super::text::{get_max_width, pad_to_width};
use super::{
    RenderOptions, TextStyle, escape_lines, format_count, format_headline, format_selector, truncate_to_width,
};
use crate::api::{Author, Blame, BlameLine, Checkpoint};

/// Each line with its author and number, then the labels of the turns that are authors.
pub fn format_blame(blame: &Blame, options: &RenderOptions) -> String {
    let is_hidden = blame.sensitive && !options.show_ignored;
    let author_width = get_max_width(blame.lines.iter().map(|line| describe_author(line, blame).0));
    let number_width = blame.lines.len().to_string().len();
    let max_lines = options.max_diff_lines.unwrap_or(usize::MAX);
    let mut output = String::new();
    for (index, line) in blame.lines.iter().enumerate().take(max_lines) {
        let (author, style) = describe_author(line, blame);
        let author = options.apply_style(style, pad_to_width(&author, author_width));
        let number = options.apply_style(TextStyle::Dim, format!("{:>number_width$}", index + 1));
        let text = if is_hidden { "" } else { line.text.trim_end_matches(['\r', '\n']) };
        let separator = if text.is_empty() { "" } else { "  " };
        output += &format!("{author}  {number}{separator}{}\n", escape_lines(text));
    }
    if blame.lines.len() > max_lines {
        let omitted_count = format_count(blame.lines.len() - max_lines, "more line");
        output += &options.format_tip(&format!("… and {omitted_count}. A terminal shows them."));
    }
    if is_hidden {
        output += &options
            .format_tip("The file is sensitive, so its contents are hidden; --show-ignored shows them.");
    }
    let mut turns: Vec<_> = blame.turns.iter().collect();
    turns.sort_by_key(|turn| turn.number);
    if !turns.is_empty() {
        output += "\n";
    }
    output.extend(turns.into_iter().map(|turn| format_turn_row(turn, author_width, options)));
    output
}

fn describe_author(line: &BlameLine, blame: &Blame) -> (String, TextStyle) {
    match (line.author, line.turn.and_then(|index| blame.turns.get(index as usize))) {
        (Some(Author::Edit | Author::Command), Some(turn)) => (format_turn_name(turn), TextStyle::Accent),
        (Some(Author::User), _) => ("you".into(), TextStyle::Warning),
        (Some(Author::Rewind), _) => ("rewind".into(), TextStyle::Dim),
        (Some(_), _) => ("unsure".into(), TextStyle::Warning),
        (None, _) => ("older".into(), TextStyle::Dim),
    }
}

fn format_turn_name(turn: &Checkpoint) -> String {
    format!("turn {}", format_selector(turn))
}

fn format_turn_row(turn: &Checkpoint, name_width: usize, options: &RenderOptions) -> String {
    let name = options.apply_style(TextStyle::Accent, pad_to_width(&format_turn_name(turn), name_width));
    let prefix = format!("{name}  {}  ", format_metadata_line(turn, options));
    let label_width = options.width.unwrap_or(usize::MAX).saturating_sub(measure_styled_width(&prefix));
    format!("{prefix}{}\n", truncate_to_width(&format_headline(turn), label_width))
}
