//! The directory traversal. Each directory starts from its cached record, and updates the entries that differ.

mod databases;
mod entry;
mod hinted;
mod overrides;

use std::collections::BTreeMap;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bstr::BString;
use parking_lot::Mutex;

use super::coverage::{CoverageDecision, DirectoryRules, EntryLookup};
use super::hints::{ChangedPaths, HintMode};
use super::ignored_size::IgnoredDirectory;
use super::read_file::create_unreadable_node;
use super::stat_cache::{CacheEntry, CacheUpdate, DirectoryHeader, NO_RECORD, Totals};
use super::tracked::Repository;
use super::trust::{NO_FINGERPRINT, TrustPolicy};
use super::{MAX_DEPTH, MAX_FILES, PARALLEL_FILE_THRESHOLD, ScanOptions, ScanResult, Scanner};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::parallel;
use crate::base::progress::Phase;
use crate::base::skip_reason::SkipReason;
use crate::model::{Node, Oid, SkippedEntry, repo_path, write_tree};
use crate::platform::{Directory, FileStat, get_time_ns};

/// The `read_count` above which a `WalkMode::Adaptive` walk becomes parallel.
const PARALLEL_READ_THRESHOLD: u64 = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WalkMode {
    /// Single-threaded until it reaches a large directory or `PARALLEL_READ_THRESHOLD`.
    Adaptive,
    Parallel,
    /// Parallel, and reads no file content.
    CountOnly,
}

pub struct Walk<'a> {
    scanner: &'a Scanner<'a>,
    options: ScanOptions<'a>,
    mode: WalkMode,
    trust: TrustPolicy,
    file_count: AtomicU64,
    /// The number of files read, plus one for each 64 KiB.
    read_count: AtomicU64,
    /// The number of entries that a hint didn't allow to skip.
    visit_count: AtomicU64,
    /// The cancellation or timeout that stopped the walk.
    stop_error: OnceLock<Error>,
    /// Accumulates the lists of the result.
    result: Mutex<ScanResult>,
    /// The estimated cost of the reads in each top-level directory.
    read_costs: Mutex<BTreeMap<BString, u64>>,
}

/// The directory whose children are being visited.
struct DirectoryContext<'a> {
    rules: DirectoryRules<'a>,
    /// The innermost work tree that contains it.
    repository: Option<&'a Repository<'a>>,
    /// The outermost git-ignored directory that contains it.
    ignored_directory: Option<&'a IgnoredDirectory<'a>>,
    cached_header: &'a DirectoryHeader,
    /// The offset of `cached_header`'s record.
    cached_offset: u64,
    depth: usize,
    has_same_names: bool,
    has_same_rules: bool,
    /// The part of the hint below it. `None` if any entry may have changed.
    changed_paths: Option<&'a ChangedPaths>,
    /// Whether the decision for any child depends on Git's index.
    uses_index: AtomicBool,
    is_tree_changed: AtomicBool,
    is_record_changed: AtomicBool,
    read_cost: AtomicU64,
}

struct VisitedDirectory {
    node: Node,
    record_offset: u64,
    totals: Totals,
}

impl VisitedDirectory {
    fn from_skipped(node: Node) -> VisitedDirectory {
        VisitedDirectory { node, record_offset: NO_RECORD, totals: Totals::default() }
    }

    fn from_skip_reason(reason: SkipReason) -> VisitedDirectory {
        VisitedDirectory::from_skipped(Node::Skipped(SkippedEntry::new(reason, true)))
    }
}

impl<'a> Walk<'a> {
    pub fn new(scanner: &'a Scanner<'a>, options: ScanOptions<'a>, mode: WalkMode) -> Self {
        Walk {
            scanner,
            options,
            mode,
            trust: TrustPolicy::new(get_time_ns()),
            file_count: AtomicU64::new(0),
            read_count: AtomicU64::new(0),
            visit_count: AtomicU64::new(0),
            stop_error: OnceLock::new(),
            result: Mutex::new(ScanResult::new(Ok(Oid::UNKNOWN))),
            read_costs: Mutex::default(),
        }
    }

