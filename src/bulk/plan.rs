//! Compares the listed bulk data with the index and `maxBulkBytes`, and derives the tree and the files to read.

use std::path::Path;

use bstr::BString;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::index::{BulkIndex, compute_version_key};
use super::is_bulk_entry;
use super::listing::{BulkRoot, ListedFile, Lister, Listing};
use crate::base::bulk_warning::BulkWarning;
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::base::skip_reason::SkipReason;
use crate::base::warning::Warning;
use crate::config::Config;
use crate::model::repo_path::{self, RepoPathBuf};
use crate::model::{Node, SkippedEntry};
use crate::platform::{FileStat, get_time_ns};
use crate::store::TreeEdit;
use crate::worktree::coverage::Coverage;
use crate::worktree::sqlite::{list_journal_paths, strip_journal_suffix};
use crate::worktree::trust::{NO_FINGERPRINT, TrustPolicy};
use crate::worktree::{ScanResult, ScanTrigger};

pub(super) type PathEdit = (BString, TreeEdit);

pub(super) fn create_skip_edit(path: &[u8], reason: SkipReason, is_directory: bool) -> PathEdit {
    (path.into(), TreeEdit::Set(Node::Skipped(SkippedEntry::new(reason, is_directory))))
}

/// A file as it was at the checkpoint.
#[derive(Serialize, Deserialize)]
pub(super) struct FileVersion {
    pub path: RepoPathBuf,
    pub fingerprint: u64,
    pub size: u64,
    pub mode: u16,
}

impl FileVersion {
    pub fn get_key(&self) -> u64 {
        compute_version_key(&self.path, self.fingerprint)
    }
}

/// Files that are stored together or not at all.
#[derive(Serialize, Deserialize)]
pub(super) struct ReadTask {
    /// A file, followed by its journals if it is a database.
    pub members: Vec<FileVersion>,
    pub inode: u64,
    /// The latest mtime of `members`.
    pub mtime_ns: i64,
    /// The tree has the index's nodes, which a write through a mapping may have outdated.
    pub is_recheck: bool,
    /// A program was writing the file, so its version at the checkpoint may never be readable.
    pub is_live: bool,
    /// Set if `members` were cloned: whether the stat proves their content.
    pub is_clone_trusted: Option<bool>,
}

impl ReadTask {
    pub fn get_path(&self) -> &[u8] {
        &self.members[0].path
    }

    pub fn sum_bytes(&self) -> u64 {
        self.members.iter().map(|member| member.size).sum()
    }
}

/// The size of the data in `tasks` that has no stored version.
pub(super) fn sum_pending_bytes(tasks: &[ReadTask]) -> u64 {
    tasks.iter().filter(|task| !task.is_recheck).map(ReadTask::sum_bytes).sum()
}

/// Which bulk data a checkpoint covers.
#[derive(Default)]
pub struct BulkCoverage {
    pub file_count: u64,
    pub skipped: Vec<(BString, SkippedEntry)>,
}

impl BulkCoverage {
    /// Makes a scan's `file_count` and `skipped` describe the entire checkpoint.
    pub fn merge_into(
        &self,
        config: &Config,
        file_count: &mut u64,
        skipped: &mut Vec<(BString, SkippedEntry)>,
    ) {
        *file_count += self.file_count;
        skipped.retain(|(_, entry)| !is_bulk_entry(config, entry));
        skipped.extend(self.skipped.iter().cloned());
        skipped.sort_by(|left, right| left.0.cmp(&right.0));
    }

    pub fn describe_over_limit(&self) -> Option<Warning> {
        let mut entries = self.skipped.iter().filter(|(_, entry)| entry.reason == SkipReason::OverBulkLimit);
        let (path, entry) = entries.next_back()?;
        let first_path = repo_path::to_display_string(path) + if entry.is_directory { "/" } else { "" };
        Some(BulkWarning::OverLimit { first_path, other_count: entries.count() }.into())
    }
}

