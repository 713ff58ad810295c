//! A cache of the changes in each interval, so that a query over a long history reads no trees.
//!
//! Maintenance writes it. Its keys are pairs of tree ids, so an entry can be missing but never outdated.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

use bstr::BString;
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::History;
use super::attribution::Interval;
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::diff::tree_diff::{EntryState, PathChange, diff_trees};
use crate::model::{Oid, SkippedEntry, repo_path};
use crate::platform::{persist_unsynced, remove_recursively, write_temp_file};
use crate::store::layout::CHANGE_INDEX_FILE;
use crate::store::{MaintenanceLock, ObjectDatabase, Store, ignore_corruption};

/// Must change whenever the encoding or the result of `diff_trees` does.
const MAGIC: &[u8] = b"rewind change index 1\n";
/// For intervals within this many records of the newest, comparing trees is faster than loading the index.
const UNINDEXED_RECORD_COUNT: usize = 128;

/// Loaded on first use. The default is empty.
#[derive(Default)]
pub struct ChangeIndex {
    path: Option<PathBuf>,
    contents: OnceLock<IndexContents>,
}

#[derive(Default)]
struct IndexContents {
    bytes: Vec<u8>,
    ranges_by_trees: HashMap<[Oid; 2], Range<usize>>,
}

impl ChangeIndex {
    pub fn new(store: &Store) -> ChangeIndex {
        ChangeIndex { path: Some(store.get_file_path(CHANGE_INDEX_FILE)), contents: OnceLock::new() }
    }

    fn get_encoded_changes(&self, interval: &Interval) -> Option<&[u8]> {
        let load_contents = || parse_index(fs::read(self.path.as_ref()?).ok()?);
        let contents = self.contents.get_or_init(|| load_contents().unwrap_or_default());
        Some(&contents.bytes[contents.ranges_by_trees.get(&[interval.before, interval.after])?.clone()])
    }
}

impl History {
    /// `diff_trees` for the trees of `interval`.
    pub fn diff_interval(
        &self,
        objects: &ObjectDatabase,
        interval: &Interval,
        path_filter: &[BString],
    ) -> Result<Vec<PathChange>> {
        let is_old = interval.start + UNINDEXED_RECORD_COUNT < self.records.len();
        let encoded_changes = is_old.then(|| self.change_index.get_encoded_changes(interval)).flatten();
        match encoded_changes.and_then(|bytes| decode_changes(bytes, path_filter)) {
            Some(changes) => Ok(changes),
            None => diff_trees(objects, interval.before, interval.after, path_filter),
        }
    }
}

/// Rewrites the index of `store` with the intervals that its history has now.
pub fn update_change_index(store: &Store, _: &MaintenanceLock, operation: &OperationContext) -> Result<()> {
    let path = store.get_file_path(CHANGE_INDEX_FILE);
    let (objects, history) = (store.open_objects(), History::read_from_store(store)?);
    let Some(last_tree) = history.find_last_tree().filter(|_| history.records.len() > UNINDEXED_RECORD_COUNT)
    else {
        return remove_recursively(&path);
    };
    let mut bytes = MAGIC.to_vec();
    for interval in history.list_intervals(0, last_tree) {
        operation.check_cancelled()?;
        let encoded_changes = match history.change_index.get_encoded_changes(&interval) {
            Some(encoded_changes) => Some(encoded_changes.to_vec()),
            None => ignore_corruption(diff_trees(&objects, interval.before, interval.after, &[]))?
                .map(|changes| encode_changes(&changes)),
        };
        if let Some(encoded_changes) = encoded_changes {
            bytes.extend([interval.before.0, interval.after.0].as_flattened());
            encode_slice(&encoded_changes, &mut bytes);
        }
    }
    let checksum = xxh3_64(&bytes);
    bytes.extend(checksum.to_le_bytes());
    persist_unsynced(write_temp_file(&path, &bytes)?, &path)
}

/// `None` if `bytes` are damaged, or have another version.
fn parse_index(bytes: Vec<u8>) -> Option<IndexContents> {
    let (body, checksum) = bytes.split_last_chunk()?;
    let mut rest = body.strip_prefix(MAGIC).filter(|_| xxh3_64(body) == u64::from_le_bytes(*checksum))?;
    let mut ranges_by_trees = HashMap::default();
    while !rest.is_empty() {
        let trees = [take_array(&mut rest)?, take_array(&mut rest)?].map(Oid::from_bytes);
        let length = take_slice(&mut rest)?.len();
        let end = body.len() - rest.len();
        ranges_by_trees.insert(trees, end - length..end);
    }
    Some(IndexContents { bytes, ranges_by_trees })
}

