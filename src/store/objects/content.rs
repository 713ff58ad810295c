//! Reads and writes the content of files and symlinks.
//!
//! A content id is the id in a `Node::File` or `Node::Link`. It names a blob, or above
//! `CHUNKING_THRESHOLD_BYTES` a chunk list. Every read is verified against the id,
//! and is either streamed or limited by a `max_bytes`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, Write};
use std::path::Path;

use super::chunk_reader::ChunkReader;
use super::chunker::split_into_chunks;
use super::database::{ObjectDatabase, VerifiedObject, create_corrupt_object_error};
use super::overlay::OverlayObject;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result};
use crate::base::hint::Hint;
use crate::model::chunk_list::{CHUNKING_THRESHOLD_BYTES, encode_chunk_list};
use crate::model::{NullObjectWriter, ObjectHasher, ObjectKind, ObjectWriter, Oid};
use crate::platform::read_into_spare_capacity;

/// The `max_bytes` for line-based operations (merge, blame), which buffer several versions at once.
pub const MAX_TEXT_CONTENT_BYTES: u64 = 128 << 20;
/// The `max_bytes` for a file in a patch. `git apply` rejects a patch of this size.
pub const MAX_PATCH_CONTENT_BYTES: u64 = 1 << 30;
/// Exceeds every platform's limit, so that the system call reports an overlong target.
const MAX_SYMLINK_TARGET_BYTES: u64 = 1 << 20;
const STREAM_BUFFER_BYTES: usize = 64 << 10;
const FILE_BUFFER_BYTES: usize = 1 << 20;

/// The content id of a file that contains `bytes`.
pub fn compute_content_id(bytes: &[u8]) -> Oid {
    write_buffered_content(bytes, &NullObjectWriter).expect("NullObjectWriter never fails")
}

fn write_buffered_content(bytes: &[u8], writer: &dyn ObjectWriter) -> Result<Oid> {
    let size = bytes.len() as u64;
    if size <= CHUNKING_THRESHOLD_BYTES {
        return writer.hash_and_write(ObjectKind::Blob, bytes);
    }
    if let Some(id) = find_equal_large_blob(bytes, size, writer)? {
        return Ok(id);
    }
    let chunks =
        split_into_chunks(bytes, size, |id, chunk| writer.write_object(ObjectKind::Blob, id, chunk))?;
    let chunk_list = encode_chunk_list(&chunks.expect("reading a slice can't fail"));
    let id = Oid::from_content(ObjectKind::Tree, &chunk_list).to_chunked();
    writer.write_object(ObjectKind::Tree, id, &chunk_list).map(|()| id)
}

/// Reads `source` only if the store has an unchunked blob of `size` bytes.
fn find_equal_large_blob(source: impl Read, size: u64, writer: &dyn ObjectWriter) -> Result<Option<Oid>> {
    let candidates = writer.list_large_blobs(size)?;
    let id = if candidates.is_empty() { None } else { hash_stream(source, size).ok() };
    Ok(id.filter(|id| candidates.contains(id)))
}

impl ObjectDatabase {
    /// Opens content `id` for reading. Large content is verified as it is streamed, so a read can fail with
    /// an `io::Error` that wraps an `Error`.
    pub fn open_content(&self, id: Oid) -> Result<Box<dyn BufRead>> {
        if self.is_chunk_list(id)? {
            return Ok(Box::new(ChunkReader::open(self, id)?));
        }
        let overlay_object = self.overlay.get_object(id);
        if let Some(OverlayObject::Bytes(_, bytes)) = overlay_object {
            return Ok(Box::new(Cursor::new(bytes)));
        }
        match (self.find_verified_object(id)?, overlay_object) {
            (Some(VerifiedObject::Buffered(bytes)), _) => Ok(Box::new(Cursor::new(bytes))),
            (Some(VerifiedObject::Large(blob)), _) => {
                Ok(open_verifying_stream(blob.open_stream(), id, blob.size, create_corrupt_object_error(id)))
            }
            (None, Some(OverlayObject::File(file))) => {
                Ok(Box::new(Cursor::new(self.overlay.read_file(id, &file)?)))
            }
            (None, _) => Err(self.create_missing_error(id)),
        }
    }

