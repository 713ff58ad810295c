//! The Git tree that lists the chunks of a large file. Each chunk is a blob, named by its offset in the file.

use super::object_id::Oid;
use super::raw_tree::{self, PLAIN_MODE};

/// Content above this size is chunked. It determines content ids, so it is part of the store format.
pub const CHUNKING_THRESHOLD_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chunk {
    pub offset: u64,
    pub id: Oid,
}

/// `chunks` must be sorted by offset. Names have a fixed width, so that is Git's order too.
pub fn encode_chunk_list(chunks: &[Chunk]) -> Vec<u8> {
    let encode_entry =
        |Chunk { offset, id }: &Chunk| [PLAIN_MODE, format!(" {offset:016x}\0").as_bytes(), &id.0].concat();
    chunks.iter().flat_map(encode_entry).collect()
}

/// `None` unless `bytes` lists at least one chunk, with offsets that ascend from 0.
pub fn parse_chunk_list(bytes: &[u8]) -> Option<Vec<Chunk>> {
    let parse_entry = |entry: raw_tree::RawEntry| {
        let offset = u64::from_be_bytes(hex::FromHex::from_hex(entry.name).ok()?);
        (entry.mode == PLAIN_MODE).then_some(Chunk { offset, id: entry.id })
    };
    let chunks: Vec<_> =
        raw_tree::parse_entries(bytes)?.into_iter().map(parse_entry).collect::<Option<_>>()?;
    let is_valid =
        chunks.first()?.offset == 0 && chunks.is_sorted_by(|left, right| left.offset < right.offset);
    is_valid.then_some(chunks)
}
