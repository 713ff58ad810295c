//! Attribution, selectors and the undo stack, on histories that are built in memory.

use super::activity::{OPEN_TOOL_TIMEOUT_MS, OPEN_TURN_TIMEOUT_MS};
use super::*;
use crate::api::{Action, Author};
use crate::model::ObjectKind;
use crate::model::record::RecoveryAction;

fn create_id(text: &str) -> Oid {
    Oid::from_content(ObjectKind::Blob, text.as_bytes())
}

/// Builds a history from comma-separated events. An event is a record kind followed by `key=value` fields.
/// `time` and `tree` are inherited from the previous event. `change` sets a new tree, and `gap` skips a `seq`.
fn parse_history(script: &str) -> History {
    let mut records: Vec<Record> = Vec::new();
    let (mut seq, mut time, mut tree) = (0, 0, create_id("initial"));
    for event in script.split(", ") {
        let mut tokens = event.split(' ');
        let kind = tokens.next().unwrap();
        match kind {
            "change" => tree = create_id(&format!("tree {seq}")),
            "gap" => seq += 1,
            _ => {
                seq += 1;
                let mut record = Record {
                    kind: serde_json::from_value(kind.into()).unwrap(),
                    seq,
                    time,
                    id: create_id(&seq.to_string()),
                    tree: Some(tree),
                    host: Some("host".into()),
                    session: Some("main".into()),
                    ..Record::default()
                };
                tokens.for_each(|field| set_field(&mut record, field));
                time = record.time;
                records.push(record);
            }
        }
    }
    History::new(records, Vec::new())
}

fn set_field(record: &mut Record, field: &str) {
    match field.split_once('=').unwrap_or((field, "")) {
        ("time", value) => record.time = value.parse().unwrap(),
        ("id", value) => record.id = Oid::parse(format!("{value:0<40}")).unwrap(),
        ("host", value) => record.host = Some(value.into()),
        ("session", value) => record.session = Some(value.into()),
        ("turn", value) => record.turn = Some(value.into()),
        ("call", value) => record.tool_call_id = Some(value.into()),
        ("label", value) => record.label = value.into(),
        ("path", value) => record.paths = Some(vec![value.as_bytes().into()]),
        ("restore", seq) => record.restore_id = Some(create_id(seq)),
        ("subagent", _) => record.is_subagent = true,
        ("no-tree", _) => record.tree = None,
        ("blocked", _) => record.is_blocked = true,
        ("undo", _) => record.action = Some(Action::Undo),
        ("redo", _) => record.action = Some(Action::Redo),
        ("bisect", _) => record.action = Some(Action::Bisect),
        ("finish", _) => record.recovery_action = Some(RecoveryAction::Finish),
        ("roll-back", _) => record.recovery_action = Some(RecoveryAction::RollBack),
        _ => panic!("unknown field {field}"),
    }
}

fn list_intervals(history: &History) -> Vec<attribution::Interval> {
    history.list_intervals(0, history.records.last().unwrap().tree.unwrap())
}

/// Describes the author of the only change in `history`, to `src/a`, with its turn and step index.
#[track_caller]
fn describe_author(history: &History) -> String {
    let [interval] = &list_intervals(history)[..] else { panic!("expected exactly one interval") };
    let change_author = history.find_author(interval, b"src/a");
    match (change_author.author, change_author.turn.zip(change_author.step)) {
        (Author::Unsure, _) => {
            format!("{:?}", history.explain_unsure_change(interval, b"src/a", |turn| turn == 0))
        }
        (author, Some((turn, step))) => format!("{author:?} {turn}.{step}"),
        (author, None) => format!("{author:?}"),
    }
}

#[track_caller]
fn assert_authors(cases: &[(&str, &str)]) {
    for (script, expected) in cases {
        assert_eq!(describe_author(&parse_history(script)), *expected, "{script}");
    }
}

#[test]
fn attributes_changes_in_one_session() {
    assert_authors(&[
        ("prompt, tool-start path=src/a, change, tool-end", "Edit 0.0"),
        ("prompt, tool-start path=src/a/child, change, tool-end", "Edit 0.0"),
        ("prompt, tool-start path=src/b, change, tool-end", "NoToolRunning"),
        ("prompt, tool-start, tool-end, tool-start, change, tool-end", "Command 0.1"),
        ("prompt, tool-start path=src/a, tool-start, change, tool-end", "Edit 0.0"),
        ("prompt, tool-start call=1, tool-start call=2, tool-end call=2, change, turn-end", "Command 0.0"),
        ("prompt, tool-start, tool-end, change, turn-end", "NoToolRunning"),
        ("prompt, tool-start, turn-end, change, prompt", "User"),
        ("prompt, tool-start subagent, turn-end, change, tool-end subagent", "Command 0.0"),
        ("prompt, tool-start, interrupt, change, prompt", "UnfinishedTool"),
        ("run, change, turn-end", "Command 0.0"),
        ("save, change, save", "User"),
    ]);
}

