//! Escaping, padding and truncation of text, and formatting of ages, sizes and counts.

use std::fmt::Write;

use bstr::ByteSlice;
use unicode_width::UnicodeWidthStr;

use super::RenderOptions;

/// The default `max_count` of `format_truncated_list`.
pub(super) const MAX_LISTED_ITEMS: usize = 20;
/// A column of paths is padded to at most this width.
pub(super) const MAX_PATH_COLUMNS: usize = 40;

/// Whether `character` is a control character, a line or paragraph separator, or a bidirectional control.
fn is_control_or_bidi(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape_except(text: &[u8], allowed: &[char]) -> String {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') || allowed.contains(&byte.into());
    if text.iter().all(|&byte| is_plain(byte))
        && let Ok(plain_text) = text.to_str()
    {
        return plain_text.into();
    }
    let mut output = String::with_capacity(text.len());
    for chunk in <[u8]>::utf8_chunks(text) {
        for character in chunk.valid().chars() {
            match character {
                _ if !is_control_or_bidi(character) || allowed.contains(&character) => output.push(character),
                _ if character.is_ascii() => output.extend((character as u8).escape_ascii().map(char::from)),
                _ => output.extend(character.escape_unicode()),
            }
        }
        output.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    output
}

/// Escapes control characters, bidirectional controls and invalid UTF-8. The result is a single line.
pub fn escape_text(text: impl AsRef<[u8]>) -> String {
    escape_except(text.as_ref(), &[])
}

/// Like `escape_text`, but preserves newlines and tabs.
pub fn escape_lines(text: impl AsRef<[u8]>) -> String {
    escape_except(text.as_ref(), &['\n', '\t'])
}

/// Escapes the control characters that JSON allows unescaped. The parsed value is unchanged.
pub fn escape_json(json: &str) -> String {
    let mut output = String::with_capacity(json.len());
    for character in json.chars() {
        if character > '~' && is_control_or_bidi(character) {
            let _ = write!(output, "\\u{:04x}", character as u32);
        } else {
            output.push(character);
        }
    }
    output
}

/// Truncates escaped `text` to `columns` at a grapheme boundary. A truncated result ends with an ellipsis.
pub fn truncate_to_width(text: &str, columns: usize) -> String {
    if text.width() <= columns {
        return text.into();
    }
    let mut used_columns = 0;
    let graphemes = text.as_bytes().graphemes().take_while(|grapheme| {
        used_columns += grapheme.width();
        used_columns < columns
    });
    graphemes.chain((columns > 0).then_some("…")).collect()
}

/// The spaces that pad `text` to `columns`.
pub(super) fn compute_padding(text: &str, columns: usize) -> String {
    " ".repeat(columns.saturating_sub(text.width()))
}

pub(super) fn pad_to_width(text: &str, columns: usize) -> String {
    text.to_owned() + &compute_padding(text, columns)
}

pub(super) fn get_max_width(texts: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
    texts.into_iter().map(|text| text.as_ref().width()).max().unwrap_or(0)
}

/// The time from `epoch_ms` to `options.now_ms`, as in "just now", "5m ago", "3d ago".
pub fn format_age(epoch_ms: i64, options: &RenderOptions) -> String {
    match options.now_ms.saturating_sub(epoch_ms) / 60_000 {
        ..1 => "just now".into(),
        minutes @ ..60 => format!("{minutes}m ago"),
        minutes @ ..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

/// Formats `bytes` with a binary unit, as in "1.5 MiB".
pub fn format_size(bytes: u64) -> String {
    let exponent = (bytes.max(1).ilog2() / 10).min(4);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][exponent as usize];
    format!("{:.*} {unit}", usize::from(exponent > 0), bytes as f64 / 1024f64.powi(exponent as i32))
}

/// Formats `count` with `noun`, as in "1 file" or "2 files".
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `max_count` of `items` as indented lines, then the number of omitted items.
pub(super) fn format_truncated_list<T>(
    items: &[T],
    max_count: usize,
    format_item: impl Fn(&T) -> String,
) -> String {
    let mut output: String =
        items.iter().take(max_count).map(|item| format!("  {}\n", format_item(item))).collect();
    if items.len() > max_count {
        output += &format!("  … and {} more\n", items.len() - max_count);
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_control_and_bidi_characters() {
        assert_eq!(escape_text("a\x1b[2J\u{9b}\u{202e}\r\n\x7f日本"), r"a\x1b[2J\u{9b}\u{202e}\r\n\x7f日本");
        assert_eq!(escape_lines(b"a\tb\n\xff"), "a\tb\n\\xff");
        assert_eq!(escape_json("\"\u{9b}\u{202e}é\"\n"), "\"\\u009b\\u202eé\"\n");
    }

    #[test]
    fn truncates_by_columns_at_grapheme_boundaries() {
        assert_eq!(truncate_to_width("日本語です", 6), "日本…");
        assert_eq!(truncate_to_width("ab👩‍💻cd", 5), "ab👩‍💻…");
        assert_eq!(truncate_to_width("abc", 3), "abc");
        assert_eq!(truncate_to_width("abc", 0), "");
    }

    #[test]
    fn formats_ages_and_sizes() {
        let options = RenderOptions { now_ms: 0, ..RenderOptions::default() };
        let ages = [-5, 59, 60, 3599, 3600, 172_800].map(|seconds| format_age(seconds * -1000, &options));
        assert_eq!(ages, ["just now", "just now", "1m ago", "59m ago", "1h ago", "2d ago"]);
        assert_eq!([0, 1023, 1536, 5 << 30].map(format_size), ["0 B", "1023 B", "1.5 KiB", "5.0 GiB"]);
    }
}
