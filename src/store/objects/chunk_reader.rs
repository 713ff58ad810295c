//! Streams chunked content. Each chunk is verified before any of its bytes is returned.

use std::fs::File;
use std::io::{self, BufRead, Cursor, Read};

use super::database::{ObjectDatabase, create_corrupt_object_error};
use super::overlay::{OverlayObject, ScannedFile};
use crate::base::error::{IoResultExt, Result};
use crate::model::chunk_list::{Chunk, parse_chunk_list};
use crate::model::{ObjectKind, Oid};
use crate::platform::bytes_to_path;

/// The pages of the packs are released after this many chunks, which bounds the resident memory of a read.
const RELEASE_INTERVAL_CHUNKS: usize = 32;

impl ObjectDatabase {
    /// Whether content `id` is chunked. An id that was parsed from hexadecimal digits has lost its mark.
    pub(super) fn is_chunk_list(&self, id: Oid) -> Result<bool> {
        Ok(match self.overlay.get_object(id) {
            _ if id.is_chunked() => true,
            Some(OverlayObject::Bytes(kind, _)) => kind == ObjectKind::Tree,
            Some(object) => matches!(object, OverlayObject::ChunkedFile { .. }),
            // An entry's header is unverified, but it spares a blob the read.
            None => {
                self.search_packs(id, |pack, offset| pack.get_object_kind(offset))? != Some(ObjectKind::Blob)
                    && self.read_stored_object(id)?.is_some_and(|(kind, _)| kind == ObjectKind::Tree)
            }
        })
    }

    /// The chunks of content `id`, which must be chunked. Never empty.
    pub(super) fn read_chunk_list(&self, id: Oid) -> Result<Vec<Chunk>> {
        parse_chunk_list(&self.read_object(id)?).ok_or_else(|| create_corrupt_object_error(id))
    }

    /// Whether the list and every chunk of content `id` satisfy `predicate`. The overlay is ignored.
    pub(super) fn check_chunks(&self, id: Oid, predicate: fn(&Self, Oid) -> Result<bool>) -> Result<bool> {
        let chunks = self.read_stored_object(id)?.and_then(|(_, bytes)| parse_chunk_list(&bytes));
        let Some(chunks) = chunks else { return Ok(false) };
        for batch in chunks.chunks(RELEASE_INTERVAL_CHUNKS) {
            for chunk in batch {
                if !predicate(self, chunk.id)? {
                    return Ok(false);
                }
            }
            self.release_pack_pages();
        }
        predicate(self, id)
    }
}

pub(super) struct ChunkReader {
    objects: ObjectDatabase,
    content_id: Oid,
    chunks: Vec<Chunk>,
    next_index: usize,
    buffer: Cursor<Vec<u8>>,
    /// The project file that the chunks are read from, if the store doesn't have them.
    scanned_file: Option<(ScannedFile, io::Take<File>)>,
}

impl ChunkReader {
    pub fn open(objects: &ObjectDatabase, content_id: Oid) -> Result<ChunkReader> {
        let scanned_file = match objects.overlay.get_object(content_id) {
            Some(OverlayObject::ChunkedFile { file, .. }) if !objects.is_content_intact(content_id)? => {
                Some((file.clone(), objects.overlay.open_file(&file)?))
            }
            _ => None,
        };
        Ok(ChunkReader {
            chunks: objects.read_chunk_list(content_id)?,
            objects: objects.clone_with_packs(),
            content_id,
            next_index: 0,
            buffer: Cursor::default(),
            scanned_file,
        })
    }

    fn read_chunk(&mut self, chunk: Chunk) -> Result<Vec<u8>> {
        let length = self.chunks.get(self.next_index + 1).map(|next| next.offset - chunk.offset);
        if let Some((file, source)) = &mut self.scanned_file {
            let mut bytes = Vec::new();
            let read_result = source.take(length.unwrap_or(u64::MAX)).read_to_end(&mut bytes);
            read_result.with_io_context("read", bytes_to_path(&file.path))?;
            let is_unmodified = Oid::from_content(ObjectKind::Blob, &bytes) == chunk.id;
            return if is_unmodified { Ok(bytes) } else { Err(file.create_modified_error()) };
        }
        if (self.next_index + 1).is_multiple_of(RELEASE_INTERVAL_CHUNKS) {
            self.objects.release_pack_pages();
        }
        let bytes = self.objects.read_object(chunk.id)?;
        let has_listed_length = length.is_none_or(|length| length == bytes.len() as u64);
        if has_listed_length { Ok(bytes) } else { Err(create_corrupt_object_error(self.content_id)) }
    }
}

impl BufRead for ChunkReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffer.fill_buf()?.is_empty()
            && let Some(&chunk) = self.chunks.get(self.next_index)
        {
            self.buffer = Cursor::new(self.read_chunk(chunk).map_err(io::Error::other)?);
            self.next_index += 1;
        }
        self.buffer.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.buffer.consume(length);
    }
}

impl Read for ChunkReader {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.buffer.read(output)
    }
}
