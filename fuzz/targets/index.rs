//! Git's index, with both lengths of object id.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for id_length in [20, 32] {
        for entry in rewind::capsule::index::parse(bytes, id_length).unwrap_or_default() {
            assert_eq!(entry.id().as_bytes().len(), id_length);
        }
    }
});
