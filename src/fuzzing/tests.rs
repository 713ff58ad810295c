//! Runs each fuzz target on a valid input and on seeded mutations of it.

use std::fs;
use std::path::{Path, PathBuf};

use super::*;

const MUTATION_COUNT: usize = 50;

fn run_with_mutations(target: impl Fn(&[u8]), valid_input: &[u8]) {
    target(&[]);
    target(valid_input);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..MUTATION_COUNT {
        let mut input = valid_input.to_vec();
        let offset = random.usize(..input.len());
        target(&input[..offset]);
        input[offset] = random.u8(..);
        target(&input);
    }
}

fn get_fixture_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("__test__/fixtures").join(relative_path)
}

fn read_store_file(name: &str) -> Vec<u8> {
    fs::read(get_fixture_path("stores/format-1-interrupted/store").join(name)).unwrap()
}

/// The JSON of each line in the store file `name`.
fn read_without_checksums(name: &str) -> Vec<u8> {
    bstr::join("\n", read_store_file(name).lines().filter_map(|line| Some(line.split_once_str(" ")?.1)))
}

#[test]
fn cache_target_accepts_mutations() {
    // The header of an unfinished directory, then a file entry with the name `a`.
    let record = [&[0; 64][..], &[0, 0, 0xa4, 1, 1, 0], &[7; 28], b"a"].concat();
    run_with_mutations(fuzz_cache, &record);
}

#[test]
fn capsule_target_accepts_mutations() {
    let patch = b"diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n one\n-2\n+two\n three\n";
    assert_eq!(crate::git::patch::count_files(patch).unwrap(), 1);
    run_with_mutations(fuzz_capsule, patch);
}

#[test]
fn delta_target_accepts_mutations() {
    let (base, delta) = (b"0123456789".repeat(10), [100, 3, 0x91, 1, 2, 1, b'!']);
    assert_eq!(apply_delta(&base, &delta).unwrap(), b"12!");
    run_with_mutations(|bytes| fuzz_delta(&base, bytes), &delta);
}

#[test]
fn history_target_accepts_mutations() {
    assert!(!HistoryLog::parse(&read_store_file("history")).unwrap().records.is_empty());
    run_with_mutations(fuzz_history, &read_without_checksums("history"));
}

#[test]
fn index_target_accepts_mutations() {
    let index = [&b"DIRC\0\0\0\x02\0\0\0\x01"[..], &[0; 62], b"a\0", &[0; 20]].concat();
    assert_eq!(parse_index(&index, 20).unwrap().len(), 1);
    run_with_mutations(fuzz_index, &index);
}

#[test]
fn journal_target_accepts_mutations() {
    assert!(Journal::parse(&read_store_file("journal")).is_some());
    run_with_mutations(fuzz_journal, &read_without_checksums("journal"));
}

#[test]
fn pack_target_accepts_mutations() {
    let directory = get_fixture_path("stores/format-1-interrupted/store/objects/pack");
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let pack_path = paths.filter(|path| path.extension() == Some("pack".as_ref())).min().unwrap();
    let [index, data] =
        ["idx", "pack"].map(|extension| fs::read(pack_path.with_extension(extension)).unwrap());
    assert!(Pack::parse(pack_path, index.clone().into(), data.clone().into()).unwrap().is_intact());
    run_with_mutations(fuzz_pack, &[index, data].concat());
}

#[test]
fn payload_target_accepts_mutations() {
    let payload = br#"{"hook_event_name":"PreToolUse","session_id":"s","cwd":"/p","tool_name":"Bash","tool_input":{"command":"ls"}}"#;
    run_with_mutations(fuzz_payload, payload);
}

#[test]
fn shell_target_accepts_mutations() {
    let command = b"password=a curl https://u:p@h | tee \"$(pwd)/log\"";
    run_with_mutations(|bytes| fuzz_shell(&bytes.to_str_lossy()), command);
}

#[test]
fn tree_target_accepts_mutations() {
    let tree = [&b"100644 a\0"[..], &[1; 20], b"40000 b\0", &[2; 20]].concat();
    assert_eq!(Tree::parse(Oid::UNKNOWN, &tree, |_| Ok(Vec::new())).unwrap().entries.len(), 2);
    run_with_mutations(fuzz_tree, &[&tree, TREE_SEPARATOR].concat());
}
