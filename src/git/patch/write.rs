//! Writes one file's change as `git diff --binary --full-index` does. libgit2 computes the hunks.

use bstr::{BStr, ByteSlice};
use git2::{DiffOptions, Patch};

use super::diff_cost::{count_lines, is_diff_affordable, measure_common_lines};
use super::{PatchFileKind, quote};
use crate::base::error::{Error, Result};

/// Git treats a larger file as binary.
const MAX_TEXT_BYTES: usize = 512 << 20;

const CONTEXT_LINE_COUNT: usize = 3;

/// A file before or after a change.
#[derive(Clone, Copy)]
pub struct FileVersion<'a> {
    pub path: &'a BStr,
    pub kind: PatchFileKind,
    /// The blob id, in hex. If both versions have the same id, `bytes` isn't read.
    pub id: &'a str,
    pub bytes: &'a [u8],
}

/// Git's heuristic: a NUL in the first 8000 bytes.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0) || bytes.len() > MAX_TEXT_BYTES
}

/// The body of a file's patch: text hunks, or a binary patch if `as_binary`.
pub fn write_hunks(old: &[u8], new: &[u8], as_binary: bool) -> Result<Vec<u8>> {
    // Added and deleted files are common, and libgit2 would hash and compare each.
    if as_binary || old.is_empty() == new.is_empty() && is_diff_affordable(old, new) {
        diff_buffers(old, new, as_binary)
    } else {
        Ok(write_single_hunk(old, new))
    }
}

/// A hunk that replaces every line from the first difference to the last. It needs no search.
fn write_single_hunk(old: &[u8], new: &[u8]) -> Vec<u8> {
    let (prefix_length, suffix_length) = measure_common_lines(old, new);
    let (prefix, suffix) = (&old[..prefix_length], &old[old.len() - suffix_length..]);
    let leading_start = prefix.rfind_iter("\n").nth(CONTEXT_LINE_COUNT).map_or(0, |index| index + 1);
    let trailing_end = suffix.lines_with_terminator().take(CONTEXT_LINE_COUNT).map(<[u8]>::len).sum();
    let (leading, trailing) = (&prefix[leading_start..], &suffix[..trailing_end]);
    let [removed, added] = [old, new].map(|text| &text[prefix_length..text.len() - suffix_length]);
    let first_line = count_lines(&prefix[..leading_start]) + 1;
    let format_range = |changed: &[u8]| match [leading, changed, trailing].map(count_lines).iter().sum() {
        0_usize => "0,0".into(),
        1 => first_line.to_string(),
        line_count => format!("{first_line},{line_count}"),
    };
    let mut hunk = format!("@@ -{} +{} @@\n", format_range(removed), format_range(added)).into_bytes();
    for (sign, text) in [(b' ', leading), (b'-', removed), (b'+', added), (b' ', trailing)] {
        for line in text.lines_with_terminator() {
            hunk.push(sign);
            hunk.extend_from_slice(line);
        }
        if !text.is_empty() && !text.ends_with(b"\n") {
            hunk.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
    hunk
}

fn diff_buffers(old: &[u8], new: &[u8], as_binary: bool) -> Result<Vec<u8>> {
    let mut options = DiffOptions::new();
    options.force_text(!as_binary).force_binary(as_binary).show_binary(true).indent_heuristic(true);
    let patch_text = Patch::from_buffers(old, None, new, None, Some(&mut options))
        .and_then(|mut patch| patch.to_buf())
        .map_err(Error::from_internal_failure)?;
    let start = patch_text.find(if as_binary { "\nGIT binary patch\n" } else { "\n@@ -" });
    Ok(start.map_or(Vec::new(), |newline| patch_text[newline + 1..].to_vec()))
}

/// The patch from `old` to `new`, where `None` means that the file doesn't exist. `needs_binary` is usually [`is_binary`].
pub fn write_file_patch(
    old: Option<FileVersion>,
    new: Option<FileVersion>,
    needs_binary: &dyn Fn(&[u8]) -> bool,
) -> Result<Vec<u8>> {
    let Some((source, target)) = old.or(new).zip(new.or(old)) else { return Ok(Vec::new()) };
    if (source.kind == PatchFileKind::Link) != (target.kind == PatchFileKind::Link) {
        return Ok(
            [write_file_patch(old, None, needs_binary)?, write_file_patch(None, new, needs_binary)?].concat()
        );
    }
    let (old_name, new_name) = (quote::quote_path("a/", source.path), quote::quote_path("b/", target.path));
    let (old_mode, new_mode) = (source.kind.get_git_mode(), target.kind.get_git_mode());
    let (mut header, mut mode_suffix) = (format!("diff --git {old_name} {new_name}\n"), String::new());
    match (old, new) {
        (None, _) => header += &format!("new file mode {new_mode}\n"),
        (_, None) => header += &format!("deleted file mode {old_mode}\n"),
        _ if old_mode != new_mode => header += &format!("old mode {old_mode}\nnew mode {new_mode}\n"),
        _ => mode_suffix = format!(" {old_mode}"),
    }
    if source.path != target.path {
        header += &format!(
            "rename from {}\nrename to {}\n",
            quote::quote_path("", source.path),
            quote::quote_path("", target.path)
        );
    }
    let null_id = "0".repeat(source.id.len());
    let [old_id, new_id] = [old, new].map(|version| version.map_or(null_id.as_str(), |file| file.id));
    if old_id == new_id {
        return Ok(header.into_bytes());
    }

    header += &format!("index {old_id}..{new_id}{mode_suffix}\n");
    let [old_bytes, new_bytes] = [old, new].map(|version| version.map_or(&[][..], |file| file.bytes));
    let as_binary = needs_binary(old_bytes) || needs_binary(new_bytes);
    let body = write_hunks(old_bytes, new_bytes, as_binary)?;
    if !as_binary && !body.is_empty() {
        let format_label = |version: Option<FileVersion>, name| match version {
            None => "/dev/null".into(),
            Some(file) if file.path.contains(&b' ') => format!("{name}\t"),
            Some(_) => format!("{name}"),
        };
        header += &format!("--- {}\n+++ {}\n", format_label(old, old_name), format_label(new, new_name));
    }
    Ok([header.as_bytes(), &body].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn added_or_deleted_file_matches_libgit2_output() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let text: Vec<u8> = (0..random.usize(1..12)).map(|_| b"a\r\n\xff"[random.usize(..4)]).collect();
            for (old, new) in [(&text[..], &[][..]), (&[], &text)] {
                assert_eq!(
                    write_single_hunk(old, new).as_bstr(),
                    diff_buffers(old, new, false).unwrap().as_bstr()
                );
            }
        }
    }

    #[test]
    fn single_replacement_matches_libgit2_output() {
        let generate_lines =
            |range: std::ops::Range<usize>| range.map(|number| format!("{number}\n")).collect::<String>();
        for (prefix_count, suffix_count) in
            (0..6).flat_map(|prefix| (0..6).map(move |suffix| (prefix, suffix)))
        {
            let (prefix, suffix) = (generate_lines(0..prefix_count), generate_lines(10..10 + suffix_count));
            let [old, new] = ["20\n21\n", "30\n"].map(|middle| format!("{prefix}{middle}{suffix}"));
            for (old, new) in [(&*old, &*new), (old.trim_end(), new.trim_end())] {
                let (old, new) = (old.as_bytes(), new.as_bytes());
                assert_eq!(
                    write_single_hunk(old, new).as_bstr(),
                    diff_buffers(old, new, false).unwrap().as_bstr()
                );
            }
        }
    }
}
