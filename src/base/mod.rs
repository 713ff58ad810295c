//! Types and utilities that every layer uses.

pub mod bulk_warning;
pub mod checkpoint_name;
pub mod checksummed_line;
pub mod deletion_notice;
pub mod denial;
pub mod error;
pub mod external_warning;
pub mod git_data_warning;
pub mod hint;
pub mod notice;
pub mod operation;
pub mod parallel;
pub mod progress;
pub mod revert_conflict;
pub mod skip_reason;
pub mod storage_warning;
pub mod unrestored;
pub mod warning;
pub mod watch_warning;
