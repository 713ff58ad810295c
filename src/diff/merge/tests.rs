use super::*;
use crate::model::ObjectWriter;
use crate::store::objects::test_support::create_memory_database;

/// The arguments are base, ours and theirs. `None` on a conflict.
fn merge_files(contents: [impl AsRef<[u8]>; 3], modes: [u16; 3]) -> Option<(Vec<u8>, u16)> {
    let objects = create_memory_database();
    let [base, ours, theirs] = [0, 1, 2].map(|index| {
        let id = objects.write_content(contents[index].as_ref()).unwrap();
        Some(EntryState::File { id, mode: modes[index] })
    });
    match merge_entries(&objects, base, ours, theirs).unwrap() {
        MergeResult::Clean(Some(EntryState::File { id, mode })) => {
            Some((objects.read_content(id, u64::MAX).unwrap(), mode))
        }
        MergeResult::Clean(state) => panic!("expected a file, got {state:?}"),
        _ => None,
    }
}

fn merge_contents(contents: [impl AsRef<[u8]>; 3]) -> Option<Vec<u8>> {
    merge_files(contents, [0o644; 3]).map(|(content, _)| content)
}

#[test]
fn selects_the_changed_side_for_every_kind() {
    let objects = create_memory_database();
    let id = objects.write_content(b"content").unwrap();
    let states = [
        None,
        Some(EntryState::File { id, mode: 0o644 }),
        Some(EntryState::Link(id)),
        Some(EntryState::Directory { mode: 0o755 }),
    ];
    for base in states {
        for changed in states {
            for (ours, theirs) in [(base, changed), (changed, base), (changed, changed)] {
                assert_eq!(merge_entries(&objects, base, ours, theirs).unwrap(), MergeResult::Clean(changed));
            }
        }
    }
}

#[test]
fn merges_separate_lines_and_preserves_line_endings() {
    let merged = merge_contents(["a\r\nb\r\nc\r\nd", "A\r\nb\r\nc\r\nd", "a\r\nb\r\nc\r\nD"]);
    assert_eq!(merged.unwrap(), b"A\r\nb\r\nc\r\nD");
}

#[test]
fn overlapping_edits_and_binary_edits_conflict() {
    assert_eq!(merge_contents(["a\n", "ours\n", "theirs\n"]), None);
    assert_eq!(merge_contents(["a\n\0\nc\nd\n", "A\n\0\nc\nd\n", "a\n\0\nc\nD\n"]), None);
}

#[test]
fn merges_mode_and_content_independently() {
    assert_eq!(merge_files(["\0a", "\0b", "\0a"], [0o644, 0o644, 0o755]), Some((b"\0b".to_vec(), 0o755)));
    assert_eq!(merge_files(["a"; 3], [0o644, 0o600, 0o755]), None);
}

#[test]
fn merges_utf16_in_both_byte_orders() {
    for encode_unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let encode_text = |text: &str| -> Vec<u8> {
            format!("\u{feff}{text}").encode_utf16().flat_map(encode_unit).collect()
        };
        let merged = merge_contents(["a\nb\nc\nd\n", "é\nb\nc\nd\n", "a\nb\nc\n𝄞\n"].map(encode_text));
        assert_eq!(merged, Some(encode_text("é\nb\nc\n𝄞\n")));
    }
}

#[test]
fn additions_deletions_and_symlinks_conflict_with_a_different_change() {
    let objects = create_memory_database();
    let ids = ["a", "b", "c"].map(|text| objects.write_content(text.as_bytes()).unwrap());
    let files = ids.map(|id| Some(EntryState::File { id, mode: 0o644 }));
    let symlinks = ids.map(|id| Some(EntryState::Link(id)));
    for [base, ours, theirs] in
        [[None, files[1], files[2]], [files[0], None, files[2]], [files[0], files[1], None], symlinks]
    {
        assert_eq!(merge_entries(&objects, base, ours, theirs).unwrap(), MergeResult::Unmergeable);
    }
}

#[test]
fn directories_never_conflict() {
    let objects = create_memory_database();
    let [base, ours, theirs] = [0o755, 0o700, 0o750].map(|mode| Some(EntryState::Directory { mode }));
    assert_eq!(merge_entries(&objects, base, ours, theirs).unwrap(), MergeResult::Clean(ours));
    assert_eq!(merge_entries(&objects, base, None, theirs).unwrap(), MergeResult::Clean(None));
    assert_eq!(merge_entries(&objects, base, ours, None).unwrap(), MergeResult::Clean(None));
}

#[test]
fn content_over_the_size_limit_conflicts_without_being_read() {
    let objects = create_memory_database();
    // The overlay records only the path and size, so reading this content would fail.
    let oversize_id = Oid::from_bytes([1; 20]);
    objects.write_chunk_list(oversize_id, b"", MAX_TEXT_CONTENT_BYTES + 1, b"absent").unwrap();
    let [base_id, our_id] = [b"a", b"b"].map(|text| objects.write_content(text).unwrap());
    let [base, ours, theirs] =
        [base_id, our_id, oversize_id].map(|id| Some(EntryState::File { id, mode: 0o644 }));
    assert_eq!(merge_entries(&objects, base, ours, theirs).unwrap(), MergeResult::Unmergeable);
}

#[test]
fn merges_an_insertion_next_to_deleted_lines() {
    for (texts, expected) in [
        (["log\none\n", "log\none\ntwo\n", "log\n"], Some("log\ntwo\n")),
        (["log\none\n", "log\ntwo\none\n", "log\n"], Some("log\ntwo\n")),
        (["log\none", "log\none\ntwo", "log"], Some("log\ntwo")),
        (["one\n", "one\ntwo\n", ""], Some("two\n")),
        (["log\na\nb\n", "log\na\ninside\nb\n", "log\n"], None),
        (["log\none\n", "LOG\none\n", "log\n"], None),
        (["log\none\n", "log\none\ntwo\n", "log\nzero\n"], None),
    ] {
        assert_eq!(merge_contents(texts).as_deref(), expected.map(str::as_bytes), "{texts:?}");
    }
}

#[test]
fn merges_format_conversions_separately_from_lines() {
    for (texts, expected) in [
        (["a\nB\n", "a\r\nB\r\n", "a\nb\n"], "a\r\nb\r\n"),
        (["a\r\nB\n", "a\nB\n", "a\r\nb\n"], "a\nb\n"),
        (["a\r\nb\r\n", "A\r\nb\r\n", "a\nb\n"], "A\nb\n"),
        (["A", "\u{feff}A\r\n", "a"], "\u{feff}a\r\n"),
    ] {
        assert_eq!(merge_contents(texts).as_deref(), Some(expected.as_bytes()), "{texts:?}");
    }
}
