//! Parses the output of `git diff --binary`. libgit2 can parse a patch too, but can't apply one to a buffer,
//! in reverse or at an offset.

use std::mem::swap;

use bstr::{BStr, BString, ByteSlice};

use super::{PatchFileKind, matches_blob_id, quote};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;

/// One `diff --git` section. A change of type is two: a deletion and a creation.
pub struct Section<'a> {
    /// `None` for a created file.
    pub old_path: Option<BString>,
    /// `None` for a deleted file.
    pub new_path: Option<BString>,
    pub is_copy: bool,
    pub old_kind: Option<PatchFileKind>,
    pub new_kind: Option<PatchFileKind>,
    /// Blob ids in hex, possibly abbreviated or empty.
    pub old_id: &'a [u8],
    pub new_id: &'a [u8],
    pub body: Body<'a>,
}

pub enum Body<'a> {
    Text(Vec<Hunk<'a>>),
    /// `forward` produces the new file, and `reverse` the old one.
    Binary {
        forward: BinaryHunk<'a>,
        reverse: BinaryHunk<'a>,
    },
}

pub struct Hunk<'a> {
    /// The number of lines before the hunk, in the old file and in the new.
    pub old_offset: usize,
    pub new_offset: usize,
    /// Each line includes its terminator.
    pub lines: Vec<(Side, &'a [u8])>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
    Both,
}

pub struct BinaryHunk<'a> {
    pub is_delta: bool,
    pub inflated_size: usize,
    pub base85: Vec<&'a [u8]>,
}

impl Hunk<'_> {
    pub fn lacks_context(&self) -> bool {
        self.lines.iter().all(|(side, _)| *side != Side::Both)
    }
}

impl Section<'_> {
    /// Exchanges the old and the new side.
    pub fn swap_sides(&mut self) {
        swap(&mut self.old_path, &mut self.new_path);
        swap(&mut self.old_kind, &mut self.new_kind);
        swap(&mut self.old_id, &mut self.new_id);
        match &mut self.body {
            Body::Binary { forward, reverse } => swap(forward, reverse),
            Body::Text(hunks) => {
                for hunk in hunks {
                    swap(&mut hunk.old_offset, &mut hunk.new_offset);
                    for (side, _) in &mut hunk.lines {
                        *side = match side {
                            Side::Old => Side::New,
                            Side::New => Side::Old,
                            Side::Both => Side::Both,
                        };
                    }
                }
            }
        }
    }

    pub fn get_path(&self) -> &BStr {
        self.new_path
            .as_ref()
            .or(self.old_path.as_ref())
            .expect("a section has an old or a new path")
            .as_bstr()
    }
}

pub fn create_malformed_error(reason: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorCode::Capsule,
        format!("The capsule isn't a usable Git patch: {reason}."),
        Hint::UseUneditedPatch,
    )
}

/// Like `git apply`, skips text between sections, submodules and unresolved merges.
pub fn parse_patch(patch: &[u8]) -> Result<Vec<Section<'_>>> {
    let mut parser =
        PatchParser { input: patch.strip_prefix("\u{feff}".as_bytes()).unwrap_or(patch), line_number: 0 };
    let mut sections = Vec::new();
    while let Some(line) = parser.next_line() {
        if let Some(names) = line.strip_prefix(b"diff --git ") {
            sections.extend(parser.parse_section(names.strip_suffix(b"\n").unwrap_or(names))?);
        } else if line.starts_with(b"@@ -") || line.starts_with(b"GIT binary patch") {
            return Err(parser.create_error("a hunk with no `diff --git` header"));
        }
    }
    if sections.is_empty() { Err(create_malformed_error("it changes no file")) } else { Ok(sections) }
}

struct PatchParser<'a> {
    input: &'a [u8],
    line_number: usize,
}

const SUBMODULE_MODE: &[u8] = b"160000";

