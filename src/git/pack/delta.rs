//! Git's delta format: an object as copies from a base, plus inserted bytes.

const BLOCK_BYTES: usize = 16;
const MAX_INSERT_BYTES: usize = 0x7f;
const MAX_COPY_BYTES: usize = 0x10000;

fn read_size(bytes: &mut &[u8]) -> Option<u64> {
    let mut size = 0;
    for shift in (0..63).step_by(7) {
        let byte = *bytes.split_off_first()?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(size);
        }
    }
    None
}

fn write_size(output: &mut Vec<u8>, mut size: usize) {
    while size > 0x7f {
        output.push(size as u8 | 0x80);
        size >>= 7;
    }
    output.push(size as u8);
}

/// Consumes the header of `delta`: the size of its base and the size of its result.
pub fn read_sizes(delta: &mut &[u8]) -> Option<(usize, usize)> {
    let mut read_field = || usize::try_from(read_size(delta)?).ok();
    read_field().zip(read_field())
}

/// The size of the object that `delta` produces.
pub fn read_result_size(mut delta: &[u8]) -> Option<u64> {
    read_sizes(&mut delta).map(|(_, size)| size as u64)
}

pub fn apply_delta(base: &[u8], mut delta: &[u8]) -> Option<Vec<u8>> {
    let (_, size) = read_sizes(&mut delta).filter(|(base_size, _)| *base_size == base.len())?;
    execute_instructions(base, delta, size)
}

/// Executes the instructions that follow the header. They must produce exactly `size` bytes.
pub fn execute_instructions(base: &[u8], mut delta: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut output = Vec::with_capacity(size.min(base.len() + delta.len()));
    while let Some(&opcode) = delta.split_off_first() {
        let bytes = if opcode & 0x80 == 0 {
            delta.split_off(..usize::from(opcode)).filter(|_| opcode != 0)?
        } else {
            let mut fields = [0; 8];
            for (bit, field) in fields.iter_mut().enumerate().take(7) {
                if opcode >> bit & 1 != 0 {
                    *field = *delta.split_off_first()?;
                }
            }
            let fields = u64::from_le_bytes(fields);
            let (start, length) = (fields as u32 as usize, (fields >> 32) as usize);
            base.get(start..start + if length == 0 { MAX_COPY_BYTES } else { length })?
        };
        if output.len() + bytes.len() > size {
            return None;
        }
        output.extend_from_slice(bytes);
    }
    (output.len() == size).then_some(output)
}

/// A base object with a hash index of its blocks, reusable for any number of deltas.
pub struct DeltaBase {
    bytes: Vec<u8>,
    /// For each bucket, 1 + the index of the first block that hashes to it, or 0 if there is none.
    buckets: Vec<u32>,
}