    pub fn walk_root(self, root: &Directory) -> Result<ScanResult> {
        let mut decision = CoverageDecision { is_force_included: true, ..CoverageDecision::default() };
        let visited = self.visit_directory(None, root, b"", &mut decision, self.scanner.cache.root_offset)?;
        let tree = match (self.stop_error.get(), visited.node) {
            (Some(error), _) => Err(self.add_timeout_context(error)),
            (None, Node::Directory(tree)) => Ok(tree),
            (None, _) => {
                return Err(Error::from_io(
                    "list",
                    self.scanner.root,
                    io::ErrorKind::PermissionDenied.into(),
                ));
            }
        };
        let mut result = self.result.into_inner();
        result.skipped.sort_by(|left, right| left.0.cmp(&right.0));
        result.partial_directories.sort_by(|left, right| left.0.cmp(&right.0));
        Ok(ScanResult {
            tree,
            root_offset: visited.record_offset,
            file_count: visited.totals.file_count,
            scanned_file_count: visited.totals.file_count,
            ..result
        })
    }

    /// If `error` is a timeout, names the top-level directory with the highest read cost.
    fn add_timeout_context(&self, error: &Error) -> Error {
        if error.code != ErrorCode::Timeout {
            return error.clone();
        }
        let message = match self.read_costs.lock().iter().max_by_key(|(_, cost)| **cost) {
            Some((directory, _)) => {
                let directory = repo_path::to_display_string(directory);
                format!("The checkpoint timed out, with most of the time spent in {directory}/.")
            }
            None => "The checkpoint timed out.".into(),
        };
        Error::new(ErrorCode::Timeout, message, Hint::FinishCheckpoint)
    }

    fn should_stop(&self) -> bool {
        if let Err(error) = self.scanner.operation.check_cancelled() {
            self.stop_error.get_or_init(|| error);
        }
        self.stop_error.get().is_some()
    }

    /// Updates `decision`, which `parent` made for `path`, if the directory's contents affect it.
    fn visit_directory(
        &self,
        parent: Option<&DirectoryContext>,
        directory: &Directory,
        path: &[u8],
        decision: &mut CoverageDecision,
        cached_offset: u64,
    ) -> Result<VisitedDirectory> {
        let depth = parent.map_or(0, |parent| parent.depth + 1);
        if depth > MAX_DEPTH {
            return Err(create_depth_limit_error(path));
        }
        let skip_unreadable =
            |stat, error| create_unreadable_node(path, stat, error).map(VisitedDirectory::from_skipped);
        let stat = match directory.stat_self() {
            Ok(stat) => stat,
            Err(error) => return skip_unreadable(None, error),
        };
        let record = self.scanner.cache.read_directory(cached_offset);
        let has_record = record.is_some();
        let (cached_header, mut children) = record.unwrap_or_default();
        let has_same_names =
            self.trust.is_listing_current(cached_header.listing_fingerprint, directory, &stat);
        let mut has_removed_entries = false;
        if !has_same_names {
            match directory.list_names(MAX_FILES as usize + 1) {
                Ok(names) if names.len() as u64 > MAX_FILES => return Err(create_file_limit_error(path)),
                Ok(names) => (children, has_removed_entries) = merge_listing(names, children),
                Err(error) => return skip_unreadable(Some(&stat), error),
            }
        }
        if let Some(parent) = parent {
            self.update_marker(parent, path, decision, has_record.then_some(&cached_header), &children);
            if decision.has_marker && !decision.may_contain_tracked_files() {
                return Ok(VisitedDirectory::from_skip_reason(SkipReason::Generated));
            }
        }
        let own_repository = find_child(&children, b".git")
            .map(|_| Repository::new(directory, path, &self.trust, cached_header.git_link.as_ref()));
        // The rules that ignore a linked worktree don't apply to its contents.
        let is_ignored =
            decision.is_ignored && !own_repository.as_ref().is_some_and(Repository::is_linked_worktree);
        let rules = DirectoryRules::enter_directory(
            self.scanner.coverage,
            parent.map(|parent| &parent.rules),
            directory,
            path,
            CoverageDecision { is_ignored, ..*decision },
            |name| look_up_entry(directory, &children, name),
        )?;
        let ignored_ancestor = parent.and_then(|parent| parent.ignored_directory).filter(|_| is_ignored);
        let ignored_root = (is_ignored && ignored_ancestor.is_none() && rules.exclusion.is_none())
            .then(|| IgnoredDirectory::new(directory));
        let is_tree_changed =
            has_removed_entries || cached_header.tree == Oid::UNKNOWN || cached_header.mode != stat.mode;
        let has_same_rules = cached_header.rules_hash == rules.hash;
        let context = DirectoryContext {
            has_same_names,
            has_same_rules,
            changed_paths: self
                .find_changed_paths(parent, (directory, path), &children)
                .filter(|_| has_same_rules),
            rules,
            repository: own_repository.as_ref().or(parent.and_then(|parent| parent.repository)),
            ignored_directory: ignored_ancestor.or(ignored_root.as_ref()),
            cached_header: &cached_header,
            cached_offset,
            depth,
            uses_index: AtomicBool::new(false),
            is_tree_changed: AtomicBool::new(is_tree_changed),
            is_record_changed: AtomicBool::new(false),
            read_cost: AtomicU64::new(0),
        };

        if has_removed_entries {
            self.verify_removals(&context);
        }
        let is_large = match self.has_hint_mode(HintMode::SkipUnchanged) {
            true => self.is_hinted_walk_large(&context, &children),
            false => children.len() as u64 > PARALLEL_FILE_THRESHOLD,
        };
        let use_parallel = self.mode != WalkMode::Adaptive
            || is_large
            || self.read_count.load(Relaxed) > PARALLEL_READ_THRESHOLD;
        let visited_names = self.visit_databases(&context, &mut children)?;
        parallel::for_each_mut(use_parallel, &mut children, |child| {
            let is_visited = visited_names.binary_search_by(|name| name[..].cmp(&child.name)).is_ok();
            if is_visited || self.try_skip_entry(&context, child) {
                Ok(())
            } else {
                self.visit_entry(&context, child, self.scanner.coverage.max_file_bytes)
            }
        })?;

        if context.ignored_directory.is_some_and(IgnoredDirectory::is_known_oversize) {
            if ignored_root.is_some() {
                self.discard_results_below(path);
            }
            return Ok(VisitedDirectory::from_skip_reason(SkipReason::LargeIgnoredDirectory));
        }
        if own_repository.as_ref().is_some_and(Repository::has_unreadable_index) {
            self.result.lock().unreadable_indexes.push(path.into());
        }
        if let Some(reason) = context.rules.exclusion {
            self.report_partial_directory(path, reason, &children);
        }
        self.write_directory(&context, &stat, own_repository.as_ref(), &children)
    }

