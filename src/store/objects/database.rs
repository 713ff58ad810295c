//! Reads objects from packs, loose files and the overlay. Every read is verified against the object's id,
//! and a corrupt copy is skipped in favor of an intact one. File content is read through `content`.

use std::cmp::Reverse;
use std::fs;
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::overlay::{Overlay, OverlayObject};
use super::tree_cache::TreeCache;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::hint::Hint;
use crate::base::parallel;
use crate::git::pack::reader::{BaseCache, LargeBlob, Pack};
use crate::git::pack::zlib;
use crate::model::{Node, ObjectHasher, ObjectKind, ObjectWriter, Oid, Tree, repo_path};

/// `prefetch_trees` uses threads for more subdirectories than this.
const PARALLEL_PREFETCH_THRESHOLD: usize = 4;
/// About 7,000 entries. Parsing a larger tree takes longer than starting threads.
const LARGE_TREE_BYTES: u64 = 256 << 10;

/// The open packs, largest first.
pub type Packs = Arc<Vec<Arc<Pack>>>;

/// The size and id of each unchunked blob over `CHUNKING_THRESHOLD_BYTES`, sorted.
pub(super) type LargeBlobList = Vec<(u64, Oid)>;

/// A stored copy of an object that matched its id.
pub(super) enum VerifiedObject {
    Buffered(Vec<u8>),
    Large(LargeBlob),
}

/// Writes through `ObjectWriter` go to the overlay, never to disk.
pub struct ObjectDatabase {
    pub(super) directory: PathBuf,
    /// `None` until the packs are first needed.
    packs: Mutex<Option<Packs>>,
    pub(super) overlay: Arc<Overlay>,
    tree_cache: TreeCache,
    base_cache: Arc<BaseCache>,
    /// Whether `reload_packs` retains packs that have been unlinked.
    pins_packs: bool,
    /// The packs that were open when `clone_detached` created this database.
    inherited_pack_paths: Vec<PathBuf>,
    pub(super) large_blobs: OnceLock<LargeBlobList>,
}

impl ObjectDatabase {
    /// `directory` is the store's `objects` directory.
    pub fn new(directory: PathBuf, project_root: PathBuf) -> ObjectDatabase {
        ObjectDatabase::from_overlay(directory, Arc::new(Overlay::new(project_root)))
    }

    fn from_overlay(directory: PathBuf, overlay: Arc<Overlay>) -> ObjectDatabase {
        ObjectDatabase {
            directory,
            packs: Mutex::default(),
            overlay,
            tree_cache: TreeCache::default(),
            base_cache: Arc::default(),
            pins_packs: false,
            inherited_pack_paths: Vec::new(),
            large_blobs: OnceLock::new(),
        }
    }

    /// Opens the packs now and keeps them open, so that a concurrent repack can't remove an object.
    pub fn pin_packs(mut self) -> Result<ObjectDatabase> {
        self.pins_packs = true;
        self.reload_packs().map(|_| self)
    }

    /// A database with the same directory and overlay, and no open packs.
    pub fn clone_detached(&self) -> ObjectDatabase {
        let mut inherited_pack_paths = self.inherited_pack_paths.clone();
        let packs = self.packs.lock().clone().unwrap_or_default();
        inherited_pack_paths.extend(packs.iter().map(|pack| pack.path.clone()));
        ObjectDatabase {
            inherited_pack_paths,
            ..ObjectDatabase::from_overlay(self.directory.clone(), self.overlay.clone())
        }
    }

    /// A database with the same directory, overlay and open packs, for a stream that outlives this one.
    pub(super) fn clone_with_packs(&self) -> ObjectDatabase {
        ObjectDatabase {
            packs: Mutex::new(self.packs.lock().clone()),
            pins_packs: self.pins_packs,
            inherited_pack_paths: self.inherited_pack_paths.clone(),
            ..ObjectDatabase::from_overlay(self.directory.clone(), self.overlay.clone())
        }
    }