    /// The size in bytes. For packed content it comes from the entry's header and isn't verified.
    pub fn get_content_size(&self, id: Oid) -> Result<u64> {
        match self.overlay.get_object(id) {
            Some(OverlayObject::File(file) | OverlayObject::ChunkedFile { file, .. }) => Ok(file.size),
            _ if self.is_chunk_list(id)? => {
                let last_chunk = self.read_chunk_list(id)?.pop().expect("a chunk list is never empty");
                Ok(last_chunk.offset.saturating_add(self.get_content_size(last_chunk.id)?))
            }
            Some(OverlayObject::Bytes(_, bytes)) => Ok(bytes.len() as u64),
            None => match self.search_packs(id, |pack, offset| pack.get_object_size(offset))? {
                Some(size) => Ok(size),
                None => Ok(self.read_object(id)?.len() as u64),
            },
        }
    }

    /// The first `length` bytes, or all of them if the content is shorter.
    pub fn read_content_prefix(&self, id: Oid, length: usize) -> Result<Vec<u8>> {
        let mut prefix = Vec::new();
        self.open_content(id)?.take(length as u64).read_to_end(&mut prefix).map_err(unwrap_stream_error)?;
        Ok(prefix)
    }

    /// Reads the content into memory. `None` if it exceeds `max_bytes`.
    pub fn try_read_content(&self, id: Oid, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        if self.is_chunk_list(id)? {
            if self.get_content_size(id)? > max_bytes {
                return Ok(None);
            }
            let mut bytes = Vec::new();
            self.open_content(id)?.read_to_end(&mut bytes).map_err(unwrap_stream_error)?;
            return Ok(Some(bytes));
        }
        // A corrupt header can overstate the size, so every copy has to exceed the limit.
        let has_copy_within_limit = || -> Result<bool> {
            let packs = self.get_packs()?;
            let mut sizes = packs.iter().filter_map(|pack| pack.get_object_size(pack.find_offset(id)?));
            Ok(sizes.any(|size| size <= max_bytes))
        };
        if self.get_content_size(id)? > max_bytes && !has_copy_within_limit()? {
            return Ok(None);
        }
        Ok(Some(self.read_object(id)?).filter(|bytes| bytes.len() as u64 <= max_bytes))
    }

    /// Reads the content into memory. Fails with `ErrorCode::Limit` if it exceeds `max_bytes`.
    pub fn read_content(&self, id: Oid, max_bytes: u64) -> Result<Vec<u8>> {
        if let Some(bytes) = self.try_read_content(id, max_bytes)? {
            return Ok(bytes);
        }
        let message = format!(
            "File content {} has {} bytes, and this operation reads at most {max_bytes} bytes per file.",
            id.to_short_hex(),
            self.get_content_size(id)?
        );
        Err(Error::new(ErrorCode::Limit, message, Hint::NameTextFile))
    }

    pub fn read_symlink_target(&self, id: Oid) -> Result<Vec<u8>> {
        self.read_content(id, MAX_SYMLINK_TARGET_BYTES)
    }

    /// Writes the content to `output`. `output_path` names it in write errors.
    pub fn copy_content(&self, id: Oid, output: &mut dyn Write, output_path: &Path) -> Result<()> {
        let mut stream = self.open_content(id)?;
        loop {
            let bytes = stream.fill_buf().map_err(unwrap_stream_error)?;
            let length = bytes.len();
            if length == 0 {
                return Ok(());
            }
            output.write_all(bytes).with_io_context("write", output_path)?;
            stream.consume(length);
        }
    }

    /// Whether every object of the content is listed in a pack index. Verifies nothing.
    pub fn is_content_packed(&self, id: Oid) -> Result<bool> {
        self.check_content_objects(id, ObjectDatabase::is_packed)
    }

    /// Whether every object of the content has an intact copy on disk. The overlay is ignored.
    pub fn is_content_intact(&self, id: Oid) -> Result<bool> {
        self.check_content_objects(id, ObjectDatabase::is_object_intact)
    }

    fn check_content_objects(&self, id: Oid, predicate: fn(&Self, Oid) -> Result<bool>) -> Result<bool> {
        if self.is_chunk_list(id)? { self.check_chunks(id, predicate) } else { predicate(self, id) }
    }