#[derive(Default)]
pub(super) struct CapturePlan {
    /// The bulk tree, with a `Pending` entry for each file that has no stored version.
    pub edits: Vec<PathEdit>,
    /// Smallest first.
    pub tasks: Vec<ReadTask>,
    /// Roots whose listing timed out.
    pub unlisted_roots: Vec<BulkRoot>,
    /// Directories that are missing or changed after `PlanLimits::max_changed_ns`, so that their listing may lack
    /// entries that the checkpoint had.
    pub changed_directories: Vec<BString>,
    /// The unused part of `maxBulkBytes`.
    pub remaining_bytes: u64,
    /// The index key of each listed file.
    pub keys: HashSet<u64>,
    pub coverage: BulkCoverage,
}

/// A project's files and the rules that select its bulk data.
#[derive(Clone, Copy)]
pub struct BulkSource<'a> {
    pub root: &'a Path,
    pub config: &'a Config,
    pub coverage: &'a Coverage,
    /// The effective `maxBulkBytes`.
    pub max_bytes: u64,
}

pub(super) struct PlanLimits<'a> {
    pub max_bytes: u64,
    /// A file that changed after this time stays `Pending`.
    pub max_changed_ns: i64,
    pub operation: &'a OperationContext,
}

impl BulkSource<'_> {
    pub(super) fn list_roots(&self, scan: &ScanResult) -> Vec<BulkRoot> {
        scan.skipped.iter().filter(|(_, entry)| is_bulk_entry(self.config, entry)).cloned().collect()
    }

    pub(super) fn plan_capture(
        &self,
        roots: &[BulkRoot],
        index: &BulkIndex,
        limits: PlanLimits,
    ) -> Result<CapturePlan> {
        let PlanLimits { max_bytes, max_changed_ns, operation } = limits;
        let max_file_bytes = self.config.max_file_bytes.unwrap_or(u64::MAX);
        let lister = Lister { coverage: self.coverage, max_file_bytes, max_bytes, operation };
        let mut listings: Vec<_> = roots.iter().zip(lister.list_roots(self.root, roots)?).collect();
        // Smallest first, so that one huge path doesn't displace all others.
        listings.sort_by_key(|(_, listing)| listing.bytes);
        let mut plan = CapturePlan { remaining_bytes: max_bytes, ..CapturePlan::default() };
        let mut files = Vec::new();
        for (root, listing) in listings {
            files.extend(plan.add_listing(root, listing, max_changed_ns));
        }
        plan.coverage.file_count = files.len() as u64;
        let is_unchanged = |file: &ListedFile| file.changed_ns <= max_changed_ns;
        let scanned_versions: HashMap<_, _> = roots
            .iter()
            .filter(|(_, entry)| entry.has_size_and_mtime())
            .map(|(path, entry)| (path, (entry.size, entry.mtime_ns)))
            .collect();
        // The journals in the worktree's tree belong to the version that its scan found.
        let get_fingerprint = |ListedFile { path, stat, .. }: &ListedFile| match scanned_versions.get(path) {
            Some(version) if *version != (stat.size, stat.mtime_ns) => NO_FINGERPRINT,
            _ => stat.compute_fingerprint(),
        };
        let trust = TrustPolicy::new(get_time_ns());
        files.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        let find_file = |path: &[u8]| {
            files.binary_search_by(|file| file.path.as_slice().cmp(path)).ok().map(|index| &files[index])
        };
        let databases: HashSet<_> = files
            .iter()
            .filter_map(|file| strip_journal_suffix(&file.path).filter(|path| find_file(path).is_some()))
            .collect();
        for file in &files {
            if strip_journal_suffix(&file.path).is_some_and(|path| databases.contains(path)) {
                continue;
            }
            // SQLite rebuilds this file from the log.
            if file.path.strip_suffix(b"-shm").is_some_and(|path| databases.contains(path)) {
                plan.edits.push(create_skip_edit(&file.path, SkipReason::LiveState, false));
                continue;
            }
            let mut members = vec![file];
            if databases.contains(file.path.as_slice()) {
                members.extend(list_journal_paths(&file.path).iter().filter_map(|path| find_file(path)));
            }
            if members.iter().all(|member| is_unchanged(member)) {
                let versions: Vec<_> =
                    members.into_iter().map(|member| (member, get_fingerprint(member))).collect();
                plan.add_files(&versions, index, &trust);
            } else {
                plan.edits.extend(
                    members.iter().map(|member| create_skip_edit(&member.path, SkipReason::Pending, false)),
                );
            }
        }
        plan.tasks.sort_by_key(ReadTask::sum_bytes);
        Ok(plan)
    }
}

