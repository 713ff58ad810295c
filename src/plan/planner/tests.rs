//! Plans every kind of entry against every other kind, and checks each scope depth.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use super::*;
use crate::config::Config;
use crate::plan::current_state::SkippedPathCache;
use crate::store::objects::test_support::{TreeBuilder, create_memory_database};
use crate::store::{ObjectDatabase, TreeEdit};
use crate::worktree::coverage::Coverage;

const DISK_CONTENT: &str = "content that only the disk has";

type Entries = BTreeMap<&'static str, EntryState>;

/// What is at the path `a`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Absent,
    File,
    Executable,
    FileWithOtherContent,
    FileWithOtherMode,
    Symlink,
    EmptyDirectory,
    Directory,
    DirectoryWithOtherMode,
    NestedRepository,
    Skipped(SkipReason),
}

impl Kind {
    fn list_all() -> Vec<Kind> {
        use Kind::*;
        let mut kinds = vec![
            Absent,
            File,
            Executable,
            FileWithOtherContent,
            FileWithOtherMode,
            Symlink,
            EmptyDirectory,
            Directory,
            DirectoryWithOtherMode,
            NestedRepository,
        ];
        if cfg!(windows) {
            // Windows has no execute bit and no directory modes, and a symlink needs a privilege.
            kinds.retain(|kind| {
                !matches!(kind, Executable | FileWithOtherMode | DirectoryWithOtherMode | Symlink)
            });
        }
        kinds.extend(SkippedEntry::REASONS.map(|(reason, _)| Skipped(reason)));
        kinds
    }

    fn is_directory(self) -> bool {
        use Kind::*;
        matches!(
            self,
            EmptyDirectory
                | Directory
                | DirectoryWithOtherMode
                | NestedRepository
                | Skipped(SkipReason::Generated | SkipReason::LargeIgnoredDirectory | SkipReason::Repository)
        )
    }

    fn to_entries(self, objects: &ObjectDatabase) -> Entries {
        let directory = ("a", EntryState::Directory { mode: 0o755 });
        let child = ("a/child", create_file(objects, "child", 0o644));
        let entries = match self {
            Kind::Absent => vec![],
            Kind::File => vec![("a", create_file(objects, "text", 0o644))],
            Kind::Executable => vec![("a", create_file(objects, "text", 0o755))],
            Kind::FileWithOtherContent => vec![("a", create_file(objects, "other text", 0o644))],
            Kind::FileWithOtherMode => vec![("a", create_file(objects, "text", 0o600))],
            Kind::Symlink => vec![("a", EntryState::Link(objects.write_content(b"text").unwrap()))],
            Kind::EmptyDirectory => vec![directory],
            Kind::Directory => vec![directory, child],
            Kind::DirectoryWithOtherMode => vec![("a", EntryState::Directory { mode: 0o700 }), child],
            Kind::NestedRepository => {
                vec![
                    directory,
                    child,
                    ("a/.git", EntryState::Unsaved(SkippedEntry::new(SkipReason::Repository, true))),
                ]
            }
            Kind::Skipped(reason) => {
                vec![("a", EntryState::Unsaved(SkippedEntry::new(reason, self.is_directory())))]
            }
        };
        entries.into_iter().collect()
    }

    /// Creates what the planner finds when it reads or stats `a`, and returns those entries.
    fn write_to_disk(self, objects: &ObjectDatabase, root: &Path) -> Entries {
        let mut entries = Entries::new();
        let get_mode = |path| crate::platform::stat_path(&root.join(path)).unwrap().mode;
        if self.is_directory() {
            fs::create_dir(root.join("a")).unwrap();
            entries.insert("a", EntryState::Directory { mode: get_mode("a") });
        }
        if self != Kind::Absent {
            let path = if self.is_directory() { "a/output" } else { "a" };
            fs::write(root.join(path), DISK_CONTENT).unwrap();
            entries.insert(path, create_file(objects, DISK_CONTENT, get_mode(path)));
        }
        entries
    }
}

fn create_file(objects: &ObjectDatabase, content: &str, mode: u16) -> EntryState {
    EntryState::File { id: objects.write_content(content.as_bytes()).unwrap(), mode }
}

fn build_tree(objects: &ObjectDatabase, entries: &Entries) -> Oid {
    let base_tree = TreeBuilder::new(objects).add_file("sibling", "unchanged").build();
    objects
        .edit_tree(base_tree, entries.iter().map(|(path, state)| (path, EntryState::to_edit(Some(*state)))))
        .unwrap()
}