    /// Removes the pages of the open packs from this process's resident memory.
    pub(in crate::store) fn release_pack_pages(&self) {
        let packs = self.packs.lock().clone().unwrap_or_default();
        packs.iter().for_each(|pack| pack.release_pages());
    }

    /// A detached database pins no packs, so after a repack a missing object doesn't indicate corruption.
    pub(super) fn create_missing_error(&self, id: Oid) -> Error {
        if self.inherited_pack_paths.iter().all(|path| path.exists()) {
            return create_corrupt_object_error(id);
        }
        let message = format!(
            "Object {} was removed by retention or `forget` after the history was read.",
            id.to_short_hex()
        );
        Error::new(ErrorCode::PlanChanged, message, Hint::RerunCommand)
    }

    pub fn get_packs(&self) -> Result<Packs> {
        let packs = self.packs.lock().clone();
        packs.map_or_else(|| self.reload_packs(), Ok)
    }

    /// Lists the pack directory again, to observe a write or another process's repack.
    pub fn reload_packs(&self) -> Result<Packs> {
        let mut guard = self.packs.lock();
        let open_packs = guard.as_deref().map_or(&[][..], Vec::as_slice);
        let directory = self.directory.join("pack");
        let entries = ignore_not_found(fs::read_dir(&directory)).with_io_context("list", &directory)?;
        let mut packs = Vec::new();
        for entry in entries.into_iter().flatten() {
            let index_path = entry.with_io_context("list", &directory)?.path();
            if index_path.extension().is_none_or(|extension| extension != "idx") {
                continue;
            }
            let path = index_path.with_extension("pack");
            if let Some(pack) = open_packs.iter().find(|pack| pack.path == path) {
                packs.push(pack.clone());
            } else if let Some(pack) = open_pack_if_present(&path)? {
                packs.push(Arc::new(pack.with_base_cache(self.base_cache.clone())));
            }
        }
        if self.pins_packs {
            for pinned_pack in open_packs {
                if !packs.iter().any(|pack| Arc::ptr_eq(pack, pinned_pack)) {
                    packs.push(pinned_pack.clone());
                }
            }
        }
        packs.sort_by_key(|pack| Reverse(pack.get_size()));
        Ok(guard.insert(Arc::new(packs)).clone())
    }

    pub fn is_packed(&self, id: Oid) -> Result<bool> {
        Ok(self.get_packs()?.iter().any(|pack| pack.find_offset(id).is_some()))
    }

    pub fn get_loose_path(&self, id: Oid) -> PathBuf {
        self.directory.join(hex::encode(&id.0[..1])).join(hex::encode(&id.0[1..]))
    }

    /// Calls `read_copy` with the pack and offset of each copy of `id` until it returns a value. If none
    /// does and the overlay lacks `id`, reloads the packs and retries once.
    pub(super) fn search_packs<T>(
        &self,
        id: Oid,
        mut read_copy: impl FnMut(&Arc<Pack>, usize) -> Option<T>,
    ) -> Result<Option<T>> {
        let mut search = |packs: Packs| packs.iter().find_map(|pack| read_copy(pack, pack.find_offset(id)?));
        match search(self.get_packs()?) {
            None if !self.overlay.contains_object(id) => Ok(search(self.reload_packs()?)),
            result => Ok(result),
        }
    }

    fn read_loose_object(&self, id: Oid) -> Result<Option<(ObjectKind, Vec<u8>)>> {
        let path = self.get_loose_path(id);
        let compressed = ignore_not_found(fs::read(&path)).with_io_context("read", &path)?;
        let object = compressed.and_then(|compressed| parse_loose_object(&compressed));
        Ok(object.filter(|(kind, bytes)| Oid::from_content(*kind, bytes) == id))
    }

    /// Reads `id` from disk, ignoring the overlay. `None` if there is no intact copy.
    pub fn read_stored_object(&self, id: Oid) -> Result<Option<(ObjectKind, Vec<u8>)>> {
        match self.search_packs(id, |pack, offset| pack.read_verified_object(offset, id))? {
            None => self.read_loose_object(id),
            object => Ok(object),
        }
    }

