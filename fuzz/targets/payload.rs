//! What a host writes to a hook.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for host in ["codex", "claude", "gemini"] {
        rewind::hosts::parse_payload(host, bytes);
    }
});
