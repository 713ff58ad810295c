//! A patch, reversed against no files and against a small one. No path that comes out may be unsafe.
#![no_main]

use rewind::capsule::{FileKind, FileState, reverse};
use rewind::object::path;

libfuzzer_sys::fuzz_target!(|patch: &[u8]| {
    for file in [None, Some(FileState { kind: FileKind::Plain, bytes: b"one\ntwo\nthree\n".into() })] {
        for (path, _) in reverse(patch, &mut |_| Ok(file.clone())).unwrap_or_default() {
            assert!(
                path.split(|&byte| byte == b'/').all(|name| path::is_plain_name(name) && name != b".git")
            );
        }
    }
});
