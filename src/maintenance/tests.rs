//! Maintenance of snapshots with several trees, on a real store and with stock Git.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::check::check_store;
use super::estimate::{GcMode, RootState, run_gc};
use super::forget::forget_paths;
use super::gc::GarbageCollector;
use super::repair::mark_lost_content;
use crate::base::operation::OperationContext;
use crate::base::skip_reason::SkipReason;
use crate::config::Config;
use crate::model::record::{Record, RecordKind};
use crate::model::repo_path::RepoPathBuf;
use crate::model::snapshot::{Snapshot, SourceId};
use crate::model::{Node, ObjectKind, ObjectWriter, Oid, Tree};
use crate::store::DiskReserve;
use crate::store::objects::pack_set::remove_pack;
use crate::store::rewrite::VersionEvictor;
use crate::store::{PackWriter, Store};

const FILE_NAME: &str = "file";
const WORKTREE_CONTENT: &str = "worktree content";
const EXTRA_CONTENT: &str = "extra content";

struct Fixture {
    home: TempDir,
    store: Store,
    config: Config,
    operation: OperationContext,
}

fn compute_blob_id(content: &str) -> Oid {
    Oid::from_content(ObjectKind::Blob, content.as_bytes())
}

impl Fixture {
    fn new() -> Fixture {
        let home = tempfile::tempdir().unwrap();
        let store = Store { path: home.path().join("projects/store"), root: home.path().join("project") };
        fs::create_dir(&store.root).unwrap();
        store.create_store(&store.create_metadata()).unwrap();
        Fixture { home, store, config: Config::default(), operation: OperationContext::default() }
    }

    fn create_collector(&self) -> GarbageCollector<'_> {
        let Fixture { home, store, config, operation } = self;
        GarbageCollector { home: home.path(), store, config, operation }
    }

    fn create_pack_writer(&self) -> PackWriter<'static> {
        PackWriter::new(self.store.get_pack_directory(DiskReserve::Use), None)
    }

    /// Stores a tree with one file. The blob gets its own pack, so that a test can delete it.
    fn write_tree(&self, content: &str) -> Oid {
        let pack_writer = self.create_pack_writer();
        let id = pack_writer.hash_and_write(ObjectKind::Blob, content.as_bytes()).unwrap();
        pack_writer.flush_pending().unwrap();
        let entries = vec![(FILE_NAME.into(), Node::File { id, mode: 0o644 })];
        let tree = Tree { entries, ..Tree::default() }.write_to(&pack_writer).unwrap();
        pack_writer.flush_pending().unwrap();
        tree
    }

    /// Commits a record whose second tree, for the directory `.git`, has `extra_content`.
    fn commit_snapshot(&self, kind: RecordKind, extra_content: &str) -> Record {
        self.commit_source(kind, SourceId::GitData(RepoPathBuf(".git".into())), extra_content)
    }

    fn commit_source(&self, kind: RecordKind, source: SourceId, extra_content: &str) -> Record {
        let mut snapshot = Snapshot::new(self.write_tree(WORKTREE_CONTENT));
        snapshot.set_tree(source, self.write_tree(extra_content));
        let mut record = Record::new(kind);
        record.set_snapshot(Some(snapshot));
        let mut transaction = self.store.begin_transaction(&self.operation).unwrap();
        transaction.commit_record(&mut record, &self.create_pack_writer()).unwrap();
        record
    }

    fn run_git(&self, args: &[&str]) -> String {
        let output = Command::new("git")
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_DIR", &self.store.path)
            .args(args)
            .output()
            .unwrap();
        assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn contains_blob(&self, content: &str) -> bool {
        self.store.open_objects().read_stored_object(compute_blob_id(content)).unwrap().is_some()
    }

    fn find_pack(&self, content: &str) -> PathBuf {
        let packs = self.store.open_objects().get_packs().unwrap();
        packs.iter().find(|pack| pack.find_offset(compute_blob_id(content)).is_some()).unwrap().path.clone()
    }

    fn read_last_record(&self) -> Record {
        self.store.read_last_record().unwrap().unwrap()
    }

    /// For each tree of `record`, why its file is skipped.
    fn list_skip_reasons(&self, record: &Record) -> Vec<Option<SkipReason>> {
        let objects = self.store.open_objects();
        let get_reason = |tree| {
            let node = objects.lookup_path(tree, FILE_NAME.as_bytes()).unwrap().unwrap();
            node.as_skipped().map(|entry| entry.reason)
        };
        record.get_snapshot().unwrap().iter_trees().map(|(_, tree)| get_reason(tree)).collect()
    }

    fn assert_healthy(&self) {
        assert_eq!(check_store(&self.store, &self.operation).unwrap().problems, Vec::<String>::new());
        // Wine has no Git.
        if std::env::var_os("REWIND_TEST_WINE").is_none() {
            self.run_git(&["fsck", "--strict", "--no-dangling"]);
        }
    }
}