fn run_planner(
    objects: &ObjectDatabase,
    root: &Path,
    tree: Oid,
    target_tree: Oid,
    scope: &Scope,
) -> ChangeSet {
    let coverage = &Coverage::new(&Config::default(), None, Vec::new());
    let current =
        CurrentState { objects, root, tree, coverage, skipped_path_cache: &SkippedPathCache::default() };
    Planner::new(&current, Some(&[]), None).plan_changes(target_tree, scope).unwrap()
}

fn apply_to_tree(objects: &ObjectDatabase, tree: Oid, change_set: &ChangeSet) -> Oid {
    let backups =
        change_set.uncovered.iter().map(|(path, node)| (path, node.map_or(TreeEdit::Remove, TreeEdit::Set)));
    let safety_tree = objects.edit_tree(tree, backups).unwrap();
    let edits = change_set.changes.iter().map(|change| (&change.path, EntryState::to_edit(change.after)));
    objects.edit_tree(safety_tree, edits).unwrap()
}

fn list_unrestored(change_set: &ChangeSet) -> Vec<(&str, UnrestoredCause)> {
    change_set.unrestored.iter().map(|entry| (entry.path.as_str(), entry.detail.clone())).collect()
}

enum Expectation {
    /// Nothing changes, and `a` is reported if there is a cause.
    Unchanged(Option<UnrestoredCause>),
    /// `a` becomes the target, except for these descendants.
    Restored(Vec<(&'static str, UnrestoredCause)>),
}

/// The specification of a full restore from `current` to `target`.
fn get_expectation(current: Kind, target: Kind) -> Expectation {
    use Expectation::*;
    use Kind::{Absent, NestedRepository, Skipped};
    use SkipReason::*;
    use UnrestoredCause::*;
    match (current, target) {
        _ if current == target => Unchanged(None),
        (_, Skipped(LiveState | Special | OutOfScope)) | (Skipped(LiveState), Absent) => Unchanged(None),
        (_, Skipped(Lost)) => Unchanged(Some(NeverSaved(Lost))),
        (_, Skipped(reason)) => {
            let is_deleted = current == Absent;
            let is_known_to_differ = is_deleted
                || current.is_directory() != target.is_directory()
                || matches!(reason, Oversize | Unreadable);
            Unchanged(is_known_to_differ.then_some(UnsavedChange { reason, is_deleted }))
        }
        (Skipped(reason), Absent) => Unchanged(Some(NewUncoveredPath(reason))),
        (Skipped(reason @ (Repository | LiveState | Special | Forgotten | Unreadable)), _) => {
            Unchanged(Some(BackupImpossible(reason)))
        }
        (NestedRepository, Absent) => Unchanged(Some(NewRepository)),
        (NestedRepository, _) if !target.is_directory() => Unchanged(Some(BlockingDirectory)),
        (NestedRepository, _) => Restored(vec![("a/.git", NewUncoveredPath(Repository))]),
        _ => {
            let mut exceptions = Vec::new();
            if target == NestedRepository {
                exceptions.push(("a/.git", UnsavedChange { reason: Repository, is_deleted: true }));
            }
            if let Skipped(reason) = current
                && current.is_directory()
                && target.is_directory()
            {
                exceptions.push(("a/output", NewUncoveredPath(reason)));
            }
            Restored(exceptions)
        }
    }
}

fn check_full_restore(current: Kind, target: Kind) {
    let (objects, root) = (&create_memory_database(), tempfile::tempdir().unwrap());
    let disk_entries = current.write_to_disk(objects, root.path());
    let (current_entries, target_entries) = (current.to_entries(objects), target.to_entries(objects));
    let (current_tree, target_tree) =
        (build_tree(objects, &current_entries), build_tree(objects, &target_entries));
    let change_set =
        run_planner(objects, root.path(), current_tree, target_tree, &Scope::from_depth(ScopeDepth::Covered));

    let (expected_changes, expected_unrestored, expected_tree) = match get_expectation(current, target) {
        Expectation::Unchanged(cause) => {
            (Vec::new(), Vec::from_iter(cause.map(|cause| ("a", cause))), current_tree)
        }
        Expectation::Restored(exceptions) => {
            let mut before = if matches!(current, Kind::Skipped(_)) { disk_entries } else { current_entries };
            let mut after = target_entries;
            for (path, cause) in &exceptions {
                after.remove(path);
                if let UnrestoredCause::NewUncoveredPath(reason) = cause {
                    let state =
                        EntryState::Unsaved(SkippedEntry::new(*reason, *reason == SkipReason::Repository));
                    before.insert(path, state);
                    after.insert(path, state);
                }
            }
            let paths: BTreeSet<_> = before.keys().chain(after.keys()).collect();
            let changes = paths
                .into_iter()
                .map(|path| PathChange {
                    path: (*path).into(),
                    before: before.get(path).copied(),
                    after: after.get(path).copied(),
                })
                .filter(|change| change.before != change.after)
                .collect();
            let tree = if exceptions.is_empty() { target_tree } else { build_tree(objects, &after) };
            (changes, exceptions, tree)
        }
    };
    assert_eq!(change_set.changes, expected_changes, "{current:?} to {target:?}");
    assert_eq!(list_unrestored(&change_set), expected_unrestored, "{current:?} to {target:?}");
    assert_eq!(apply_to_tree(objects, current_tree, &change_set), expected_tree, "{current:?} to {target:?}");
}

#[test]
fn plans_every_entry_kind_against_every_other() {
    for current in Kind::list_all() {
        for target in Kind::list_all() {
            check_full_restore(current, target);
        }
    }
}

#[test]
fn scope_limits_changes_to_its_paths() {
    let (objects, root) = (&create_memory_database(), tempfile::tempdir().unwrap());
    let current_tree =
        TreeBuilder::new(objects).add_file("old/x", "1").add_file("old/y", "1").add_file("z", "1").build();
    let target_tree =
        TreeBuilder::new(objects).add_file("new/x", "2").add_file("new/y", "2").add_file("z", "2").build();
    let cases: [(&[&str], ScopeDepth, &[&str]); 8] = [
        (&["z"], ScopeDepth::Covered, &["z"]),
        (&["new"], ScopeDepth::Covered, &["new", "new/x", "new/y"]),
        (&["new"], ScopeDepth::PathOnly, &["new"]),
        // An ancestor is created only for a descendant, and is never removed.
        (&["new/x"], ScopeDepth::Covered, &["new", "new/x"]),
        (&["new/missing"], ScopeDepth::Covered, &[]),
        (&["old/x", "old/y"], ScopeDepth::Covered, &["old/x", "old/y"]),
        // A directory is removed only if all its entries are.
        (&["old", "old/x"], ScopeDepth::PathOnly, &["old/x"]),
        (&["old", "old/x", "old/y"], ScopeDepth::PathOnly, &["old", "old/x", "old/y"]),
    ];
    for (paths, depth, expected_paths) in cases {
        let change_set =
            run_planner(objects, root.path(), current_tree, target_tree, &Scope::from_paths(paths, depth));
        let changed_paths: Vec<_> = change_set.changes.iter().map(|change| change.path.to_string()).collect();
        assert_eq!(changed_paths, expected_paths, "{paths:?} at {depth:?}");
        assert_eq!(list_unrestored(&change_set), []);
    }
}

#[test]
fn uncovered_descendant_is_removed_only_at_depth_everything() {
    let (objects, root) = (&create_memory_database(), tempfile::tempdir().unwrap());
    Kind::Directory.write_to_disk(objects, root.path());
    let target_tree = TreeBuilder::new(objects).add_file("sibling", "1").build();
    let current_tree = TreeBuilder::from_tree(objects, target_tree)
        .add_file("a/child", "1")
        .add_skipped_file("a/output", SkipReason::Log)
        .build();
    let plan_at_depth = |depth| {
        run_planner(objects, root.path(), current_tree, target_tree, &Scope::from_paths(["a"], depth))
    };

    let covered = plan_at_depth(ScopeDepth::Covered);
    let expected_tree = TreeBuilder::from_tree(objects, current_tree).remove_path("a/child").build();
    assert_eq!(apply_to_tree(objects, current_tree, &covered), expected_tree);
    assert_eq!(list_unrestored(&covered), [("a/output", UnrestoredCause::NewUncoveredPath(SkipReason::Log))]);

    let everything = plan_at_depth(ScopeDepth::Recursive);
    assert_eq!(apply_to_tree(objects, current_tree, &everything), target_tree);
    assert_eq!(everything.uncovered.iter().map(|(path, _)| path).collect::<Vec<_>>(), ["a/output"]);
}

#[test]
fn lost_worktree_deletes_no_newer_path() {
    let (objects, root) = (&create_memory_database(), tempfile::tempdir().unwrap());
    let target_tree = TreeBuilder::new(objects).add_skipped_file("older", SkipReason::Lost).build();
    let current_tree = TreeBuilder::new(objects).add_file("older", "1").add_file("newer/child", "2").build();
    let scope = Scope::from_depth(ScopeDepth::Covered);
    let change_set = run_planner(objects, root.path(), current_tree, target_tree, &scope);
    assert!(change_set.changes.is_empty());
    let cause = UnrestoredCause::NeverSaved(SkipReason::Lost);
    assert_eq!(list_unrestored(&change_set), [("newer", cause.clone()), ("older", cause)]);
}
