//! Reads one Git pack through its version 2 index. Unless documented otherwise, `None` means corruption.

use std::io::{self, BufRead, Cursor};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use sha1::{Digest, Sha1};

use super::{delta, zlib};
use crate::model::{ObjectKind, Oid, STREAMING_THRESHOLD_BYTES};
use crate::platform::MappedFile;

pub const INDEX_MAGIC: &[u8; 8] = b"\xfftOc\0\0\0\x02";
pub const PACK_MAGIC: &[u8; 8] = b"PACK\0\0\0\x02";
pub const REF_DELTA: u8 = 7;
const OFFSET_DELTA: u8 = 6;
/// An index is the magic, a fan-out table, and then tables of ids, CRCs, offsets and 64-bit offsets.
const ID_TABLE_OFFSET: usize = 8 + 256 * 4;
const CHECKSUM_BYTES: usize = 20;
/// Git's limit. It also terminates a delta cycle in a corrupt pack.
const MAX_DELTA_DEPTH: usize = 4095;
const MAX_BASE_CACHE_BYTES: usize = 16 << 20;

static NEXT_CACHE_KEY: AtomicUsize = AtomicUsize::new(0);

pub struct Pack {
    /// The `.pack` file.
    pub path: PathBuf,
    index: MappedFile,
    data: MappedFile,
    object_count: usize,
    /// Each entry's offset and its position in the index tables, sorted by offset.
    reverse_index: OnceLock<Vec<(usize, usize)>>,
    base_cache: Arc<BaseCache>,
    /// Distinguishes this pack's entries in `base_cache`.
    cache_key: usize,
}

/// Recently used delta bases. Without it, reading a file's versions would rebuild one chain for each.
/// It is shared by all packs of a database, so that its size doesn't depend on the pack count.
#[derive(Default)]
pub struct BaseCache(Mutex<CachedBases>);

#[derive(Default)]
struct CachedBases {
    /// Keyed by `Pack::cache_key` and offset.
    objects: foldhash::HashMap<(usize, usize), Arc<Object>>,
    total_bytes: usize,
}

impl BaseCache {
    fn get_base(&self, pack: &Pack, offset: usize) -> Option<Arc<Object>> {
        self.0.lock().objects.get(&(pack.cache_key, offset)).cloned()
    }

    /// Clears the cache first if it exceeds `MAX_BASE_CACHE_BYTES`.
    fn insert_base(&self, pack: &Pack, offset: usize, base: Object) -> Arc<Object> {
        let base = Arc::new(base);
        let mut bases = self.0.lock();
        if bases.total_bytes > MAX_BASE_CACHE_BYTES {
            *bases = CachedBases::default();
        }
        bases.total_bytes += base.1.len();
        bases.objects.insert((pack.cache_key, offset), base.clone());
        base
    }
}

/// The location of an entry.
struct EntryExtent {
    index_position: usize,
    end_offset: usize,
}

type Object = (ObjectKind, Vec<u8>);

pub enum EntryEncoding {
    Full(ObjectKind),
    /// A delta against the entry at this offset.
    Delta(usize),
}

pub struct PackEntry<'a> {
    pub encoding: EntryEncoding,
    /// The size of the inflated stream.
    pub size: u64,
    /// The zlib stream, followed by the rest of the pack.
    pub stream: &'a [u8],
}

/// An undeltified blob that exceeds `STREAMING_THRESHOLD_BYTES`. It keeps its pack mapped.
#[derive(Clone)]
pub struct LargeBlob {
    pack: Arc<Pack>,
    stream_offset: usize,
    pub size: u64,
}

impl LargeBlob {
    /// `None` if the entry at `offset` is anything else.
    pub fn from_entry(pack: &Arc<Pack>, offset: usize) -> Option<LargeBlob> {
        let PackEntry { encoding, size, stream } = pack.read_entry(offset)?;
        (size > STREAMING_THRESHOLD_BYTES && matches!(encoding, EntryEncoding::Full(ObjectKind::Blob)))
            .then(|| LargeBlob { pack: pack.clone(), stream_offset: pack.data.len() - stream.len(), size })
    }

    /// The inflated bytes. The caller verifies their hash.
    pub fn open_stream(&self) -> impl BufRead + use<> {
        zlib::open_inflate_stream(Cursor::new(self.clone()))
    }
}

/// The compressed bytes, up to the end of the pack.
impl AsRef<[u8]> for LargeBlob {
    fn as_ref(&self) -> &[u8] {
        &self.pack.data[self.stream_offset..]
    }
}

fn read_be32(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

/// The "offset encoding" of gitformat-pack(5).
pub fn read_offset(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        value = value.checked_mul(0x80)? | usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?;
    }
}

