//! The text that records keep of prompts and commands, without secrets.

use crate::model::event::{Event, EventKind, RUN_HOST};
use crate::model::record::{Record, RecordKind};
use crate::shell::{format_command_label, redact_tokens};

/// Limits a prompt's label, because every reader parses the entire history file.
const MAX_PROMPT_BYTES: usize = 4096;
/// Redaction comes before truncation, so that a token that spans `MAX_PROMPT_BYTES` is still recognized.
const MAX_SCANNED_BYTES: usize = 2 * MAX_PROMPT_BYTES;
/// Bounds `redact_until_stable`. One pass is usually enough.
const MAX_PASS_COUNT: usize = 8;
/// How release 0.1.0 stored a command that could write a secret file. The file's name and `)` follow.
const WITHHELD_COMMAND_PREFIX: &str = "(a command that names ";

#[derive(Clone, Copy)]
enum TextKind {
    Prose,
    Command,
}

pub fn build_label(event: &Event) -> String {
    let text = event.text.as_deref().unwrap_or_default();
    let kind = match event.kind {
        EventKind::Prompt => TextKind::Prose,
        EventKind::ToolStart => TextKind::Command,
        EventKind::Run => classify_run_label(Some(&event.host), text),
        _ => return String::new(),
    };
    format_label(kind, text)
}

/// `rewind run` records a command. The API's `run` takes any description, which may also be a command.
fn classify_run_label(host: Option<&str>, text: &str) -> TextKind {
    let is_option = |token: &str| token.starts_with('-') && token.contains(char::is_alphabetic);
    let has_shell_syntax = text.contains(['=', '<', '>', '|', '$'])
        || text.contains("&&")
        || text.split_whitespace().any(is_option);
    if has_shell_syntax || host.is_none_or(|host| host == RUN_HOST) {
        TextKind::Command
    } else {
        TextKind::Prose
    }
}

fn format_label(kind: TextKind, text: &str) -> String {
    match kind {
        TextKind::Prose => {
            let mut label = redact_tokens(&text[..text.floor_char_boundary(MAX_SCANNED_BYTES)]);
            label.truncate(label.floor_char_boundary(MAX_PROMPT_BYTES));
            label
        }
        TextKind::Command => format_command_label(text),
    }
}

/// Redacts a label that any release stored. Idempotent.
pub fn redact_record(record: &mut Record) {
    record.label = get_redacted_label(record, None);
}

/// The label of a stored `record`, for display. `target` is the record that `record.target` identifies.
///
/// A restore's title quotes its target's label. The quotation stays only if `target` shows that it is safe.
pub fn get_redacted_label(record: &Record, target: Option<&Record>) -> String {
    let label = record.label.as_str();
    match record.kind {
        RecordKind::Run | RecordKind::ToolStart if label.starts_with(WITHHELD_COMMAND_PREFIX) => {
            let name = label[WITHHELD_COMMAND_PREFIX.len()..].trim_end_matches(')');
            redact_until_stable(TextKind::Command, &format!("… {name}"))
        }
        RecordKind::Prompt => redact_until_stable(TextKind::Prose, label),
        RecordKind::ToolStart => redact_until_stable(TextKind::Command, label),
        RecordKind::Run => redact_until_stable(classify_run_label(record.host.as_deref(), label), label),
        RecordKind::Restore if record.target.is_some() && !target.is_some_and(has_safe_label) => {
            remove_quotation(label)
        }
        // A save's label is a selector that the user chose.
        _ => label.into(),
    }
}

fn has_safe_label(record: &Record) -> bool {
    get_redacted_label(record, None) == record.label
}

/// A replacement can change how its neighbors are read, so one pass isn't always a fixed point.
fn redact_until_stable(kind: TextKind, text: &str) -> String {
    let mut label = text.to_owned();
    for _ in 0..MAX_PASS_COUNT {
        let redacted = format_label(kind, &label);
        if redacted == label {
            break;
        }
        label = redacted;
    }
    label
}

fn remove_quotation(title: &str) -> String {
    match title.split_once(" \"") {
        Some((prefix, quoted)) => [prefix, quoted.rsplit_once('"').map_or("", |(_, suffix)| suffix)].concat(),
        None => title.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Oid;

    fn create_record(kind: RecordKind, label: &str) -> Record {
        Record { kind, label: label.into(), target: Some(Oid::UNKNOWN), ..Record::default() }
    }

    #[test]
    fn redacts_stored_labels_idempotently() {
        for (kind, stored, expected) in [
            (RecordKind::ToolStart, "mysql -phunter2 -e 'select", "mysql -p… -e …"),
            (RecordKind::ToolStart, "cat > .env <<EOF", "cat > .env …"),
            (RecordKind::ToolStart, "(a command that names .env)", "… .env"),
            (RecordKind::Run, "dotenv set KEY hunter2 -f .env", "dotenv set … … -f .env"),
            (RecordKind::Prompt, "use password=hunter2 here", "use password=[redacted] here"),
            (RecordKind::Restore, r#"Revert 1f3a9c2e "Bash: echo "hunter2"""#, "Revert 1f3a9c2e"),
            (RecordKind::Save, "token=before", "token=before"),
        ] {
            let mut record = create_record(kind, stored);
            for _ in 0..2 {
                redact_record(&mut record);
                assert_eq!(record.label, expected);
            }
        }
    }

    #[test]
    fn keeps_a_quotation_only_if_its_target_is_safe() {
        let restore = create_record(RecordKind::Restore, r#"Revert 1f3a9c2e "rm -rf src""#);
        let get_title = |label| get_redacted_label(&restore, Some(&create_record(RecordKind::Run, label)));
        assert_eq!(get_title("rm -rf src"), restore.label);
        assert_eq!(get_title("rm -rf src; echo hunter2"), "Revert 1f3a9c2e");
    }

    #[test]
    fn redacts_a_token_that_spans_the_length_limit() {
        let prompt = format!("{} ghp_{}", "a".repeat(MAX_PROMPT_BYTES - 12), "A1b2".repeat(9));
        assert!(format_label(TextKind::Prose, &prompt).ends_with(" [redacted]"));
    }
}