    /// Adds `bytes` to the overlay and returns the content id.
    pub fn write_content(&self, bytes: &[u8]) -> Result<Oid> {
        write_buffered_content(bytes, self)
    }
}

/// A project file that has been read and not yet stored. Between the two steps the caller can stat the file
/// to detect a concurrent write. A file over `CHUNKING_THRESHOLD_BYTES` is read only by the second step.
pub struct FileContent {
    file: File,
    data: FileData,
}

enum FileData {
    Buffered(Vec<u8>),
    Unread { size: u64 },
}

impl FileContent {
    /// Reads the first `size` bytes of `file`, which must be at offset 0.
    pub fn read_from(file: File, size: u64) -> io::Result<FileContent> {
        if size > CHUNKING_THRESHOLD_BYTES {
            return Ok(FileContent { file, data: FileData::Unread { size } });
        }
        let mut bytes = Vec::with_capacity(size as usize);
        while bytes.len() < size as usize && read_into_spare_capacity(&file, &mut bytes)? > 0 {}
        Ok(FileContent { file, data: FileData::Buffered(bytes) })
    }

    pub fn as_file(&self) -> &File {
        &self.file
    }

    /// Stores the content of the file at `path`, unless its id equals `stored_id`. Returns the content id,
    /// or `None` if the file was truncated or became unreadable after `read_from`.
    pub fn write_to(
        self,
        writer: &dyn ObjectWriter,
        path: &[u8],
        stored_id: Option<Oid>,
    ) -> Result<Option<Oid>> {
        match self.data {
            FileData::Buffered(bytes) => {
                // Writing may open pack files, so the descriptor is released first.
                drop(self.file);
                let id = Oid::from_content(ObjectKind::Blob, &bytes);
                if stored_id != Some(id) {
                    writer.write_file(id, &bytes, path)?;
                }
                Ok(Some(id))
            }
            FileData::Unread { size } => write_chunked_file(&self.file, size, writer, path),
        }
    }
}

fn write_chunked_file(
    mut file: &File,
    size: u64,
    writer: &dyn ObjectWriter,
    path: &[u8],
) -> Result<Option<Oid>> {
    if let Some(id) = find_equal_large_blob(file, size, writer)? {
        return Ok(Some(id));
    }
    if file.rewind().is_err() {
        return Ok(None);
    }
    let Some(chunks) = split_into_chunks(file, size, |id, chunk| writer.write_chunk(id, chunk))? else {
        return Ok(None);
    };
    let chunk_list = encode_chunk_list(&chunks);
    let id = Oid::from_content(ObjectKind::Tree, &chunk_list).to_chunked();
    writer.write_chunk_list(id, &chunk_list, size, path).map(|()| Some(id))
}

/// The blob id of the first `size` bytes of `source`.
fn hash_stream(source: impl Read, size: u64) -> io::Result<Oid> {
    let mut hasher = ObjectHasher::new(ObjectKind::Blob, size);
    io::copy(&mut BufReader::with_capacity(FILE_BUFFER_BYTES, source.take(size)), &mut hasher)?;
    Ok(hasher.finish())
}

fn open_verifying_stream(source: impl Read + 'static, id: Oid, size: u64, error: Error) -> Box<dyn BufRead> {
    let hasher = ObjectHasher::new(ObjectKind::Blob, size);
    let reader = VerifyingReader { source, hasher, expected_id: id, error };
    Box::new(BufReader::with_capacity(STREAM_BUFFER_BYTES, reader))
}

fn unwrap_stream_error(error: io::Error) -> Error {
    error.downcast::<Error>().unwrap_or_else(Error::from_internal_failure)
}

/// Fails with `error` if `source` fails, or if the bytes read don't hash to `expected_id` at end of stream.
struct VerifyingReader<R> {
    source: R,
    hasher: ObjectHasher,
    expected_id: Oid,
    error: Error,
}

impl<R: Read> Read for VerifyingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self
            .source
            .read(buffer)
            .map_err(|source| io::Error::new(source.kind(), self.error.clone().with_source(source)))?;
        self.hasher.update(&buffer[..length]);
        if length == 0 && !buffer.is_empty() && self.hasher.clone().finish() != self.expected_id {
            return Err(io::Error::other(self.error.clone()));
        }
        Ok(length)
    }
}
