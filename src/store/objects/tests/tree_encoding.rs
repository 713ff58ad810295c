//! Round-trips trees through the database, and compares their encoding with libgit2's.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};

use crate::base::error::ErrorCode;
use crate::base::skip_reason::SkipReason;
use crate::model::{Node, ObjectKind, ObjectWriter, Oid, SkippedEntry, Tree};
use crate::store::objects::database::ObjectDatabase;
use crate::store::objects::test_support::{TreeBuilder, create_memory_database, read_text};

const ARBITRARY_ID: Oid = Oid::from_bytes([7; 20]);
const PLAIN_FILE: Node = Node::File { id: ARBITRARY_ID, mode: 0o644 };

fn create_tree(mode: u16, entries: impl IntoIterator<Item = (impl Into<BString>, Node)>) -> Tree {
    let entries: BTreeMap<BString, Node> =
        entries.into_iter().map(|(name, node)| (name.into(), node)).collect();
    Tree { mode, entries: entries.into_iter().collect() }
}

#[track_caller]
fn assert_round_trips(objects: &ObjectDatabase, tree: &Tree) -> Oid {
    let id = tree.write_to(objects).unwrap();
    assert_eq!(&objects.read_tree_uncached(id).unwrap(), tree);
    id
}

/// Rebuilds tree `id` from its raw entries with libgit2, which validates the names and sorts them itself.
fn compute_git_id(repository: &git2::Repository, objects: &ObjectDatabase, id: Oid) -> String {
    let bytes = objects.read_object(id).unwrap();
    let mut builder = repository.treebuilder(None).unwrap();
    for entry in Tree::parse_raw_entries(&bytes).unwrap() {
        let kind = if entry.is_directory() { git2::ObjectType::Tree } else { git2::ObjectType::Blob };
        let child_id =
            repository.odb().unwrap().write(kind, &objects.read_object(entry.id).unwrap()).unwrap();
        assert_eq!(child_id.as_bytes(), entry.id.0);
        let mode = i32::from_str_radix(entry.mode.to_str().unwrap(), 8).unwrap();
        builder.insert(entry.name.to_vec(), child_id, mode).unwrap();
    }
    builder.write().unwrap().to_string()
}

fn list_stored_names(objects: &ObjectDatabase, id: Oid) -> Vec<BString> {
    let bytes = objects.read_object(id).unwrap();
    Tree::parse_raw_entries(&bytes).unwrap().iter().map(|entry| entry.name.into()).collect()
}

fn read_metadata(objects: &ObjectDatabase, id: Oid) -> BString {
    let bytes = objects.read_object(id).unwrap();
    let entries = Tree::parse_raw_entries(&bytes).unwrap();
    let entry = entries.iter().find(|entry| entry.name == b".rewind-notes").unwrap();
    objects.read_object(entry.id).unwrap().into()
}

fn parse_raw_tree(entries: &[(&str, &str)], metadata: &str) -> Result<Tree, ErrorCode> {
    let mut bytes = Vec::new();
    for (mode, name) in [("100644", ".rewind-notes")].iter().chain(entries) {
        bytes.extend(format!("{mode} {name}\0").bytes().chain(ARBITRARY_ID.0));
    }
    Tree::parse(ARBITRARY_ID, &bytes, |_| Ok(metadata.into())).map_err(|error| error.code)
}

#[test]
fn round_trips_every_node_kind_and_skip_reason() {
    let mut entries = vec![
        ("directory".to_string(), Node::Directory(ARBITRARY_ID)),
        ("file".into(), PLAIN_FILE),
        ("symlink".into(), Node::Link(ARBITRARY_ID)),
        ("lost blob".into(), Node::Skipped(SkippedEntry::from_lost_blob(Oid::from_bytes([0xfe; 20])))),
    ];
    for (reason, keyword) in SkippedEntry::REASONS {
        for is_directory in [false, true] {
            let skipped = SkippedEntry { reason, is_directory, size: u64::MAX, mtime_ns: i64::MIN };
            entries.push((format!("{keyword} {is_directory}"), Node::Skipped(skipped)));
        }
    }
    assert_round_trips(&create_memory_database(), &create_tree(0o755, entries));
}

