//! Merges packs, drops unreachable objects, and stores older versions of a path as deltas of newer ones.
//!
//! Entries are copied without inflating them wherever possible, so a merge costs about as much as a file copy.

use std::cmp::Reverse;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::layout::OBJECTS_DIRECTORY;
use super::objects::pack_set;
use super::objects::pack_writer::{MAX_PACK_BYTES, PackBuilder};
use super::reachability::{ObjectInfo, ObjectRole, ReachableObjects};
use super::{ObjectDatabase, Store};
use crate::base::error::{Error, IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::base::progress::Phase;
use crate::git::pack::delta::DeltaBase;
use crate::git::pack::encode::encode_entry_prefix;
use crate::git::pack::reader::{EntryEncoding, Pack, PackEntry};
use crate::git::pack::zlib;
use crate::model::{ObjectKind, Oid, STREAMING_THRESHOLD_BYTES};
use crate::store::DiskReserve;

/// Bounds the work of reading one object.
const MAX_DELTA_DEPTH: usize = 50;
/// For a smaller object, a delta saves too little.
const MIN_DELTA_BYTES: u64 = 128;
/// A smaller pack is always merged.
const MIN_UNMERGED_PACK_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RepackMode {
    /// Merges small packs, and rewrites those in which over 10% of the bytes are garbage.
    Incremental,
    /// Rewrites every pack that contains garbage.
    PruneAll,
    /// Also searches for deltas across all packs.
    Full,
}

pub struct PackSelection {
    /// The packs to rewrite, largest first.
    pub source_packs: Vec<Arc<Pack>>,
    /// Whether a pack with garbage was omitted because its reachable objects exceed the available space.
    pub leaves_garbage: bool,
}

struct CandidatePack<'a> {
    pack: &'a Arc<Pack>,
    exceeds_garbage_limit: bool,
    reachable_bytes: u64,
}

/// Selects from `packs`, which are sorted largest first. A source pack is deleted only after the new packs
/// are written, so the reachable objects of the selection must fit in `available_bytes`.
pub fn select_packs(
    packs: &[Arc<Pack>],
    reachable: &ReachableObjects,
    mode: RepackMode,
    mut available_bytes: u64,
) -> PackSelection {
    let max_merged_size = find_max_merged_size(packs);
    let mut seen_ids = HashSet::default();
    let mut candidates = Vec::new();
    for pack in packs {
        let size = pack.get_size();
        // A duplicate of an object in a larger pack is garbage too.
        let is_garbage = |id: &Oid| !(reachable.info_by_id.contains_key(id) && seen_ids.insert(*id));
        let garbage_bytes: u64 = pack
            .iter_ids()
            .filter(is_garbage)
            .filter_map(|id| Some(pack.get_stored_size(pack.find_offset(id)?)))
            .sum();
        let max_garbage_bytes = if mode == RepackMode::Incremental { size / 10 } else { 0 };
        let exceeds_garbage_limit = garbage_bytes > max_garbage_bytes;
        let is_chunk =
            |id: &Oid| reachable.info_by_id.get(id).is_some_and(|info| info.role == ObjectRole::Chunk);
        // Neither chunks nor a single object can become deltas.
        let is_compact =
            || size >= MAX_PACK_BYTES as u64 && pack.iter_ids().filter(|id| !is_chunk(id)).nth(1).is_none();
        if exceeds_garbage_limit
            || max_merged_size.is_some_and(|max_size| size <= max_size)
            || mode == RepackMode::Full && !is_compact()
        {
            let reachable_bytes = size.saturating_sub(garbage_bytes);
            candidates.push(CandidatePack { pack, exceeds_garbage_limit, reachable_bytes });
        }
    }
    candidates.sort_by_key(|candidate| (!candidate.exceeds_garbage_limit, candidate.reachable_bytes));
    let mut selection = PackSelection { source_packs: Vec::new(), leaves_garbage: false };
    for candidate in candidates {
        if candidate.reachable_bytes <= available_bytes {
            available_bytes -= candidate.reachable_bytes;
            selection.source_packs.push(candidate.pack.clone());
        } else {
            selection.leaves_garbage |= candidate.exceeds_garbage_limit;
        }
    }
    selection.source_packs.sort_by_key(|pack| Reverse(pack.get_size()));
    selection
}

/// Geometric repacking: the size of the largest pack that is under twice the total of all smaller ones.
fn find_max_merged_size(packs: &[Arc<Pack>]) -> Option<u64> {
    let mut sizes = packs.iter().map(|pack| pack.get_size()).filter(|&size| size < MAX_PACK_BYTES as u64);
    let mut smaller_packs_bytes: u64 = sizes.clone().sum();
    sizes.find(|&size| {
        smaller_packs_bytes -= size;
        size < smaller_packs_bytes * 2 || size < MIN_UNMERGED_PACK_BYTES
    })
}

