#![no_main]

libfuzzer_sys::fuzz_target!(|pair: (&[u8], &[u8])| rewind::fuzzing::fuzz_delta(pair.0, pair.1));
