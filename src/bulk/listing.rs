//! Lists the files below the paths that the worktree's scan skipped as bulk data. Reads no content.

use std::io;
use std::path::Path;

use bstr::BString;
use parking_lot::Mutex;

use crate::base::error::{ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::base::skip_reason::SkipReason;
use crate::model::{Node, SkippedEntry, repo_path};
use crate::platform::{Directory, FileStat, FileType, bytes_to_path, is_unresolved_path};
use crate::worktree::coverage::{Coverage, CoverageDecision, DirectoryRules, EntryLookup, MARKER_FILES};
use crate::worktree::read_file::{create_skipped_node, create_unreadable_node};
use crate::worktree::{MAX_DEPTH, MAX_FILES};

/// Up to this many entries in a directory, starting threads costs more than it saves.
const PARALLEL_ENTRY_THRESHOLD: usize = 32;

/// A path that the worktree's scan skipped as bulk data.
pub(super) type BulkRoot = (BString, SkippedEntry);

pub(super) struct ListedFile {
    pub path: BString,
    pub stat: FileStat,
    /// The latest ctime of the file and of its ancestors within the root. A rename changes one of them.
    pub changed_ns: i64,
}

/// The contents of one `BulkRoot`.
#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<ListedFile>,
    pub directories: Vec<(BString, FileStat)>,
    pub skipped: Vec<(BString, SkippedEntry)>,
    pub bytes: u64,
    /// The listing stopped at `Lister::max_bytes` or `MAX_FILES`.
    pub is_over_limit: bool,
    pub has_timed_out: bool,
}

impl Listing {
    fn add_skipped(&mut self, path: &[u8], node: Node) {
        self.skipped.extend(node.as_skipped().map(|entry| (path.into(), entry)));
    }
}

pub(super) struct Lister<'a> {
    pub coverage: &'a Coverage,
    pub max_file_bytes: u64,
    pub max_bytes: u64,
    pub operation: &'a OperationContext,
}