impl<'a> PatchParser<'a> {
    fn next_line(&mut self) -> Option<&'a [u8]> {
        let line = self.input.lines_with_terminator().next()?;
        self.input = &self.input[line.len()..];
        self.line_number += 1;
        Some(line)
    }

    /// Consumes the next line if it starts with `prefix`, and returns the text after `prefix`.
    fn take_field(&mut self, prefix: &str) -> Option<&'a [u8]> {
        if !self.input.starts_with(prefix.as_bytes()) {
            return None;
        }
        let value = &self.next_line()?[prefix.len()..];
        Some(value.strip_suffix(b"\n").unwrap_or(value))
    }

    fn create_error(&self, reason: &str) -> Error {
        create_malformed_error(format_args!("line {} has {reason}", self.line_number))
    }

    fn parse_kind(&self, mode: Option<&[u8]>) -> Result<Option<PatchFileKind>> {
        let find_kind =
            |mode| PatchFileKind::ALL.into_iter().find(|kind| kind.get_git_mode().as_bytes() == mode);
        mode.map(|mode| {
            find_kind(mode).ok_or_else(|| self.create_error("an unknown file mode in its header"))
        })
        .transpose()
    }

    fn parse_section(&mut self, header: &[u8]) -> Result<Option<Section<'a>>> {
        let (old_mode, new_mode) = (self.take_field("old mode "), self.take_field("new mode "));
        let (deleted_mode, created_mode) =
            (self.take_field("deleted file mode "), self.take_field("new file mode "));
        self.take_field("similarity index ").or_else(|| self.take_field("dissimilarity index "));
        let copy_paths = self.take_field("copy from ").zip(self.take_field("copy to "));
        let path_pair =
            copy_paths.or_else(|| self.take_field("rename from ").zip(self.take_field("rename to ")));
        let mut index = self.take_field("index ").unwrap_or_default().splitn_str(2, " ");
        let (old_id, new_id) = index.next().and_then(|ids| ids.split_once_str("..")).unwrap_or_default();
        let same_mode = index.next();
        let (old_mode, new_mode) =
            (old_mode.or(deleted_mode).or(same_mode), new_mode.or(created_mode).or(same_mode));

        let (old_path, new_path) = match path_pair {
            Some((from, to)) => quote::unquote_path(from).zip(quote::unquote_path(to)),
            None => quote::parse_header_path(header).map(|path| (path.clone(), path)),
        }
        .ok_or_else(|| self.create_error("a header whose file names can't be read"))?;
        quote::validate_path(old_path.as_bstr())?;
        quote::validate_path(new_path.as_bstr())?;
        let (old_path, new_path) =
            (created_mode.is_none().then_some(old_path), deleted_mode.is_none().then_some(new_path));
        for (prefix, path) in [("--- ", &old_path), ("+++ ", &new_path)] {
            if self.take_field(prefix).is_some_and(|label| !quote::is_label_of(label, path.as_ref())) {
                return Err(self.create_error("a file name that differs from its header"));
            }
        }

        let body = self.parse_body()?;
        if [old_mode, new_mode].contains(&Some(SUBMODULE_MODE)) {
            return Ok(None);
        }
        let (old_kind, new_kind) = (self.parse_kind(old_mode)?, self.parse_kind(new_mode)?);
        let has_empty_body = matches!(&body, Body::Text(hunks) if hunks.is_empty());
        let changes_nothing = has_empty_body && old_path == new_path && old_kind == new_kind;
        let is_body_missing = has_empty_body && !allows_empty_body(old_id, new_id);
        if changes_nothing || is_body_missing || old_path.is_none() && new_path.is_none() {
            return Err(self.create_error("a header without its changes"));
        }
        let is_copy = copy_paths.is_some();
        Ok(Some(Section { old_path, new_path, is_copy, old_kind, new_kind, old_id, new_id, body }))
    }

    fn parse_body(&mut self) -> Result<Body<'a>> {
        if self.take_field("Binary files ").is_some() {
            return Err(self.create_error("a binary change without its data"));
        }
        if self.take_field("GIT binary patch").is_some() {
            return Ok(Body::Binary {
                forward: self.parse_binary_hunk()?,
                reverse: self.parse_binary_hunk()?,
            });
        }
        let mut hunks = Vec::new();
        while let Some(ranges) = self.take_field("@@ -") {
            hunks.push(self.parse_hunk(ranges)?);
        }
        Ok(Body::Text(hunks))
    }

    fn parse_binary_hunk(&mut self) -> Result<BinaryHunk<'a>> {
        let delta = self.take_field("delta ");
        let size = delta.or_else(|| self.take_field("literal ")).and_then(parse_number);
        let inflated_size =
            size.ok_or_else(|| self.create_error("a binary change that can't be reversed"))?;
        let mut base85 = Vec::new();
        loop {
            match self.next_line().and_then(|line| line.strip_suffix(b"\n")) {
                Some([]) => return Ok(BinaryHunk { is_delta: delta.is_some(), inflated_size, base85 }),
                Some(line) => base85.push(line),
                None => return Err(self.create_error("truncated binary data")),
            }
        }
    }

    fn parse_hunk(&mut self, ranges: &[u8]) -> Result<Hunk<'a>> {
        let ((old_offset, mut old_remaining), (new_offset, mut new_remaining)) = ranges
            .split_once_str(" @@")
            .and_then(|(ranges, _)| ranges.split_once_str(" +"))
            .and_then(|(old, new)| parse_range(old).zip(parse_range(new)))
            .ok_or_else(|| self.create_error("a hunk header that can't be read"))?;
        let mut lines = Vec::new();
        while old_remaining > 0 || new_remaining > 0 {
            let (side, mut text) = match self.next_line().filter(|line| line.ends_with(b"\n")) {
                Some([b'-', text @ ..]) if old_remaining > 0 => (Side::Old, text),
                Some([b'+', text @ ..]) if new_remaining > 0 => (Side::New, text),
                // `diff.suppressBlankEmpty` drops the space from an empty context line.
                Some([b' ', text @ ..] | text @ [b'\n']) if old_remaining > 0 && new_remaining > 0 => {
                    (Side::Both, text)
                }
                _ => return Err(self.create_error("a truncated hunk")),
            };
            old_remaining -= usize::from(side != Side::New);
            new_remaining -= usize::from(side != Side::Old);
            if self.take_field("\\ ").is_some() {
                text = &text[..text.len() - 1];
            }
            lines.push((side, text));
        }
        Ok(Hunk { old_offset, new_offset, lines })
    }
}

/// Whether a section with these ids may lack hunks: it has no ids, or its file is empty.
fn allows_empty_body(old_id: &[u8], new_id: &[u8]) -> bool {
    [old_id, new_id].iter().all(|id| id.iter().all(|digit| *digit == b'0') || matches_blob_id(b"", id))
}

fn parse_number(digits: &[u8]) -> Option<usize> {
    digits.to_str().ok()?.parse().ok()
}

/// Parses `start,count` into a zero-based offset and a count. If `count` is 0, `start` is the preceding line.
fn parse_range(text: &[u8]) -> Option<(usize, usize)> {
    let (start, count) = text.split_once_str(",").unwrap_or((text, b"1"));
    let (start, count) = (parse_number(start)?, parse_number(count)?);
    Some((start.checked_sub(usize::from(count > 0))?, count))
}