#[test]
fn round_trips_every_mode() {
    let objects = create_memory_database();
    let files = (0..=0o7777).map(|mode| (format!("{mode:o}"), Node::File { id: ARBITRARY_ID, mode }));
    assert_round_trips(&objects, &create_tree(0o755, files));
    for mode in [0, 0o700, 0o2775, 0o7777] {
        assert_round_trips(&objects, &Tree { mode, entries: Vec::new() });
    }
}

#[test]
fn omits_metadata_for_default_modes() {
    let objects = create_memory_database();
    let id = TreeBuilder::new(&objects).add_file("a", "").add_file_with_mode("b", "", 0o755).build();
    assert_eq!(list_stored_names(&objects, id), ["a", "b"]);
    assert_eq!(TreeBuilder::new(&objects).build().to_string(), "4b825dc642cb6eb9a060e54bf8d69288fbee4904");
}

#[test]
fn aliases_reserved_names_and_spellings_of_dot_git() {
    let objects = create_memory_database();
    let reserved_names = [".rewind-notes", ".rewind-name-61", ".rewind-x"];
    let git_spellings = [".git.", ".Git ", ".git:stream", "GIT~1", "a\\.git", ".g\u{200c}it", "\u{feff}.git"];
    for name in reserved_names.into_iter().chain(git_spellings) {
        let id = assert_round_trips(&objects, &create_tree(0o755, [(name, PLAIN_FILE)]));
        assert_eq!(list_stored_names(&objects, id), [format!(".rewind-name-{}", hex::encode(name))]);
    }
    for name in [".gitignore", ".rewindignore", "git", "git~2", "a.git", "a\\b"] {
        let id = assert_round_trips(&objects, &create_tree(0o755, [(name, PLAIN_FILE)]));
        assert_eq!(list_stored_names(&objects, id), [name]);
    }
}

#[test]
fn round_trips_random_trees_with_ids_equal_to_libgit2() {
    const NAME_FRAGMENTS: [&[u8]; 14] = [
        b"a",
        b"a.",
        b"a0",
        b"-",
        b" ",
        b"\n",
        b"\\",
        b"\xff",
        b"\xc3",
        b"\xc3\xa9",
        b".git.",
        b"git~1",
        b".rewind-notes",
        b".rewind-name-",
    ];
    let directory = tempfile::tempdir().unwrap();
    let repository = git2::Repository::init_bare(directory.path()).unwrap();
    let objects = create_memory_database();
    let content_id = objects.write_content(b"content").unwrap();
    let subtree_id = TreeBuilder::new(&objects).build();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut entries = Vec::new();
        for _ in 0..random.usize(..16) {
            let fragments = (0..random.usize(1..4)).map(|_| random.choice(NAME_FRAGMENTS).unwrap());
            let name = fragments.collect::<Vec<_>>().concat();
            let node = match random.u8(..5) {
                0 => Node::Link(content_id),
                1 => Node::Directory(subtree_id),
                2 => Node::Skipped(SkippedEntry {
                    reason: random.choice(SkippedEntry::REASONS).unwrap().0,
                    is_directory: random.bool(),
                    size: random.u64(..),
                    mtime_ns: random.i64(..),
                }),
                _ => {
                    Node::File { id: content_id, mode: random.choice([0o644, 0o600, 0o755, 0o4750]).unwrap() }
                }
            };
            entries.push((name, node));
        }
        let tree = create_tree(random.choice([0o755, 0o700]).unwrap(), entries);
        let id = assert_round_trips(&objects, &tree);
        assert_eq!(id.to_string(), compute_git_id(&repository, &objects, id), "{tree:?}");
    }
}