/// An object to be copied into a new pack.
struct PendingObject<'a> {
    id: Oid,
    info: ObjectInfo,
    /// Its CRC-verified entry, or `None` if it has to be compressed again.
    entry: Option<PackEntry<'a>>,
    /// The base, if `entry` is a delta.
    base: Option<Oid>,
}

pub struct Repacker<'a> {
    pub store: &'a Store,
    pub objects: &'a ObjectDatabase,
    pub operation: &'a OperationContext,
    /// The packs that aren't rewritten. An object that is intact in one of them isn't copied.
    pub retained_packs: &'a [Arc<Pack>],
    pub source_packs: &'a [Arc<Pack>],
}

impl<'a> Repacker<'a> {
    /// Copies the objects `ids` from `source_packs` and loose files. Returns the new packs, which are synced.
    pub fn copy_objects(&self, reachable: &ReachableObjects, ids: &[Oid]) -> Result<Vec<PathBuf>> {
        let pending_objects = self.collect_objects(reachable, ids)?;
        let mut deltas_by_base: HashMap<Oid, Vec<&PendingObject>> = HashMap::default();
        for (object, base) in pending_objects.iter().filter_map(|object| Some((object, object.base?))) {
            deltas_by_base.entry(base).or_default().push(object);
        }
        // Newest first within each path, so that the old versions, which expire first, are the deltas.
        let mut chain_roots: Vec<_> = pending_objects.iter().filter(|object| object.base.is_none()).collect();
        chain_roots.sort_by_key(|object| (object.info.kind as u8, object.info.path_hash, object.info.rank));

        let (pack_directory, mut builder, mut written_paths) =
            (self.store.get_pack_directory(DiskReserve::Use), PackBuilder::default(), Vec::new());
        let mut copied_count = 0;
        for versions in chain_roots.chunk_by(|left, right| {
            (left.info.kind, left.info.path_hash) == (right.info.kind, right.info.path_hash)
        }) {
            let mut delta_base: Option<(Oid, DeltaBase)> = None;
            for &object in versions {
                self.operation.check_cancelled()?;
                let (descendants, chain_depth) = collect_delta_descendants(object, &deltas_by_base);
                let content = if versions.len() > 1 && self.is_delta_candidate(object) {
                    Some(self.objects.read_object(object.id)?)
                } else {
                    None
                };
                // A delta's base must be in the same pack, so a new pack starts without a base.
                if builder.is_full() {
                    written_paths.extend(builder.write_pack(&pack_directory)?);
                    self.objects.release_pack_pages();
                    delta_base = None;
                }
                let base_and_content =
                    delta_base.as_ref().zip(content.as_ref()).filter(|_| chain_depth < MAX_DELTA_DEPTH);
                let delta = base_and_content.and_then(|((base_id, base), content)| {
                    Some(encode_entry(object, Some(*base_id), &base.compute_delta(content)?))
                });
                match delta.filter(|delta| {
                    object.entry.as_ref().is_none_or(|entry| delta.len() < entry.stream.len())
                }) {
                    Some(delta) => builder.push_entry(object.id, &delta),
                    None => {
                        builder.push_entry(object.id, &self.reuse_entry(object)?);
                        delta_base =
                            content.map(|content| (object.id, DeltaBase::new(content))).or(delta_base);
                    }
                }
                for descendant in &descendants {
                    builder.push_entry(descendant.id, &self.reuse_entry(descendant)?);
                }
                copied_count += 1 + descendants.len();
                self.operation.report_progress(
                    Phase::Compact,
                    copied_count as u64,
                    Some(pending_objects.len() as u64),
                );
            }
        }
        if copied_count != pending_objects.len() {
            return Err(Error::from_corruption("a pack has a cycle of deltas"));
        }
        written_paths.extend(builder.write_pack(&pack_directory)?);
        pack_set::sync_packs(self.store, &written_paths).map(|()| written_paths)
    }

