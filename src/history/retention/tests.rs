use super::*;
use crate::base::operation::OperationContext;
use crate::model::{Node, ObjectKind, ObjectWriter, Tree};
use crate::store::DiskReserve;
use crate::store::{PackWriter, Store};
use RecordKind::*;

const LARGE: usize = 300 << 10;

/// A store of real packs, and a history that each collection shortens.
struct Fixture {
    store: Store,
    files: std::collections::BTreeMap<&'static str, Oid>,
    records: Vec<Record>,
    provenance: Provenance,
    config: Config,
    exemptions: Exemptions,
    now_ms: i64,
    random: fastrand::Rng,
    _directory: tempfile::TempDir,
}

impl Fixture {
    fn new(retention_bytes: u64, max_retained_turns: u64) -> Fixture {
        let directory = tempfile::tempdir().unwrap();
        let store = Store { path: directory.path().into(), root: directory.path().into() };
        std::fs::create_dir_all(store.get_pack_directory(DiskReserve::Use).path).unwrap();
        Fixture {
            store,
            files: Default::default(),
            records: Vec::new(),
            provenance: Provenance::default(),
            config: Config { retention_bytes, max_retained_turns, ..Config::default() },
            exemptions: Exemptions::default(),
            now_ms: 0,
            random: fastrand::Rng::with_seed(1),
            _directory: directory,
        }
    }

    fn write_file(&mut self, name: &'static str, size: usize) -> Oid {
        let (pack_writer, mut content) =
            (PackWriter::new(self.store.get_pack_directory(DiskReserve::Use), None), vec![0; size]);
        self.random.fill(&mut content);
        self.files.insert(name, pack_writer.hash_and_write(ObjectKind::Blob, &content).unwrap());
        pack_writer.flush_pending().map(|()| self.files[name]).unwrap()
    }

    fn record_event(&mut self, kind: RecordKind) {
        let entries = self.files.iter().map(|(&name, &id)| (name.into(), Node::File { id, mode: 0o644 }));
        let pack_writer = PackWriter::new(self.store.get_pack_directory(DiskReserve::Use), None);
        let tree = Tree { entries: entries.collect(), ..Tree::default() }.write_to(&pack_writer).ok();
        pack_writer.flush_pending().unwrap();
        let seq = self.records.last().map_or(1, |last| last.seq + 1);
        let mut record =
            Record { kind, seq, time: self.now_ms, tree, host: Some("host".into()), ..Record::default() };
        record.assign_id();
        self.records.push(record);
    }

    fn run_turn<T>(&mut self, run_command: impl FnOnce(&mut Fixture) -> T) -> T {
        [Prompt, ToolStart].into_iter().for_each(|kind| self.record_event(kind));
        let result = run_command(self);
        [ToolEnd, TurnEnd].into_iter().for_each(|kind| self.record_event(kind));
        result
    }

    fn run_small_turns(&mut self, count: usize) {
        (0..count).for_each(|_| _ = self.run_turn(|fixture| fixture.write_file("small", 16)));
    }

    /// Applies retention, and returns its plan with the retained objects.
    fn collect_garbage(&mut self) -> (RetentionPlan, HashSet<Oid>) {
        let (history, objects) = (History::new(self.records.clone(), Vec::new()), self.store.open_objects());
        let policy = RetentionPolicy {
            config: &self.config,
            now_ms: self.now_ms,
            exemptions: self.exemptions,
            enforces_size: true,
            bulk_reduction: None,
        };
        self.provenance.analyze_history(&history, &objects, &policy, &OperationContext::default()).unwrap();
        let mut reachable = ReachableObjects::new(&objects);
        let plan = history.plan_retention(&policy, &self.provenance, &mut reachable).unwrap();
        self.records = history.list_retained_records(&plan.actions);
        let retained = reachable.order.into_iter().filter(|id| !plan.evicted_blobs.contains(id)).collect();
        (plan, retained)
    }
}

