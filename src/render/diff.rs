//! Diffs for display: escaped, coloured and limited to `max_diff_lines`.

use bstr::ByteSlice;

use super::patch::read_entries;
use super::prefetch::map_files;
use super::word_diff::WordHighlighter;
use super::{
    FileChange, RenderOptions, TextStyle, escape_lines, format_count, format_size, group_file_changes,
};
use crate::api::{Change, Entry, EntryKind};
use crate::base::error::Result;
use crate::git::patch::write::{is_binary, write_hunks};
use crate::plan::ContentReader;

/// For a larger file only the size is shown, and the contents aren't read.
const MAX_DISPLAYED_BYTES: u64 = 8 << 20;
/// With `max_diff_lines` set, longer lines are truncated.
const MAX_LINE_BYTES: usize = 400;

pub(super) enum DiffBody {
    Hunks(Vec<u8>),
    /// The reason why no hunks are shown.
    Omitted(String),
}

/// One file's formatted diff.
struct FileDiff {
    /// An empty line, the heading and the body.
    text: String,
    body_line_count: usize,
    is_truncated: bool,
}

impl FileDiff {
    /// The empty line and the heading, which are never truncated.
    const HEADER_LINE_COUNT: usize = 2;

    fn truncate_body(&mut self, max_lines: usize) {
        if self.body_line_count > max_lines {
            let lines = self.text.split_inclusive('\n').take(Self::HEADER_LINE_COUNT + max_lines);
            self.text.truncate(lines.map(str::len).sum());
            (self.body_line_count, self.is_truncated) = (max_lines, true);
        }
    }
}

fn is_saved(entry: &Entry) -> bool {
    entry.kind == EntryKind::Directory || entry.id.is_some()
}

pub(super) fn build_diff_body(
    file: &FileChange,
    contents: &ContentReader,
    options: &RenderOptions,
) -> Result<DiffBody> {
    if !file.iter_entries().all(is_saved) {
        return Ok(DiffBody::Omitted("contents not saved".into()));
    }
    let Some(entries) = file.get_differing_entries() else { return Ok(DiffBody::Hunks(Vec::new())) };
    if file.is_sensitive() && !options.show_ignored {
        return Ok(DiffBody::Omitted("contents hidden; --show-ignored shows them".into()));
    }
    let sizes = entries.iter().flatten().map(|entry| contents.get_size(entry)).collect::<Result<Vec<_>>>()?;
    let describe_sizes = |reason| {
        let sizes: Vec<_> = sizes.iter().copied().map(format_size).collect();
        DiffBody::Omitted(format!("{reason}, {}", sizes.join(" → ")))
    };
    if sizes.iter().any(|&size| size > MAX_DISPLAYED_BYTES) {
        return Ok(describe_sizes("too large to show"));
    }
    let [old, new] = read_entries(entries, contents)?;
    if is_binary(&old) || is_binary(&new) {
        return Ok(describe_sizes("binary"));
    }
    Ok(DiffBody::Hunks(write_hunks(&old, &new, false)?))
}

/// A change of kind or mode, or "symlink" for an added or deleted one.
pub(super) fn describe_metadata_change(file: &FileChange) -> Option<String> {
    let get_kind_name = |entry: &Entry| match entry.kind {
        EntryKind::File => "file",
        EntryKind::Link => "symlink",
        EntryKind::Directory => "directory",
    };
    match (file.get_before(), file.get_after()) {
        (Some(old), Some(new)) if old.kind != new.kind => {
            Some(format!("{} → {}", get_kind_name(old), get_kind_name(new)))
        }
        (Some(old), Some(new)) => (old.mode != new.mode && is_saved(old) && is_saved(new))
            .then(|| format!("mode {:o} → {:o}", old.mode, new.mode)),
        (Some(entry), None) | (None, Some(entry)) => {
            (entry.kind == EntryKind::Link).then(|| get_kind_name(entry).into())
        }
        (None, None) => None,
    }
}

/// Formats at most `options.max_diff_lines` lines of the file's hunks.
fn build_file_diff(file: &FileChange, contents: &ContentReader, options: &RenderOptions) -> Result<FileDiff> {
    let (verb, style) = file.get_verb();
    let metadata = describe_metadata_change(file).map_or(String::new(), |text| format!(" ({text})"));
    let name = options.apply_style(TextStyle::Bold, file.format_name());
    let mut text = format!("\n{} {name}{metadata}\n", options.apply_style(style, verb));
    let (body_lines, is_truncated) = match build_diff_body(file, contents, options)? {
        DiffBody::Omitted(reason) => {
            (vec![options.apply_style(TextStyle::Dim, format!("  {reason}"))], false)
        }
        DiffBody::Hunks(hunks) => {
            let mut remaining_lines = hunks.lines_with_terminator();
            let mut lines: Vec<_> =
                remaining_lines.by_ref().take(options.max_diff_lines.unwrap_or(usize::MAX)).collect();
            // "\ No newline at end of file" is meaningless for a symlink's target.
            if file.iter_entries().any(|entry| entry.kind == EntryKind::Link) {
                lines.retain(|line| line[0] != b'\\');
            }
            (highlight_hunks(&lines, options), remaining_lines.next().is_some())
        }
    };
    text.extend(body_lines.iter().flat_map(|line| [line, "\n"]));
    Ok(FileDiff { text, body_line_count: body_lines.len(), is_truncated })
}