impl Lister<'_> {
    /// One listing for each of `roots`, which are sorted by path and relative to `project_root`.
    pub fn list_roots(&self, project_root: &Path, roots: &[BulkRoot]) -> Result<Vec<Listing>> {
        let mut listings = Vec::new();
        if let Some(directory) =
            ignore_not_found(Directory::open(project_root)).with_io_context("read", project_root)?
        {
            let rules = self.enter_directory(None, &directory, b"", false)?;
            self.visit_ancestor(&rules, roots, &mut listings)?;
        }
        listings.resize_with(roots.len(), Listing::default);
        Ok(listings)
    }

    fn enter_directory<'a>(
        &'a self,
        parent: Option<&'a DirectoryRules<'a>>,
        directory: &'a Directory,
        path: &'a [u8],
        is_ignored: bool,
    ) -> Result<DirectoryRules<'a>> {
        let look_up = |name: &[u8]| match ignore_not_found(directory.stat_entry(name)) {
            Ok(None) => EntryLookup::Absent,
            _ => EntryLookup::Present,
        };
        let decision = CoverageDecision { is_ignored, ..CoverageDecision::default() };
        DirectoryRules::enter_directory(self.coverage, parent, directory, path, decision, look_up)
    }

    /// Appends a listing for each of `roots`, all of which are below the directory of `rules`.
    fn visit_ancestor(
        &self,
        rules: &DirectoryRules,
        roots: &[BulkRoot],
        listings: &mut Vec<Listing>,
    ) -> Result<()> {
        fn get_child_name<'a>(rules: &DirectoryRules, root: &'a BulkRoot) -> &'a [u8] {
            repo_path::iter_components(&root.0[rules.path.len()..]).next().unwrap_or_default()
        }
        for group in roots.chunk_by(|left, right| get_child_name(rules, left) == get_child_name(rules, right))
        {
            let name = get_child_name(rules, &group[0]);
            let path = repo_path::join_path(rules.path, name);
            if path == group[0].0 {
                listings.push(self.list_root(rules, name)?);
                continue;
            }
            match rules.directory.open_subdirectory(name) {
                Ok(directory) => {
                    let is_ignored = rules.classify_entry(name, true)?.is_ignored;
                    let child_rules = self.enter_directory(Some(rules), &directory, &path, is_ignored)?;
                    self.visit_ancestor(&child_rules, group, listings)?;
                }
                Err(error) if is_unresolved_path(&error) => {
                    listings.extend(group.iter().map(|_| Listing::default()))
                }
                Err(error) => return Err(error).with_io_context("read", bytes_to_path(&path)),
            }
        }
        Ok(())
    }

    fn list_root(&self, parent: &DirectoryRules, name: &[u8]) -> Result<Listing> {
        let listing = Mutex::default();
        match self.visit_entry(parent, name, i64::MIN, &listing) {
            Err(error) if error.code == ErrorCode::Timeout => {
                Ok(Listing { has_timed_out: true, ..Listing::default() })
            }
            result => result.map(|()| listing.into_inner()),
        }
    }

    fn visit_entry(
        &self,
        parent: &DirectoryRules,
        name: &[u8],
        parent_changed_ns: i64,
        listing: &Mutex<Listing>,
    ) -> Result<()> {
        self.operation.check_cancelled()?;
        if listing.lock().is_over_limit {
            return Ok(());
        }
        let path = repo_path::join_path(parent.path, name);
        let add_skipped = |node| listing.lock().add_skipped(&path, node);
        let add_unreadable = |stat: Option<&FileStat>, error: io::Error| {
            create_unreadable_node(&path, stat, error).map(add_skipped)
        };
        let stat = match ignore_not_found(parent.directory.stat_entry(name)) {
            Ok(Some(stat)) => stat,
            Ok(None) => return Ok(()),
            Err(error) => return add_unreadable(None, error),
        };
        let (is_directory, changed_ns) =
            (stat.kind == FileType::Directory, stat.ctime_ns.max(parent_changed_ns));
        let skip_entry = |reason| {
            add_skipped(Node::Skipped(SkippedEntry::new(reason, is_directory)));
            Ok(())
        };
        let decision = parent.classify_entry(name, is_directory)?;
        if let Some(reason) = decision.skip_reason.filter(|reason| *reason != SkipReason::Log) {
            return skip_entry(reason);
        }
        if stat.kind == FileType::Special {
            return skip_entry(SkipReason::Special);
        }
        if !is_directory {
            let mut listing = listing.lock();
            if stat.kind == FileType::File && stat.size > self.max_file_bytes {
                listing.add_skipped(&path, create_skipped_node(SkipReason::Oversize, &stat));
                return Ok(());
            }
            listing.bytes += stat.size;
            listing.files.push(ListedFile { path, stat, changed_ns });
            listing.is_over_limit = listing.bytes > self.max_bytes || listing.files.len() as u64 > MAX_FILES;
            return Ok(());
        }
        if repo_path::iter_components(&path).count() > MAX_DEPTH {
            return skip_entry(SkipReason::Unreadable);
        }
        let open_and_list = parent.directory.open_subdirectory(name).and_then(|directory| {
            directory.list_names(MAX_FILES as usize + 1).map(|names| (directory, names))
        });
        let (directory, names) = match ignore_not_found(open_and_list) {
            Ok(Some(opened)) => opened,
            Ok(None) => return Ok(()),
            Err(error) => return add_unreadable(Some(&stat), error),
        };
        let has_child = |marker: &&[u8]| names.binary_search_by(|name| name.as_slice().cmp(marker)).is_ok();
        if !decision.is_force_included && MARKER_FILES.iter().any(has_child) {
            return skip_entry(SkipReason::Generated);
        }
        listing.lock().directories.push((path.clone(), stat));
        let rules = self.enter_directory(Some(parent), &directory, &path, decision.is_ignored)?;
        let visit_child = |name: &BString| self.visit_entry(&rules, name, changed_ns, listing);
        parallel::map_items(names.len() > PARALLEL_ENTRY_THRESHOLD, &names, visit_child).map(drop)
    }
}