/// Existing stores depend on this encoding. The id was computed with `git mktree`.
#[test]
fn encodes_a_pinned_tree() {
    let objects = create_memory_database();
    let id = TreeBuilder::new(&objects)
        .add_directory("", 0o700)
        .add_directory("a", 0o755)
        .add_file_with_mode("a.txt", "text\n", 0o600)
        .add_file_with_mode(".rewind-x", "text\n", 0o600)
        .add_file_with_mode("b c", "text\n", 0o640)
        .add_file_with_mode("run", "text\n", 0o700)
        .add_symlink("link", "a.txt")
        .add_skipped_directory("data", SkipReason::LargeIgnoredDirectory)
        .build();
    let expected_metadata =
        "folder 700\0plain 600\0executable 700\0mode 640 b c\0skip heavy folder 0 0 data\0";
    assert_eq!(read_metadata(&objects, id), expected_metadata);
    assert_eq!(id.to_string(), "0da42e374f9872c23372197098e2c7e5dbe6ae42");
}

#[test]
fn rejects_unsafe_names() {
    assert!(parse_raw_tree(&[("100644", "safe")], "skip repository folder 0 0 .git\0").is_ok());
    for name in ["", ".", "..", "a/b", "/", ".git", ".hg", ".jj", ".svn"] {
        for stored_name in [name.to_string(), format!(".rewind-name-{}", hex::encode(name))] {
            for mode in ["100644", "120000", "40000"] {
                assert_eq!(
                    parse_raw_tree(&[(mode, &stored_name)], ""),
                    Err(ErrorCode::Damaged),
                    "{stored_name}"
                );
            }
        }
    }
    assert_eq!(parse_raw_tree(&[("100644", ".rewind-name-6100")], ""), Err(ErrorCode::Damaged));
    assert_eq!(parse_raw_tree(&[], "skip ignored file 0 0 ..\0"), Err(ErrorCode::Damaged));
}

#[test]
fn rejects_duplicate_names() {
    for second_entry in [("40000", "a"), ("40000", ".rewind-name-61")] {
        assert_eq!(parse_raw_tree(&[("120000", "a"), second_entry], ""), Err(ErrorCode::Damaged));
    }
    assert_eq!(parse_raw_tree(&[("100644", "a")], "skip ignored file 0 0 a\0"), Err(ErrorCode::Damaged));
}

#[test]
fn rejects_malformed_trees_and_metadata() {
    for entry in [("160000", "submodule"), ("100644", ".rewind-name-xyz")] {
        assert_eq!(parse_raw_tree(&[entry], ""), Err(ErrorCode::Damaged), "{entry:?}");
    }
    for metadata in ["unknown 1\0", "folder 10000\0", "plain 9\0", "mode 644\0", "skip unknown file 0 0 a\0"]
    {
        assert_eq!(parse_raw_tree(&[], metadata), Err(ErrorCode::Damaged), "{metadata}");
    }
    let objects = create_memory_database();
    let truncated_id = objects.hash_and_write(ObjectKind::Tree, b"100644 a\0short id").unwrap();
    assert_eq!(objects.read_tree(truncated_id).unwrap_err().code, ErrorCode::Damaged);
}

#[test]
fn applies_edits_in_order() {
    let objects = create_memory_database();
    let base =
        TreeBuilder::new(&objects).add_file("a/b", "1").add_file("a/c", "2").add_file("file", "3").build();
    let edit_base = || TreeBuilder::from_tree(&objects, base);
    assert_eq!(edit_base().remove_path("file/child").remove_path("absent/child").build(), base);
    let edited = edit_base().remove_path("a").add_file("a/b", "4").add_file("file/child", "5").build();
    let texts = ["a/b", "a/c", "file/child"].map(|path| read_text(&objects, edited, path));
    assert_eq!(texts, [Some("4".into()), None, Some("5".into())]);
    assert_eq!(read_text(&objects, edit_base().add_directory("a", 0o700).build(), "a/c").unwrap(), "2");
}
