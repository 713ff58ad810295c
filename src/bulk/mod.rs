//! Bulk data: files over 16 MiB, large ignored directories and ignored logs.
//!
//! The worktree's tree skips these paths, and `SourceId::Bulk` has them. `capture` builds that tree within a
//! time limit, with a `Pending` entry for each file that it had no time for. `worker` stores those files
//! without the write lock, and then replaces the entries.

mod capture;
mod clones;
mod index;
mod late_listing;
mod listing;
mod plan;
mod queue;
mod reader;
mod worker;

use crate::base::bulk_warning::BulkWarning;
use crate::base::error::Error;
use crate::base::skip_reason::SkipReason;
use crate::base::warning::Warning;
use crate::config::Config;
use crate::model::SkippedEntry;

pub use capture::{BulkCapture, CaptureMode, measure_bulk_data};
pub use index::BulkIndex;
pub use plan::BulkSource;
pub use queue::BulkQueue;
pub use worker::BulkWorker;

pub fn describe_capture_failure(error: Error) -> Warning {
    BulkWarning::CaptureFailed { cause: error.message }.into()
}

/// Whether the path that a scan skipped with `entry` is bulk data.
pub fn is_bulk_entry(config: &Config, entry: &SkippedEntry) -> bool {
    match entry.reason {
        SkipReason::Oversize => config.max_file_bytes.is_none_or(|max_bytes| entry.size <= max_bytes),
        reason => matches!(reason, SkipReason::Log | SkipReason::LargeIgnoredDirectory),
    }
}
