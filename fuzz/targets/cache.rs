//! The stat cache: as it comes, and as one record behind a valid checksum, which a fuzzer can't guess.
#![no_main]

use rewind::mapped::Mapped;
use rewind::scan::cache::Cache;

fn frame(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), &crc32fast::hash(body).to_le_bytes(), body].concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let record = [b"rwcache1".to_vec(), frame(bytes)].concat();
    let trailer = frame([8u64, 0].map(u64::to_le_bytes).as_flattened());
    let framed = [&record[..], &trailer, &(record.len() as u64).to_le_bytes()].concat();
    Cache::parse(Mapped::Read(framed)).expect("the trailer is sound").nodes();
    Cache::parse(Mapped::Read([b"rwcache1", bytes].concat())).map(|cache| cache.nodes());
});
