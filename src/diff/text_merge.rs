//! The three-way merge of text. It accepts what Git does, plus format conversions and adjacent insertions.

use std::ops::Range;

use bstr::ByteSlice;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::base::error::{Error, Result};
use crate::base::revert_conflict::ConflictHunk;
use crate::git::patch::diff_cost::is_diff_affordable;
use crate::git::repository::eol::to_lf;

const OUR_LABEL: &str = "current";
const THEIR_LABEL: &str = "reverted";
const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();
const MAX_HUNK_LINES: usize = 8;
const MAX_HUNK_LINE_CHARACTERS: usize = 200;

/// Base, ours and theirs.
pub type MergeInputs = [Vec<u8>; 3];

pub struct MergedText {
    pub bytes: Vec<u8>,
    pub has_markers: bool,
}

/// Whichever of `ours` and `theirs` differs from `base`. `None` if both do and they are unequal.
pub fn select_changed_side<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

/// `None` if `texts` exceed the diff cost limit.
pub fn merge_texts(texts: &MergeInputs) -> Result<Option<MergedText>> {
    let merged = merge_with_libgit2(texts)?;
    if merged.as_ref().is_some_and(|merged| !merged.has_markers) {
        return Ok(merged);
    }
    let format = TextFormat::from_merge(texts);
    let converted_texts = texts.each_ref().map(|text| format.normalize_text(text));
    let merged = if converted_texts == *texts { merged } else { merge_with_libgit2(&converted_texts)? };
    Ok(merged.map(|merged| {
        let adjacent_merge = merged.has_markers.then(|| merge_adjacent_edits(&converted_texts)).flatten();
        format
            .denormalize_text(adjacent_merge.map_or(merged, |bytes| MergedText { bytes, has_markers: false }))
    }))
}

fn merge_with_libgit2(texts: &MergeInputs) -> Result<Option<MergedText>> {
    // libgit2 compares each side with the base, then the sides with each other where their changes overlap.
    if ![(0, 1), (0, 2), (1, 2)].iter().all(|&(old, new)| is_diff_affordable(&texts[old], &texts[new])) {
        return Ok(None);
    }
    let [base, ours, theirs] = texts.each_ref().map(|text| {
        let mut input = git2::MergeFileInput::new();
        input.content(text);
        input
    });
    let mut options = git2::MergeFileOptions::new();
    options
        .our_label(OUR_LABEL)
        .and_then(|options| options.their_label(THEIR_LABEL))
        .map_err(Error::from_internal_failure)?;
    let merged =
        git2::merge_file(&base, &ours, &theirs, Some(&mut options)).map_err(Error::from_internal_failure)?;
    Ok(Some(MergedText { bytes: merged.content().to_vec(), has_markers: !merged.is_automergeable() }))
}

#[derive(Clone, Copy, PartialEq)]
enum LineEnding {
    Lf,
    CrLf,
    Mixed,
}

/// `None` if `text` has no line ending.
fn detect_line_ending(text: &[u8]) -> Option<LineEnding> {
    match (text.find_iter("\n").count(), text.find_iter("\r\n").count()) {
        (0, _) => None,
        (_, 0) => Some(LineEnding::Lf),
        (lf_count, crlf_count) => {
            Some(if lf_count == crlf_count { LineEnding::CrLf } else { LineEnding::Mixed })
        }
    }
}

/// The properties that editors change on save. They are merged separately from the lines.
struct TextFormat {
    /// `Mixed` converts nothing.
    line_ending: LineEnding,
    has_bom: bool,
    has_final_newline: bool,
}

impl TextFormat {
    fn from_merge(texts: &MergeInputs) -> TextFormat {
        let merge_flag = |get_flag: fn(&Vec<u8>) -> bool| {
            let [base, ours, theirs] = texts.each_ref().map(get_flag);
            if ours == base { theirs } else { ours }
        };
        let [base, ours, theirs] = texts.each_ref().map(|text| detect_line_ending(text));
        let line_ending = if ours == base { theirs.or(base) } else { ours.or(theirs).or(base) };
        TextFormat {
            line_ending: line_ending.unwrap_or(LineEnding::Lf),
            has_bom: merge_flag(|text| text.starts_with(UTF8_BOM)),
            has_final_newline: merge_flag(|text| text.is_empty() || text.ends_with(b"\n")),
        }
    }

