//! Writes new objects as Git packs. The index is published first, because readers ignore an index that has
//! no pack.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::HashSet;
use parking_lot::Mutex;
use sha1::{Digest, Sha1};
use tempfile::NamedTempFile;

use super::database::ObjectDatabase;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::git::pack::encode::{IndexEntry, encode_entry_prefix, encode_index};
use crate::git::pack::reader::PACK_MAGIC;
use crate::git::pack::zlib;
use crate::model::{ObjectHasher, ObjectKind, ObjectWriter, Oid};
use crate::platform::{create_temp_file, get_disk_space, persist_synced, persist_unsynced, write_temp_file};

/// A pack is built in memory and written at this size, which also bounds the work that a kill can lose.
pub const MAX_PACK_BYTES: usize = 32 << 20;
/// Up to this many bytes are written without checking for duplicates, which is cheaper than opening every
/// index. A repack removes the duplicates.
const MAX_UNCHECKED_BYTES: usize = 64 << 10;
const HEADER_BYTES: usize = 12;
/// Checkpoints leave this much of the disk free, or 5% of it if that is less.
const MAX_RESERVE_BYTES: u64 = 1 << 30;

/// Whether writes may consume the disk's reserved free space.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DiskReserve {
    /// Writes fail instead. For checkpoints.
    Keep,
    /// For restores and maintenance.
    Use,
}

/// The destination of new packs.
#[derive(Clone)]
pub struct PackDirectory {
    pub path: PathBuf,
    pub reserve: DiskReserve,
}

impl PackDirectory {
    pub fn check_free_space(&self, pack_bytes: u64) -> Result<()> {
        if self.reserve == DiskReserve::Use {
            return Ok(());
        }
        let space = get_disk_space(&self.path).with_io_context("get the free space of", &self.path)?;
        let reserve_bytes = MAX_RESERVE_BYTES.min(space.total / 20);
        let required_bytes = reserve_bytes + pack_bytes;
        if space.total == 0 || space.free >= required_bytes {
            return Ok(());
        }
        let message = format!(
            "Checkpoints are paused: the disk has {} MiB free, and {} MiB are required, including a reserve \
             of {} MiB.",
            space.free >> 20,
            required_bytes.div_ceil(1 << 20),
            reserve_bytes >> 20
        );
        Err(Error::new(ErrorCode::DiskFull, message, Hint::FreeDiskSpace))
    }

    fn publish_pack(
        &self,
        pack: NamedTempFile,
        checksum: &[u8],
        entries: &mut [IndexEntry],
    ) -> Result<PathBuf> {
        let path = self.path.join(format!("pack-{}.pack", hex::encode(checksum)));
        let index_path = path.with_extension("idx");
        let index = write_temp_file(&index_path, &encode_index(entries, checksum))?;
        // Equal packs have equal names, and a synced pack must never be replaced by an unsynced one.
        let persist_file = if path.exists() { persist_synced } else { persist_unsynced };
        persist_file(index, &index_path)?;
        persist_file(pack, &path).map(|()| path)
    }
}

/// Accumulates one pack in memory.
#[derive(Default)]
pub struct PackBuilder {
    bytes: Vec<u8>,
    entries: Vec<IndexEntry>,
}

impl PackBuilder {
    pub fn push_entry(&mut self, id: Oid, entry: &[u8]) {
        self.bytes.resize(self.bytes.len().max(HEADER_BYTES), 0);
        self.entries.push(IndexEntry { id, crc: crc32fast::hash(entry), offset: self.bytes.len() as u64 });
        self.bytes.extend_from_slice(entry);
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= MAX_PACK_BYTES
    }

    /// Publishes the pack, unless it has no entries, and resets the builder.
    pub fn write_pack(&mut self, directory: &PackDirectory) -> Result<Option<PathBuf>> {
        if self.entries.is_empty() {
            return Ok(None);
        }
        directory.check_free_space(self.bytes.len() as u64)?;
        self.bytes[..8].copy_from_slice(PACK_MAGIC);
        self.bytes[8..HEADER_BYTES].copy_from_slice(&(self.entries.len() as u32).to_be_bytes());
        let checksum = Sha1::digest(&self.bytes);
        self.bytes.extend(checksum);
        let pack = write_temp_file(&directory.path.join("new.pack"), &self.bytes)?;
        let path = directory.publish_pack(pack, &checksum, &mut self.entries)?;
        self.bytes.clear();
        self.entries.clear();
        Ok(Some(path))
    }
}

/// Writes objects to new packs, from any number of threads.
pub struct PackWriter<'a> {
    directory: PackDirectory,
    /// Objects packed in this database aren't written again. `None` writes all, to replace corrupt copies.
    existing_objects: Option<&'a ObjectDatabase>,
    /// Checked for cancellation before each chunk.
    operation: Option<&'a OperationContext>,
    /// The database that contains `directory`, if `existing_objects` is `None`.
    destination: OnceLock<ObjectDatabase>,
    state: Mutex<WriterState>,
    /// The pack that is being written. Threads wait for it, so that at most two packs are in memory.
    full_builder: Mutex<PackBuilder>,
}

#[derive(Default)]
struct WriterState {
    builder: PackBuilder,
    claimed_ids: HashSet<Oid>,
    /// The total size of the objects in `claimed_ids`.
    claimed_bytes: usize,
}

impl<'a> PackWriter<'a> {
    pub fn new(directory: PackDirectory, existing_objects: Option<&'a ObjectDatabase>) -> Self {
        PackWriter {
            directory,
            existing_objects,
            operation: None,
            destination: OnceLock::new(),
            state: Mutex::default(),
            full_builder: Mutex::default(),
        }
    }

