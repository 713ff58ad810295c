//! Compression: libdeflate for buffers, zlib-rs for streams.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read};

use flate2::bufread::ZlibDecoder;
use libdeflater::{CompressionLvl, Compressor, Decompressor};

use crate::model::STREAMING_THRESHOLD_BYTES;

const SAMPLE_BYTES: usize = 4 << 10;
/// From this size on, sampling costs little compared with deflating incompressible data.
const MIN_SAMPLED_BYTES: usize = 64 << 10;
const SAMPLE_INTERVAL_BYTES: usize = 128 << 10;
const MAX_SAMPLE_COUNT: usize = 4;

fn create_compressor(level: i32) -> RefCell<Compressor> {
    RefCell::new(Compressor::new(CompressionLvl::new(level).expect("`level` is between 0 and 12")))
}

thread_local! {
    static LEVEL_0_COMPRESSOR: RefCell<Compressor> = create_compressor(0);
    static LEVEL_1_COMPRESSOR: RefCell<Compressor> = create_compressor(1);
    static DECOMPRESSOR: RefCell<Decompressor> = RefCell::new(Decompressor::new());
}

fn append_compressed(compressor: &mut Compressor, bytes: &[u8], output: &mut Vec<u8>) {
    let start = output.len();
    output.resize(start + compressor.zlib_compress_bound(bytes.len()), 0);
    let size = compressor
        .zlib_compress(bytes, &mut output[start..])
        .expect("`output` has `zlib_compress_bound` bytes");
    output.truncate(start + size);
}

/// Appends `bytes` as a zlib stream without compressing them.
pub fn append_uncompressed(bytes: &[u8], output: &mut Vec<u8>) {
    LEVEL_0_COMPRESSOR.with_borrow_mut(|compressor| append_compressed(compressor, bytes, output));
}

/// Appends `bytes` to `output` as a zlib stream.
pub fn deflate_buffer(bytes: &[u8], output: &mut Vec<u8>) {
    if bytes.len() >= MIN_SAMPLED_BYTES && !is_compressible(bytes) {
        return append_uncompressed(bytes, output);
    }
    LEVEL_1_COMPRESSOR.with_borrow_mut(|compressor| append_compressed(compressor, bytes, output));
}

fn is_compressible(bytes: &[u8]) -> bool {
    let sample_count = bytes.len().div_ceil(SAMPLE_INTERVAL_BYTES).min(MAX_SAMPLE_COUNT);
    bytes.chunks_exact(bytes.len() / sample_count).any(|section| {
        let mut compressed = Vec::new();
        deflate_buffer(&section[section.len() / 2..][..SAMPLE_BYTES], &mut compressed);
        compressed.len() < SAMPLE_BYTES * 19 / 20
    })
}

/// Inflates the stream at the start of `input`, which must inflate to exactly `size` bytes.
pub fn inflate_buffer(input: &[u8], size: u64) -> Option<Vec<u8>> {
    // A corrupt header can contain any `size`, so a large one isn't preallocated.
    if size > STREAMING_THRESHOLD_BYTES {
        let mut output = Vec::new();
        open_inflate_stream(input).take(size.saturating_add(1)).read_to_end(&mut output).ok()?;
        return (output.len() as u64 == size).then_some(output);
    }
    let mut output = vec![0; size as usize];
    let inflated_size =
        DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.zlib_decompress(input, &mut output)).ok()?;
    (inflated_size == output.len()).then_some(output)
}

pub fn open_inflate_stream<R: BufRead>(input: R) -> BufReader<ZlibDecoder<R>> {
    BufReader::with_capacity(64 << 10, ZlibDecoder::new(input))
}
