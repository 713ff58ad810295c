//! The text of the warnings about bulk data.

use super::Message;
use crate::base::bulk_warning::BulkWarning;

impl Message for BulkWarning {
    fn format_message(&self, prefix: &str) -> String {
        match self {
            BulkWarning::OverLimit { first_path, other_count } => format!(
                "{} {} saved (over maxBulkBytes), so changes there can't be undone. \
                 Raise maxBulkBytes, or exclude other large data in .rewindignore.",
                super::format_first_and_count(first_path, *other_count),
                if *other_count == 0 { "isn't" } else { "aren't" }
            ),
            BulkWarning::Unreadable { first_path } => format!(
                "{first_path} can't be read, and so can't be saved. `{prefix} status` lists what isn't covered."
            ),
            BulkWarning::ChangedBeforeStored { first_path } => format!(
                "{first_path} changed while it was being saved, so one checkpoint doesn't have it. \
                 `{prefix} save` waits until large data is saved."
            ),
            BulkWarning::CaptureFailed { cause } => format!(
                "Some large files, large ignored directories or ignored logs weren't saved. {cause} \
                 The next prompt or `{prefix} save` tries again."
            ),
        }
    }
}