    /// Removes the result's entries below `path`.
    fn discard_results_below(&self, path: &[u8]) {
        let mut result = self.result.lock();
        result.skipped.retain(|(skipped_path, _)| !repo_path::is_within(skipped_path, path));
        result.partial_directories.retain(|(directory, _)| !repo_path::is_within(directory, path));
    }

    /// Writes the directory's tree and its cache record, each only if it changed.
    fn write_directory(
        &self,
        context: &DirectoryContext,
        stat: &FileStat,
        own_repository: Option<&Repository>,
        children: &[CacheEntry],
    ) -> Result<VisitedDirectory> {
        let DirectoryContext { rules, cached_header, .. } = context;
        let mut totals = self.sum_totals(context, children)?;
        let repository = context.repository.filter(|_| totals.uses_index);
        totals.uses_index = repository.is_some() && own_repository.is_none();
        let mut header = DirectoryHeader { mode: stat.mode, totals, ..DirectoryHeader::default() };
        if self.stop_error.get().is_none() && self.mode != WalkMode::CountOnly {
            header.tree = if context.is_tree_changed.load(Relaxed) {
                let entries = children.iter().filter_map(|child| Some((&*child.name, child.node?)));
                write_tree(stat.mode, entries, self.scanner.writer)?
            } else {
                cached_header.tree
            };
            header.rules_hash = rules.hash;
            // The record omits an entry that disappeared during the scan, so the next scan must list again.
            header.listing_fingerprint = if children.iter().any(|child| child.node.is_none()) {
                NO_FINGERPRINT
            } else if context.has_same_names {
                cached_header.listing_fingerprint
            } else if context.changed_paths.is_some() && self.has_hint_mode(HintMode::SkipUnchanged) {
                // A current listing implies current entry types, which weren't checked for skipped entries.
                NO_FINGERPRINT
            } else {
                self.trust.get_listing_fingerprint(rules.directory, stat)
            };
            header.index_fingerprint = repository.map_or(NO_FINGERPRINT, Repository::get_index_fingerprint);
            header.git_link = own_repository.and_then(Repository::get_link);
        }
        let read_cost = context.read_cost.load(Relaxed);
        if read_cost > 0 {
            *self.read_costs.lock().entry(get_top_level_name(rules.path).into()).or_default() += read_cost;
        }
        let is_changed = header != **cached_header || context.is_record_changed.load(Relaxed);
        let record_offset = match self.scanner.update {
            Some(update) if is_changed || update.is_full_rewrite() => update.add_directory(&header, children),
            _ => context.cached_offset,
        };
        Ok(VisitedDirectory { node: Node::Directory(header.tree), record_offset, totals })
    }

