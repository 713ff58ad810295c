//! Computes the objects that are reachable from a set of records.

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::ObjectDatabase;
use crate::base::error::{Error, Result};
use crate::model::record::Record;
use crate::model::snapshot::SourceId;
use crate::model::{Node, ObjectKind, Oid, Tree};

/// The stored size from which retention evicts a file version separately from its checkpoint.
const LARGE_VERSION_BYTES: u64 = 256 << 10;
const ROOT_PATH_HASH: u64 = 1;

/// How retention can remove an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObjectRole {
    /// Only with its checkpoint: a commit, a directory, or any part of Git data.
    Structure,
    /// A blob or chunk list, which can be evicted as a file version.
    Content,
    /// With the chunk list that precedes it in `ReachableObjects::order`.
    Chunk,
}

#[derive(Clone, Copy)]
pub struct ObjectInfo {
    pub kind: ObjectKind,
    pub role: ObjectRole,
    /// A hash of the path where the object was first visited. The repacker computes deltas among equal hashes.
    pub path_hash: u64,
    /// Its index in `ReachableObjects::order`.
    pub rank: usize,
}

pub struct ReachableObjects<'a> {
    pub objects: &'a ObjectDatabase,
    pub info_by_id: HashMap<Oid, ObjectInfo>,
    pub order: Vec<Oid>,
    /// Whether bulk trees are omitted from records, because they have their own budget.
    pub skips_bulk: bool,
}

impl<'a> ReachableObjects<'a> {
    pub fn new(objects: &'a ObjectDatabase) -> Self {
        ReachableObjects { objects, info_by_id: HashMap::default(), order: Vec::new(), skips_bulk: false }
    }

    /// Returns whether `id` is new.
    fn insert_object(&mut self, id: Oid, kind: ObjectKind, role: ObjectRole, path_hash: u64) -> bool {
        let rank = self.order.len();
        let is_new =
            self.info_by_id.entry(id).or_insert(ObjectInfo { kind, role, path_hash, rank }).rank == rank;
        if is_new {
            self.order.push(id);
        }
        is_new
    }

    /// Adds the commits of `record` and every tree of its snapshot.
    pub fn add_record(&mut self, record: &Record) -> Result<()> {
        let Some((commit, snapshot)) = record.get_commit_id().zip(record.get_snapshot()) else {
            return Ok(());
        };
        self.insert_object(commit, ObjectKind::Commit, ObjectRole::Structure, 0);
        for source_commit in snapshot.extra_trees.iter_commits() {
            self.insert_object(source_commit.id, ObjectKind::Commit, ObjectRole::Structure, 0);
        }
        snapshot.iter_trees().try_for_each(|(source, tree)| match source {
            SourceId::Bulk if self.skips_bulk => Ok(()),
            SourceId::GitData(_) => self.add_directory(tree, ObjectRole::Structure, ROOT_PATH_HASH),
            _ => self.add_node(Node::Directory(tree)),
        })
    }

    /// Whether every tree of `record` is already reachable, so that retaining it costs no content.
    pub fn contains_trees(&self, record: &Record) -> bool {
        let is_reachable = |(source, tree): (&SourceId, Oid)| {
            self.skips_bulk && *source == SourceId::Bulk || self.info_by_id.contains_key(&tree)
        };
        record.get_snapshot().is_none_or(|snapshot| snapshot.iter_trees().all(is_reachable))
    }

    pub fn add_node(&mut self, node: Node) -> Result<()> {
        let unique_path_hash = self.order.len() as u64;
        match node {
            Node::Directory(id) => self.add_directory(id, ObjectRole::Content, ROOT_PATH_HASH)?,
            Node::File { id, .. } if id.is_chunked() => {
                self.add_chunk_list(id, ObjectRole::Content, unique_path_hash)?;
            }
            Node::File { id, .. } | Node::Link(id) => {
                self.insert_object(id, ObjectKind::Blob, ObjectRole::Content, unique_path_hash);
            }
            Node::Skipped(_) => {}
        }
        Ok(())
    }

    /// Adds the tree `id`, and returns its bytes if it is new. A missing tree is skipped. A corrupt tree is an
    /// error: it may be repairable, and the objects that it references are unknown until then.
    fn insert_tree(&mut self, id: Oid, role: ObjectRole, path_hash: u64) -> Result<Option<Vec<u8>>> {
        if self.info_by_id.contains_key(&id) {
            return Ok(None);
        }
        // A missing tree stays unmarked, so that it is traversed if a checkpoint stores it again.
        let Some((_, bytes)) = self.objects.read_stored_object(id)? else {
            return if self.objects.is_packed(id)? { Err(create_corrupt_tree_error(id)) } else { Ok(None) };
        };
        self.insert_object(id, ObjectKind::Tree, role, path_hash);
        Ok(Some(bytes))
    }

