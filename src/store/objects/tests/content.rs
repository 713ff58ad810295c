//! Reads content from each location: the overlay, a project file, a pack and a loose file.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::base::error::{Error, ErrorCode};
use crate::base::operation::OperationContext;
use crate::git::pack::zlib;
use crate::model::chunk_list::CHUNKING_THRESHOLD_BYTES;
use crate::model::{Node, ObjectKind, ObjectWriter, Oid, STREAMING_THRESHOLD_BYTES, Tree};
use crate::store::DiskReserve;
use crate::store::objects::content::{FileContent, compute_content_id};
use crate::store::objects::database::ObjectDatabase;
use crate::store::objects::pack_set::remove_pack;
use crate::store::objects::pack_writer::{PackDirectory, PackWriter};
use crate::store::objects::test_support::create_random_bytes;

const SMALL_CONTENT: &[u8] = b"first line\nsecond line\n";
/// The offset of the first entry in a pack.
const FIRST_ENTRY_OFFSET: u64 = 12;

struct Fixture {
    directory: TempDir,
}

impl Fixture {
    fn new() -> Fixture {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir_all(directory.path().join("objects/pack")).unwrap();
        Fixture { directory }
    }

    fn get_file_path(&self) -> PathBuf {
        self.directory.path().join("file")
    }

    fn open_database(&self) -> ObjectDatabase {
        ObjectDatabase::new(self.directory.path().join("objects"), self.directory.path().into())
    }

    fn create_pack_writer(&self) -> PackWriter<'static> {
        let path = self.directory.path().join("objects/pack");
        PackWriter::new(PackDirectory { path, reserve: DiskReserve::Use }, None)
    }

    fn create_file(&self, bytes: &[u8]) -> FileContent {
        fs::write(self.get_file_path(), bytes).unwrap();
        FileContent::read_from(File::open(self.get_file_path()).unwrap(), bytes.len() as u64).unwrap()
    }

    fn scan_file(&self, bytes: &[u8], writer: &dyn ObjectWriter) -> Oid {
        self.create_file(bytes).write_to(writer, b"file", None).unwrap().unwrap()
    }

    /// Writes `contents` to one pack and returns the id of the first.
    fn write_pack(&self, contents: &[&[u8]]) -> Oid {
        let writer = self.create_pack_writer();
        let ids: Vec<_> = contents.iter().map(|bytes| self.scan_file(bytes, &writer)).collect();
        writer.flush_pending().unwrap();
        ids[0]
    }

    fn get_largest_pack_path(&self) -> PathBuf {
        self.open_database().get_packs().unwrap()[0].path.clone()
    }
}

fn create_large_content() -> Vec<u8> {
    b"0123456789abcdef".repeat(CHUNKING_THRESHOLD_BYTES as usize / 16 + 1)
}

fn overwrite_bytes(path: &Path, offset: u64, bytes: &[u8]) {
    let mut file = File::options().write(true).open(path).unwrap();
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes)).unwrap();
}

#[track_caller]
fn assert_content_equals(objects: &ObjectDatabase, id: Oid, expected: &[u8]) {
    let size = expected.len() as u64;
    assert_eq!(objects.get_content_size(id).unwrap(), size);
    assert_eq!(objects.read_content_prefix(id, 5).unwrap(), expected[..5]);
    assert!(objects.read_content(id, size).unwrap() == expected);
    assert_eq!(objects.try_read_content(id, size - 1).unwrap(), None);
    assert_eq!(objects.read_content(id, size - 1).unwrap_err().code, ErrorCode::Limit);
    let mut copy = Vec::new();
    objects.copy_content(id, &mut copy, Path::new("copy")).unwrap();
    assert!(copy == expected);
}

#[track_caller]
fn assert_reads_fail(objects: &ObjectDatabase, id: Oid, expected_code: ErrorCode) {
    assert_eq!(objects.read_content_prefix(id, 1).unwrap_err().code, expected_code);
    assert_eq!(objects.read_content(id, u64::MAX).unwrap_err().code, expected_code);
    let mut copy = Vec::new();
    assert_eq!(objects.copy_content(id, &mut copy, Path::new("copy")).unwrap_err().code, expected_code);
    assert!(copy.is_empty());
    assert!(!objects.is_content_intact(id).unwrap());
}

#[test]
fn reads_overlay_content_and_persists_it() {
    let fixture = Fixture::new();
    let objects = fixture.open_database();
    let id = objects.write_content(SMALL_CONTENT).unwrap();
    assert_content_equals(&objects, id, SMALL_CONTENT);
    assert_eq!(objects.read_content_prefix(id, 1000).unwrap(), SMALL_CONTENT);
    assert!(!objects.is_content_intact(id).unwrap() && !objects.is_content_packed(id).unwrap());
    let writer = fixture.create_pack_writer();
    objects.drain_overlay(&writer).and_then(|()| writer.flush_pending()).unwrap();
    assert_content_equals(&objects, id, SMALL_CONTENT);
    assert!(objects.is_content_intact(id).unwrap() && objects.is_content_packed(id).unwrap());
}

