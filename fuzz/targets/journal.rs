//! A restore's journal. No path that it yields may leave the project or enter a repository.
#![no_main]

use rewind::apply::journal::Journal;
use rewind::store::log::line;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    Journal::parse(bytes);
    let json = String::from_utf8_lossy(bytes.split(|&byte| byte == b'\n').next().unwrap_or_default());
    for unit in Journal::parse(line(&json).as_bytes()).iter().flat_map(|journal| &journal.units) {
        assert!(unit.path.split(|&byte| byte == b'/').all(|name| !matches!(name, b"" | b".." | b".git")));
    }
});