#[test]
fn extra_tree_survives_gc_and_git_gc() {
    let fixture = Fixture::new();
    let commit = fixture.commit_snapshot(RecordKind::Save, EXTRA_CONTENT).id;
    fixture.write_tree("unreachable");
    run_gc(&fixture.create_collector(), GcMode::Unconfirmed, RootState::InUse).unwrap();
    assert!(fixture.contains_blob(EXTRA_CONTENT) && !fixture.contains_blob("unreachable"));

    fixture.write_tree("unreachable");
    fixture.run_git(&["gc", "--quiet", "--prune=now"]);
    assert!(fixture.contains_blob(EXTRA_CONTENT) && !fixture.contains_blob("unreachable"));
    assert_eq!(fixture.run_git(&["show", &format!("{commit}:{FILE_NAME}")]), WORKTREE_CONTENT);
    assert_eq!(fixture.run_git(&["show", &format!("{commit}^:{FILE_NAME}")]), EXTRA_CONTENT);
    assert_eq!(fixture.run_git(&["ls-tree", "--name-only", &commit.to_string()]).trim_end(), FILE_NAME);
    fixture.assert_healthy();
}

#[test]
fn commit_is_shared_only_if_every_tree_is_unchanged() {
    let fixture = Fixture::new();
    let first = fixture.commit_snapshot(RecordKind::Prompt, EXTRA_CONTENT);
    assert_eq!(fixture.commit_snapshot(RecordKind::ToolStart, EXTRA_CONTENT).commit, Some(first.id));
    assert_eq!(fixture.commit_snapshot(RecordKind::ToolEnd, "changed").commit, None);
}

#[test]
fn doctor_detects_and_marks_a_loss_in_an_extra_tree() {
    let fixture = Fixture::new();
    let Fixture { store, operation, .. } = &fixture;
    let id = fixture.commit_snapshot(RecordKind::Save, EXTRA_CONTENT).id;
    let pack_path = fixture.find_pack(EXTRA_CONTENT);
    crate::platform::remove_file(&pack_path.with_extension("idx")).unwrap();
    fs::remove_file(pack_path).unwrap();
    let assert_report = |is_healthy| {
        let report = check_store(store, operation).unwrap();
        let affected_ids: Vec<_> = report.affected.into_iter().map(|checkpoint| checkpoint.id).collect();
        assert_eq!((report.healthy, affected_ids), (is_healthy, vec![id.to_string()]));
    };
    assert_report(false);

    let maintenance_lock = store.lock_for_maintenance(operation).unwrap().unwrap();
    mark_lost_content(&maintenance_lock, &mut store.begin_transaction(operation).unwrap(), operation)
        .unwrap();
    assert_report(true);
    assert_eq!(fixture.list_skip_reasons(&fixture.read_last_record()), [None, Some(SkipReason::Lost)]);
}