fn encode_slice(slice: &[u8], output: &mut Vec<u8>) {
    output.extend((slice.len() as u64).to_le_bytes());
    output.extend(slice);
}

fn take_array<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_slice<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(u64::from_le_bytes(take_array(rest)?)).ok()?;
    rest.split_off(..length)
}

fn encode_changes(changes: &[PathChange]) -> Vec<u8> {
    let mut output = Vec::new();
    for change in changes {
        encode_slice(&change.path, &mut output);
        [change.before, change.after].into_iter().for_each(|state| encode_state(state, &mut output));
    }
    output
}

fn decode_changes(mut rest: &[u8], path_filter: &[BString]) -> Option<Vec<PathChange>> {
    let mut changes = Vec::new();
    while !rest.is_empty() {
        let (path, before, after) = (take_slice(&mut rest)?, take_state(&mut rest)?, take_state(&mut rest)?);
        if path_filter.is_empty() || path_filter.iter().any(|other| repo_path::is_overlapping(path, other)) {
            changes.push(PathChange { path: path.into(), before, after });
        }
    }
    Some(changes)
}

fn encode_state(state: Option<EntryState>, output: &mut Vec<u8>) {
    let mut append_fields = |fields: &[&[u8]]| fields.iter().for_each(|field| output.extend(*field));
    match state {
        None => append_fields(&[b"-"]),
        Some(EntryState::File { id, mode }) => {
            append_fields(&[if id.is_chunked() { b"c" } else { b"f" }, &id.0, &mode.to_le_bytes()])
        }
        Some(EntryState::Link(id)) => append_fields(&[b"l", &id.0]),
        Some(EntryState::Directory { mode }) => append_fields(&[b"d", &mode.to_le_bytes()]),
        Some(EntryState::Unsaved(entry)) => append_fields(&[
            &[b's', entry.get_reason_code() as u8, entry.is_directory.into()],
            &entry.size.to_le_bytes(),
            &entry.mtime_ns.to_le_bytes(),
        ]),
    }
}

/// The outer `None` means that `rest` is malformed.
fn take_state(rest: &mut &[u8]) -> Option<Option<EntryState>> {
    let state = match take_array(rest)? {
        [b'-'] => return Some(None),
        [tag @ (b'f' | b'c')] => {
            let id = Oid::from_bytes(take_array(rest)?);
            let mode = u16::from_le_bytes(take_array(rest)?);
            EntryState::File { id: if tag == b'c' { id.to_chunked() } else { id }, mode }
        }
        [b'l'] => EntryState::Link(Oid::from_bytes(take_array(rest)?)),
        [b'd'] => EntryState::Directory { mode: u16::from_le_bytes(take_array(rest)?) },
        [b's'] => {
            let [reason_code, is_directory] = take_array(rest)?;
            EntryState::Unsaved(SkippedEntry {
                reason: SkippedEntry::REASONS.get(usize::from(reason_code))?.0,
                is_directory: is_directory != 0,
                size: u64::from_le_bytes(take_array(rest)?),
                mtime_ns: i64::from_le_bytes(take_array(rest)?),
            })
        }
        _ => return None,
    };
    Some(Some(state))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_state_round_trips_and_truncation_is_detected() {
        let id = Oid::from_bytes([7; 20]);
        let states = [
            EntryState::File { id: id.to_chunked(), mode: 0o640 },
            EntryState::File { id, mode: 0o755 },
            EntryState::Link(id),
            EntryState::Directory { mode: 0o700 },
            EntryState::Unsaved(SkippedEntry { size: 9, ..SkippedEntry::from_lost_blob(id) }),
        ];
        let changes =
            states.map(|state| PathChange { path: b"a/\xff".into(), before: None, after: Some(state) });
        let bytes = encode_changes(&changes);
        let decoded = decode_changes(&bytes, &[]).unwrap();
        assert_eq!(decoded, changes);
        assert!(decoded[0].after.and_then(EntryState::get_content_id).unwrap().is_chunked());
        assert_eq!(decode_changes(&bytes, &["b".into()]), Some(Vec::new()));
        assert_eq!(decode_changes(&bytes[..bytes.len() - 1], &[]), None);
    }
}
