//! Coverage decisions for tables of paths and rule files.

use std::fs;

use super::*;
use crate::base::skip_reason::SkipReason::*;
use crate::config::Config;
use crate::model::repo_path;

/// Scans a project of `rule_files` and the paths in `cases`, and checks why each path is skipped.
#[track_caller]
fn assert_decisions(config: &Config, rule_files: &[(&str, &str)], cases: &[(&str, Option<SkipReason>)]) {
    let project = tempfile::tempdir().unwrap();
    for (name, content) in cases.iter().map(|(name, _)| (*name, "data")).chain(rule_files.iter().copied()) {
        let file_path = project.path().join(name);
        fs::create_dir_all(file_path.parent().unwrap()).unwrap();
        fs::write(file_path, content).unwrap();
    }
    let coverage = &Coverage::new(config, Some("state/home".into()), vec!["forgotten".into()]);
    let (cache, operation) = (&StatCache::default(), &OperationContext::default());
    let scanner =
        Scanner { root: project.path(), coverage, cache, update: None, writer: &NullObjectWriter, operation };
    let skipped = scanner.scan_tree().unwrap().skipped;
    for &(name, expected) in cases {
        let entry =
            skipped.iter().find(|(skipped_path, _)| repo_path::is_within(name.as_bytes(), skipped_path));
        assert_eq!(entry.map(|(_, entry)| entry.reason), expected, "{name}");
    }
}

/// A version 2 Git index with `paths`.
fn create_index(paths: &[&str]) -> String {
    let mut index = format!("DIRC\0\0\0\x02\0\0\0{}", paths.len() as u8 as char);
    for path in paths {
        index += &("\0".repeat(61) + &format!("{}{path}", path.len() as u8 as char));
        index += &"\0".repeat(8 - (62 + path.len()) % 8);
    }
    index + &"\0".repeat(20)
}

#[test]
fn defaults_without_a_gitignore() {
    let cases = [
        ("src/main.rs", None),
        ("build/a", Some(Generated)),
        ("src/build/a", None),
        ("vendor/a", None),
        ("dist", None),
        ("debug.log", None),
        ("src/node_modules/a", Some(Generated)),
        ("env/pyvenv.cfg", Some(Generated)),
        ("pyvenv.cfg", None),
        ("cache/CACHEDIR.TAG", Some(Generated)),
    ];
    assert_decisions(&Config::default(), &[], &cases);
}

#[test]
fn defaults_follow_the_nearest_gitignore_of_the_same_repository() {
    let rule_files =
        [(".gitignore", "out\n*.log\n.env\ndata\n"), ("src/.gitignore", "!out\n"), ("nested/.git/HEAD", "")];
    let cases = [
        (".env", None),
        ("build/a", None),
        ("out/a", Some(Generated)),
        ("src/out/a", None),
        ("src/debug.log", Some(Log)),
        ("data/a", None),
        ("data/vendor/a", Some(Generated)),
        ("nested/out/a", None),
        ("nested/debug.log", None),
    ];
    assert_decisions(&Config::default(), &rule_files, &cases);
}

#[test]
fn rewindignore_outranks_exclude_and_defaults_but_not_fixed_exclusions() {
    let config = Config { exclude: vec!["*.tmp".into()], ..Config::default() };
    let rule_files = [
        (".rewindignore", "*.iso\n!keep.tmp\n!/env\n!/dist/\n!/build/a\n!.git\n!forgotten\n!home\n"),
        ("src/.rewindignore", "!*.iso\n"),
    ];
    let cases = [
        ("a.tmp", Some(Excluded)),
        ("keep.tmp", None),
        ("a.iso", Some(Excluded)),
        ("src/a.iso", None),
        ("env/pyvenv.cfg", None),
        ("dist/a", None),
        ("build/a", Some(Generated)),
        (".git/HEAD", Some(SkipReason::Repository)),
        ("forgotten", Some(Forgotten)),
        ("state/home/a", Some(LiveState)),
        (".hatfield/logs/a", Some(LiveState)),
    ];
    assert_decisions(&config, &rule_files, &cases);
}

#[test]
fn tracked_files_override_defaults_but_not_user_rules() {
    let index = create_index(&[
        "build-tools/a",
        "build/deep/run.sh",
        "build/secret",
        "env/activate",
        "kept.log",
        "node_modules/patched/a",
    ]);
    let rule_files = [
        (".git/index", &*index),
        (".gitignore", "build\ndist\n*.log\n"),
        (".rewindignore", "secret\n!*.o\n"),
    ];
    let cases = [
        ("build/deep/run.sh", None),
        ("build/deep/run.o", Some(Generated)),
        ("build/other/a", Some(Generated)),
        ("build/secret", Some(Excluded)),
        ("dist/a", Some(Generated)),
        ("env/activate", None),
        ("env/pyvenv.cfg", Some(Generated)),
        ("kept.log", None),
        ("other.log", Some(Log)),
        ("node_modules/patched/a", None),
        ("node_modules/patched/b", Some(Generated)),
    ];
    assert_decisions(&Config::default(), &rule_files, &cases);

    let config = Config { capture_ignored: false, ..Config::default() };
    let cases = [
        ("build/deep/run.sh", Some(Generated)),
        ("kept.log", Some(Ignored)),
        ("node_modules/patched/a", None),
    ];
    assert_decisions(&config, &rule_files, &cases);
}

#[test]
fn rule_files_accept_crlf_a_bom_and_either_unicode_form() {
    let rule_files =
        [(".rewindignore", "\u{feff}first\r\n# comment\r\ncafe\u{301}\r\n"), (".gitignore", "out\r\n")];
    let cases = [
        ("first", Some(Excluded)),
        ("# comment", None),
        ("caf\u{e9}", Some(Excluded)),
        ("out/a", Some(Generated)),
    ];
    assert_decisions(&Config::default(), &rule_files, &cases);
}

#[test]
fn max_file_bytes_applies_to_force_included_files() {
    let config = Config { max_file_bytes: Some(20), ..Config::default() };
    let (at_limit, over_limit) = ("x".repeat(20), "x".repeat(21));
    let files = [(".rewindignore", "!included\n"), ("equal", &*at_limit), ("included", &*over_limit)];
    assert_decisions(&config, &files, &[("equal", None), ("included", Some(Oversize))]);
}

#[test]
fn without_capture_ignored_only_a_rewindignore_pattern_includes_an_ignored_file() {
    let config = Config { capture_ignored: false, ..Config::default() };
    let rule_files = [(".gitignore", ".env*\ndata/\n"), (".rewindignore", "!.env.example\n")];
    let cases =
        [(".env", Some(Ignored)), (".env.example", None), ("data/a", Some(Ignored)), ("src/data", None)];
    assert_decisions(&config, &rule_files, &cases);
}
