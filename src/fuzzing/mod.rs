//! The bodies of the fuzz targets in `fuzz/targets`. Each accepts any input, and panics if an invariant fails.

#[cfg(test)]
mod tests;

use bstr::ByteSlice;

use crate::apply::journal::Journal;
use crate::base::checksummed_line::encode_line;
use crate::git::pack::delta::{DeltaBase, apply_delta, read_result_size};
use crate::git::pack::reader::Pack;
use crate::git::patch::reverse::reverse_patch;
use crate::git::patch::{FileState, PatchFileKind};
use crate::git::repository::index::parse_index;
use crate::history::History;
use crate::history::labels::redact_record;
use crate::hosts::{list_host_names, parse_payload};
use crate::model::record::{Record, RecordKind};
use crate::model::repo_path::is_valid_component;
use crate::model::{Oid, Tree};
use crate::platform::MappedFile;
use crate::shell::{Context, Dialect, analyze_command};
use crate::store::ObjectDatabase;
use crate::store::history_log::file::HistoryLog;
use crate::worktree::stat_cache::{MAGIC, StatCache};

/// Separates a tree from its metadata blob in the input of `fuzz_tree`.
const TREE_SEPARATOR: &[u8] = b"\n====\n";

/// Parses `bytes` as a stat cache without its magic, and as one record with a valid checksum.
pub fn fuzz_cache(bytes: &[u8]) {
    let encode_frame = |body: &[u8]| {
        [&(body.len() as u32).to_le_bytes(), &crc32fast::hash(body).to_le_bytes(), body].concat()
    };
    let records = [&MAGIC[..], &encode_frame(bytes)].concat();
    let (root_offset, boot_id) = (MAGIC.len() as u64, 0);
    let trailer = encode_frame([root_offset, boot_id, 0, 0].map(u64::to_le_bytes).as_flattened());
    let file = [&records[..], &trailer, &(records.len() as u64).to_le_bytes()].concat();
    StatCache::parse(MappedFile::from(file)).expect("the trailer is valid").list_nodes();
    if let Some(cache) = StatCache::parse(MappedFile::from([&MAGIC[..], bytes].concat())) {
        cache.list_nodes();
    }
}

/// Reverses `patch` against missing files and against a small file. Every resulting path must be safe.
pub fn fuzz_capsule(patch: &[u8]) {
    for file in [None, Some(FileState { kind: PatchFileKind::Plain, bytes: b"one\ntwo\nthree\n".into() })] {
        for (path, _) in reverse_patch(patch, &mut |_| Ok(file.clone())).unwrap_or_default() {
            assert_safe_path(&path);
        }
    }
}

/// Applies `bytes` to `base` as a delta, and checks that a computed delta reproduces its target.
pub fn fuzz_delta(base: &[u8], bytes: &[u8]) {
    if let Some(result) = apply_delta(base, bytes) {
        assert_eq!(read_result_size(bytes), Some(result.len() as u64));
    }
    let target = [&base[base.len() / 3..], bytes, base].concat();
    if let Some(delta) = DeltaBase::new(base.into()).compute_delta(&target) {
        assert_eq!(apply_delta(base, &delta), Some(target));
    }
}

/// Parses `bytes` as history lines, with and without valid checksums, and builds the resulting checkpoints.
pub fn fuzz_history(bytes: &[u8]) {
    let parse_records = |bytes: &[u8]| HistoryLog::parse(bytes).expect("invalid lines are skipped").records;
    parse_records(bytes);
    Record::from_commit(Oid::UNKNOWN, bytes);
    let lines: String = String::from_utf8_lossy(bytes).lines().map(encode_line).collect();
    let records = parse_records(lines.as_bytes());
    let encoded_lines: String = records.iter().map(Record::encode_line).collect();
    assert_eq!(parse_records(encoded_lines.as_bytes()), records);
    let history = History::new(records, Vec::new());
    for checkpoint in history.list_refs(true) {
        history.build_checkpoint(checkpoint);
        let _ = history.get_tree(checkpoint);
    }
}

