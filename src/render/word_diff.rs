//! Highlights the words that differ between removed lines and the lines that replace them.

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::{RenderOptions, TextStyle};

/// A longer run of changed lines is compared line by line. A longer pair of lines isn't compared.
const MAX_COMPARED_BYTES: usize = 4096;
/// The cost limit for one file. A comparison costs the product of its two texts' byte lengths.
const COST_BUDGET: usize = 100_000_000;
const MIN_COMPARISON_COST: usize = 2_000;

/// The removed or the added side of a replacement.
struct DiffSide {
    sign: &'static str,
    line_style: TextStyle,
    word_style: TextStyle,
}

const REMOVED_SIDE: DiffSide =
    DiffSide { sign: "-", line_style: TextStyle::Removed, word_style: TextStyle::RemovedWord };
const ADDED_SIDE: DiffSide =
    DiffSide { sign: "+", line_style: TextStyle::Added, word_style: TextStyle::AddedWord };

/// Consecutive tokens of one side, possibly spanning lines.
struct Segment {
    is_changed: bool,
    text: String,
}

/// Styles the changed lines of one file. Words are highlighted until `COST_BUDGET` is exhausted.
pub(super) struct WordHighlighter<'a> {
    options: &'a RenderOptions,
    remaining_budget: usize,
}

impl<'a> WordHighlighter<'a> {
    pub(super) fn new(options: &'a RenderOptions) -> Self {
        WordHighlighter { options, remaining_budget: COST_BUDGET }
    }

    /// Returns `removed` and then `added`, with signs and styles. Both must be escaped and have no signs.
    pub(super) fn highlight_replacement(&mut self, removed: &[String], added: &[String]) -> Vec<String> {
        if self.options.color && self.remaining_budget > 0 && !removed.is_empty() && !added.is_empty() {
            let byte_count: usize = removed.iter().chain(added).map(String::len).sum();
            if byte_count <= MAX_COMPARED_BYTES {
                if let Some(lines) = self.highlight_words(removed, added) {
                    return lines;
                }
            } else if removed.len() == added.len() && removed.len() > 1 {
                return self.highlight_line_pairs(removed, added);
            }
        }
        let format_line = |side: &DiffSide, line: &str| {
            self.options.apply_style(side.line_style, [side.sign, line].concat())
        };
        let removed = removed.iter().map(|line| format_line(&REMOVED_SIDE, line));
        removed.chain(added.iter().map(|line| format_line(&ADDED_SIDE, line))).collect()
    }

    fn highlight_line_pairs(&mut self, removed: &[String], added: &[String]) -> Vec<String> {
        let (mut removed_lines, mut added_lines) = (Vec::new(), Vec::new());
        for (old, new) in removed.chunks(1).zip(added.chunks(1)) {
            let mut pair = self.highlight_replacement(old, new);
            added_lines.extend(pair.pop());
            removed_lines.extend(pair);
        }
        removed_lines.extend(added_lines);
        removed_lines
    }

    fn highlight_words(&mut self, removed: &[String], added: &[String]) -> Option<Vec<String>> {
        let [old, new] = [removed, added].map(|lines| lines.join("\n") + "\n");
        let cost = MIN_COMPARISON_COST.max(old.len() * new.len());
        self.remaining_budget = self.remaining_budget.saturating_sub(cost);
        let [old_segments, new_segments] = compare_tokens(&old, &new)?;
        let mut lines = self.format_segments(&REMOVED_SIDE, &old_segments);
        lines.extend(self.format_segments(&ADDED_SIDE, &new_segments));
        Some(lines)
    }

    fn format_segments(&self, side: &DiffSide, segments: &[Segment]) -> Vec<String> {
        let sign = self.options.apply_style(side.line_style, side.sign);
        let mut lines = Vec::new();
        let mut line = sign.clone();
        for segment in segments {
            let style = if segment.is_changed { side.word_style } else { side.line_style };
            for (index, part) in segment.text.split('\n').enumerate() {
                if index > 0 {
                    lines.push(std::mem::replace(&mut line, sign.clone()));
                }
                line += &self.options.apply_style(style, part);
            }
        }
        lines
    }
}