    fn collect_objects(&self, reachable: &ReachableObjects, ids: &[Oid]) -> Result<Vec<PendingObject<'a>>> {
        let (mut pending_objects, mut verified_bytes) = (Vec::new(), 0);
        for &id in ids {
            // Always the first pack that contains `id`, so that copied deltas can't form a cycle.
            let source = self.source_packs.iter().find_map(|pack| Some((pack, pack.find_offset(id)?)));
            let iter_copies =
                || self.retained_packs.iter().filter_map(|pack| Some((pack, pack.find_offset(id)?)));
            let is_needed = match source {
                None => iter_copies().next().is_none() && self.objects.read_stored_object(id)?.is_some(),
                Some(_) => !iter_copies().any(|(pack, offset)| is_chain_valid(pack, offset)),
            };
            if !is_needed {
                continue;
            }
            let verified_source =
                source.and_then(|(pack, offset)| Some((pack, pack.read_verified_entry(offset)?)));
            verified_bytes += verified_source.as_ref().map_or(0, |(_, entry)| entry.stream.len());
            if verified_bytes > MAX_PACK_BYTES {
                self.objects.release_pack_pages();
                verified_bytes = 0;
            }
            let base = verified_source.as_ref().and_then(|(pack, entry)| match entry.encoding {
                EntryEncoding::Delta(base) => Some(pack.find_id_by_offset(base)),
                EntryEncoding::Full(_) => None,
            });
            let entry = verified_source.map(|(_, entry)| entry).filter(|_| base != Some(None));
            pending_objects.push(PendingObject {
                id,
                info: reachable.info_by_id[&id],
                entry,
                base: base.flatten(),
            });
        }
        let pending_ids: HashSet<_> = pending_objects.iter().map(|object| object.id).collect();
        for object in pending_objects
            .iter_mut()
            .filter(|object| object.base.is_some_and(|base| !pending_ids.contains(&base)))
        {
            (object.entry, object.base) = (None, None);
        }
        Ok(pending_objects)
    }

    fn is_delta_candidate(&self, object: &PendingObject) -> bool {
        let sizes = MIN_DELTA_BYTES..=STREAMING_THRESHOLD_BYTES;
        object.info.kind != ObjectKind::Commit
            && object.entry.as_ref().is_none_or(|entry| sizes.contains(&entry.size))
    }

    fn reuse_entry(&self, object: &PendingObject) -> Result<Vec<u8>> {
        Ok(match &object.entry {
            Some(entry) => {
                [&encode_entry_prefix(object.info.kind, object.base, entry.size), entry.stream].concat()
            }
            None => encode_entry(object, None, &self.objects.read_object(object.id)?),
        })
    }
}

fn encode_entry(object: &PendingObject, base: Option<Oid>, bytes: &[u8]) -> Vec<u8> {
    let mut entry = encode_entry_prefix(object.info.kind, base, bytes.len() as u64);
    zlib::deflate_buffer(bytes, &mut entry);
    entry
}

/// Whether the entry at `offset` and every base in its delta chain match their CRCs.
fn is_chain_valid(pack: &Pack, offset: usize) -> bool {
    let read_base = |entry: &PackEntry| {
        if let EntryEncoding::Delta(base) = entry.encoding { pack.read_verified_entry(base) } else { None }
    };
    let chain = std::iter::successors(pack.read_verified_entry(offset), read_base).take(MAX_DELTA_DEPTH * 2);
    chain.last().is_some_and(|entry| matches!(entry.encoding, EntryEncoding::Full(_)))
}

/// The deltas that depend on `root`, each after its base, and the length of the longest chain.
fn collect_delta_descendants<'a>(
    root: &PendingObject,
    deltas_by_base: &HashMap<Oid, Vec<&'a PendingObject<'a>>>,
) -> (Vec<&'a PendingObject<'a>>, usize) {
    let iter_children = |id: Oid| deltas_by_base.get(&id).into_iter().flatten().copied();
    let (mut descendants, mut chain_depth) = (Vec::new(), 0);
    let mut level: Vec<_> = iter_children(root.id).collect();
    while !level.is_empty() {
        chain_depth += 1;
        descendants.extend(&level);
        level = level.iter().flat_map(|object| iter_children(object.id)).collect();
    }
    (descendants, chain_depth)
}

/// The paths of all loose objects.
pub fn list_loose_files(store: &Store) -> Result<Vec<PathBuf>> {
    let list_directory = |directory: PathBuf| -> Result<Vec<PathBuf>> {
        let entries = ignore_not_found(fs::read_dir(&directory))
            .with_io_context("list", &directory)?
            .into_iter()
            .flatten();
        entries.map(|entry| entry.map(|entry| entry.path()).with_io_context("list", &directory)).collect()
    };
    let directories = list_directory(store.get_file_path(OBJECTS_DIRECTORY))?
        .into_iter()
        .filter(|directory| directory.file_name().is_some_and(|name| name.len() == 2));
    Ok(directories.map(list_directory).collect::<Result<Vec<_>>>()?.concat())
}