/// Parses `bytes` as a Git index, with SHA-1 and SHA-256 ids.
pub fn fuzz_index(bytes: &[u8]) {
    for id_length in [20, 32] {
        for entry in parse_index(bytes, id_length).unwrap_or_default() {
            assert_eq!(entry.get_id().as_bytes().len(), id_length);
        }
    }
}

/// Parses `bytes` as a restore journal, and its first line with a valid checksum. Every path must be safe.
pub fn fuzz_journal(bytes: &[u8]) {
    Journal::parse(bytes);
    let json = bytes.lines().next().unwrap_or_default().to_str_lossy();
    for operation in
        Journal::parse(encode_line(&json).as_bytes()).iter().flat_map(|journal| &journal.operations)
    {
        assert_safe_path(&operation.path);
    }
}

/// Parses `bytes` as a pack index followed by its pack, and calls every reader on each object.
pub fn fuzz_pack(bytes: &[u8]) {
    let (index, data) = bytes.split_at(bytes.find(b"PACK").unwrap_or(bytes.len()));
    let [index, data] = [index, data].map(|bytes| MappedFile::from(bytes.to_vec()));
    let Some(pack) = Pack::parse("fuzz".into(), index, data) else { return };
    pack.is_intact();
    for offset in pack.iter_ids().filter_map(|id| pack.find_offset(id)) {
        if let Some((_, object)) = pack.read_object(offset) {
            assert_eq!(pack.get_object_size(offset), Some(object.len() as u64));
        }
        pack.find_id_by_offset(offset);
        pack.get_stored_size(offset);
        pack.read_verified_entry(offset);
    }
}

/// Parses `bytes` as the standard input of each host's hook.
pub fn fuzz_payload(bytes: &[u8]) {
    for host_name in list_host_names() {
        parse_payload(host_name, bytes);
    }
}

/// Redacts `text` as a command and as a prompt. Redaction must be idempotent.
pub fn fuzz_shell(text: &str) {
    for kind in [RecordKind::ToolStart, RecordKind::Prompt] {
        let mut record = Record::new(kind);
        record.label = text.into();
        redact_record(&mut record);
        let label = record.label.clone();
        redact_record(&mut record);
        assert_eq!(record.label, label, "redact_record isn't idempotent");
    }
    let directory = std::env::temp_dir().join("nonexistent");
    let get_variable = |name: &str| (name == "HOME").then(|| directory.display().to_string());
    let context = Context { directory: &directory, is_directory_guess: false, get_variable: &get_variable };
    for dialect in [Dialect::Bash, Dialect::PowerShell, Dialect::Cmd] {
        for target in analyze_command(text, dialect, &context).targets {
            assert!(target.path.is_absolute() && !target.path.iter().any(|name| name == ".."));
        }
    }
}

/// Parses `bytes` as a tree, `TREE_SEPARATOR` and a metadata blob. A valid tree must have safe names and round-trip.
pub fn fuzz_tree(bytes: &[u8]) {
    let (tree_bytes, metadata) = bytes.split_once_str(TREE_SEPARATOR).unwrap_or((bytes, b""));
    let Ok(tree) = Tree::parse(Oid::UNKNOWN, tree_bytes, |_| Ok(metadata.into())) else { return };
    for (name, node) in &tree.entries {
        assert!(is_valid_component(name) && (*name != ".git" || node.as_skipped().is_some()));
    }
    let objects = ObjectDatabase::new("nonexistent".into(), "nonexistent".into());
    let id = tree.write_to(&objects).expect("the overlay accepts any tree");
    assert_eq!(*objects.read_tree(id).expect("the tree was just written"), tree);
}

fn assert_safe_path(path: &[u8]) {
    assert!(
        path.split_str("/").all(|name| is_valid_component(name) && name != b".git"),
        "{}",
        path.as_bstr()
    );
}