fn get_bucket_index(block: &[u8; BLOCK_BYTES], bucket_count: usize) -> usize {
    let block = u128::from_le_bytes(*block);
    let mixed = (block as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        ^ ((block >> 64) as u64).wrapping_mul(0xc2b2_ae3d_27d4_eb4f);
    (mixed >> 36) as usize & (bucket_count - 1)
}

pub fn measure_common_prefix(left: &[u8], right: &[u8]) -> usize {
    let chunked_length =
        left.chunks_exact(64).zip(right.chunks_exact(64)).take_while(|(left, right)| left == right).count()
            * 64;
    chunked_length
        + left[chunked_length..]
            .iter()
            .zip(&right[chunked_length..])
            .take_while(|(left, right)| left == right)
            .count()
}

impl DeltaBase {
    pub fn new(bytes: Vec<u8>) -> DeltaBase {
        let bucket_count = (bytes.len() / BLOCK_BYTES * 2).next_power_of_two();
        let mut buckets = vec![0; bucket_count];
        for (block_index, block) in bytes.as_chunks().0.iter().enumerate().rev() {
            buckets[get_bucket_index(block, bucket_count)] = block_index as u32 + 1;
        }
        DeltaBase { bytes, buckets }
    }

    /// The delta that produces `target`. `None` if it would exceed half the size of `target`.
    pub fn compute_delta(&self, target: &[u8]) -> Option<Vec<u8>> {
        let (base, max_delta_bytes) = (&self.bytes, target.len() / 2);
        let mut output = Vec::new();
        write_size(&mut output, base.len());
        write_size(&mut output, target.len());
        // `target[insert_start..offset]` is unmatched so far. The previous copy ended at `copy_end` in `base`.
        let (mut insert_start, mut offset, mut copy_end) = (0, 0, 0);
        while let Some(block) = target.get(offset..).and_then(<[u8]>::first_chunk) {
            // After an in-place overwrite, the best match is usually at the corresponding offset in `base`.
            let indexed_start = (self.buckets[get_bucket_index(block, self.buckets.len())] as usize)
                .checked_sub(1)
                .map(|block_index| block_index * BLOCK_BYTES);
            let measure_match = |start: usize| {
                base.get(start..).map_or(0, |rest| measure_common_prefix(rest, &target[offset..]))
            };
            let candidates = [Some(copy_end + offset - insert_start), indexed_start].into_iter().flatten();
            match candidates.map(|start| (measure_match(start), start)).max() {
                Some((length, start)) if length >= BLOCK_BYTES => {
                    let preceding_bytes =
                        base[..start].iter().rev().zip(target[insert_start..offset].iter().rev());
                    let backward_length = preceding_bytes.take_while(|(left, right)| left == right).count();
                    write_insert(&mut output, &target[insert_start..offset - backward_length]);
                    write_copy(&mut output, start - backward_length, length + backward_length);
                    offset += length;
                    (insert_start, copy_end) = (offset, start + length);
                }
                // The stride grows with the unmatched length. It is 1 modulo `BLOCK_BYTES`, to try every alignment.
                _ => offset += 1 + (offset - insert_start) / 2048 * BLOCK_BYTES,
            }
            if output.len() + offset - insert_start > max_delta_bytes {
                return None;
            }
        }
        write_insert(&mut output, &target[insert_start..]);
        (output.len() <= max_delta_bytes).then_some(output)
    }
}

fn write_insert(output: &mut Vec<u8>, bytes: &[u8]) {
    for chunk in bytes.chunks(MAX_INSERT_BYTES) {
        output.push(chunk.len() as u8);
        output.extend_from_slice(chunk);
    }
}

fn write_copy(output: &mut Vec<u8>, start: usize, length: usize) {
    for copied_length in (0..length).step_by(MAX_COPY_BYTES) {
        let length = (length - copied_length).min(MAX_COPY_BYTES) % MAX_COPY_BYTES;
        let opcode_offset = output.len();
        output.push(0x80);
        for (bit, byte) in
            ((start + copied_length) as u64 | (length as u64) << 32).to_le_bytes().into_iter().enumerate()
        {
            if byte != 0 {
                output[opcode_offset] |= 1 << bit;
                output.push(byte);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trips_random_edits_in_small_deltas() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..60 {
            let base: Vec<u8> = (0..random.usize(4_000..150_000)).map(|_| random.u8(b'a'..=b'e')).collect();
            let mut target = base.clone();
            for _ in 0..random.usize(..6) {
                let offset = random.usize(..target.len() - 50);
                let inserted: Vec<u8> = (0..random.usize(..200)).map(|_| random.u8(..)).collect();
                target.splice(offset..offset + random.usize(..50), inserted);
            }
            let delta = DeltaBase::new(base.clone()).compute_delta(&target).unwrap();
            assert!(delta.len() < 1_500, "{} bytes", delta.len());
            assert_eq!(read_result_size(&delta), Some(target.len() as u64));
            assert_eq!(apply_delta(&base, &delta), Some(target));
        }
    }

    #[test]
    fn finds_a_match_after_a_long_insertion() {
        let mut random = fastrand::Rng::with_seed(8);
        let [base, inserted] =
            [400_000, 100_003].map(|size| (0..size).map(|_| random.u8(..)).collect::<Vec<_>>());
        let target = [&inserted[..], &base].concat();
        let delta = DeltaBase::new(base.clone()).compute_delta(&target).unwrap();
        assert!(delta.len() < 101_000, "{} bytes", delta.len());
        assert_eq!(apply_delta(&base, &delta), Some(target));
    }

    #[test]
    fn computes_no_delta_for_unrelated_content() {
        assert_eq!(DeltaBase::new(vec![1; 1000]).compute_delta(&[2; 1000]), None);
        assert_eq!(DeltaBase::new(Vec::new()).compute_delta(&[2; 1000]), None);
    }
}
