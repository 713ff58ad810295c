//! The text of the messages about paths that are preserved for a tool call.

use super::Message;
use crate::base::external_warning::{ExternalCause, ExternalWarning};
use crate::render::escape_text;
use crate::render::text::{format_count, format_size};

impl Message for ExternalWarning {
    fn format_message(&self, prefix: &str) -> String {
        match self {
            ExternalWarning::NotPreserved { path, cause } => {
                format!(
                    "{path} couldn't be saved completely, so this tool's changes there may be permanent. {cause}"
                )
            }
            ExternalWarning::Deleted { path, other_count, short_id } => {
                let (others, pronoun) = match other_count {
                    0 => (String::new(), "it"),
                    _ => (format!(" and {}", format_count(*other_count, "other path")), "them"),
                };
                format!(
                    "this turn deleted {}{others} outside the project. \
                     `{prefix} restore {short_id} --external --deleted` restores {pronoun}.",
                    escape_text(path)
                )
            }
            ExternalWarning::LargeCapture { bytes } => format!(
                "{} that a tool deleted or overwrote is kept for retentionDays, and still uses disk space. \
                 `rewind forget PATH` frees it now.",
                format_size(*bytes)
            ),
        }
    }
}

impl Message for ExternalCause {
    fn format_message(&self, prefix: &str) -> String {
        match self {
            ExternalCause::NotRequested { is_deleted, file_count, is_revert, short_id, path_argument, is_new } => format!(
                "{}{} outside the project{}; `{prefix} {} {short_id} --external{}` brings it back",
                if *is_new { "created since, then " } else { "" },
                if *is_deleted { "deleted" } else { "overwritten" },
                file_count.map(|count| format!(" ({})", format_count(count as usize, "file"))).unwrap_or_default(),
                if *is_revert { "revert" } else { "restore" },
                path_argument.as_ref().map(|path| format!(" -- {path}")).unwrap_or_default(),
            ),
            ExternalCause::NotDestroyed => "it was preserved only before that checkpoint; select an earlier one".into(),
            ExternalCause::ContentMissing => {
                "a tool deleted or overwrote it, and its earlier content wasn't saved or is no longer in the store".into()
            }
            ExternalCause::ChangedSince { short_id } => format!(
                "it has changed since a tool destroyed it; `{prefix} restore {short_id} --external` overwrites it"
            ),
            ExternalCause::Replaced => {
                "it or one of its parents is now of another kind, such as a symlink; move that away, then try again".into()
            }
            ExternalCause::DatabaseInUse => "a SQLite database with a newer journal; stop its program, then try again".into(),
            ExternalCause::WriteFailed { message } => format!("{message} Fix that, then try again"),
            ExternalCause::Recreated => "the restore recreated it, and it is kept".into(),
        }
    }
}
