//! Reads Git's index, as gitformat-index(5) describes it. libgit2 hashes the whole file and builds a table
//! of its paths first, which costs as much as checking every file. Like Git, this skips the checksum.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bstr::{BStr, ByteSlice};
use git2::Oid;
use xxhash_rust::xxh3::Xxh3;

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::git::pack::reader::read_offset;
use crate::platform::{MAX_PATH_BYTES, stat_file};

const ASSUME_UNCHANGED: u16 = 0x8000;
const EXTENDED: u16 = 0x4000;
const STAGE_MASK: u16 = 0x3000;
const OUR_STAGE: u16 = 0x2000;
const SKIP_WORKTREE: u16 = 0x4000;
const INTENT_TO_ADD: u16 = 0x2000;
const SUBMODULE_MODE: u32 = 0o160000;

pub struct IndexFile {
    pub bytes: Vec<u8>,
    /// The index's mtime. An entry that isn't older is racily clean: its file may differ despite an equal stat.
    pub mtime_ns: i64,
}

impl IndexFile {
    /// Doesn't use mmap: if another process truncated the file, reading the mapping would raise `SIGBUS`.
    pub fn read(path: &Path) -> io::Result<IndexFile> {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        let mtime_ns = stat_file(&file)?.mtime_ns;
        file.read_to_end(&mut bytes)?;
        Ok(IndexFile { bytes, mtime_ns })
    }
}

/// A staged file and its cached stat data. `size` and `inode` are truncated to 32 bits.
pub struct IndexEntry<'a> {
    pub path: Cow<'a, BStr>,
    id: &'a [u8],
    pub ctime_ns: i64,
    pub mtime_ns: i64,
    pub inode: u32,
    pub mode: u32,
    pub size: u32,
    flags: u16,
    extended_flags: u16,
}

impl IndexEntry<'_> {
    pub fn get_id(&self) -> Oid {
        Oid::from_bytes(self.id).expect("id_length is that of SHA-1 or SHA-256")
    }

    /// `None` for an entry that wasn't staged from a file.
    pub fn get_disk_size(&self) -> Option<usize> {
        (self.mtime_ns != 0).then_some(self.size as usize)
    }

    pub fn is_unmerged(&self) -> bool {
        self.flags & STAGE_MASK != 0
    }

    /// Whether the entry is at stage 0 (merged) or stage 2 ("ours").
    pub fn is_merged_or_ours(&self) -> bool {
        matches!(self.flags & STAGE_MASK, 0 | OUR_STAGE)
    }

    pub fn is_intent_to_add(&self) -> bool {
        self.extended_flags & INTENT_TO_ADD != 0
    }

    /// Like `git diff`, excludes submodules and unmerged, skip-worktree and assume-unchanged entries.
    pub fn needs_comparison(&self) -> bool {
        self.mode != SUBMODULE_MODE
            && self.flags & (STAGE_MASK | ASSUME_UNCHANGED) == 0
            && self.extended_flags & SKIP_WORKTREE == 0
    }
}

/// `id_length` is the size of the repository's object ids.
pub fn parse_index(bytes: &[u8], id_length: usize) -> Result<Vec<IndexEntry<'_>>> {
    let mut entries = Vec::with_capacity(bytes.len() / 80);
    for (name, _) in visit_entries(bytes, id_length, |entry| entries.push(entry))? {
        match name {
            // An uppercase first letter marks an extension as optional.
            [b'A'..=b'Z', ..] => {}
            b"link" => {
                return Err(create_error("it is a split index", Hint::DisableSplitIndex));
            }
            b"sdir" => {
                return Err(create_error("it is a sparse index", Hint::DisableSparseIndex));
            }
            _ => {
                return Err(create_error(
                    &format!("it needs the extension {:?}", name.as_bstr()),
                    Hint::CheckGitRepository,
                ));
            }
        }
    }
    Ok(entries)
}

/// Calls `visit` with each entry's path; a sparse directory's ends in `/`. For a split index, returns the
/// file name of the shared index that has the other entries.
pub fn visit_paths(bytes: &[u8], id_length: usize, mut visit: impl FnMut(&[u8])) -> Result<Option<String>> {
    let extensions = visit_entries(bytes, id_length, |entry| visit(&entry.path))?;
    let shared_id =
        extensions.iter().find(|(name, _)| name == b"link").and_then(|(_, data)| data.get(..id_length));
    Ok(shared_id
        .filter(|id| id.iter().any(|&byte| byte != 0))
        .map(|id| format!("sharedindex.{}", hex::encode(id))))
}

