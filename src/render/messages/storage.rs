//! The text of the warnings about the disk usage of bulk data and of all stores.

use super::Message;
use crate::base::storage_warning::StorageWarning;

impl Message for StorageWarning {
    fn format_message(&self, _prefix: &str) -> String {
        match self {
            StorageWarning::RecentBulkVersionsEvicted => {
                "Versions of bulk files less than a day old were removed to stay under maxBulkBytes. Raise \
                 that, or exclude large files that keep changing."
                    .into()
            }
            StorageWarning::BulkDataEvicted { root } => format!(
                "Bulk data was removed from earlier checkpoints of {root} to keep all stores under \
                 maxTotalBytes. Raise that to keep more."
            ),
            StorageWarning::TurnsEvicted { root } => format!(
                "Older file versions, steps or turns of {root} were removed to keep all stores under \
                 maxTotalBytes. Raise that to keep more."
            ),
            StorageWarning::TotalLimitExceeded { total_bytes, limit_bytes } => format!(
                "All stores together use {} MiB, over maxTotalBytes ({} MiB), and the rest is in use or is the \
                 only copy of your files. Raise the limit, or run `rewind forget` in a project whose history \
                 you don't need.",
                total_bytes.div_ceil(1 << 20),
                limit_bytes >> 20
            ),
        }
    }
}