fn count_records(fixture: &Fixture, kind: RecordKind) -> usize {
    fixture.records.iter().filter(|record| record.kind == kind).count()
}

#[test]
fn max_retained_turns_removes_the_oldest_turns() {
    let mut fixture = Fixture::new(u64::MAX, 3);
    fixture.run_small_turns(5);
    let (plan, _) = fixture.collect_garbage();
    assert_eq!((plan.removed_turns, plan.removed_recent_turns), (2, 0));
    assert_eq!((fixture.records[0].seq, count_records(&fixture, Prompt)), (9, 3));
}

#[test]
fn retention_days_exempts_the_newest_turns_unless_the_root_is_missing() {
    let mut fixture = Fixture::new(u64::MAX, 1000);
    fixture.run_small_turns(MIN_RETAINED_TURNS + 2);
    fixture.now_ms = fixture.config.get_retention_ms();
    assert_eq!(fixture.collect_garbage().0.removed_turns, 0);
    fixture.now_ms += 1;
    assert_eq!(fixture.collect_garbage().0.removed_turns, 2);
    fixture.exemptions.is_root_missing = true;
    fixture.collect_garbage();
    assert_eq!(fixture.records, []);
}

#[test]
fn labeled_saves_and_the_newest_turn_are_exempt_from_every_limit() {
    let mut fixture = Fixture::new(0, 1);
    fixture.record_event(Save);
    fixture.records[0].label = "release".into();
    fixture.record_event(Save);
    fixture.run_small_turns(3);
    fixture.record_event(Save);
    fixture.now_ms += 365 * DAY_MS;
    fixture.collect_garbage();
    assert_eq!(fixture.records.iter().map(|record| record.seq).collect::<Vec<_>>(), [1, 11, 12, 13, 14, 15]);
}

#[test]
fn retention_bytes_removes_step_trees_before_turns() {
    let mut fixture = Fixture::new(20_000, 1000);
    fixture.run_turn(|fixture| {
        fixture.write_file("temporary", 50_000);
        [ToolEnd, ToolStart].into_iter().for_each(|kind| fixture.record_event(kind));
        fixture.files.remove("temporary");
    });
    fixture.run_small_turns(1);
    let (plan, _) = fixture.collect_garbage();
    assert_eq!((plan.removed_turns, plan.removed_steps), (0, 1));
    let stripped_records = fixture.records.iter().filter(|record| record.tree.is_none());
    let actual: Vec<_> = stripped_records.map(|record| (record.seq, record.is_adjacent_tree_equal)).collect();
    assert_eq!(actual, [(3, true), (4, true)]);

    fixture.config.retention_bytes = 0;
    fixture.run_small_turns(2);
    let (plan, _) = fixture.collect_garbage();
    assert!(plan.removed_recent_turns > 0);
    assert_eq!(plan.removed_turns, plan.removed_recent_turns);
}

#[test]
fn a_restore_expires_only_after_it_has_finished() {
    for (kinds, expected_count) in [(&[RestoreTarget][..], 1), (&[RestoreTarget, Done], 0)] {
        let mut fixture = Fixture::new(0, 1);
        fixture.record_event(Restore);
        kinds.iter().for_each(|&kind| fixture.record_event(kind));
        let restore_id = Some(fixture.records[0].id);
        fixture.records[1..].iter_mut().for_each(|record| record.restore_id = restore_id);
        fixture.run_small_turns(2);
        fixture.collect_garbage();
        assert_eq!(count_records(&fixture, Restore), 1);
        fixture.now_ms += 365 * DAY_MS;
        fixture.collect_garbage();
        assert_eq!(count_records(&fixture, Restore), expected_count);
    }
}