#[test]
fn reads_packed_content_and_rejects_a_corrupt_copy() {
    for content in [SMALL_CONTENT.to_vec(), create_large_content()] {
        let fixture = Fixture::new();
        let id = fixture.write_pack(&[&content]);
        assert_eq!(id, compute_content_id(&content));
        assert_content_equals(&fixture.open_database(), id, &content);
        let pack = fixture.open_database().get_packs().unwrap()[0].clone();
        for offset in pack.iter_ids().filter_map(|id| pack.find_offset(id)) {
            overwrite_bytes(&pack.path, offset as u64 + 12, b"corrupt");
        }
        assert_reads_fail(&fixture.open_database(), id, ErrorCode::Damaged);
    }
}

#[test]
fn reads_the_intact_copy_when_another_overstates_its_size() {
    let fixture = Fixture::new();
    let id = fixture.write_pack(&[SMALL_CONTENT, b"makes this pack the largest"]);
    fixture.write_pack(&[SMALL_CONTENT]);
    overwrite_bytes(&fixture.get_largest_pack_path(), FIRST_ENTRY_OFFSET + 1, &[0x7f]);
    assert_eq!(fixture.open_database().read_content(id, 100).unwrap(), SMALL_CONTENT);
}

#[test]
fn reads_a_loose_object() {
    let fixture = Fixture::new();
    let (objects, id) = (fixture.open_database(), compute_content_id(b"loose text"));
    assert_reads_fail(&objects, id, ErrorCode::Damaged);
    let (path, mut compressed) = (objects.get_loose_path(id), Vec::new());
    zlib::deflate_buffer(b"blob 10\0loose text", &mut compressed);
    fs::create_dir(path.parent().unwrap()).and_then(|()| fs::write(&path, compressed)).unwrap();
    assert_content_equals(&objects, id, b"loose text");
}

#[test]
fn reads_a_scanned_file_after_an_append_but_not_after_an_overwrite() {
    for content in [SMALL_CONTENT.to_vec(), create_large_content()] {
        let fixture = Fixture::new();
        let objects = fixture.open_database();
        let id = fixture.scan_file(&content, &objects);
        overwrite_bytes(&fixture.get_file_path(), content.len() as u64, b"appended");
        assert_content_equals(&objects, id, &content);
        overwrite_bytes(&fixture.get_file_path(), 10, b"overwritten");
        assert_reads_fail(&objects, id, ErrorCode::PlanChanged);
    }
}

#[test]
fn stream_fails_if_the_file_is_modified_after_opening() {
    let fixture = Fixture::new();
    let objects = fixture.open_database();
    let mut stream = objects.open_content(fixture.scan_file(&create_large_content(), &objects)).unwrap();
    overwrite_bytes(&fixture.get_file_path(), 10, b"overwritten");
    let error = stream.read_to_end(&mut Vec::new()).unwrap_err();
    assert_eq!(error.downcast::<Error>().unwrap().code, ErrorCode::PlanChanged);
}

#[test]
fn reports_a_write_error_with_the_output_path() {
    let objects = Fixture::new().open_database();
    let id = objects.write_content(SMALL_CONTENT).unwrap();
    let error = objects.copy_content(id, &mut &mut [0; 4][..], Path::new("short-buffer")).unwrap_err();
    assert_eq!(error.code, ErrorCode::Io);
    assert!(error.message.contains("short-buffer"), "{}", error.message);
}

#[test]
fn skips_writing_content_that_is_already_stored() {
    let fixture = Fixture::new();
    let (writer, stored_id) = (fixture.create_pack_writer(), Some(compute_content_id(SMALL_CONTENT)));
    assert_eq!(fixture.create_file(SMALL_CONTENT).write_to(&writer, b"file", stored_id).unwrap(), stored_id);
    assert!(!writer.has_written());
}

#[test]
fn stores_nothing_for_a_large_file_that_was_truncated() {
    let fixture = Fixture::new();
    let content = fixture.create_file(&create_large_content());
    fs::write(fixture.get_file_path(), "truncated").unwrap();
    assert_eq!(content.write_to(&fixture.create_pack_writer(), b"file", None).unwrap(), None);
    assert!(fixture.open_database().get_packs().unwrap().is_empty());
}

#[test]
fn only_a_pinned_database_reads_an_unlinked_pack() {
    let fixture = Fixture::new();
    let id = fixture.write_pack(&[SMALL_CONTENT]);
    let pinned = fixture.open_database().pin_packs().unwrap();
    remove_pack(&fixture.get_largest_pack_path()).unwrap();
    pinned.reload_packs().unwrap();
    assert_content_equals(&pinned, id, SMALL_CONTENT);
    assert_reads_fail(&pinned.clone_detached(), id, ErrorCode::PlanChanged);
    assert_reads_fail(&fixture.open_database(), id, ErrorCode::Damaged);
}

