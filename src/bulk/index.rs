//! The stat cache of bulk data: the content id of each file version that is stored. It contains no names.

use std::fs;

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::model::{Node, Oid};
use crate::platform::{FileStat, persist_unsynced, write_temp_file};
use crate::store::layout::BULK_CACHE_FILE;
use crate::store::objects::fingerprint::PackSetFingerprint;
use crate::store::objects::pack_set::list_packs;
use crate::store::{Store, StoreTransaction, ignore_corruption};
use crate::worktree::trust::Recheck;

const MAGIC: &[u8; 8] = b"rwbulk01";
const RECHECKS: [Recheck; 3] = [Recheck::Never, Recheck::Eager, Recheck::Deferred];
const FILE_TAG: u8 = 0;
const CHUNKED_FILE_TAG: u8 = 1;
const LINK_TAG: u8 = 2;

/// Identifies the version of the file at `path` whose stat has `fingerprint`.
pub(super) fn compute_version_key(path: &[u8], fingerprint: u64) -> u64 {
    xxh3_64_with_seed(path, fingerprint)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct IndexEntry {
    /// A file or a symlink.
    pub node: Node,
    pub recheck: Recheck,
}

#[derive(Default)]
pub struct BulkIndex {
    entries: HashMap<u64, IndexEntry>,
    /// The last bulk tree that a hook wrote.
    last_tree: Oid,
    /// The packs that contain all of the above.
    pack_fingerprint: PackSetFingerprint,
    is_modified: bool,
}

fn read_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

impl BulkIndex {
    /// Empty if the file is missing or invalid. The content ids may name objects that were since removed.
    pub fn load_unverified(store: &Store) -> BulkIndex {
        let bytes = fs::read(store.get_file_path(BULK_CACHE_FILE)).unwrap_or_default();
        BulkIndex::parse(&bytes).unwrap_or_default()
    }

    /// Like `load_unverified`, without the entries whose objects were removed.
    pub(super) fn load_verified(store: &Store, operation: &OperationContext) -> Result<BulkIndex> {
        let mut index = BulkIndex::load_unverified(store);
        if list_packs(store)?.contains_fingerprint(&index.pack_fingerprint) {
            return Ok(index);
        }
        let objects = store.open_objects();
        let mut verified = BulkIndex { is_modified: true, ..BulkIndex::default() };
        for (key, entry) in index.entries.drain() {
            operation.check_cancelled()?;
            let Some(id) = entry.node.get_content_id() else { continue };
            if ignore_corruption(objects.is_content_packed(id))? == Some(true) {
                verified.entries.insert(key, entry);
            }
        }
        Ok(verified)
    }

    fn parse(bytes: &[u8]) -> Option<BulkIndex> {
        let (body, checksum) = bytes.split_last_chunk()?;
        let is_intact = crc32fast::hash(body) == u32::from_le_bytes(*checksum);
        let input = &mut body.strip_prefix(MAGIC).filter(|_| is_intact)?;
        let mut index = BulkIndex { last_tree: Oid::from_bytes(read_array(input)?), ..BulkIndex::default() };
        for _ in 0..u64::from_le_bytes(read_array(input)?) {
            index.pack_fingerprint.packs.push(u64::from_le_bytes(read_array(input)?));
        }
        while !input.is_empty() {
            let (key, id) = (u64::from_le_bytes(read_array(input)?), Oid::from_bytes(read_array(input)?));
            let (mode, [tag, recheck]) = (u16::from_le_bytes(read_array(input)?), read_array(input)?);
            let node = match tag {
                FILE_TAG => Node::File { id, mode },
                CHUNKED_FILE_TAG => Node::File { id: id.to_chunked(), mode },
                _ => Node::Link(id),
            };
            index.entries.insert(key, IndexEntry { node, recheck: *RECHECKS.get(usize::from(recheck))? });
        }
        Some(index)
    }

    /// Requires that every entry's objects are in published packs.
    pub(super) fn save_if_modified(&self, transaction: &StoreTransaction) -> Result<()> {
        if !self.is_modified {
            return Ok(());
        }
        let packs = list_packs(&transaction.store)?.get_fingerprint().packs;
        let mut bytes = [&MAGIC[..], &self.last_tree.0, &(packs.len() as u64).to_le_bytes()].concat();
        bytes.extend(packs.iter().flat_map(|pack| pack.to_le_bytes()));
        for (key, entry) in &self.entries {
            let (tag, id, mode) = match entry.node {
                Node::File { id, mode } => {
                    (if id.is_chunked() { CHUNKED_FILE_TAG } else { FILE_TAG }, id, mode)
                }
                Node::Link(id) => (LINK_TAG, id, 0),
                Node::Directory(_) | Node::Skipped(_) => continue,
            };
            bytes.extend(key.to_le_bytes());
            bytes.extend(id.0);
            bytes.extend(mode.to_le_bytes());
            bytes.extend([tag, entry.recheck as u8]);
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let path = transaction.store.get_file_path(BULK_CACHE_FILE);
        persist_unsynced(write_temp_file(&path, &bytes)?, &path)
    }

    /// The node of the file at `path`, if its `stat` proves that it is unchanged since it was stored.
    pub fn find_node(&self, path: &[u8], stat: &FileStat) -> Option<Node> {
        let entry = self.get_entry(compute_version_key(path, stat.compute_fingerprint()))?;
        (entry.recheck == Recheck::Never).then_some(entry.node)
    }

    /// The content that garbage collection must keep, although after a session start no record has it yet.
    pub fn iter_nodes(&self) -> impl Iterator<Item = Node> {
        self.entries.values().map(|entry| entry.node)
    }

    pub(super) fn get_entry(&self, key: u64) -> Option<IndexEntry> {
        self.entries.get(&key).copied()
    }

    pub(super) fn insert_entries(&mut self, entries: impl IntoIterator<Item = (u64, IndexEntry)>) {
        for (key, entry) in entries {
            self.is_modified |= self.entries.insert(key, entry) != Some(entry);
        }
    }

    pub(super) fn retain_keys(&mut self, keys: &HashSet<u64>) {
        let previous_count = self.entries.len();
        self.entries.retain(|key, _| keys.contains(key));
        self.is_modified |= self.entries.len() != previous_count;
    }

    /// Returns whether `tree` differs from the previous one, so that its objects must be written.
    pub(super) fn replace_last_tree(&mut self, tree: Oid) -> bool {
        let is_new = std::mem::replace(&mut self.last_tree, tree) != tree;
        self.is_modified |= is_new;
        is_new
    }
}