#[test]
fn retains_a_deleted_file_for_retention_days_after_its_deletion() {
    let mut fixture = Fixture::new(0, 1);
    let document = fixture.write_file("document", LARGE);
    fixture.run_small_turns(1);
    fixture.now_ms += 30 * DAY_MS;
    fixture.files.remove("document");
    for (elapsed_days, is_expected) in [(0, true), (6, true), (2, false)] {
        fixture.now_ms += elapsed_days * DAY_MS;
        fixture.run_small_turns(3);
        assert_eq!(fixture.collect_garbage().1.contains(&document), is_expected);
    }
}

#[test]
fn retains_only_the_first_overwritten_version_across_collections() {
    let mut fixture = Fixture::new(0, 1);
    let mut versions = vec![fixture.write_file("data", LARGE)];
    for _ in 0..6 {
        versions.push(fixture.run_turn(|fixture| fixture.write_file("data", LARGE)));
        fixture.collect_garbage();
    }
    let (_, retained) = fixture.collect_garbage();
    let retained_indexes: Vec<_> = (0..7).filter(|&index| retained.contains(&versions[index])).collect();
    assert_eq!(retained_indexes, [0, 5, 6]);
    assert_eq!(fixture.records.iter().filter(|record| record.kind == Prompt).count(), 2);
}

#[test]
fn retains_a_user_edit_of_a_file_that_an_agent_wrote() {
    let mut fixture = Fixture::new(0, 1);
    fixture.run_small_turns(2);
    let edited = fixture.write_file("small", 16);
    fixture.run_small_turns(4);
    assert!(fixture.collect_garbage().1.contains(&edited));
}

#[test]
fn a_rename_by_an_agent_preserves_the_origin() {
    let mut fixture = Fixture::new(0, 1);
    let document = fixture.write_file("old", 16);
    fixture.run_turn(|fixture| fixture.files.remove("old").map(|id| fixture.files.insert("new", id)));
    fixture.collect_garbage();
    fixture.now_ms += 30 * DAY_MS;
    fixture.run_turn(|fixture| fixture.files.remove("new"));
    fixture.run_small_turns(3);
    assert!(fixture.collect_garbage().1.contains(&document));
}

#[test]
fn does_not_protect_a_deleted_file_that_an_agent_wrote() {
    let mut fixture = Fixture::new(0, 1);
    let output = fixture.run_turn(|fixture| fixture.write_file("output", 16));
    fixture.run_turn(|fixture| fixture.files.remove("output"));
    fixture.run_small_turns(1);
    assert!(!fixture.collect_garbage().1.contains(&output));
}

#[test]
fn evicts_the_oldest_large_versions_before_any_turn_or_step() {
    let mut fixture = Fixture::new(LARGE as u64 * 5 / 2, 1000);
    let versions: Vec<_> =
        (0..7).map(|_| fixture.run_turn(|fixture| fixture.write_file("data", LARGE))).collect();
    let (plan, _) = fixture.collect_garbage();
    assert_eq!((plan.removed_turns, plan.removed_steps), (0, 0));
    assert_eq!(plan.evicted_blobs, versions[..3].iter().copied().collect());
}

#[test]
fn an_original_that_survives_the_disk_space_exemption_stays_protected() {
    let mut fixture = Fixture::new(LARGE as u64 * 2, 1000);
    let document = fixture.write_file("document", LARGE);
    fixture.run_turn(|fixture| fixture.files.remove("document"));
    fixture.run_small_turns(1);
    fixture.exemptions.evicts_originals = true;
    assert!(fixture.collect_garbage().1.contains(&document));
    (fixture.exemptions, fixture.config.retention_bytes) = (Exemptions::default(), 0);
    assert!(fixture.collect_garbage().1.contains(&document));
}

#[test]
fn the_disk_space_exemption_evicts_originals() {
    let mut fixture = Fixture::new(10_000, 1000);
    let document = fixture.write_file("document", LARGE);
    fixture.run_turn(|fixture| fixture.files.remove("document"));
    fixture.run_small_turns(1);
    assert!(fixture.collect_garbage().1.contains(&document));
    fixture.exemptions.evicts_originals = true;
    assert!(!fixture.collect_garbage().1.contains(&document));
}
