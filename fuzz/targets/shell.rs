#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| rewind::fuzzing::fuzz_shell(text));
