//! Lists the entries to preserve, under the same rules as a project's scan. Reads no content.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bstr::BString;

use super::entry::SavedEntry;
use super::scope::CaptureScope;
use super::targets::ResolvedTarget;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::skip_reason::SkipReason;
use crate::config::Config;
use crate::model::repo_path;
use crate::platform::{Directory, FileStat, FileType, bytes_to_path, is_unresolved_path};
use crate::worktree::coverage::{
    Coverage, CoverageDecision, DirectoryRules, EntryLookup, MARKER_FILES, is_generated,
};
use crate::worktree::{MAX_DEPTH, MAX_FILES};

/// Whether a checkpoint already has this version of the file at an absolute path.
pub type CoverageTest<'a> = &'a dyn Fn(&Path, &FileStat) -> bool;

pub(super) struct Lister<'a> {
    pub scope: &'a CaptureScope,
    pub config: &'a Config,
    pub coverage: &'a Coverage,
    pub forgotten_paths: &'a [PathBuf],
    pub is_covered: CoverageTest<'a>,
    pub operation: &'a OperationContext,
    pub entries: Vec<SavedEntry>,
}

/// A directory whose entries are visited.
struct Level<'a> {
    rules: &'a DirectoryRules<'a>,
    path: &'a Path,
    /// The nearest work tree, as a prefix of `rules.path`. Anchored `exclude` patterns start there.
    work_tree: &'a [u8],
    /// No rule applies inside a version control system's directory.
    is_in_repository: bool,
    depth: usize,
}

/// `None` if the path is gone or is inaccessible, and so to the tool too.
fn ignore_inaccessible<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match result {
        Err(error) if is_unresolved_path(&error) || error.kind() == ErrorKind::PermissionDenied => Ok(None),
        result => result.map(Some).with_io_context("read", path),
    }
}

fn has_entry(directory: &Directory, name: &[u8]) -> bool {
    directory.stat_entry(name).is_ok()
}

fn get_name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}