/// A hash of the staged state. It excludes stat data and the extensions that cache it, which `git status`
/// rewrites. `None` if `bytes` isn't an index.
pub fn compute_index_digest(bytes: &[u8]) -> Option<u128> {
    [20, 32].into_iter().find_map(|id_length| {
        let mut hasher = Xxh3::new();
        let hash_entry = |entry: IndexEntry| {
            let flags = [entry.mode, entry.flags.into(), entry.extended_flags.into()].map(u32::to_le_bytes);
            [entry.id, flags.as_flattened(), &entry.path, b"\0"]
                .iter()
                .for_each(|field| hasher.update(field));
        };
        for (name, data) in visit_entries(bytes, id_length, hash_entry).ok()? {
            if !matches!(name, b"UNTR" | b"FSMN" | b"EOIE" | b"IEOT") {
                [name, data].iter().for_each(|field| hasher.update(field));
            }
        }
        Some(hasher.digest128())
    })
}

/// Calls `visit` with each entry, and returns the name and data of each extension.
fn visit_entries<'a>(
    mut bytes: &'a [u8],
    id_length: usize,
    mut visit: impl FnMut(IndexEntry<'a>),
) -> Result<Vec<(&'a [u8], &'a [u8])>> {
    let create_damaged_error = || create_error("it is damaged", Hint::CheckGitRepository);
    let input = &mut bytes;
    let header = input
        .split_off(..4)
        .filter(|signature| signature == b"DIRC")
        .and(read_u32(input).zip(read_u32(input)));
    let (version, entry_count) = header.ok_or_else(create_damaged_error)?;
    if !(2..=4).contains(&version) {
        return Err(create_error(&format!("it is version {version}"), Hint::CheckGitRepository));
    }
    let mut previous_path = (version == 4).then(Vec::new);
    for _ in 0..entry_count {
        let entry =
            parse_entry(input, id_length, previous_path.as_deref()).ok_or_else(create_damaged_error)?;
        if let Some(previous_path) = &mut previous_path {
            entry.path.as_bytes().clone_into(previous_path);
        }
        visit(entry);
    }
    let mut extensions = Vec::new();
    while input.len() != id_length {
        let (name, size) = input.split_off(..4).zip(read_u32(input)).ok_or_else(create_damaged_error)?;
        extensions.push((name, input.split_off(..size as usize).ok_or_else(create_damaged_error)?));
    }
    Ok(extensions)
}

fn create_error(reason: &str, hint: Hint) -> Error {
    Error::new(ErrorCode::Git, format!("Can't read Git's index: {reason}."), hint)
}

fn read_u32(input: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(input.split_off(..4)?.try_into().ok()?))
}

fn read_u16(input: &mut &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(input.split_off(..2)?.try_into().ok()?))
}

/// In version 4, a path is prefix-compressed against `previous_path`, and entries aren't padded.
fn parse_entry<'a>(
    input: &mut &'a [u8],
    id_length: usize,
    previous_path: Option<&[u8]>,
) -> Option<IndexEntry<'a>> {
    let initial_length = input.len();
    let mut read_time_ns = || Some(i64::from(read_u32(input)?) * 1_000_000_000 + i64::from(read_u32(input)?));
    let (ctime_ns, mtime_ns) = (read_time_ns()?, read_time_ns()?);
    let [_device, inode, mode, _user, _group, size] = [(); 6].map(|()| read_u32(input));
    let (id, flags) = (input.split_off(..id_length)?, read_u16(input)?);
    let extended_flags = if flags & EXTENDED == 0 { 0 } else { read_u16(input)? };
    let shared_prefix = match previous_path {
        Some(previous_path) => Some(&previous_path[..previous_path.len().checked_sub(read_offset(input)?)?]),
        None => None,
    };
    let name = input.split_off(..input.find_byte(0)?)?;
    let (path, padding) = match shared_prefix {
        Some(shared_prefix) => (Cow::Owned([shared_prefix, name].concat().into()), 1),
        None => (Cow::Borrowed(name.as_bstr()), 8 - (initial_length - input.len()) % 8),
    };
    input.split_off(..padding)?;
    let entry = IndexEntry {
        path,
        id,
        ctime_ns,
        mtime_ns,
        inode: inode?,
        mode: mode?,
        size: size?,
        flags,
        extended_flags,
    };
    (entry.path.len() <= MAX_PATH_BYTES).then_some(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn truncated_or_corrupted_index_does_not_panic() {
        for version in [2, 4] {
            let name: &[u8] = if version == 4 { b"\0a\0" } else { b"a\0" };
            let index_bytes =
                [b"DIRC\0\0\0", &[version, 0, 0, 0, 1][..], &[0; 62], name, b"TREE\0\0\0\x01x", &[0; 20]]
                    .concat();
            assert_eq!(*parse_index(&index_bytes, 20).unwrap()[0].path, "a");
            for offset in 0..index_bytes.len() {
                assert!(parse_index(&index_bytes[..offset], 20).is_err() || offset == index_bytes.len() - 9);
                let mut corrupted = index_bytes.clone();
                corrupted[offset] ^= 0xff;
                assert!(
                    parse_index(&corrupted, 20)
                        .map_or_else(|error| error.code == ErrorCode::Git, |entries| entries.len() == 1)
                );
            }
        }
    }
}