    fn add_directory(&mut self, id: Oid, file_role: ObjectRole, path_hash: u64) -> Result<()> {
        let Some(bytes) = self.insert_tree(id, ObjectRole::Structure, path_hash)? else { return Ok(()) };
        for entry in Tree::parse_raw_entries(&bytes).ok_or_else(|| create_corrupt_tree_error(id))? {
            if self.info_by_id.contains_key(&entry.id) {
                continue;
            }
            let entry_path_hash = xxh3_64_with_seed(entry.name, path_hash);
            if entry.is_chunk_list() {
                self.add_chunk_list(entry.id, file_role, entry_path_hash)?;
            } else if entry.is_directory() {
                self.add_directory(entry.id, file_role, entry_path_hash)?;
            } else {
                self.insert_object(entry.id, ObjectKind::Blob, file_role, entry_path_hash);
            }
        }
        Ok(())
    }

    fn add_chunk_list(&mut self, id: Oid, role: ObjectRole, path_hash: u64) -> Result<()> {
        let Some(bytes) = self.insert_tree(id, role, path_hash)? else { return Ok(()) };
        let chunk_role = if role == ObjectRole::Content { ObjectRole::Chunk } else { role };
        for entry in Tree::parse_raw_entries(&bytes).ok_or_else(|| create_corrupt_tree_error(id))? {
            // Ascending path hashes make a repack keep the chunks in order, and compute no deltas for them.
            self.insert_object(entry.id, ObjectKind::Blob, chunk_role, self.order.len() as u64);
        }
        Ok(())
    }

    /// The bytes that `id` occupies in a pack, or 0 if it isn't packed.
    fn get_stored_size(&self, id: Oid) -> Result<u64> {
        let packs = self.objects.get_packs()?;
        Ok(packs.iter().find_map(|pack| Some(pack.get_stored_size(pack.find_offset(id)?))).unwrap_or(0))
    }

    /// The stored size of the objects from index `start` of `order` on.
    pub fn sum_stored_sizes(&self, start: usize) -> Result<u64> {
        self.order[start..].iter().map(|&id| self.get_stored_size(id)).sum()
    }

    /// The file versions of at least `LARGE_VERSION_BYTES` from index `start` of `order` on, with their stored
    /// sizes. A chunk counts toward the first version that has it.
    pub fn list_large_blobs(&self, start: usize) -> Result<Vec<(Oid, u64)>> {
        let mut versions = Vec::new();
        for &id in &self.order[start..] {
            match (self.info_by_id[&id].role, versions.last_mut()) {
                (ObjectRole::Content, _) => versions.push((id, self.get_stored_size(id)?)),
                (ObjectRole::Chunk, Some((_, size))) => *size += self.get_stored_size(id)?,
                _ => {}
            }
        }
        versions.retain(|(_, size)| *size >= LARGE_VERSION_BYTES);
        Ok(versions)
    }

    /// Adds `records` if the objects that they newly need fit in `budget`, and subtracts their size.
    /// Large blobs aren't counted: retention can evict them individually.
    pub fn add_within_budget<'r>(
        &mut self,
        records: impl Iterator<Item = &'r Record>,
        budget: &mut u64,
    ) -> Result<bool> {
        let start = self.order.len();
        for record in records {
            self.add_record(record)?;
        }
        let Some(remaining) = budget.checked_sub(self.sum_small_objects(start)?) else {
            self.truncate_objects(start);
            return Ok(false);
        };
        *budget = remaining;
        Ok(true)
    }

    /// Removes the objects from index `start` of `order` on.
    pub fn truncate_objects(&mut self, start: usize) {
        for id in self.order.split_off(start) {
            self.info_by_id.remove(&id);
        }
    }

    fn sum_small_objects(&self, start: usize) -> Result<u64> {
        let large_bytes: u64 = self.list_large_blobs(start)?.iter().map(|(_, size)| size).sum();
        Ok(self.sum_stored_sizes(start)? - large_bytes)
    }
}

fn create_corrupt_tree_error(id: Oid) -> Error {
    Error::from_corruption(format_args!("tree {} is corrupt", id.to_short_hex()))
}
