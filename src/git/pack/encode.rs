//! Encodes pack entry headers and version 2 pack indexes.

use sha1::{Digest, Sha1};

use super::reader::{INDEX_MAGIC, REF_DELTA};
use crate::model::{ObjectKind, Oid};

/// One object's row in a pack index. The derived order is the index's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexEntry {
    pub id: Oid,
    pub crc: u32,
    pub offset: u64,
}

pub fn encode_entry_header(type_code: u8, mut size: u64) -> Vec<u8> {
    let mut header = vec![type_code << 4 | (size & 15) as u8];
    size >>= 4;
    while size > 0 {
        *header.last_mut().expect("`header` is never empty") |= 0x80;
        header.push((size & 0x7f) as u8);
        size >>= 7;
    }
    header
}

/// The bytes that precede the zlib stream of a full object, or of a delta against `base`.
pub fn encode_entry_prefix(kind: ObjectKind, base: Option<Oid>, size: u64) -> Vec<u8> {
    match base {
        Some(base) => [&encode_entry_header(REF_DELTA, size)[..], &base.0].concat(),
        None => encode_entry_header(kind as u8, size),
    }
}

pub fn encode_index(entries: &mut [IndexEntry], pack_checksum: &[u8]) -> Vec<u8> {
    entries.sort_unstable();
    let mut index = INDEX_MAGIC.to_vec();
    for first_byte in 0..=u8::MAX {
        index.extend((entries.partition_point(|entry| entry.id.0[0] <= first_byte) as u32).to_be_bytes());
    }
    entries.iter().for_each(|entry| index.extend(entry.id.0));
    entries.iter().for_each(|entry| index.extend(entry.crc.to_be_bytes()));
    let mut large_offsets = Vec::new();
    for &IndexEntry { offset, .. } in entries.iter() {
        let offset_field = if offset < 1 << 31 {
            offset as u32
        } else {
            large_offsets.extend(offset.to_be_bytes());
            1 << 31 | (large_offsets.len() / 8 - 1) as u32
        };
        index.extend(offset_field.to_be_bytes());
    }
    index.extend(large_offsets);
    index.extend(pack_checksum);
    let checksum = Sha1::digest(&index);
    index.extend(checksum);
    index
}