fn has_valid_checksum(bytes: &[u8]) -> bool {
    bytes
        .split_last_chunk::<CHECKSUM_BYTES>()
        .is_some_and(|(body, checksum)| Sha1::digest(body)[..] == checksum[..])
}

impl Pack {
    /// `None` if the index is truncated or has the wrong magic.
    pub fn open(path: &Path) -> io::Result<Option<Pack>> {
        Ok(Pack::parse(path.into(), MappedFile::open(&path.with_extension("idx"))?, MappedFile::open(path)?))
    }

    pub fn parse(path: PathBuf, index: MappedFile, data: MappedFile) -> Option<Pack> {
        let object_count =
            read_be32(&index, ID_TABLE_OFFSET - 4).filter(|_| index.starts_with(INDEX_MAGIC))?;
        (index.len() >= ID_TABLE_OFFSET + object_count * 28).then_some(Pack {
            path,
            index,
            data,
            object_count,
            reverse_index: OnceLock::new(),
            base_cache: Arc::default(),
            cache_key: NEXT_CACHE_KEY.fetch_add(1, Ordering::Relaxed),
        })
    }

    pub fn with_base_cache(self, base_cache: Arc<BaseCache>) -> Pack {
        Pack { base_cache, ..self }
    }

    /// Verifies the checksum of the `.pack` file at `path`, without its index.
    pub fn has_valid_trailer(path: &Path) -> io::Result<bool> {
        MappedFile::open(path).map(|data| has_valid_checksum(&data))
    }

    /// Verifies the checksums of both files, and that the index belongs to this pack.
    pub fn is_intact(&self) -> bool {
        let indexed_checksum = self
            .index
            .split_last_chunk::<CHECKSUM_BYTES>()
            .and_then(|(rest, _)| rest.last_chunk::<CHECKSUM_BYTES>());
        indexed_checksum == self.data.last_chunk()
            && has_valid_checksum(&self.index)
            && has_valid_checksum(&self.data)
    }

    pub fn get_size(&self) -> u64 {
        self.data.len() as u64
    }

    /// Removes the pages that were read from this process's resident memory.
    pub fn release_pages(&self) {
        self.data.release_pages();
    }

    fn get_id_table(&self) -> &[[u8; 20]] {
        self.index[ID_TABLE_OFFSET..][..self.object_count * 20].as_chunks().0
    }

    pub fn iter_ids(&self) -> impl Iterator<Item = Oid> {
        self.get_id_table().iter().copied().map(Oid::from_bytes)
    }

    /// The object's offset, if the index lists it.
    pub fn find_offset(&self, id: Oid) -> Option<usize> {
        let fanout_offset = INDEX_MAGIC.len() + usize::from(id.0[0]) * 4;
        let start = if id.0[0] == 0 { 0 } else { read_be32(&self.index, fanout_offset - 4)? };
        let end = read_be32(&self.index, fanout_offset)?;
        self.get_offset(start + self.get_id_table().get(start..end)?.binary_search(&id.0).ok()?)
    }

    fn get_offset(&self, index_position: usize) -> Option<usize> {
        let offset = read_be32(&self.index, ID_TABLE_OFFSET + self.object_count * 24 + index_position * 4)?;
        let Some(large_position) = offset.checked_sub(1 << 31) else { return Some(offset) };
        let bytes = self.index.get(ID_TABLE_OFFSET + self.object_count * 28 + large_position * 8..)?;
        usize::try_from(u64::from_be_bytes(*bytes.first_chunk()?)).ok()
    }

