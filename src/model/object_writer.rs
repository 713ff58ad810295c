//! The destination of new objects.

use super::object_id::{ObjectKind, Oid};
use crate::base::error::Result;

/// Objects above this size are streamed instead of buffered.
pub const STREAMING_THRESHOLD_BYTES: u64 = 32 << 20;

/// Receives the objects that a scan or a tree edit produces: a pack writer, or a preview's overlay.
pub trait ObjectWriter: Sync {
    fn write_object(&self, kind: ObjectKind, id: Oid, bytes: &[u8]) -> Result<()>;

    /// Writes `bytes`, the content of the project file at `path`.
    fn write_file(&self, id: Oid, bytes: &[u8], _path: &[u8]) -> Result<()> {
        self.write_object(ObjectKind::Blob, id, bytes)
    }

    /// Writes one chunk of a project file. Calls are concurrent and in any order.
    fn write_chunk(&self, id: Oid, bytes: &[u8]) -> Result<()> {
        self.write_object(ObjectKind::Blob, id, bytes)
    }

    /// Writes the encoded `chunk_list` of the project file at `path`, which has `size` bytes, after its chunks.
    fn write_chunk_list(&self, id: Oid, chunk_list: &[u8], _size: u64, _path: &[u8]) -> Result<()> {
        self.write_object(ObjectKind::Tree, id, chunk_list)
    }

    /// The stored blobs of `size` bytes that predate chunking. A file that equals one isn't written again.
    fn list_large_blobs(&self, _size: u64) -> Result<Vec<Oid>> {
        Ok(Vec::new())
    }

    fn hash_and_write(&self, kind: ObjectKind, bytes: &[u8]) -> Result<Oid> {
        let id = Oid::from_content(kind, bytes);
        self.write_object(kind, id, bytes).map(|()| id)
    }
}

/// Discards every object, for callers that need only the ids.
pub struct NullObjectWriter;

impl ObjectWriter for NullObjectWriter {
    fn write_object(&self, _: ObjectKind, _: Oid, _: &[u8]) -> Result<()> {
        Ok(())
    }
}