    /// `text` with `line_ending`, a final newline and no BOM.
    fn normalize_text(&self, text: &[u8]) -> Vec<u8> {
        let mut text = text.strip_prefix(UTF8_BOM).unwrap_or(text).to_vec();
        if text.last().is_some_and(|&byte| byte != b'\n') {
            text.push(b'\n');
        }
        match self.line_ending {
            LineEnding::Lf => to_lf(&text),
            LineEnding::CrLf => to_lf(&text).replace("\n", "\r\n"),
            LineEnding::Mixed => text,
        }
    }

    fn denormalize_text(&self, MergedText { bytes, has_markers }: MergedText) -> MergedText {
        let terminator: &[u8] = if self.line_ending == LineEnding::CrLf { b"\r\n" } else { b"\n" };
        let keeps_terminator = self.has_final_newline || has_markers;
        let body = bytes.strip_suffix(terminator).filter(|_| !keeps_terminator).unwrap_or(&bytes);
        MergedText { bytes: [if self.has_bom { UTF8_BOM } else { b"" }, body].concat(), has_markers }
    }
}

/// Whether two texts differ at most in their line endings, BOM and final newline.
pub fn has_equal_lines(left: &[u8], right: &[u8]) -> bool {
    let format = TextFormat { line_ending: LineEnding::Lf, has_bom: false, has_final_newline: true };
    !left.contains(&0) && format.normalize_text(left) == format.normalize_text(right)
}

/// Replaces `base_range` with `lines`.
struct LineEdit<'a> {
    base_range: Range<usize>,
    lines: &'a [&'a [u8]],
    is_ours: bool,
}

/// Git rejects edits that touch. This accepts one such pair: lines that ours inserts directly before or after
/// lines that theirs deletes, as when two turns each append to a changelog and the first is reverted.
fn merge_adjacent_edits(texts: &MergeInputs) -> Option<Vec<u8>> {
    let [base, ours, theirs] = texts.each_ref().map(|text| text.lines_with_terminator().collect::<Vec<_>>());
    let mut edits = Vec::new();
    for (side, is_ours) in [(&ours, true), (&theirs, false)] {
        for operation in capture_diff_slices(Algorithm::Myers, &base, side) {
            let (tag, base_range, side_range) = operation.as_tag_tuple();
            edits.extend((tag != DiffTag::Equal).then(|| LineEdit {
                base_range,
                lines: &side[side_range],
                is_ours,
            }));
        }
    }
    edits.sort_by_key(|edit| (edit.base_range.start, edit.base_range.end));
    let is_compatible = |[first, second]: &[LineEdit; 2]| {
        let is_independent =
            |edit: &LineEdit| if edit.is_ours { edit.base_range.is_empty() } else { edit.lines.is_empty() };
        first.base_range.end < second.base_range.start
            || first.base_range.end == second.base_range.start
                && is_independent(first)
                && is_independent(second)
    };
    if !edits.array_windows().all(is_compatible) {
        return None;
    }
    let (mut merged, mut base_index) = (Vec::new(), 0);
    for edit in edits {
        merged.extend(base[base_index..edit.base_range.start].iter().chain(edit.lines).copied().flatten());
        base_index = edit.base_range.end;
    }
    merged.extend(base[base_index..].iter().copied().flatten());
    Some(merged)
}

/// The first conflict in `marked_text`, a result of `merge_texts`, truncated for display.
pub fn extract_first_hunk(path: String, marked_text: &[u8]) -> Option<ConflictHunk> {
    let (start_marker, end_marker) = (format!("<<<<<<< {OUR_LABEL}"), format!(">>>>>>> {THEIR_LABEL}"));
    let mut lines = marked_text.strip_prefix(UTF8_BOM).unwrap_or(marked_text).lines();
    let line = lines.position(|line| line == start_marker.as_bytes())? + 1;
    let mut take_side = |terminator: &str| {
        let mut side = lines.by_ref().take_while(|line| *line != terminator.as_bytes());
        let truncate_line = |line: &[u8]| line.chars().take(MAX_HUNK_LINE_CHARACTERS).collect();
        let mut shown_lines: Vec<String> = side.by_ref().take(MAX_HUNK_LINES).map(truncate_line).collect();
        shown_lines.extend((side.count() > 0).then(|| "…".into()));
        shown_lines
    };
    Some(ConflictHunk { path, line, current: take_side("======="), reverted: take_side(&end_marker) })
}