    pub fn read_entry(&self, offset: usize) -> Option<PackEntry<'_>> {
        let mut rest = self.data.get(offset..)?;
        let mut byte = *rest.split_off_first()?;
        let (type_code, mut size, mut shift) = (byte >> 4 & 7, u64::from(byte & 15), 4);
        while byte & 0x80 != 0 {
            byte = *rest.split_off_first()?;
            size |= u64::from(byte & 0x7f).checked_shl(shift)?;
            shift += 7;
        }
        let encoding = match type_code {
            REF_DELTA => EntryEncoding::Delta(
                self.find_offset(Oid::from_bytes(rest.split_off(..20)?.try_into().ok()?))?,
            ),
            OFFSET_DELTA => EntryEncoding::Delta(offset.checked_sub(read_offset(&mut rest)?)?),
            _ => EntryEncoding::Full(*ObjectKind::ALL.get(usize::from(type_code).checked_sub(1)?)?),
        };
        Some(PackEntry { encoding, size, stream: rest })
    }

    /// The object at `offset`. The caller verifies its hash.
    pub fn read_object(&self, offset: usize) -> Option<Object> {
        let entry = self.read_entry(offset)?;
        let bytes = zlib::inflate_buffer(entry.stream, entry.size)?;
        match entry.encoding {
            EntryEncoding::Full(kind) => Some((kind, bytes)),
            EntryEncoding::Delta(base) => {
                let base = self.read_base(base)?;
                Some((base.0, delta::apply_delta(&base.1, &bytes)?))
            }
        }
    }

    /// The object at `offset`, if it hashes to `id`.
    pub fn read_verified_object(&self, offset: usize, id: Oid) -> Option<Object> {
        self.read_object(offset).filter(|(kind, bytes)| Oid::from_content(*kind, bytes) == id)
    }

    /// Like `read_object`, and caches each object of the delta chain.
    fn read_base(&self, mut offset: usize) -> Option<Arc<Object>> {
        let mut deltas = Vec::new();
        let chain_base = loop {
            if let Some(base) = self.base_cache.get_base(self, offset) {
                break base;
            }
            let entry = self.read_entry(offset).filter(|_| deltas.len() < MAX_DELTA_DEPTH)?;
            match entry.encoding {
                EntryEncoding::Full(kind) => {
                    let bytes = zlib::inflate_buffer(entry.stream, entry.size)?;
                    break self.base_cache.insert_base(self, offset, (kind, bytes));
                }
                EntryEncoding::Delta(base_offset) => {
                    deltas.push((offset, entry));
                    offset = base_offset;
                }
            }
        };
        deltas.iter().rev().try_fold(chain_base, |base, (offset, entry)| {
            let bytes = delta::apply_delta(&base.1, &zlib::inflate_buffer(entry.stream, entry.size)?)?;
            Some(self.base_cache.insert_base(self, *offset, (base.0, bytes)))
        })
    }

    /// The kind of the object at `offset`, from the headers of its delta chain.
    pub fn get_object_kind(&self, mut offset: usize) -> Option<ObjectKind> {
        for _ in 0..=MAX_DELTA_DEPTH {
            match self.read_entry(offset)?.encoding {
                EntryEncoding::Full(kind) => return Some(kind),
                EntryEncoding::Delta(base_offset) => offset = base_offset,
            }
        }
        None
    }

    /// The size of the object at `offset`.
    pub fn get_object_size(&self, offset: usize) -> Option<u64> {
        let entry = self.read_entry(offset)?;
        match entry.encoding {
            EntryEncoding::Full(_) => Some(entry.size),
            EntryEncoding::Delta(_) => {
                delta::read_result_size(&zlib::inflate_buffer(entry.stream, entry.size)?)
            }
        }
    }

    fn find_extent(&self, offset: usize) -> Option<EntryExtent> {
        let reverse_index = self.reverse_index.get_or_init(|| {
            let mut pairs: Vec<_> = (0..self.object_count)
                .filter_map(|index_position| Some((self.get_offset(index_position)?, index_position)))
                .collect();
            pairs.sort_unstable();
            pairs
        });
        let position = reverse_index.binary_search_by_key(&offset, |&(offset, _)| offset).ok()?;
        let trailer_offset = self.data.len().saturating_sub(CHECKSUM_BYTES);
        Some(EntryExtent {
            index_position: reverse_index[position].1,
            end_offset: reverse_index.get(position + 1).map_or(trailer_offset, |&(offset, _)| offset),
        })
    }

    pub fn find_id_by_offset(&self, offset: usize) -> Option<Oid> {
        self.find_extent(offset).map(|extent| Oid::from_bytes(self.get_id_table()[extent.index_position]))
    }

    /// The number of bytes that the entry at `offset` occupies in the pack.
    pub fn get_stored_size(&self, offset: usize) -> u64 {
        self.find_extent(offset).map_or(0, |extent| extent.end_offset.saturating_sub(offset) as u64)
    }

    /// The entry at `offset` with `stream` trimmed to its end, if it matches its CRC and so is safe to copy.
    pub fn read_verified_entry(&self, offset: usize) -> Option<PackEntry<'_>> {
        let EntryExtent { index_position, end_offset } = self.find_extent(offset)?;
        let expected_crc =
            read_be32(&self.index, ID_TABLE_OFFSET + self.object_count * 20 + index_position * 4)?;
        if crc32fast::hash(self.data.get(offset..end_offset)?) as usize != expected_crc {
            return None;
        }
        let entry = self.read_entry(offset)?;
        let stream = self.data.get(self.data.len() - entry.stream.len()..end_offset)?;
        Some(PackEntry { stream, ..entry })
    }
}