/// A token is a run of ASCII letters, digits and underscores, or any other single character.
fn split_tokens(text: &str) -> Vec<&str> {
    let is_separator = |character: char| !character.is_ascii_alphanumeric() && character != '_';
    let mut tokens = Vec::new();
    let mut remainder = text;
    while let Some(character) = remainder.chars().next() {
        let length = remainder.find(is_separator).unwrap_or(remainder.len()).max(character.len_utf8());
        tokens.push(&remainder[..length]);
        remainder = &remainder[length..];
    }
    tokens
}

/// The segments of `old` and of `new`, or `None` if under 40% of their non-whitespace characters are shared.
fn compare_tokens(old: &str, new: &str) -> Option<[Vec<Segment>; 2]> {
    let (old_tokens, new_tokens) = (split_tokens(old), split_tokens(new));
    let (mut old_segments, mut new_segments) = (Vec::new(), Vec::new());
    for edit in capture_diff_slices(Algorithm::Myers, &old_tokens, &new_tokens) {
        let is_changed = edit.tag() != DiffTag::Equal;
        old_segments.push(Segment { is_changed, text: old_tokens[edit.old_range()].concat() });
        new_segments.push(Segment { is_changed, text: new_tokens[edit.new_range()].concat() });
    }
    let count_visible = |text: &str| text.chars().filter(|character| !character.is_whitespace()).count();
    let shared_count: usize = old_segments
        .iter()
        .filter(|segment| !segment.is_changed)
        .map(|segment| count_visible(&segment.text))
        .sum();
    (shared_count * 5 >= count_visible(old) + count_visible(new)).then_some([old_segments, new_segments])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::parse_spans;

    /// The highlighted lines, with each highlighted word in brackets.
    fn bracket_highlights(removed: &[&str], added: &[&str]) -> Vec<String> {
        let to_strings = |lines: &[&str]| lines.iter().map(|line| line.to_string()).collect::<Vec<_>>();
        let format_span = |(style, text): (Option<TextStyle>, &str)| match style {
            Some(TextStyle::AddedWord | TextStyle::RemovedWord) => format!("[{text}]"),
            _ => text.into(),
        };
        let options = RenderOptions { color: true, ..RenderOptions::default() };
        let lines =
            WordHighlighter::new(&options).highlight_replacement(&to_strings(removed), &to_strings(added));
        lines.iter().map(|line| parse_spans(line).map(format_span).collect()).collect()
    }

    #[test]
    fn highlights_only_differing_words() {
        assert_eq!(
            bracket_highlights(&["let total = 1;"], &["let total = 25;"]),
            ["-let total = [1];", "+let total = [25];"]
        );
        assert_eq!(bracket_highlights(&["今日は晴れ"], &["今日は雨"]), ["-今日は[晴れ]", "+今日は[雨]"]);
        assert_eq!(
            bracket_highlights(&["one thing"], &["quite another", ""]),
            ["-one thing", "+quite another", "+"]
        );
    }

    #[test]
    fn stops_highlighting_when_budget_is_exhausted() {
        let [old, new] = ["old", "new"].map(|word| format!("{} {word}", "a".repeat(2000)));
        let lines = bracket_highlights(&[old.as_str(); 50], &[new.as_str(); 50]);
        assert!(lines[0].ends_with(" [old]") && lines[49].ends_with(" old"));
    }

    #[test]
    fn compares_long_run_line_by_line() {
        let lines = bracket_highlights(&["the value is old"; 500], &["the value is new"; 500]);
        assert_eq!([&lines[499], &lines[500]], ["-the value is [old]", "+the value is [new]"]);
    }
}
