//! Synchronous text layout for Pi's picker.

use napi_derive::napi;
use unicode_width::UnicodeWidthChar;

use crate::render::{self, RenderOptions};

/// Truncates a styled line to `max_columns`. Pi exits on a line that is too wide, and its width tables differ
/// from ours, so a character of ambiguous width counts as its maximum.
#[napi(catch_unwind)]
pub fn truncate_pi_line(line: String, max_columns: u32) -> String {
    let get_max_width =
        |character: char| if character >= '\u{1f000}' { 2 } else { character.width().unwrap_or(1).max(1) };
    let render_options = RenderOptions { color: true, ..RenderOptions::default() };
    let (mut truncated, mut used_columns) = (String::new(), 0);
    for (text_style, text) in render::parse_spans(&line.replace('\t', "    ")) {
        let is_within_width = |character: &char| {
            used_columns += get_max_width(*character);
            used_columns <= max_columns as usize
        };
        let text: String = text.chars().take_while(is_within_width).collect();
        truncated += &text_style
            .map_or_else(|| text.clone(), |text_style| render_options.apply_style(text_style, &text));
    }
    truncated
}