    /// Like `read_stored_object`, but verifies a large packed blob without buffering it.
    pub(super) fn find_verified_object(&self, id: Oid) -> Result<Option<VerifiedObject>> {
        let verify_copy = |pack: &Arc<Pack>, offset| match LargeBlob::from_entry(pack, offset) {
            Some(blob) => {
                let mut hasher = ObjectHasher::new(ObjectKind::Blob, blob.size);
                io::copy(&mut blob.open_stream(), &mut hasher).ok()?;
                (hasher.finish() == id).then_some(VerifiedObject::Large(blob))
            }
            None => pack.read_verified_object(offset, id).map(|(_, bytes)| VerifiedObject::Buffered(bytes)),
        };
        match self.search_packs(id, verify_copy)? {
            None => Ok(self.read_loose_object(id)?.map(|(_, bytes)| VerifiedObject::Buffered(bytes))),
            object => Ok(object),
        }
    }

    /// Whether a copy on disk matches `id`. For file content, use `is_content_intact`.
    pub fn is_object_intact(&self, id: Oid) -> Result<bool> {
        Ok(self.find_verified_object(id)?.is_some())
    }

    /// Reads one object into memory. For file content, use `read_content`.
    pub(in crate::store) fn read_object(&self, id: Oid) -> Result<Vec<u8>> {
        let overlay_object = self.overlay.get_object(id);
        if let Some(OverlayObject::Bytes(_, bytes) | OverlayObject::ChunkedFile { chunk_list: bytes, .. }) =
            overlay_object
        {
            return Ok(bytes.to_vec());
        }
        match (self.read_stored_object(id)?, overlay_object) {
            (Some((_, bytes)), _) => Ok(bytes),
            (None, Some(OverlayObject::File(file))) => self.overlay.read_file(id, &file),
            (None, _) => Err(self.create_missing_error(id)),
        }
    }

    pub fn read_tree(&self, id: Oid) -> Result<Arc<Tree>> {
        if let Some(tree) = self.tree_cache.get_tree(id) {
            return Ok(tree);
        }
        let tree = Arc::new(self.read_tree_uncached(id)?);
        self.tree_cache.insert_tree(id, tree.clone());
        Ok(tree)
    }

    pub fn read_tree_uncached(&self, id: Oid) -> Result<Tree> {
        Tree::parse(id, &self.read_object(id)?, |metadata_id| self.read_object(metadata_id))
    }

    /// The tree of `node` if it is a directory, otherwise an empty tree.
    pub fn read_tree_or_empty(&self, node: Option<Node>) -> Result<Arc<Tree>> {
        node.and_then(Node::get_tree_id).map_or_else(|| Ok(Arc::default()), |id| self.read_tree(id))
    }

    /// `read_tree_or_empty` for both `nodes`, in parallel if neither is cached and one is large.
    pub fn read_tree_pair(&self, nodes: [Option<Node>; 2]) -> Result<[Arc<Tree>; 2]> {
        // For a delta this is its own size, because reading the result's size would inflate it.
        let is_large = |id: Oid| {
            let get_size = |pack: &Arc<Pack>| Some(pack.read_entry(pack.find_offset(id)?)?.size);
            self.get_packs().is_ok_and(|packs| packs.iter().find_map(get_size) > Some(LARGE_TREE_BYTES))
        };
        let uncached_ids =
            nodes.map(|node| node?.get_tree_id().filter(|&id| !self.tree_cache.contains_tree(id)));
        let use_parallel =
            matches!(uncached_ids, [Some(left), Some(right)] if is_large(left) || is_large(right));
        let trees = parallel::map_items(use_parallel, &nodes, |&node| self.read_tree_or_empty(node))?;
        Ok(trees.try_into().expect("`map_items` returns one tree for each of the two nodes"))
    }