    /// Also reports progress and the skipped `children`, and enforces `MAX_FILES`.
    fn sum_totals(&self, context: &DirectoryContext, children: &[CacheEntry]) -> Result<Totals> {
        let mut totals = Totals {
            record_bytes: CacheUpdate::compute_record_bytes(children),
            has_volatile_entries: children.iter().any(hinted::is_volatile),
            uses_index: context.uses_index.load(Relaxed),
            file_count: 0,
        };
        let mut direct_file_count = 0;
        for child in children {
            match child.node {
                Some(Node::Skipped(skipped)) if skipped.reason == SkipReason::OutOfScope => {}
                Some(Node::Skipped(skipped)) => self
                    .result
                    .lock()
                    .skipped
                    .push((repo_path::join_path(context.rules.path, &child.name), skipped)),
                Some(Node::Directory(_)) => {
                    totals.file_count += child.totals.file_count;
                    totals.record_bytes += child.totals.record_bytes;
                    totals.uses_index |= child.totals.uses_index;
                }
                Some(_) => direct_file_count += 1,
                None => {}
            }
        }
        totals.file_count += direct_file_count;
        let scanned_count = self.file_count.fetch_add(direct_file_count, Relaxed) + direct_file_count;
        if scanned_count.max(totals.file_count) > MAX_FILES {
            return Err(create_file_limit_error(context.rules.path));
        }
        self.scanner.operation.report_progress(Phase::Scan, scanned_count, None);
        Ok(totals)
    }
}

/// `children` is sorted by name.
fn find_child<'a>(children: &'a [CacheEntry<'a>], name: &[u8]) -> Option<&'a CacheEntry<'a>> {
    children.binary_search_by(|child| (*child.name).cmp(name)).ok().map(|index| &children[index])
}

/// Costs one `stat` if `name` is cached as a file.
fn look_up_entry(directory: &Directory, children: &[CacheEntry], name: &[u8]) -> EntryLookup {
    let Some(child) = find_child(children, name) else { return EntryLookup::Absent };
    let is_unchanged = |stat: FileStat| stat.compute_fingerprint() == child.file_fingerprint;
    match child.node {
        Some(Node::File { id, .. }) if directory.stat_entry(name).is_ok_and(is_unchanged) => {
            EntryLookup::Unchanged(id)
        }
        _ => EntryLookup::Present,
    }
}

/// Returns an entry for each of the sorted `names`, from `cached` where possible, and whether any entry of
/// `cached` is no longer listed.
fn merge_listing(names: Vec<BString>, cached: Vec<CacheEntry>) -> (Vec<CacheEntry>, bool) {
    let mut unmatched_count = cached.len();
    let mut cached = cached.into_iter().peekable();
    let children = names.into_iter().map(|name| {
        while cached.next_if(|child| *child.name < **name).is_some() {}
        let matched = cached.next_if(|child| *child.name == **name).inspect(|_| unmatched_count -= 1);
        matched.unwrap_or_else(|| CacheEntry { name: Vec::from(name).into(), ..CacheEntry::default() })
    });
    (children.collect(), unmatched_count > 0)
}

fn get_top_level_name(path: &[u8]) -> &[u8] {
    repo_path::iter_components(path).next().unwrap_or_default()
}

fn create_depth_limit_error(path: &[u8]) -> Error {
    let name = repo_path::to_display_string(get_top_level_name(path));
    let message = format!("{name}/ is more than {MAX_DEPTH} directories deep.");
    Error::new(ErrorCode::Limit, message, Hint::ReduceProjectSize)
}

fn create_file_limit_error(path: &[u8]) -> Error {
    let name = repo_path::to_display_string(get_top_level_name(path));
    let message = format!("The project has more than 1,000,000 files; the count passed that in {name}/.");
    Error::new(ErrorCode::Limit, message, Hint::ReduceProjectSize)
}