impl CapturePlan {
    /// Returns the files of `listing` that are covered.
    fn add_listing(&mut self, root: &BulkRoot, listing: Listing, max_changed_ns: i64) -> Vec<ListedFile> {
        let (path, is_directory) = (&root.0, root.1.is_directory);
        if listing.has_timed_out {
            self.edits.push(create_skip_edit(path, SkipReason::Pending, is_directory));
            self.unlisted_roots.push(root.clone());
            return Vec::new();
        }
        if listing.is_over_limit || listing.bytes > self.remaining_bytes {
            self.edits.push(create_skip_edit(path, SkipReason::OverBulkLimit, is_directory));
            self.coverage
                .skipped
                .push((path.clone(), SkippedEntry::new(SkipReason::OverBulkLimit, is_directory)));
            return Vec::new();
        }
        self.remaining_bytes -= listing.bytes;
        if is_directory && listing.directories.is_empty() && listing.skipped.is_empty() {
            self.changed_directories.push(path.clone());
        }
        for (path, stat) in listing.directories {
            self.changed_directories.extend((stat.ctime_ns > max_changed_ns).then(|| path.clone()));
            self.edits.push((path, TreeEdit::Directory(stat.mode)));
        }
        let to_edit =
            |(path, entry): &(BString, SkippedEntry)| (path.clone(), TreeEdit::Set(Node::Skipped(*entry)));
        self.edits.extend(listing.skipped.iter().map(to_edit));
        self.coverage.skipped.extend(listing.skipped);
        listing.files
    }

    /// Adds the edits for `members`, each with its fingerprint, and a task unless `index` proves all of them.
    fn add_files(&mut self, members: &[(&ListedFile, u64)], index: &BulkIndex, trust: &TrustPolicy) {
        let find_entry = |(file, fingerprint): &(&ListedFile, u64)| {
            let key = compute_version_key(&file.path, *fingerprint);
            self.keys.insert(key);
            index.get_entry(key)
        };
        let entries: Vec<_> = members.iter().map(find_entry).collect();
        let is_stored = entries.iter().all(Option::is_some);
        let mut needs_read = !is_stored;
        for ((file, _), entry) in members.iter().zip(entries) {
            self.edits.push(match entry.filter(|_| is_stored) {
                Some(entry) => {
                    needs_read |= trust.is_recheck_due(entry.recheck, &file.stat, ScanTrigger::TurnHook);
                    (file.path.clone(), TreeEdit::Set(entry.node))
                }
                None => create_skip_edit(&file.path, SkipReason::Pending, false),
            });
        }
        if !needs_read {
            return;
        }
        let to_version = |&(file, fingerprint): &(&ListedFile, u64)| {
            let FileStat { size, mode, .. } = file.stat;
            FileVersion { path: RepoPathBuf(file.path.clone()), fingerprint, size, mode }
        };
        self.tasks.push(ReadTask {
            members: members.iter().map(to_version).collect(),
            inode: members[0].0.stat.inode,
            mtime_ns: members.iter().map(|(file, _)| file.stat.mtime_ns).max().unwrap_or_default(),
            is_recheck: is_stored,
            is_live: false,
            is_clone_trusted: None,
        });
    }
}
