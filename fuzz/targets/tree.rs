//! A tree, then a line of `=`, then its notes. Whatever parses has safe names and survives being written again.
#![no_main]

use rewind::object::path::is_plain_name;
use rewind::object::{Oid, Tree};
use rewind::store::Objects;

const DIVIDER: &[u8] = b"\n====\n";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let end = bytes.windows(DIVIDER.len()).position(|word| word == DIVIDER).unwrap_or(bytes.len());
    let notes = bytes.get(end + DIVIDER.len()..).unwrap_or_default();
    let Ok(tree) = Tree::parse(Oid::UNKNOWN, &bytes[..end], |_| Ok(notes.into())) else { return };
    for (name, node) in &tree.entries {
        assert!(is_plain_name(name) && (*name != ".git" || node.skip().is_some()));
    }
    let memory = Objects::new("nowhere".into(), "nowhere".into());
    assert_eq!(*memory.tree(tree.write(&memory).unwrap()).unwrap(), tree);
});
