//! Splits large content into content-defined chunks, in one read pass and on several threads.

use std::io::Read;

use fastcdc::v2020::FastCDC;
use parking_lot::Mutex;

use crate::base::error::Result;
use crate::base::parallel;
use crate::model::chunk_list::Chunk;
use crate::model::{ObjectKind, Oid};

// The sizes and the algorithm determine content ids, so they are part of the store format.
const MIN_CHUNK_BYTES: usize = 64 << 10;
const AVERAGE_CHUNK_BYTES: usize = 256 << 10;
const MAX_CHUNK_BYTES: usize = 1 << 20;

/// The buffer of one thread.
const BATCH_BYTES: usize = 4 * MAX_CHUNK_BYTES;
const MAX_WORKER_COUNT: usize = 8;

/// The sequential part of chunking: reading and finding the cut points.
struct BatchReader<R> {
    source: R,
    unread_bytes: u64,
    /// The bytes after the last cut point, which is at `offset`.
    remainder: Vec<u8>,
    offset: u64,
    has_failed: bool,
}

struct Batch {
    /// The offset of the first chunk in the content.
    offset: u64,
    chunk_lengths: Vec<usize>,
}

impl<R: Read> BatchReader<R> {
    /// Fills `buffer` with whole chunks. `None` at the end of the content, or after a failure.
    fn read_batch(&mut self, buffer: &mut Vec<u8>) -> Option<Batch> {
        if self.has_failed || self.unread_bytes == 0 {
            return None;
        }
        let start = self.remainder.len();
        let read_length = self.unread_bytes.min((BATCH_BYTES - start) as u64);
        buffer.resize(start + read_length as usize, 0);
        buffer[..start].copy_from_slice(&self.remainder);
        self.has_failed = self.source.read_exact(&mut buffer[start..]).is_err();
        if self.has_failed {
            return None;
        }
        self.unread_bytes -= read_length;
        let chunks = FastCDC::new(buffer, MIN_CHUNK_BYTES, AVERAGE_CHUNK_BYTES, MAX_CHUNK_BYTES);
        let mut chunk_lengths: Vec<_> = chunks.map(|chunk| chunk.length).collect();
        // The last chunk ends at the end of `buffer`, which is a cut point only if the content ends there.
        let remainder_length = chunk_lengths.pop_if(|_| self.unread_bytes > 0).unwrap_or(0);
        let batch_length = buffer.len() - remainder_length;
        buffer[batch_length..].clone_into(&mut self.remainder);
        let batch = Batch { offset: self.offset, chunk_lengths };
        self.offset += batch_length as u64;
        Some(batch)
    }
}

/// Calls `write_chunk` with the id and bytes of each chunk of the first `size` bytes of `source`, in any order.
/// Returns the chunks sorted by offset, or `None` if `source` fails or is shorter than `size`.
pub fn split_into_chunks(
    source: impl Read + Send,
    size: u64,
    write_chunk: impl Fn(Oid, &[u8]) -> Result<()> + Sync,
) -> Result<Option<Vec<Chunk>>> {
    let reader = Mutex::new(BatchReader {
        source,
        unread_bytes: size,
        remainder: Vec::new(),
        offset: 0,
        has_failed: false,
    });
    let chunks_by_worker = parallel::map_items(true, &[(); MAX_WORKER_COUNT], |()| {
        let (mut buffer, mut chunks) = (Vec::new(), Vec::new());
        loop {
            let Some(batch) = reader.lock().read_batch(&mut buffer) else { return Ok(chunks) };
            let mut start = 0;
            for length in batch.chunk_lengths {
                let bytes = &buffer[start..start + length];
                let id = Oid::from_content(ObjectKind::Blob, bytes);
                write_chunk(id, bytes).inspect_err(|_| reader.lock().has_failed = true)?;
                chunks.push(Chunk { offset: batch.offset + start as u64, id });
                start += length;
            }
        }
    })?;
    let mut chunks = chunks_by_worker.concat();
    chunks.sort_unstable();
    Ok((!reader.into_inner().has_failed).then_some(chunks))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::objects::test_support::create_random_bytes;

    fn list_offsets(bytes: &[u8]) -> Vec<u64> {
        let chunks = split_into_chunks(bytes, bytes.len() as u64, |_, _| Ok(())).unwrap().unwrap();
        chunks.iter().map(|chunk| chunk.offset).collect()
    }

    /// If this fails after a dependency update, stored files would no longer equal the same files on disk.
    #[test]
    fn cut_points_never_change() {
        let expected = [0, 364837, 532150, 874286, 1150732, 1346742, 1508172, 2045878];
        assert_eq!(list_offsets(&create_random_bytes(1, 2 << 20)), expected);
        assert_eq!(list_offsets(&vec![0; 3 << 20]), [0, 1 << 20, 2 << 20]);
    }

    #[test]
    fn cut_points_do_not_depend_on_batch_boundaries() {
        let mut bytes = create_random_bytes(2, 3 * BATCH_BYTES);
        bytes[BATCH_BYTES / 2..2 * BATCH_BYTES].fill(0);
        for length in [BATCH_BYTES - 1, BATCH_BYTES, BATCH_BYTES + 1, 2 * BATCH_BYTES + 77, bytes.len()] {
            let chunks =
                FastCDC::new(&bytes[..length], MIN_CHUNK_BYTES, AVERAGE_CHUNK_BYTES, MAX_CHUNK_BYTES);
            let expected: Vec<_> = chunks.map(|chunk| chunk.offset as u64).collect();
            assert_eq!(list_offsets(&bytes[..length]), expected);
        }
    }
}
