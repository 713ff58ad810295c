//! Line ending conversion. With it, the index has LF and the file may have CRLF. A capsule stores both versions
//! with the work tree's line endings, so that a restore preserves them.

use bstr::ByteSlice;
use similar::{Algorithm, DiffOp, DiffTag};

use crate::git::patch::diff_cost::is_diff_affordable;

/// The conversion that a path's attributes and the config specify. See "text" and "eol" in gitattributes(5).
#[derive(Clone, Copy)]
pub struct EolConversion {
    /// Only files that look like text, and that have no CR in the index, are converted.
    pub is_auto: bool,
    pub checks_out_crlf: bool,
}

impl EolConversion {
    /// Infers the conversion from `disk_size`, the file's size when it was staged. The setting that caused it may
    /// be invisible to this process, such as `git -c` or another installation's system config.
    pub fn infer_from_size(disk_size: Option<usize>, staged: &[u8], current: &[u8]) -> Option<EolConversion> {
        let disk_size = disk_size.filter(|&disk_size| disk_size > staged.len())?;
        let was_all_crlf = disk_size == staged.len() + staged.find_iter("\n").count();
        (was_all_crlf || disk_size == current.len() && to_lf(current) == staged)
            .then_some(EolConversion { is_auto: true, checks_out_crlf: was_all_crlf })
    }

    pub fn is_applicable(self, staged: &[u8], current: &[u8]) -> bool {
        !self.is_auto || !staged.contains(&b'\r') && !is_binary(staged) && !is_binary(current)
    }

    /// Converts `staged` to the line endings that it had on disk. `disk_size` is its size on disk, if known.
    pub fn to_worktree_form(self, staged: Vec<u8>, disk_size: Option<usize>, current: &[u8]) -> Vec<u8> {
        let crlf_text = to_lf(&staged).replace("\n", "\r\n");
        let (crlf_count, line_ending_count) =
            (current.find_iter("\r\n").count(), current.find_iter("\n").count());
        match () {
            _ if disk_size == Some(staged.len()) => staged,
            _ if disk_size == Some(crlf_text.len()) => crlf_text,
            _ if crlf_count > 0 && crlf_count == line_ending_count => crlf_text,
            _ if crlf_count > 0 => copy_line_endings(&staged, current, crlf_count * 2 >= line_ending_count),
            _ if line_ending_count == 0 && self.checks_out_crlf => crlf_text,
            _ => staged,
        }
    }
}

pub fn to_lf(text: &[u8]) -> Vec<u8> {
    text.replace("\r\n", "\n")
}

/// Git's test for `text=auto`: a NUL, a lone CR, or over one control character in 128.
fn is_binary(bytes: &[u8]) -> bool {
    let is_nonprintable = |byte: &&u8| byte.is_ascii_control() && !b"\x08\t\n\x0c\r\x1b".contains(byte);
    let nonprintable_count =
        bytes.strip_suffix(b"\x1a").unwrap_or(bytes).iter().filter(is_nonprintable).count();
    let (cr_count, lf_count) = (bytes.find_iter("\r").count(), bytes.find_iter("\n").count());
    bytes.contains(&0)
        || cr_count > bytes.find_iter("\r\n").count()
        || (bytes.len() - nonprintable_count - cr_count - lf_count) >> 7 < nonprintable_count
}

/// For mixed line endings: each line of `staged` gets the ending of the line that equals or replaces it in `current`.
fn copy_line_endings(staged: &[u8], current: &[u8], is_mostly_crlf: bool) -> Vec<u8> {
    let (old, new): (Vec<_>, Vec<_>) = (staged.lines().collect(), current.lines().collect());
    let is_crlf: Vec<_> = current.lines_with_terminator().map(|line| line.ends_with(b"\r\n")).collect();
    let mut needs_crlf = vec![is_mostly_crlf; old.len()];
    let operations = if is_diff_affordable(&to_lf(staged), &to_lf(current)) {
        similar::capture_diff_slices(Algorithm::Myers, &old, &new)
    } else {
        vec![DiffOp::Replace { old_index: 0, old_len: old.len(), new_index: 0, new_len: new.len() }]
    };
    for operation in operations {
        if let (DiffTag::Equal | DiffTag::Replace, old_range, new_range) = operation.as_tag_tuple() {
            old_range
                .zip(new_range)
                .for_each(|(old_index, new_index)| needs_crlf[old_index] = is_crlf[new_index]);
        }
    }
    let mut text = Vec::new();
    for (line, is_crlf) in staged.lines_with_terminator().zip(needs_crlf) {
        match line.strip_suffix(b"\n") {
            Some(content) if is_crlf && !content.ends_with(b"\r") => {
                text.extend(content.iter().chain(b"\r\n"))
            }
            _ => text.extend_from_slice(line),
        }
    }
    text
}