#[test]
fn attributes_changes_of_concurrent_sessions() {
    assert_authors(&[
        ("prompt, tool-start, tool-start session=b, change, tool-end", "ConcurrentSession { turn: 1 }"),
        ("prompt, tool-start, tool-start host=b, change, tool-end", "ConcurrentSession { turn: 1 }"),
        ("prompt, tool-start, tool-start session=b path=src/a, change, tool-end", "Edit 1.0"),
        ("prompt, tool-start, tool-start session=b path=src/b, change, tool-end", "Command 0.0"),
        ("prompt, tool-start, prompt session=b, change, tool-end", "Command 0.0"),
        (
            "tool-start path=src/a, tool-start session=b path=src/a, change, save",
            "ConcurrentSession { turn: 1 }",
        ),
    ]);
}

#[test]
fn a_tool_call_without_an_end_record_times_out() {
    let deadline_ms = 1000 + OPEN_TOOL_TIMEOUT_MS;
    for (start, author) in [("tool-start", "Command 0.0"), ("tool-start path=src/a", "Edit 0.0")] {
        for (end, time_ms, expected) in [
            ("prompt", deadline_ms, author),
            ("prompt", deadline_ms + 1, "UnfinishedTool"),
            ("turn-end", deadline_ms, author),
            ("turn-end", deadline_ms + 1, "UnfinishedTool"),
            ("tool-end", 2 * OPEN_TURN_TIMEOUT_MS, author),
            ("interrupt", 2 * OPEN_TURN_TIMEOUT_MS, author),
        ] {
            assert_authors(&[(
                &format!("prompt, {start} time=1000, change, {end} time={time_ms}"),
                expected,
            )]);
        }
    }
    assert_authors(&[
        ("run, change, turn-end time=9000000", "Command 0.0"),
        ("run, change, save time=400000", "UnfinishedTool"),
    ]);
}

#[test]
fn a_turn_without_an_end_record_times_out() {
    for (time_ms, expected) in [(OPEN_TURN_TIMEOUT_MS, "NoToolRunning"), (OPEN_TURN_TIMEOUT_MS + 1, "User")] {
        assert_authors(&[(&format!("prompt, save time={time_ms}, change, save"), expected)]);
    }
}

#[test]
fn missing_records_and_trees_make_the_author_unsure() {
    assert_authors(&[
        ("prompt, turn-end, gap, change, prompt", "MissingCheckpoint"),
        ("prompt, gap, tool-start, change, tool-end", "Command 0.0"),
        ("save, prompt no-tree, change, turn-end", "MissingCheckpoint"),
        ("prompt, tool-start no-tree, change, tool-end", "UnfinishedTool"),
        ("prompt, tool-start no-tree path=src/a, change, tool-end", "Edit 0.0"),
    ]);
}

#[test]
fn attributes_only_finished_restores_to_rewind() {
    assert_authors(&[
        ("prompt, tool-start, restore, change, goal restore=3, done restore=3", "Rewind"),
        ("restore, change, goal restore=1, save", "MissingCheckpoint"),
        ("restore, goal restore=1, failed restore=1, change, save", "User"),
    ]);
}

#[test]
fn an_active_nested_project_makes_only_commands_unsure() {
    for (start, path, period_ms, expected) in [
        ("tool-start", "src", 0..=15, "NestedProject"),
        ("tool-start", "src", 0..=10, "Command 0.0"),
        ("tool-start", "docs", 0..=15, "Command 0.0"),
        ("tool-start path=src/a", "src", 0..=15, "Edit 0.0"),
    ] {
        let mut history = parse_history(&format!("prompt, {start} time=10, change, tool-end time=20"));
        history.nested_projects = vec![NestedProject { path: path.into(), active_periods: vec![period_ms] }];
        assert_eq!(describe_author(&history), expected, "{start} in {path}");
    }
}

#[test]
fn groups_records_into_turns() {
    let cases: [(&str, &[&[RecordIndex]]); 6] = [
        ("prompt, save, tool-start, prompt", &[&[0, 2], &[1], &[3]]),
        ("prompt, prompt session=b, turn-end", &[&[0, 2], &[1]]),
        ("prompt turn=1, prompt turn=1, turn-end, prompt subagent", &[&[0, 1, 2, 3]]),
        ("prompt turn=1, tool-start turn=2", &[&[0, 1]]),
        ("prompt turn=1, turn-end, tool-start turn=2", &[&[0, 1], &[2]]),
        ("turn-end, restore, run, done", &[&[2]]),
    ];
    for (script, expected) in cases {
        let actual: Vec<_> = parse_history(script).turns.into_iter().map(|turn| turn.records).collect();
        assert_eq!(actual, expected, "{script}");
    }
}

