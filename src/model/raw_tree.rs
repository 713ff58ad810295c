//! Git's tree object format, and the aliases for names that a Git tree must not contain.

use std::borrow::Cow;
use std::cmp::Ordering;

use bstr::{BString, ByteSlice};

use super::object_id::Oid;

pub const PLAIN_MODE: &[u8] = b"100644";
pub const EXECUTABLE_MODE: &[u8] = b"100755";
pub const SYMLINK_MODE: &[u8] = b"120000";
pub const DIRECTORY_MODE: &[u8] = b"40000";
const RESERVED_PREFIX: &[u8] = b".rewind-";
/// Followed by the actual name in hexadecimal.
const ALIAS_PREFIX: &[u8] = b".rewind-name-";
/// Followed by the stored name of a chunked file. The entry is its chunk list.
pub const CHUNKED_FILE_PREFIX: &[u8] = b".rewind-chunks-";
/// The longest mode, two separators and the id.
const ENTRY_OVERHEAD_BYTES: usize = 28;

/// One entry of a tree as Git stores it.
pub struct RawEntry<'a> {
    pub mode: &'a [u8],
    pub name: &'a [u8],
    pub id: Oid,
}

impl RawEntry<'_> {
    pub fn is_directory(&self) -> bool {
        self.mode == DIRECTORY_MODE
    }

    pub fn is_chunk_list(&self) -> bool {
        self.is_directory() && self.name.starts_with(CHUNKED_FILE_PREFIX)
    }
}

/// An entry to encode. Unlike `RawEntry`, it can own an alias.
pub struct NewEntry<'a> {
    pub mode: &'static [u8],
    pub name: Cow<'a, [u8]>,
    pub id: Oid,
}

impl NewEntry<'_> {
    /// Git sorts a directory as if its name ended in a slash.
    fn compare_in_git_order(&self, right: &NewEntry) -> Ordering {
        let common_length = self.name.len().min(right.name.len());
        let get_next_byte = |entry: &NewEntry| {
            entry.name.get(common_length).copied().or((entry.mode == DIRECTORY_MODE).then_some(b'/'))
        };
        self.name[..common_length]
            .cmp(&right.name[..common_length])
            .then_with(|| get_next_byte(self).cmp(&get_next_byte(right)))
    }
}

pub fn parse_entries(mut bytes: &[u8]) -> Option<Vec<RawEntry<'_>>> {
    let mut entries = Vec::with_capacity(bytes.len() / 32);
    while !bytes.is_empty() {
        let mode_end = bytes.iter().position(|&byte| byte == b' ')?;
        let name_end = mode_end + bytes[mode_end..].find_byte(0)?;
        let (id, rest) = bytes[name_end + 1..].split_first_chunk()?;
        entries.push(RawEntry {
            mode: &bytes[..mode_end],
            name: &bytes[mode_end + 1..name_end],
            id: Oid::from_bytes(*id),
        });
        bytes = rest;
    }
    Some(entries)
}

pub fn encode_entries(mut entries: Vec<NewEntry>) -> Vec<u8> {
    entries.sort_by(|left, right| left.compare_in_git_order(right));
    let capacity = entries.iter().map(|entry| entry.name.len() + ENTRY_OVERHEAD_BYTES).sum();
    let mut bytes = Vec::with_capacity(capacity);
    for NewEntry { mode, name, id } in &entries {
        for field in [mode, &b" "[..], name, b"\0", &id.0] {
            bytes.extend_from_slice(field);
        }
    }
    bytes
}

/// The name under which `name` is stored.
pub fn encode_name(name: &[u8]) -> Cow<'_, [u8]> {
    if needs_alias(name) { [ALIAS_PREFIX, hex::encode(name).as_bytes()].concat().into() } else { name.into() }
}

/// The inverse of `encode_name`. `None` for a malformed alias.
pub fn decode_name(stored_name: &[u8]) -> Option<BString> {
    match stored_name.strip_prefix(ALIAS_PREFIX) {
        Some(hex_digits) => hex::decode(hex_digits).ok().map(BString::from),
        None => Some(stored_name.into()),
    }
}

/// Whether `name` is reserved by rewind, or rejected by Git because some file system resolves it to `.git`.
/// The result determines tree ids, so it must never change.
fn needs_alias(name: &[u8]) -> bool {
    if !matches!(name.first(), Some(b'.' | b'g' | b'G' | 0x80..)) && !name.contains(&b'\\') {
        return false;
    }
    let folded_name: Vec<u8> =
        name.iter().filter(|byte| byte.is_ascii()).map(u8::to_ascii_lowercase).collect();
    let is_git_directory_name = |component: &[u8]| {
        let stem = component
            .split_str(":")
            .next()
            .unwrap_or_default()
            .trim_end_with(|character| matches!(character, ' ' | '.'));
        stem == b".git" || stem == b"git~1"
    };
    name.starts_with(RESERVED_PREFIX) || folded_name.split_str("\\").any(is_git_directory_name)
}