impl Lister<'_> {
    /// Lists `targets`, which have the same parent.
    pub fn list_siblings(&mut self, targets: &[&ResolvedTarget]) -> Result<()> {
        let Some(parent) = targets[0].path.parent() else { return Ok(()) };
        let mut ancestors = Vec::new();
        for path in parent.ancestors() {
            let Some(directory) = ignore_inaccessible(Directory::open(path), path)? else { break };
            ancestors.push((path, directory));
            if path == self.scope.root {
                break;
            }
        }
        self.visit_ancestor(None, &ancestors, targets)
    }

    /// Visits the last of `ancestors`, which is a child of `parent`.
    fn visit_ancestor(
        &mut self,
        parent: Option<&Level>,
        ancestors: &[(&Path, Directory)],
        targets: &[&ResolvedTarget],
    ) -> Result<()> {
        let Some(((path, directory), inner_ancestors)) = ancestors.split_last() else {
            let Some(level) = parent else { return Ok(()) };
            return targets
                .iter()
                .try_for_each(|target| self.visit_entry(level, &target.path, target.includes_descendants()));
        };
        let decision = match parent {
            Some(parent) if !self.scope.root.starts_with(path) => self.classify_entry(parent, path, true)?,
            _ => Some(CoverageDecision::default()),
        };
        let Some(decision) = decision else { return Ok(()) };
        self.enter_directory(parent, (path, directory), decision, &mut |lister, level| {
            lister.visit_ancestor(Some(level), inner_ancestors, targets)
        })
    }

    /// Calls `visit`, unless `directory` is a cache or a virtual environment.
    fn enter_directory(
        &mut self,
        parent: Option<&Level>,
        (path, directory): (&Path, &Directory),
        decision: CoverageDecision,
        visit: &mut dyn FnMut(&mut Self, &Level) -> Result<()>,
    ) -> Result<()> {
        let is_in_repository = parent.is_some_and(|parent| parent.is_in_repository)
            || repo_path::is_vcs_directory_name(get_name(path));
        let contains = |name: &[u8]| !is_in_repository && has_entry(directory, name);
        if !decision.is_force_included
            && MARKER_FILES.into_iter().any(contains)
            && !self.scope.root.starts_with(path)
        {
            return Ok(());
        }
        let rule_path = parent
            .map_or(BString::default(), |parent| repo_path::join_path(parent.rules.path, get_name(path)));
        let look_up = |name: &[u8]| if contains(name) { EntryLookup::Present } else { EntryLookup::Absent };
        let decision = CoverageDecision { is_ignored: decision.is_ignored, ..CoverageDecision::default() };
        let parent_rules = parent.map(|parent| parent.rules);
        let rules = &DirectoryRules::enter_directory(
            self.coverage,
            parent_rules,
            directory,
            &rule_path,
            decision,
            look_up,
        )?;
        let work_tree =
            parent.filter(|_| !contains(b".git")).map_or(&rule_path[..], |parent| parent.work_tree);
        let depth = parent.map_or(0, |parent| parent.depth + 1);
        visit(self, &Level { rules, path, work_tree, is_in_repository, depth })
    }

    /// `None` if `path`, a child of `parent`, isn't preserved.
    fn classify_entry(
        &self,
        parent: &Level,
        path: &Path,
        is_directory: bool,
    ) -> Result<Option<CoverageDecision>> {
        let name = get_name(path);
        if self.forgotten_paths.iter().any(|forgotten| forgotten == path)
            || is_directory && (path == self.scope.root || self.scope.is_cache_directory(path))
        {
            return Ok(None);
        }
        if parent.is_in_repository {
            return Ok(Some(CoverageDecision::default()));
        }
        let decision = parent.rules.classify_entry(name, is_directory)?;
        let is_preserved = match decision.skip_reason {
            None | Some(SkipReason::Log | SkipReason::Repository) => true,
            // The rules take the outermost directory for a project's root, where `build` is generated.
            Some(SkipReason::Generated) => {
                parent.depth == 0 && parent.path != self.scope.root && !is_generated(name)
            }
            Some(_) => false,
        };
        let is_excluded_in_work_tree = || {
            let rule_path = repo_path::join_path(parent.rules.path, name);
            self.coverage.exclude.match_path(parent.work_tree, &rule_path, is_directory) == Some(true)
        };
        let is_excluded =
            !self.config.exclude.is_empty() && !decision.is_force_included && is_excluded_in_work_tree();
        Ok((is_preserved && !is_excluded).then_some(decision))
    }

    fn visit_entry(&mut self, parent: &Level, path: &Path, includes_descendants: bool) -> Result<()> {
        self.operation.check_cancelled()?;
        if self.entries.len() as u64 >= MAX_FILES || parent.depth > MAX_DEPTH {
            let message = format!("It has over {MAX_FILES} files or {MAX_DEPTH} levels.");
            return Err(Error::new(ErrorCode::Limit, message, Hint::ReduceProjectSize));
        }
        let (name, parent_directory) = (get_name(path), parent.rules.directory);
        let Some(stat) = ignore_inaccessible(parent_directory.stat_entry(name), path)? else { return Ok(()) };
        let Some(decision) = self.classify_entry(parent, path, stat.kind == FileType::Directory)? else {
            return Ok(());
        };
        let Some(entry) = SavedEntry::new(path, &stat) else { return Ok(()) };
        if !entry.is_directory() {
            let is_oversize = self.config.max_file_bytes.is_some_and(|max_bytes| entry.size > max_bytes);
            if !is_oversize && !(self.is_covered)(path, &stat) {
                self.entries.push(entry);
            }
            return Ok(());
        }
        let Some(directory) = ignore_inaccessible(parent_directory.open_subdirectory(name), path)? else {
            return Ok(());
        };
        self.enter_directory(Some(parent), (path, &directory), decision, &mut |lister, level| {
            lister.entries.push(entry.clone());
            if !includes_descendants {
                return Ok(());
            }
            let names = ignore_inaccessible(directory.list_names(MAX_FILES as usize + 1), path)?;
            names
                .iter()
                .flatten()
                .try_for_each(|name| lister.visit_entry(level, &path.join(bytes_to_path(name)), true))
        })
    }
}
