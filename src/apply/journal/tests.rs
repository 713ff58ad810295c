use serde_json::json;

use super::*;
use crate::store::objects::test_support::{TreeBuilder, create_memory_database};

const RESTORE_ID: &str = "0123456789abcdef0123456789abcdef01234567";

/// Spells out the stored keys, which must not change.
fn encode_journal(operation_path: &str, directory_path: &str) -> String {
    let journal = json!({
        "id": RESTORE_ID,
        "units": [{ "path": operation_path, "has_old": true, "has_new": false }],
        "folders": [{ "path": directory_path, "original": 0o555, "goal": 0o750 }],
    });
    encode_line(&journal.to_string())
}

#[test]
fn parses_the_stored_format() {
    let journal = Journal::parse(encode_journal("src/a.txt", "").as_bytes()).unwrap();
    let ([operation], [directory]) = (&journal.operations[..], &journal.directories[..]) else {
        panic!("expected one operation and one directory in {journal:?}")
    };
    assert_eq!(journal.id.to_string(), RESTORE_ID);
    assert_eq!(operation.path.0, "src/a.txt");
    assert_eq!((operation.has_old, operation.has_new, journal.is_swapping), (true, false, false));
    assert_eq!((directory.original, directory.target), (0o555, 0o750));
}

#[test]
fn partially_written_marker_counts_as_swapping() {
    for marker in [SWAPPING_MARKER, "s", "\0"] {
        let text = encode_journal("a", "b") + marker;
        assert!(Journal::parse(text.as_bytes()).unwrap().is_swapping, "{marker:?}");
    }
}

#[test]
fn rejects_truncated_or_corrupt_journal() {
    let text = encode_journal("file", "b");
    for length in 0..text.len() {
        assert!(Journal::parse(&text.as_bytes()[..length]).is_none(), "length {length}");
    }
    assert!(Journal::parse(text.replace("file", "fill").as_bytes()).is_none());
}

#[test]
fn rejects_paths_outside_the_worktree() {
    for path in ["..", "../a", "a/../../b", "/a", "a//b", "a/", ".", ".git", "a/.git/config", "a\0b"] {
        assert!(Journal::parse(encode_journal(path, "").as_bytes()).is_none(), "operation {path:?}");
        assert!(Journal::parse(encode_journal("a", path).as_bytes()).is_none(), "directory {path:?}");
    }
    assert!(Journal::parse(encode_journal("", "").as_bytes()).is_none());
}

#[test]
fn uses_one_operation_per_subtree_with_removals_first() {
    let objects = &create_memory_database();
    let safety_tree = TreeBuilder::new(objects).add_directory("mode", 0o755).add_file("old/a", "1").build();
    let target_tree = TreeBuilder::new(objects).add_directory("mode", 0o700).add_file("new/a", "1").build();
    let changes = crate::diff::tree_diff::diff_trees(objects, safety_tree, target_tree, &[]).unwrap();
    let journal = Journal::new(Oid::parse(RESTORE_ID).unwrap(), objects, safety_tree, &changes).unwrap();
    let expected = json!({
        "id": RESTORE_ID,
        "units": [
            { "path": "old", "has_old": true, "has_new": false },
            { "path": "new", "has_old": false, "has_new": true },
        ],
        "folders": [{ "path": "mode", "original": 0o755, "goal": 0o700 }],
    });
    assert_eq!(serde_json::to_value(&journal).unwrap(), expected);
}