#[test]
fn resolves_checkpoint_selectors() {
    let history = parse_history(
        "save label=base, prompt id=abcdef1, tool-start id=abcdef2, tool-end, turn-end, turn-end, save label=base, save label=1",
    );
    for (selector, expected) in [
        ("1", Ok(7)),
        ("4", Ok(0)),
        ("3.1", Ok(2)),
        ("3.end", Ok(4)),
        ("abcdef1.end", Ok(4)),
        ("ABCDEF2", Ok(2)),
        ("base", Ok(6)),
        ("abcdef", Err(ErrorCode::Ambiguous)),
    ] {
        let actual = history.resolve_selector(selector);
        assert_eq!(
            actual.map(|checkpoint| checkpoint.index).map_err(|error| error.code),
            expected,
            "{selector}"
        );
    }
    for selector in ["", "0", "5", "01", "+1", "3.0", "3.2", "1.end", "abcde", "unknown"] {
        assert_eq!(history.resolve_selector(selector).unwrap_err().code, ErrorCode::NotFound, "{selector}");
    }
}

#[test]
fn resolves_session_selectors() {
    let history = parse_history("prompt session=session-1a, prompt session=session-2, prompt, prompt host=b");
    for (selector, expected) in [
        ("session-2", Ok(("host", "session-2"))),
        ("session-1", Ok(("host", "session-1a"))),
        ("b:main", Ok(("b", "main"))),
        ("main", Err(ErrorCode::Ambiguous)),
        ("session", Err(ErrorCode::Ambiguous)),
        ("sess", Err(ErrorCode::NotFound)),
    ] {
        assert_eq!(history.select_session(selector).map_err(|error| error.code), expected, "{selector}");
    }
}

#[test]
fn undo_and_redo_stacks_follow_the_restores() {
    let first = "restore, change, goal restore=1, done restore=1";
    let second = "change, goal restore=4, done restore=4";
    let third = "change, goal restore=7, done restore=7";
    let interrupted = "restore, change, goal restore=4";
    // The expected values are the `seq` of the restores that undo and redo act on.
    for (script, expected) in [
        (format!("restore, {second}"), (Some(4), None)),
        (format!("restore undo restore=1, {second}"), (None, Some(4))),
        (format!("restore undo restore=1, {second}, restore redo restore=4, {third}"), (Some(7), None)),
        (format!("restore undo restore=1, {second}, restore, {third}"), (Some(7), None)),
        (format!("restore, {second}, restore undo restore=4, {third}"), (Some(1), Some(7))),
        (format!("restore undo blocked restore=1, {second}"), (Some(1), Some(4))),
        ("restore undo blocked restore=1, goal restore=4, done restore=4".into(), (Some(1), None)),
        ("restore, change, goal restore=4, failed restore=4".into(), (Some(1), None)),
        ("restore".into(), (Some(1), None)),
        (interrupted.into(), (Some(4), Some(4))),
        (format!("{interrupted}, save, restore finish restore=4, {third}"), (Some(4), None)),
        (format!("{interrupted}, save, restore roll-back restore=4, {third}"), (Some(1), None)),
        (format!("restore bisect, {second}"), (Some(4), Some(4))),
        (format!("restore bisect, {second}, restore roll-back restore=4, {third}"), (Some(1), None)),
    ] {
        let history = parse_history(&format!("{first}, {script}"));
        let get_seq = |restore: &undo_stack::Restore| history.records[restore.start].seq;
        let actual = (history.restores.peek_undo().map(get_seq), history.restores.peek_redo().map(get_seq));
        assert_eq!(actual, expected, "{script}");
    }
}

/// `list --all` resolves the id of every row. With a search per row, this size doesn't finish in minutes.
#[test]
fn resolves_every_id_of_a_long_history() {
    let turn = format!("prompt, {}turn-end", "tool-start, change, tool-end, ".repeat(20));
    let history = parse_history(&vec![turn; 1000].join(", "));
    let checkpoints = history.list_refs(true);
    assert_eq!(checkpoints.len(), 22_000);
    for checkpoint in checkpoints {
        let id = history.records[checkpoint.index].id.to_string();
        assert_eq!(history.resolve_selector(&id).unwrap().index, checkpoint.index);
    }
}
