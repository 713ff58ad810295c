use super::*;
use crate::store::objects::test_support::{TreeBuilder, create_memory_database};

/// Formats each change as `+path`, `-path` or `~path`.
fn format_diff(objects: &ObjectDatabase, before: Oid, after: Oid, path_filter: &[BString]) -> Vec<String> {
    let format_change = |change: &PathChange| match change.get_kind() {
        ChangeKind::Add => format!("+{}", change.path),
        ChangeKind::Delete => format!("-{}", change.path),
        ChangeKind::Change => format!("~{}", change.path),
    };
    diff_trees(objects, before, after, path_filter).unwrap().iter().map(format_change).collect()
}

fn build_random_tree(objects: &ObjectDatabase, random: &mut fastrand::Rng) -> Oid {
    let mut builder = TreeBuilder::new(objects);
    for _ in 0..random.usize(..12) {
        let components = (0..random.usize(1..4)).map(|_| random.choice(["a", "a.b", "c"]).unwrap());
        let path = components.collect::<Vec<_>>().join("/");
        let mode = random.choice([0o755, 0o700]).unwrap();
        builder = match random.u8(..3) {
            0 => builder.add_file_with_mode(path, [random.u8(..2)], mode),
            1 => builder.add_symlink(path, [random.u8(..2)]),
            _ => builder.add_directory(path, mode),
        };
    }
    builder.build()
}

#[test]
fn lists_directories_before_their_descendants() {
    let objects = create_memory_database();
    let before = TreeBuilder::new(&objects)
        .add_file("deleted/file", "")
        .add_file("mode/unchanged", "")
        .add_file("modified/file", "1")
        .add_file("replaced", "")
        .build();
    let after = TreeBuilder::from_tree(&objects, before)
        .remove_path("deleted")
        .add_directory("mode", 0o700)
        .add_file("modified/file", "2")
        .add_file("replaced/child", "")
        .build();
    let expected = ["-deleted", "-deleted/file", "~mode", "~modified/file", "~replaced", "+replaced/child"];
    assert_eq!(format_diff(&objects, before, after, &[]), expected);
    assert!(format_diff(&objects, after, after, &[]).is_empty());
}

#[test]
fn path_filter_matches_whole_components_and_includes_ancestors() {
    let objects = create_memory_database();
    let before = TreeBuilder::new(&objects).build();
    let after =
        TreeBuilder::new(&objects).add_file("a/b/c", "").add_file("a/bc", "").add_file("d", "").build();
    assert_eq!(format_diff(&objects, before, after, &["a/b".into()]), ["+a", "+a/b", "+a/b/c"]);
}

#[test]
fn reports_a_coverage_change_as_uncovered() {
    let objects = create_memory_database();
    let saved = TreeBuilder::new(&objects).add_file("directory/file", "").add_file("file", "").build();
    let skipped = TreeBuilder::new(&objects)
        .add_skipped_directory("directory", SkipReason::Ignored)
        .add_skipped_file("file", SkipReason::Excluded)
        .build();
    let expected_paths = vec!["directory".into(), "file".into()];
    assert_eq!(diff_trees_with_uncovered(&objects, saved, skipped, &[]).unwrap(), (vec![], expected_paths));
    assert_eq!(diff_trees_with_uncovered(&objects, skipped, saved, &[]).unwrap(), (vec![], vec![]));
}

#[test]
fn compares_a_skipped_file_by_size_or_hash() {
    let objects = create_memory_database();
    let before = TreeBuilder::new(&objects).add_file("file", "1234").build();
    let is_changed = |skipped| {
        let after =
            TreeBuilder::new(&objects).add_edit("file", TreeEdit::Set(Node::Skipped(skipped))).build();
        !format_diff(&objects, before, after, &[]).is_empty()
    };
    let oversize = SkippedEntry::new(SkipReason::Oversize, false);
    assert_eq!([4, 5].map(|size| is_changed(SkippedEntry { size, ..oversize })), [false, true]);
    let ids = [b"1234", b"4321"].map(|text| objects.write_content(text).unwrap());
    assert_eq!(ids.map(|id| is_changed(SkippedEntry::from_lost_blob(id))), [false, true]);
    assert!(is_changed(SkippedEntry::new(SkipReason::Ignored, true)));
}

#[test]
fn omits_added_special_files_and_live_state() {
    let objects = create_memory_database();
    let after = TreeBuilder::new(&objects)
        .add_skipped_file("ignored", SkipReason::Ignored)
        .add_skipped_file("socket", SkipReason::Special)
        .add_skipped_directory("state", SkipReason::LiveState)
        .build();
    assert_eq!(format_diff(&objects, TreeBuilder::new(&objects).build(), after, &[]), ["+ignored"]);
}

#[test]
fn applying_a_diff_of_random_trees_reproduces_the_target() {
    let objects = create_memory_database();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let [before, after] = [(); 2].map(|()| build_random_tree(&objects, &mut random));
        let changes = diff_trees(&objects, before, after, &[]).unwrap();
        let edits = changes.iter().map(|change| (&change.path, EntryState::to_edit(change.after)));
        assert_eq!(objects.edit_tree(before, edits).unwrap(), after, "{changes:?}");
    }
}