    /// Makes the write of a chunked file fail as soon as `operation` is cancelled or times out.
    pub fn with_operation(self, operation: &'a OperationContext) -> Self {
        PackWriter { operation: Some(operation), ..self }
    }

    fn get_destination(&self) -> &ObjectDatabase {
        let open_database = || {
            let objects_directory = self.directory.path.parent().unwrap_or(&self.directory.path);
            ObjectDatabase::new(objects_directory.into(), PathBuf::new())
        };
        self.existing_objects.unwrap_or_else(|| self.destination.get_or_init(open_database))
    }

    /// Whether the caller must write `id`: no other call has claimed it, and it isn't known to be packed.
    fn claim_object(&self, id: Oid, size: usize) -> Result<bool> {
        let mut state = self.state.lock();
        if !state.claimed_ids.insert(id) {
            return Ok(false);
        }
        state.claimed_bytes += size;
        let existing_objects = self.existing_objects.filter(|_| state.claimed_bytes > MAX_UNCHECKED_BYTES);
        drop(state);
        existing_objects.map_or(Ok(true), |objects| objects.is_packed(id).map(|is_packed| !is_packed))
    }

    pub fn has_pending(&self) -> bool {
        !self.state.lock().builder.entries.is_empty()
    }

    /// Whether any pack may have been added.
    pub fn has_written(&self) -> bool {
        !self.state.lock().claimed_ids.is_empty()
    }

    /// Writes the objects that are still buffered.
    pub fn flush_pending(&self) -> Result<()> {
        self.state.lock().builder.write_pack(&self.directory).map(drop)
    }
}

impl ObjectWriter for PackWriter<'_> {
    fn write_object(&self, kind: ObjectKind, id: Oid, bytes: &[u8]) -> Result<()> {
        if id.is_chunked() {
            self.get_destination().enable_chunked_content()?;
        }
        if !self.claim_object(id, bytes.len())? {
            return Ok(());
        }
        let mut entry = encode_entry_prefix(kind, None, bytes.len() as u64);
        // Trees are mostly ids, which don't compress. A repack stores them as deltas.
        if kind == ObjectKind::Blob {
            zlib::deflate_buffer(bytes, &mut entry)
        } else {
            zlib::append_uncompressed(bytes, &mut entry)
        }
        let mut state = self.state.lock();
        state.builder.push_entry(id, &entry);
        if state.builder.is_full() {
            let mut full_builder = self.full_builder.lock();
            std::mem::swap(&mut state.builder, &mut full_builder);
            drop(state);
            // A failed write leaves a trailer in the builder, so it can't be reused.
            full_builder
                .write_pack(&self.directory)
                .inspect_err(|_| *full_builder = PackBuilder::default())?;
        }
        Ok(())
    }

    fn write_chunk(&self, id: Oid, bytes: &[u8]) -> Result<()> {
        self.operation.map_or(Ok(()), OperationContext::check_cancelled)?;
        self.write_object(ObjectKind::Blob, id, bytes)
    }

    fn list_large_blobs(&self, size: u64) -> Result<Vec<Oid>> {
        self.get_destination().find_large_blobs(size)
    }
}

/// Writes `size` bytes of `source` as a pack with one blob, without buffering them. `None` if `source` is
/// shorter. `source_path` names it in errors.
pub(super) fn write_streamed_blob(
    directory: &PackDirectory,
    source: impl Read,
    size: u64,
    source_path: &Path,
) -> Result<Option<Oid>> {
    directory.check_free_space(size)?;
    let mut pack = create_temp_file(&directory.path)?;
    let mut hasher = ObjectHasher::new(ObjectKind::Blob, size);
    let (mut checksum, mut entry_crc) = (Sha1::new(), crc32fast::Hasher::new());
    let write_entry = || -> io::Result<u64> {
        let header = [&PACK_MAGIC[..], &1u32.to_be_bytes()].concat();
        pack.as_file_mut().write_all(&header)?;
        checksum.update(&header);
        let mut output = BufWriter::with_capacity(
            1 << 20,
            InspectWriter {
                inner: pack.as_file_mut(),
                inspect: |bytes: &[u8]| {
                    checksum.update(bytes);
                    entry_crc.update(bytes);
                },
            },
        );
        output.write_all(&encode_entry_prefix(ObjectKind::Blob, None, size))?;
        let encoder = flate2::write::ZlibEncoder::new(output, flate2::Compression::fast());
        let mut content = InspectWriter { inner: encoder, inspect: |bytes: &[u8]| hasher.update(bytes) };
        let copied_bytes = io::copy(&mut BufReader::with_capacity(1 << 20, source.take(size)), &mut content)?;
        content.inner.finish()?.flush().map(|()| copied_bytes)
    };
    if write_entry().with_io_context("save", source_path)? < size {
        return Ok(None);
    }
    let (id, checksum) = (hasher.finish(), checksum.finalize());
    pack.as_file_mut().write_all(&checksum).with_io_context("save", source_path)?;
    directory.publish_pack(
        pack,
        &checksum,
        &mut [IndexEntry { id, crc: entry_crc.finalize(), offset: HEADER_BYTES as u64 }],
    )?;
    Ok(Some(id))
}

/// Passes the bytes that it writes to `inner` to `inspect` too.
struct InspectWriter<W, F> {
    inner: W,
    inspect: F,
}

impl<W: Write, F: FnMut(&[u8])> Write for InspectWriter<W, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&length| (self.inspect)(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
