//! The project's current files: a parallel walk that builds a tree from a directory, and reads only the
//! files whose stat differs from the stat cache.

pub mod baseline;
pub mod coverage;
#[cfg(test)]
mod coverage_tests;
pub mod database_lock;
pub mod hints;
mod ignored_size;
pub mod patterns;
pub mod read_file;
pub mod sensitive;
mod snapshotter;
pub mod spelling;
pub mod sqlite;
pub mod stat_cache;
mod tracked;
pub mod trust;
mod walk;

use std::path::Path;
use std::time::Instant;

use bstr::BString;

use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::base::skip_reason::SkipReason;
use crate::model::repo_path::RepoPathBuf;
use crate::model::{NullObjectWriter, ObjectWriter, Oid, SkippedEntry, Tree};
use crate::platform::{Directory, raise_open_file_limit};
use baseline::Baseline;
use coverage::Coverage;
use hints::{HintMode, ScanHint};
pub use snapshotter::Snapshotter;
use stat_cache::{CacheUpdate, NO_RECORD, StatCache};
use walk::{Walk, WalkMode};

pub const MAX_FILES: u64 = 1_000_000;
pub const MAX_DEPTH: usize = 256;
/// Below this many files, starting threads costs more than it saves.
const PARALLEL_FILE_THRESHOLD: u64 = 600;
/// The threshold for a scan with a path filter, which has no cache and reads every path in the filter.
const PARALLEL_NAMED_PATH_THRESHOLD: usize = 16;

/// What requested a scan. Hooks delay the agent, so their scans omit some checks.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ScanTrigger {
    /// A CLI command or an API call.
    #[default]
    Command,
    /// Postpones `Recheck::Deferred` reads until the writeback window ends.
    TurnHook,
    /// Like `TurnHook`, and doesn't look for a new `.git` in each excluded directory.
    ToolHook,
}

#[derive(Clone, Copy, Default)]
pub struct ScanOptions<'a> {
    /// Consulted only for a directory that has no record in the stat cache.
    pub baseline: Option<&'a Baseline<'a>>,
    pub trigger: ScanTrigger,
    /// Paths that an edit tool is about to write.
    pub targets: &'a [RepoPathBuf],
    /// Requires a complete stat cache, and must include `targets`.
    pub hint: Option<ScanHint<'a>>,
}

pub struct Scanner<'a> {
    pub root: &'a Path,
    pub coverage: &'a Coverage,
    pub cache: &'a StatCache,
    /// Receives the changed cache records. `None` for a read-only scan.
    pub update: Option<&'a CacheUpdate>,
    pub writer: &'a dyn ObjectWriter,
    pub operation: &'a OperationContext,
}

pub struct ScanResult {
    /// An error if the scan was cancelled or timed out. The files read until then can still be cached.
    pub tree: Result<Oid>,
    /// The offset of the root's record in the updated cache.
    root_offset: u64,
    pub file_count: u64,
    /// `file_count` before a caller adds bulk data to it.
    pub scanned_file_count: u64,
    /// Sorted by path. After `HintMode::SkipUnchanged`, this and `partial_directories` are complete only for
    /// `.git` entries, and for the hinted paths with their ancestors and descendants.
    pub skipped: Vec<(BString, SkippedEntry)>,
    /// Directories that a default excludes, except for their tracked files. Sorted by path.
    pub partial_directories: Vec<(BString, SkipReason)>,
    /// The `ScanOptions::targets` that are tracked files in such a directory.
    pub saved_targets: Vec<BString>,
    /// Work trees whose Git index was needed and couldn't be read.
    pub unreadable_indexes: Vec<BString>,
    /// Whether a path that the stat cache had as saved is skipped now.
    has_lost_coverage: bool,
    /// The paths that changed although the hint lacks them. Only `HintMode::Verify` finds them.
    pub unhinted_changes: Vec<BString>,
    /// Whether a hinted file has other hard links, so that the hint may lack its other names.
    has_linked_change: bool,
}

impl ScanResult {
    fn new(tree: Result<Oid>) -> ScanResult {
        ScanResult {
            tree,
            root_offset: NO_RECORD,
            file_count: 0,
            scanned_file_count: 0,
            skipped: Vec::new(),
            partial_directories: Vec::new(),
            saved_targets: Vec::new(),
            unreadable_indexes: Vec::new(),
            has_lost_coverage: false,
            unhinted_changes: Vec::new(),
            has_linked_change: false,
        }
    }
}

impl Scanner<'_> {
    pub fn scan_tree(&self) -> Result<ScanResult> {
        self.scan_with_options(ScanOptions::default())
    }

    pub fn scan_with_options(&self, options: ScanOptions) -> Result<ScanResult> {
        // A project whose directory was deleted is empty, and can be restored.
        let Some(root) = ignore_not_found(Directory::open(self.root)).with_io_context("read", self.root)?
        else {
            return Ok(ScanResult::new(Ok(Tree::default().write_to(self.writer)?)));
        };
        raise_open_file_limit();
        let use_parallel = match self.coverage.get_filter_size() {
            Some(path_count) => path_count > PARALLEL_NAMED_PATH_THRESHOLD,
            None if options.hint.is_some_and(|hint| hint.mode == HintMode::SkipUnchanged) => false,
            None => match self.cache.read_root_header() {
                Some(header) => {
                    header.tree == Oid::UNKNOWN || header.totals.file_count > PARALLEL_FILE_THRESHOLD
                }
                None => {
                    self.check_limits(&root, options)?;
                    true
                }
            },
        };
        let mode = if use_parallel { WalkMode::Parallel } else { WalkMode::Adaptive };
        Walk::new(self, options, mode).walk_root(&root)
    }

    /// Checks `MAX_FILES` and `MAX_DEPTH` before a first scan reads any file.
    fn check_limits(&self, root: &Directory, options: ScanOptions) -> Result<()> {
        // The count gets a third of the remaining time, so that the scan makes progress on a slow disk.
        let now = Instant::now();
        let deadline =
            self.operation.deadline.map(|deadline| now + deadline.saturating_duration_since(now) / 3);
        let operation =
            OperationContext { deadline, on_progress: None, cancelled: self.operation.cancelled.clone() };
        let scanner = Scanner { update: None, writer: &NullObjectWriter, operation: &operation, ..*self };
        Walk::new(&scanner, options, WalkMode::CountOnly).walk_root(root).map(drop)
    }
}
