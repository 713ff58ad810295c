//! Reverse-applies text hunks to a buffer, locating each as `git apply -R` does.

use bstr::ByteSlice;

use super::parse::{Hunk, Side};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;

/// Bounds the search for moved hunks, which is quadratic in a file of repeated lines.
const MAX_COMPARISONS: u64 = 200_000_000;

#[derive(Clone, Copy)]
struct Line<'a> {
    text: &'a [u8],
    /// Hunks never overlap, so a line that one hunk produced matches no other hunk.
    is_patched: bool,
    /// The line comes from an LF patch, and the file has CRLF.
    needs_cr: bool,
}

/// A file's lines as a gap buffer, so that many hunks cost one pass.
struct LineBuffer<'a> {
    head: Vec<Line<'a>>,
    tail_reversed: Vec<Line<'a>>,
    ignores_cr: bool,
}

/// `None` if a hunk doesn't apply. `is_exact_postimage` means that `file` has the patch's new blob id, which is
/// required to locate a hunk without context. `comparison_count` accumulates across the files of a patch.
pub fn reverse_hunks(
    hunks: &[Hunk],
    file: &[u8],
    is_exact_postimage: bool,
    comparison_count: &mut u64,
) -> Result<Option<Vec<u8>>> {
    if let Some(old) =
        LineBuffer::new(file, false).reverse_hunks(hunks, is_exact_postimage, comparison_count)?
    {
        return Ok(Some(old));
    }
    // With line ending conversion, a patch from Git has LF although the file has CRLF.
    let has_crlf = |hunk: &Hunk| hunk.lines.iter().any(|(_, text)| text.ends_with(b"\r\n"));
    if file.contains_str("\r\n") && !hunks.iter().any(has_crlf) {
        return LineBuffer::new(file, true).reverse_hunks(hunks, false, comparison_count);
    }
    Ok(None)
}

impl<'a> LineBuffer<'a> {
    fn new(file: &'a [u8], ignores_cr: bool) -> Self {
        let lines =
            file.lines_with_terminator().rev().map(|text| Line { text, is_patched: false, needs_cr: false });
        LineBuffer { head: Vec::new(), tail_reversed: lines.collect(), ignores_cr }
    }

    fn len(&self) -> usize {
        self.head.len() + self.tail_reversed.len()
    }

    fn get_line(&self, index: usize) -> &Line<'a> {
        self.head.get(index).unwrap_or_else(|| &self.tail_reversed[self.len() - 1 - index])
    }

    fn reverse_hunks(
        mut self,
        hunks: &[Hunk<'a>],
        is_exact_postimage: bool,
        comparison_count: &mut u64,
    ) -> Result<Option<Vec<u8>>> {
        for hunk in hunks {
            let Some(index) = self.find_hunk(hunk, is_exact_postimage, comparison_count)? else {
                return Ok(None);
            };
            self.replace_hunk(index, hunk);
        }
        let mut file = Vec::new();
        for line in self.head.iter().chain(self.tail_reversed.iter().rev()) {
            match line.text.strip_suffix(b"\n") {
                Some(text) if line.needs_cr => file.extend(text.iter().chain(b"\r\n")),
                _ => file.extend_from_slice(line.text),
            }
        }
        Ok(Some(file))
    }

    fn find_hunk(
        &self,
        hunk: &Hunk,
        is_exact_postimage: bool,
        comparison_count: &mut u64,
    ) -> Result<Option<usize>> {
        let expected_lines: Vec<_> =
            hunk.lines.iter().filter(|(side, _)| *side != Side::Old).map(|line| line.1).collect();
        let Some(last_index) = self.len().checked_sub(expected_lines.len()) else { return Ok(None) };
        let is_anchored_at_start = hunk.new_offset == 0;
        let is_anchored_at_end = hunk.lines.last().is_none_or(|(side, _)| *side != Side::Both);
        let (min_index, max_index) = match () {
            _ if is_exact_postimage => (hunk.old_offset, hunk.old_offset.min(last_index)),
            // A hunk without context is unambiguous only if it spans the entire file.
            _ if hunk.lacks_context() && (!is_anchored_at_start || last_index > 0) => return Ok(None),
            _ => (
                if is_anchored_at_end { last_index } else { 0 },
                if is_anchored_at_start { 0 } else { last_index },
            ),
        };
        if min_index > max_index {
            return Ok(None);
        }
        // Try the nearest index first, and the higher one on a tie.
        let expected_index = hunk.old_offset.clamp(min_index, max_index);
        for distance in 0..=max_index - min_index {
            let candidates = [Some(expected_index + distance), expected_index.checked_sub(distance)];
            for index in
                candidates.into_iter().flatten().filter(|index| (min_index..=max_index).contains(index))
            {
                let match_count = (index..)
                    .zip(&expected_lines)
                    .take_while(|(index, text)| self.matches_line(*index, text))
                    .count();
                if match_count == expected_lines.len() {
                    return Ok(Some(index));
                }
                *comparison_count += match_count as u64 + 1;
                if *comparison_count > MAX_COMPARISONS {
                    return Err(Error::new(
                        ErrorCode::Limit,
                        "The files differ too much from the capsule: the search for its hunks exceeded the comparison limit.",
                        Hint::RestoreCapsuleAtOrigin,
                    ));
                }
            }
        }
        Ok(None)
    }

    fn matches_line(&self, index: usize, text: &[u8]) -> bool {
        let line = self.get_line(index);
        let matches_without_cr = || {
            line.text.strip_suffix(b"\r\n").is_some_and(|content| text.strip_suffix(b"\n") == Some(content))
        };
        !line.is_patched && (line.text == text || self.ignores_cr && matches_without_cr())
    }

    fn replace_hunk(&mut self, index: usize, hunk: &Hunk<'a>) {
        while self.head.len() < index {
            self.head.extend(self.tail_reversed.pop());
        }
        while self.head.len() > index {
            self.tail_reversed.extend(self.head.pop());
        }
        for &(side, text) in &hunk.lines {
            match side {
                Side::Old => self.head.push(Line { text, is_patched: true, needs_cr: self.ignores_cr }),
                Side::New => drop(self.tail_reversed.pop()),
                Side::Both => {
                    self.head.extend(self.tail_reversed.pop().map(|line| Line { is_patched: true, ..line }))
                }
            }
        }
    }
}
