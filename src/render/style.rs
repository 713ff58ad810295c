//! Text styles, and their conversion to and from ANSI escape sequences.

use std::sync::LazyLock;

use anstyle::{AnsiColor, Reset, Style};
use strum::VariantArray;
use unicode_width::UnicodeWidthStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum TextStyle {
    Bold,
    Dim,
    Added,
    Removed,
    AddedWord,
    RemovedWord,
    Warning,
    Accent,
    Id,
}

/// Indexed by `TextStyle`. Formatted once, because a diff styles every line.
static STYLE_SEQUENCES: LazyLock<Vec<String>> =
    LazyLock::new(|| TextStyle::VARIANTS.iter().map(|style| style.to_ansi_style().to_string()).collect());
static RESET_SEQUENCE: LazyLock<String> = LazyLock::new(|| Reset.to_string());

impl TextStyle {
    fn to_ansi_style(self) -> Style {
        match self {
            TextStyle::Bold => Style::new().bold(),
            TextStyle::Dim => Style::new().dimmed(),
            TextStyle::Added => AnsiColor::Green.on_default(),
            TextStyle::Removed => AnsiColor::Red.on_default(),
            TextStyle::AddedWord => AnsiColor::Green.on_default().invert(),
            TextStyle::RemovedWord => AnsiColor::Red.on_default().invert(),
            TextStyle::Warning => AnsiColor::Yellow.on_default(),
            TextStyle::Accent => AnsiColor::Cyan.on_default(),
            TextStyle::Id => AnsiColor::Magenta.on_default(),
        }
    }

    fn get_sequence(self) -> &'static str {
        &STYLE_SEQUENCES[self as usize]
    }

    pub(super) fn apply_to(self, text: &str) -> String {
        [self.get_sequence(), text, &RESET_SEQUENCE].concat()
    }
}

/// Splits a styled `line` into non-empty spans, for a front end that applies its own colours.
pub fn parse_spans(line: &str) -> impl Iterator<Item = (Option<TextStyle>, &str)> {
    let mut remainder = line;
    let spans = std::iter::from_fn(move || {
        if remainder.is_empty() {
            return None;
        }
        let style =
            TextStyle::VARIANTS.iter().copied().find(|style| remainder.starts_with(style.get_sequence()));
        let text = match (style, remainder.strip_prefix('\x1b')) {
            (Some(style), _) => &remainder[style.get_sequence().len()..],
            // A reset, or an unknown sequence.
            (None, Some(sequence)) => sequence.split_once('m').map_or("", |(_, text)| text),
            (None, None) => remainder,
        };
        let (span, tail) = text.split_at(text.find('\x1b').unwrap_or(text.len()));
        remainder = tail;
        Some((style, span))
    });
    spans.filter(|(_, text)| !text.is_empty())
}

/// The number of columns that `line` occupies, without its escape sequences.
pub(super) fn measure_styled_width(line: &str) -> usize {
    parse_spans(line).map(|(_, text)| text.width()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_style_round_trips_through_parse_spans() {
        for &style in TextStyle::VARIANTS {
            let line = format!("am{0}{0}m", style.apply_to("mid"));
            let expected = [(None, "am"), (Some(style), "mid"), (Some(style), "mid"), (None, "m")];
            assert_eq!(parse_spans(&line).collect::<Vec<_>>(), expected);
        }
    }
}