#[test]
fn repair_of_a_lost_worktree_keeps_an_intact_extra_tree() {
    let fixture = Fixture::new();
    let Fixture { store, operation, .. } = &fixture;
    fs::write(store.root.join(FILE_NAME), "current").unwrap();
    let worktree = fixture.commit_snapshot(RecordKind::Save, EXTRA_CONTENT).tree.unwrap();
    let packs = store.open_objects().get_packs().unwrap();
    remove_pack(&packs.iter().find(|pack| pack.find_offset(worktree).is_some()).unwrap().path).unwrap();
    let maintenance_lock = store.lock_for_maintenance(operation).unwrap().unwrap();
    mark_lost_content(&maintenance_lock, &mut store.begin_transaction(operation).unwrap(), operation)
        .unwrap();
    drop(maintenance_lock);
    run_gc(&fixture.create_collector(), GcMode::Unconfirmed, RootState::InUse).unwrap();
    assert_eq!(fixture.list_skip_reasons(&fixture.read_last_record()), [Some(SkipReason::Lost), None]);
    assert!(fixture.read_last_record().has_damage_loss() && fixture.contains_blob(EXTRA_CONTENT));
    fixture.assert_healthy();
}

#[test]
fn forgetting_a_file_in_a_git_directory_removes_its_tree() {
    let fixture = Fixture::new();
    let directory = crate::platform::path_to_bytes(&fixture.store.root.join("data")).into();
    fixture.commit_source(RecordKind::Save, SourceId::GitData(directory), EXTRA_CONTENT);
    let paths = [format!("data/{FILE_NAME}").into()];
    let result = forget_paths(&fixture.create_collector(), &paths).unwrap();
    assert_eq!(Vec::from_iter(result.found_paths), paths);
    assert_eq!(fixture.list_skip_reasons(&fixture.read_last_record()), [None]);
    assert!(fixture.contains_blob(WORKTREE_CONTENT) && !fixture.contains_blob(EXTRA_CONTENT));
    fixture.run_git(&["gc", "--quiet", "--prune=now"]);
    fixture.assert_healthy();
}

#[test]
fn forgetting_a_source_directory_removes_its_tree() {
    let fixture = Fixture::new();
    fixture.commit_snapshot(RecordKind::Save, EXTRA_CONTENT);
    forget_paths(&fixture.create_collector(), &[".git".into()]).unwrap();
    assert_eq!(fixture.list_skip_reasons(&fixture.read_last_record()), [None]);
    assert!(!fixture.contains_blob(EXTRA_CONTENT));
    fixture.assert_healthy();
}

#[test]
fn eviction_rewrites_a_bulk_tree_but_not_git_data_and_is_not_damage() {
    let fixture = Fixture::new();
    let Fixture { store, operation, .. } = &fixture;
    let mut records = [fixture.commit_snapshot(RecordKind::Save, EXTRA_CONTENT)];
    let mut snapshot = records[0].get_snapshot().unwrap();
    snapshot.set_tree(SourceId::Bulk, fixture.write_tree(EXTRA_CONTENT));
    records[0].set_snapshot(Some(snapshot));
    let evicted_ids = [compute_blob_id(EXTRA_CONTENT)].into_iter().collect();
    VersionEvictor {
        objects: &store.open_objects(),
        pack_writer: &fixture.create_pack_writer(),
        operation,
        evicted_blobs: &evicted_ids,
        evicted_bulk_versions: &evicted_ids,
    }
    .evict_versions(&mut records)
    .unwrap();
    assert_eq!(fixture.list_skip_reasons(&records[0]), [None, None, Some(SkipReason::Lost)]);

    let maintenance_lock = store.lock_for_maintenance(operation).unwrap().unwrap();
    store.begin_transaction(operation).unwrap().replace_history(&maintenance_lock, &records).unwrap();
    assert!(check_store(store, operation).unwrap().affected.is_empty());
    fixture.assert_healthy();
}