    /// Caches, in parallel, the subtrees in which `nodes` differ, ahead of a single-threaded traversal.
    /// Errors are ignored: the traversal reports those that it reaches.
    pub fn prefetch_trees(&self, nodes: [Option<Node>; 2]) {
        let Ok([left, right]) = self.read_tree_pair(nodes) else { return };
        let directory_pairs: Vec<_> = left
            .diff_entries(&right)
            .map(|(_, left_node, right_node)| [left_node, right_node])
            .filter(|pair| pair.iter().flatten().any(|node| node.get_tree_id().is_some()))
            .collect();
        let use_parallel = directory_pairs.len() > PARALLEL_PREFETCH_THRESHOLD;
        let _ = parallel::map_items(use_parallel, &directory_pairs, |&pair| {
            self.prefetch_trees(pair);
            Ok(())
        });
    }

    /// The node at `path` in `tree`. For a path below a skipped directory, that directory's node.
    pub fn lookup_path(&self, tree: Oid, path: &[u8]) -> Result<Option<Node>> {
        repo_path::iter_components(path).try_fold(Some(Node::Directory(tree)), |node, name| match node {
            Some(Node::Directory(id)) => Ok(self.read_tree(id)?.get_entry(name)),
            Some(Node::Skipped(skipped)) if skipped.is_directory => Ok(node),
            _ => Ok(None),
        })
    }

    /// Writes the overlay's in-memory objects to `writer`.
    pub fn persist_overlay(&self, writer: &dyn ObjectWriter) -> Result<()> {
        self.overlay.copy_to(writer)
    }

    /// Like `persist_overlay`, and frees the memory. The objects are unreadable until `writer` is flushed.
    pub fn drain_overlay(&self, writer: &dyn ObjectWriter) -> Result<()> {
        self.overlay.drain_to(writer)
    }
}

impl ObjectWriter for ObjectDatabase {
    fn write_object(&self, kind: ObjectKind, id: Oid, bytes: &[u8]) -> Result<()> {
        // A cached tree was read from the store or the overlay, so it is there already.
        if !self.tree_cache.contains_tree(id) {
            self.overlay.insert_bytes(id, kind, bytes);
        }
        Ok(())
    }

    fn write_file(&self, id: Oid, bytes: &[u8], path: &[u8]) -> Result<()> {
        self.overlay.insert_file(id, path, bytes.len() as u64);
        Ok(())
    }

    fn write_chunk(&self, _: Oid, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn write_chunk_list(&self, id: Oid, chunk_list: &[u8], size: u64, path: &[u8]) -> Result<()> {
        self.overlay.insert_chunked_file(id, chunk_list, path, size);
        Ok(())
    }

    fn list_large_blobs(&self, size: u64) -> Result<Vec<Oid>> {
        self.find_large_blobs(size)
    }
}

/// `None` if the pack or its index is missing, or if the index is unusable.
pub(super) fn open_pack_if_present(path: &Path) -> Result<Option<Pack>> {
    Ok(ignore_not_found(Pack::open(path)).with_io_context("read", path)?.flatten())
}

pub(super) fn create_corrupt_object_error(id: Oid) -> Error {
    Error::from_corruption(format_args!("object {} is missing or corrupt", id.to_short_hex()))
}

/// Maps `ErrorCode::Damaged`, and no other error, to `None`.
pub fn ignore_corruption<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code == ErrorCode::Damaged => Ok(None),
        result => result.map(Some),
    }
}

fn parse_loose_object(compressed: &[u8]) -> Option<(ObjectKind, Vec<u8>)> {
    let mut stream = zlib::open_inflate_stream(compressed);
    let (mut header, mut bytes) = (Vec::new(), Vec::new());
    stream.read_until(0, &mut header).and_then(|_| stream.read_to_end(&mut bytes)).ok()?;
    let size = bytes.len() as u64;
    let kind = ObjectKind::ALL.into_iter().find(|kind| kind.format_header(size).as_bytes() == header)?;
    Some((kind, bytes))
}
