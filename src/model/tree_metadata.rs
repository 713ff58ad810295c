//! What a Git tree can't express: permission bits and skipped entries.
//!
//! It is stored in one extra blob in each directory that needs it, so it is deduplicated with the directory
//! and covered by the tree's id. The blob is a sequence of NUL-terminated records:
//!
//! ```text
//! folder MODE                               the directory's own mode
//! plain MODE, executable MODE               the default mode of files in this directory
//! mode MODE NAME                            one file's mode
//! skip REASON file|folder SIZE MTIME NAME   a skipped entry
//! ```

use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;

use bstr::{BString, ByteSlice};

use super::node::{Node, SkippedEntry};
use crate::platform::is_executable;

pub const METADATA_NAME: &[u8] = b".rewind-notes";
pub const DEFAULT_DIRECTORY_MODE: u16 = 0o755;
const DEFAULT_PLAIN_MODE: u16 = 0o644;
const DEFAULT_EXECUTABLE_MODE: u16 = 0o755;
const MAX_MODE: u16 = 0o7777;

pub struct TreeMetadata<'a> {
    pub directory_mode: u16,
    pub plain_mode: u16,
    pub executable_mode: u16,
    /// The files whose mode is neither `plain_mode` nor `executable_mode`.
    pub modes_by_name: BTreeMap<&'a [u8], u16>,
    pub skipped_entries: Vec<(BString, Node)>,
}

impl<'a> TreeMetadata<'a> {
    /// `None` if a record is malformed or has an unknown keyword.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut metadata = TreeMetadata {
            directory_mode: DEFAULT_DIRECTORY_MODE,
            plain_mode: DEFAULT_PLAIN_MODE,
            executable_mode: DEFAULT_EXECUTABLE_MODE,
            modes_by_name: BTreeMap::new(),
            skipped_entries: Vec::new(),
        };
        for record in bytes.split_str("\0").filter(|record| !record.is_empty()) {
            let (keyword, fields) = record.split_once_str(" ")?;
            match keyword {
                b"folder" => metadata.directory_mode = parse_mode(fields)?,
                b"plain" => metadata.plain_mode = parse_mode(fields)?,
                b"executable" => metadata.executable_mode = parse_mode(fields)?,
                b"mode" => {
                    let (mode, name) = fields.split_once_str(" ")?;
                    metadata.modes_by_name.insert(name, parse_mode(mode)?);
                }
                b"skip" => metadata.skipped_entries.push(parse_skipped_entry(fields)?),
                _ => return None,
            }
        }
        Some(metadata)
    }
}

fn parse_mode(octal_digits: &[u8]) -> Option<u16> {
    u16::from_str_radix(octal_digits.to_str().ok()?, 8).ok().filter(|mode| *mode <= MAX_MODE)
}

fn parse_skipped_entry(fields: &[u8]) -> Option<(BString, Node)> {
    let mut fields = fields.splitn_str(5, " ");
    let mut read_field = || fields.next()?.to_str().ok();
    let (reason, kind, size, mtime_ns) = (read_field()?, read_field()?, read_field()?, read_field()?);
    let skipped = SkippedEntry {
        reason: SkippedEntry::REASONS.iter().find(|(_, keyword)| *keyword == reason)?.0,
        is_directory: kind == "folder",
        size: size.parse().ok()?,
        mtime_ns: mtime_ns.parse().ok()?,
    };
    Some((fields.next()?.into(), Node::Skipped(skipped)))
}

/// Empty if the Git tree alone describes the directory.
pub fn encode_tree_metadata<'a>(
    directory_mode: u16,
    entries: impl Iterator<Item = (&'a [u8], Node)> + Clone,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut append_record = |fields: fmt::Arguments, name: &[u8]| {
        bytes.write_fmt(fields).expect("writing to a Vec can't fail");
        bytes.extend_from_slice(name);
        bytes.push(0);
    };
    if directory_mode != DEFAULT_DIRECTORY_MODE {
        append_record(format_args!("folder {directory_mode:o}"), b"");
    }
    // Under a umask other than 022 every file differs from Git's modes. Recording the most frequent mode as
    // the default keeps the blob short, and equal in most directories.
    let mut counts_by_mode = BTreeMap::<u16, usize>::new();
    for (_, node) in entries.clone() {
        if let Node::File { mode, .. } = node {
            *counts_by_mode.entry(mode).or_default() += 1;
        }
    }
    let default_modes = [("plain", DEFAULT_PLAIN_MODE), ("executable", DEFAULT_EXECUTABLE_MODE)].map(
        |(keyword, git_mode)| {
            let most_frequent_mode = counts_by_mode
                .iter()
                .filter(|(mode, _)| is_executable(**mode) == is_executable(git_mode))
                .max_by_key(|(_, count)| **count)
                .map_or(git_mode, |(mode, _)| *mode);
            if most_frequent_mode != git_mode {
                append_record(format_args!("{keyword} {most_frequent_mode:o}"), b"");
            }
            most_frequent_mode
        },
    );
    for (name, node) in entries {
        match node {
            // A chunked file has no Git mode to select the executable default.
            Node::File { id, mode }
                if !default_modes.contains(&mode) || id.is_chunked() && is_executable(mode) =>
            {
                append_record(format_args!("mode {mode:o} "), name);
            }
            Node::Skipped(skipped) => {
                let reason = SkippedEntry::REASONS[skipped.get_reason_code()].1;
                let kind = if skipped.is_directory { "folder" } else { "file" };
                append_record(
                    format_args!("skip {reason} {kind} {} {} ", skipped.size, skipped.mtime_ns),
                    name,
                );
            }
            _ => {}
        }
    }
    bytes
}