/// Whether every content line in `lines` ends with CRLF, other than a file's last line with no terminator.
fn has_only_crlf_endings(lines: &[&[u8]]) -> bool {
    lines.iter().enumerate().all(|(index, line)| {
        let is_content = matches!(line[0], b' ' | b'+' | b'-');
        let has_terminator = lines.get(index + 1).is_none_or(|next_line| next_line[0] != b'\\');
        !(is_content && has_terminator) || line.ends_with(b"\r\n")
    })
}

/// Escapes and styles hunk `lines`, which include their terminators.
fn highlight_hunks(lines: &[&[u8]], options: &RenderOptions) -> Vec<String> {
    // Carriage returns are shown only if line endings are mixed.
    let should_strip_crlf = has_only_crlf_endings(lines);
    let format_line = |line: &[u8]| {
        let text = line
            .strip_suffix(b"\r\n")
            .filter(|_| should_strip_crlf)
            .or(line.strip_suffix(b"\n"))
            .unwrap_or(line);
        let is_too_long = options.max_diff_lines.is_some() && text.len() > MAX_LINE_BYTES;
        match is_too_long
            .then(|| text.char_indices().find(|(offset, ..)| *offset >= MAX_LINE_BYTES))
            .flatten()
        {
            Some((offset, ..)) => escape_lines(&text[..offset]) + "…",
            None => escape_lines(text),
        }
    };
    let mut output = Vec::with_capacity(lines.len());
    let mut highlighter = WordHighlighter::new(options);
    let mut lines = lines.iter().peekable();
    while lines.peek().is_some() {
        let [removed, added] = [b'-', b'+'].map(|sign| {
            let run = std::iter::from_fn(|| lines.next_if(|line| line[0] == sign));
            run.map(|line| format_line(&line[1..])).collect::<Vec<_>>()
        });
        if !removed.is_empty() || !added.is_empty() {
            output.extend(highlighter.highlight_replacement(&removed, &added));
        } else if let Some(line) = lines.next() {
            output.push(match line[0] {
                b'@' => options.apply_style(TextStyle::Accent, format_line(line)),
                b'\\' => options.apply_style(TextStyle::Dim, format_line(line)),
                _ => format_line(line),
            });
        }
    }
    output
}

pub fn format_diff(changes: &[Change], contents: &ContentReader, options: &RenderOptions) -> Result<String> {
    let files = group_file_changes(changes, Some(contents));
    let mut chunks = iter_diff_chunks(files, contents, options, format_full_diff_hint("diff"));
    let first_chunk = chunks.next().map(|chunk| Ok(chunk?.trim_start_matches('\n').to_owned()));
    first_chunk.into_iter().chain(chunks).collect()
}

/// A `truncation_hint` that suggests running rewind with `arguments`.
pub(super) fn format_full_diff_hint(arguments: &str) -> String {
    format!("In a terminal, `rewind {arguments}` shows more.")
}

/// One lazily computed chunk per file, each starting with an empty line.
/// `truncation_hint` is appended if `options.max_diff_lines` truncates the diff.
pub fn iter_diff_chunks<'a>(
    files: Vec<FileChange<'a>>,
    contents: &'a ContentReader,
    options: &'a RenderOptions,
    truncation_hint: String,
) -> impl Iterator<Item = Result<String>> + 'a {
    let mut remaining_lines = options.max_diff_lines.unwrap_or(usize::MAX);
    let mut remaining_files = files.len();
    let mut diffs = map_files(files, contents, move |file| build_file_diff(file, contents, options));
    std::iter::from_fn(move || {
        if remaining_lines == 0 {
            return None;
        }
        Some(diffs.next()?.map(|mut diff| {
            diff.truncate_body(remaining_lines);
            remaining_lines =
                remaining_lines.saturating_sub(FileDiff::HEADER_LINE_COUNT + diff.body_line_count);
            remaining_files -= 1;
            if diff.is_truncated || remaining_lines == 0 && remaining_files > 0 {
                let suffix = match remaining_files {
                    0 => String::new(),
                    count => format!(", before {}", format_count(count, "more file")),
                };
                let note = format!("… The diff is truncated here{suffix}. {truncation_hint}");
                diff.text += &(options.apply_style(TextStyle::Dim, note) + "\n");
            }
            diff.text
        }))
    })
}

/// Escapes and colours `patch`, which is in Git's format.
pub fn format_stored_patch(patch: &[u8], options: &RenderOptions) -> String {
    let format_line = |line: &[u8]| {
        let style = match line {
            _ if ["diff ", "--- ", "+++ "].iter().any(|prefix| line.starts_with_str(prefix)) => {
                TextStyle::Bold
            }
            [b'@', ..] => TextStyle::Accent,
            [b'+', ..] => TextStyle::Added,
            [b'-', ..] => TextStyle::Removed,
            _ => return escape_lines(line),
        };
        options.apply_style(style, escape_lines(line))
    };
    patch.lines().map(|line| format_line(line) + "\n").collect()
}
