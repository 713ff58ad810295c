use serde_json::json;

use super::*;
use crate::base::error::ErrorCode;
use crate::base::warning::{ApplyWarning, CoverageWarning, MaintenanceWarning};

#[test]
fn prefix_applies_to_commands_and_not_to_user_text() {
    let first_path = "`rewind undo`.txt".into();
    let warning = CoverageWarning::UnreadablePaths { first_path, has_others: false };
    let text = warning.format_message("$rewind");
    assert!(text.starts_with("`rewind undo`.txt "), "{text}");
    assert!(text.contains("`$rewind status`"), "{text}");
}

#[test]
fn terminal_only_command_ignores_prefix() {
    assert_eq!(Hint::RepairStore.format_message("/rewind"), Hint::RepairStore.to_string());
    let text = UnrestoredCause::MountPoint.format_message("$rewind");
    assert!(text.contains("from a terminal with `rewind show SEL:PATH > PATH`"), "{text}");
}

#[test]
fn stored_warning_keeps_its_text() {
    let warning = Warning::from(MaintenanceWarning::RecentTurnsRemoved);
    let serialized = serde_json::to_value(&warning).unwrap();
    let stored: Warning = serde_json::from_value(serialized.clone()).unwrap();
    assert_eq!(stored, Warning::Stored(warning.to_string()));
    assert_eq!(serde_json::to_value(&stored).unwrap(), serialized);
}

#[test]
fn error_json_includes_warnings_in_message() {
    let warning = Warning::from(ApplyWarning::RolledBack);
    let error = Error::new(ErrorCode::DiskFull, "Cause.", Hint::Retry).with_warnings([warning.clone()]);
    let (message, hint) = (format!("Cause. {warning}"), Hint::Retry.to_string());
    let expected = json!({ "code": "DISK_FULL", "message": message, "hint": hint, "paths": [] });
    assert_eq!(serde_json::to_value(&error).unwrap(), expected);
}

#[test]
fn renaming_a_target_leaves_other_text_unchanged() {
    let old_name = CheckpointName::Turn { number: 1 };
    let new_name = CheckpointName::Stable { short_id: "abc123".into(), label: String::new() };
    let rename_target = |title: PlanTitle| title.rename_target(&old_name, new_name.clone()).to_string();
    assert!(rename_target(PlanTitle::RevertTurn { target: old_name.clone() }).ends_with(" abc123"));
    assert!(rename_target(PlanTitle::RevertSession { session: "turn 1".into() }).ends_with(" turn 1"));
}
