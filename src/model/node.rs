//! The entries of a tree.

use super::object_id::Oid;
use crate::base::skip_reason::SkipReason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    File {
        id: Oid,
        mode: u16,
    },
    Link(Oid),
    Directory(Oid),
    /// The path existed, and its content wasn't saved.
    Skipped(SkippedEntry),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SkippedEntry {
    pub reason: SkipReason,
    pub is_directory: bool,
    /// `size` and `mtime_ns` are 0 unless `has_size_and_mtime` or `has_content_hash`.
    pub size: u64,
    pub mtime_ns: i64,
}

impl SkippedEntry {
    /// Each reason's keyword in tree metadata. The index is its code in the stat cache. Both are stored.
    pub const REASONS: [(SkipReason, &str); 16] = [
        (SkipReason::Repository, "repository"),
        (SkipReason::LiveState, "live-state"),
        (SkipReason::Special, "special"),
        (SkipReason::Generated, "generated"),
        (SkipReason::Log, "log"),
        (SkipReason::LargeIgnoredDirectory, "heavy"),
        (SkipReason::Ignored, "ignored"),
        (SkipReason::Excluded, "excluded"),
        (SkipReason::Forgotten, "forgotten"),
        (SkipReason::Oversize, "oversize"),
        (SkipReason::Unreadable, "unreadable"),
        (SkipReason::Lost, "lost"),
        (SkipReason::OutOfScope, "elsewhere"),
        (SkipReason::Pending, "pending"),
        (SkipReason::OverBulkLimit, "over-bulk-limit"),
        (SkipReason::Unsupported, "unsupported"),
    ];

    pub fn new(reason: SkipReason, is_directory: bool) -> SkippedEntry {
        SkippedEntry { reason, is_directory, size: 0, mtime_ns: 0 }
    }

    /// Replaces a blob that was evicted or lost. `mtime_ns` holds a prefix of `id`, so versions still compare.
    pub fn from_lost_blob(id: Oid) -> SkippedEntry {
        let prefix = *id.0.first_chunk().expect("an id has 20 bytes");
        SkippedEntry { mtime_ns: i64::from_be_bytes(prefix), ..SkippedEntry::new(SkipReason::Lost, false) }
    }

    /// Whether `from_lost_blob` created this entry.
    pub fn has_content_hash(&self) -> bool {
        self.reason == SkipReason::Lost && self.mtime_ns != 0
    }

    /// Whether `size` and `mtime_ns` were recorded, so that a restore can detect a modification.
    pub fn has_size_and_mtime(&self) -> bool {
        matches!(self.reason, SkipReason::Oversize | SkipReason::Unreadable)
    }

    /// The index of `reason` in `REASONS`.
    pub fn get_reason_code(&self) -> usize {
        SkippedEntry::REASONS
            .iter()
            .position(|(reason, _)| *reason == self.reason)
            .expect("every reason is listed")
    }
}

impl Node {
    pub fn get_tree_id(self) -> Option<Oid> {
        if let Node::Directory(id) = self { Some(id) } else { None }
    }

    /// Whether this is a directory, saved or skipped.
    pub fn is_directory(self) -> bool {
        matches!(self, Node::Directory(_) | Node::Skipped(SkippedEntry { is_directory: true, .. }))
    }

    /// The content id of a file or symlink.
    pub fn get_content_id(self) -> Option<Oid> {
        if let Node::File { id, .. } | Node::Link(id) = self { Some(id) } else { None }
    }

    pub fn as_skipped(self) -> Option<SkippedEntry> {
        if let Node::Skipped(skipped) = self { Some(skipped) } else { None }
    }
}