#[test]
fn chunks_only_content_over_the_threshold() {
    let content = create_large_content();
    let threshold = CHUNKING_THRESHOLD_BYTES as usize;
    assert!(!compute_content_id(&content[..threshold]).is_chunked());
    assert!(compute_content_id(&content[..=threshold]).is_chunked());
}

#[test]
fn reads_chunked_content_by_an_unmarked_id_from_every_location() {
    let (fixture, content) = (Fixture::new(), create_large_content());
    let (scanning, buffering) = (fixture.open_database(), fixture.open_database());
    let id = fixture.scan_file(&content, &scanning);
    assert_eq!(buffering.write_content(&content).unwrap(), id);
    let unmarked_id = Oid::parse(id.to_string()).unwrap();
    assert_content_equals(&scanning, unmarked_id, &content);
    assert_content_equals(&buffering, unmarked_id, &content);
    let writer = fixture.create_pack_writer();
    buffering.drain_overlay(&writer).and_then(|()| writer.flush_pending()).unwrap();
    assert_content_equals(&fixture.open_database(), unmarked_id, &content);
    assert!(fixture.open_database().is_content_intact(unmarked_id).unwrap());
}

#[test]
fn insertion_stores_only_the_affected_chunk() {
    let (fixture, mut content) = (Fixture::new(), create_random_bytes(1, 20 << 20));
    let sum_pack_sizes =
        || fixture.open_database().get_packs().unwrap().iter().map(|pack| pack.get_size()).sum::<u64>();
    fixture.write_pack(&[&content]);
    let initial_bytes = sum_pack_sizes();
    content.insert(0, 1);
    let objects = fixture.open_database();
    let path = fixture.directory.path().join("objects/pack");
    let writer = PackWriter::new(PackDirectory { path, reserve: DiskReserve::Use }, Some(&objects));
    let id = fixture.scan_file(&content, &writer);
    writer.flush_pending().unwrap();
    assert!(sum_pack_sizes() - initial_bytes < 1 << 20);
    assert_content_equals(&objects, id, &content);
}

#[test]
fn corrupt_chunk_ends_the_stream_before_any_wrong_byte() {
    let (fixture, content) = (Fixture::new(), create_random_bytes(1, 17 << 20));
    let id = fixture.write_pack(&[&content]);
    overwrite_bytes(&fixture.get_largest_pack_path(), 9 << 20, b"corrupt");
    let (objects, mut copy) = (fixture.open_database(), Vec::new());
    assert_eq!(objects.copy_content(id, &mut copy, Path::new("copy")).unwrap_err().code, ErrorCode::Damaged);
    assert!(copy.len() < content.len() && content.starts_with(&copy));
    assert!(objects.is_content_packed(id).unwrap() && !objects.is_content_intact(id).unwrap());
}

#[test]
fn file_that_equals_an_unchunked_blob_keeps_its_id() {
    let (fixture, mut content) = (Fixture::new(), vec![7; STREAMING_THRESHOLD_BYTES as usize + 1]);
    let writer = fixture.create_pack_writer();
    let blob_id = writer.hash_and_write(ObjectKind::Blob, &content).unwrap();
    writer.flush_pending().unwrap();
    assert_content_equals(&fixture.open_database(), blob_id, &content);
    assert_eq!(fixture.scan_file(&content, &fixture.open_database()), blob_id);
    content[0] = 8;
    assert!(fixture.write_pack(&[&content]).is_chunked());
    content[0] = 7;
    assert_eq!(fixture.write_pack(&[&content]), blob_id);
}

#[test]
fn timeout_stops_the_write_of_a_chunked_file() {
    let fixture = Fixture::new();
    let operation = OperationContext { deadline: Some(std::time::Instant::now()), ..Default::default() };
    let writer = fixture.create_pack_writer().with_operation(&operation);
    let error = fixture.create_file(&create_large_content()).write_to(&writer, b"file", None).unwrap_err();
    assert_eq!(error.code, ErrorCode::Timeout);
}

#[test]
fn chunked_file_keeps_its_name_mode_and_mark_in_a_tree_and_in_json() {
    let objects = Fixture::new().open_database();
    let id = Oid::from_bytes([1; 20]).to_chunked();
    let files = [(".GIT.", 0o600), (".rewind-chunks-a", 0o644), ("a", 0o755), ("b", 0o644), ("c", 0o700)];
    let entries = files.map(|(name, mode)| (name.into(), Node::File { id, mode })).into();
    let tree = Tree { entries, ..Tree::default() };
    let parsed = objects.read_tree_uncached(tree.write_to(&objects).unwrap()).unwrap();
    assert_eq!(parsed, tree);
    assert!(parsed.entries.iter().all(|(_, node)| node.get_content_id().unwrap().is_chunked()));
    assert!(serde_json::from_str::<Oid>(&serde_json::to_string(&id).unwrap()).unwrap().is_chunked());
}
