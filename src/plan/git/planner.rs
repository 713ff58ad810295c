//! Computes the Git operations for one work tree at a time.

mod losses;
mod update;

use std::path::{Path, PathBuf};

use bstr::BString;

use super::ref_changes::RefComparison;
use super::source::{
    GitSource, WorkTree, is_absent, is_absent_or_empty, is_absent_or_truncated, is_entry_equal,
};
use super::types::{GitOperation, GitPlan, GitStep};
use crate::api::{GitChange, GitChangeKind, UnrestoredPath};
use crate::base::error::{Error, Result};
use crate::base::unrestored::{GitLoss, UnrestoredCause};
use crate::git::repository::refs::{RefDatabase, RefState, RefTarget, Reflogs};
use crate::git_data::{ObjectFile, read_stored_file, read_stored_reflogs, read_stored_refs};
use crate::model::{Node, Oid, repo_path};
use crate::plan::PlanContext;
use crate::plan::unrestored::create_unrestored_path;
use crate::platform::bytes_to_path;
use crate::store::{ObjectDatabase, Store};

/// Git recognizes a repository by these entries.
const REQUIRED_ENTRIES: [&str; 3] = ["HEAD", "objects", "refs"];

pub struct GitPlanner<'a> {
    store: &'a Store,
    objects: &'a ObjectDatabase,
    /// The checkpoint that messages name.
    pub checkpoint_id: Oid,
    pub plan: GitPlan,
    pub unrestored: Vec<UnrestoredPath>,
}

/// A work tree and the source that stores its Git directory.
type Location<'a> = (&'a GitSource, &'a WorkTree);

impl<'a> GitPlanner<'a> {
    pub fn new(context: &PlanContext<'a>, checkpoint_id: Oid) -> Self {
        let (store, objects) = (context.store, context.current.objects);
        GitPlanner { store, objects, checkpoint_id, plan: GitPlan::default(), unrestored: Vec::new() }
    }

    pub fn record_failure(&mut self, work_tree: &WorkTree, error: Error) {
        self.record_unrestored(work_tree, UnrestoredCause::GitFailure { message: error.message });
    }

    fn record_unrestored(&mut self, work_tree: &WorkTree, cause: UnrestoredCause) {
        self.unrestored.push(create_unrestored_path(&work_tree.dot_git, cause));
    }

    fn record_losses(&mut self, work_tree: &WorkTree, losses: Vec<GitLoss>) {
        if !losses.is_empty() {
            let short_id = self.checkpoint_id.to_short_hex();
            self.record_unrestored(work_tree, UnrestoredCause::GitLosses { losses, short_id });
        }
    }

    fn add_step(
        &mut self,
        (source, work_tree): Location,
        path: PathBuf,
        operation: GitOperation,
        changes: &[(GitChangeKind, Option<&str>)],
    ) {
        let dot_git = work_tree.dot_git.clone();
        let changes = changes.iter().map(|(kind, name)| GitChange::new(&dot_git, *kind, *name)).collect();
        let (source, source_tree) = (source.id.clone(), source.stored_tree);
        self.plan.steps.push(GitStep { dot_git, source, source_tree, path, operation, changes });
    }

    /// Whether an earlier step creates `path` or one of its ancestors.
    fn is_created(&self, path: &Path) -> bool {
        let mut steps = self.plan.steps.iter();
        steps
            .any(|step| matches!(step.operation, GitOperation::Create { .. }) && path.starts_with(&step.path))
    }

    /// The change that reports a `Create`, unless an earlier step of `work_tree` has reported one.
    fn describe_rebuild(&self, work_tree: &WorkTree) -> &'static [(GitChangeKind, Option<&'static str>)] {
        let mut changes = self.plan.steps.iter().filter(|step| step.dot_git == work_tree.dot_git);
        match changes.any(|step| matches!(step.operation, GitOperation::Create { .. })) {
            true => &[],
            false => &[(GitChangeKind::Rebuild, None)],
        }
    }

    /// Creates what is missing of `work_tree`'s Git data. Returns whether its refs need `compare_repository`.
    pub fn rebuild_work_tree(
        &mut self,
        source: &GitSource,
        work_tree: &WorkTree,
        include_git: bool,
    ) -> Result<bool> {
        let location = (source, work_tree);
        let dot_git = self.store.root.join(bytes_to_path(&work_tree.dot_git));
        let [git_directory, common_directory] =
            [&work_tree.git_directory, &work_tree.common_directory].map(|path| source.resolve_path(path));
        // An existing directory of that name belongs to a worktree that was moved, or to a new one.
        if work_tree.is_linked() && !is_absent_or_empty(&git_directory) && is_absent(&dot_git) {
            let back_link = repo_path::join_path(&work_tree.git_directory, b"gitdir");
            let stored = self.objects.lookup_path(source.files, &back_link)?;
            if !is_entry_equal(self.objects, &source.resolve_path(&back_link), stored)? {
                return Ok(false);
            }
        }
        self.plan.saved_paths.push(repo_path::to_display_string(&work_tree.dot_git));
        // The restore replaces such a symlink, and the repository that it leads to is unrelated.
        let is_symlink = |path| self.store.root.join(bytes_to_path(path)).is_symlink();
        if repo_path::iter_ancestors(&work_tree.dot_git).any(is_symlink) {
            self.record_unrestored(work_tree, UnrestoredCause::GitDirectoryBehindSymlink);
            return Ok(false);
        }
        let is_type_changed = !is_absent_or_empty(&dot_git)
            && !dot_git.is_symlink()
            && dot_git.is_dir() != work_tree.git_file.is_none();
        if is_type_changed {
            self.record_unrestored(work_tree, UnrestoredCause::GitDirectoryReplaced);
            return Ok(false);
        }
        if source.is_outside_root && !include_git && is_absent_or_empty(&source.directory) {
            self.record_losses(work_tree, vec![GitLoss::Repository]);
            return Ok(false);
        }
        for directory in [&BString::default(), &work_tree.common_directory, &work_tree.git_directory] {
            if !self.create_if_missing(location, directory, include_git)? {
                return Ok(false);
            }
        }
        if let Some(node) = work_tree.git_file.filter(|_| is_absent_or_empty(&dot_git)) {
            let operation = GitOperation::Create { node, object_files: Vec::new() };
            self.add_step(location, dot_git, operation, self.describe_rebuild(work_tree));
        }
        // A nested linked worktree shares the refs of a repository that is compared on its own.
        Ok(!self.is_created(&common_directory) && (!work_tree.is_linked() || work_tree.dot_git == ".git"))
    }

    /// Rebuilds `directory` of the source if it is missing. Returns false if it stays missing.
    fn create_if_missing(&mut self, location: Location, directory: &[u8], include_git: bool) -> Result<bool> {
        let (source, work_tree) = location;
        let path = source.resolve_path(directory);
        if self.is_created(&path) || !is_absent_or_empty(&path) {
            return Ok(true);
        }
        let Some(tree) = source.find_subtree(self.objects, directory)? else { return Ok(false) };
        let mut object_files = source.list_object_files(self.store, self.objects, directory)?;
        if !self.retain_available(work_tree, &mut object_files) && !include_git {
            return Ok(false);
        }
        if work_tree.is_linked() && directory == work_tree.git_directory {
            self.restore_worktree_branch(location)?;
        }
        let operation = GitOperation::Create { node: Node::Directory(tree), object_files };
        self.add_step(location, path, operation, self.describe_rebuild(work_tree));
        Ok(true)
    }

    /// Removes and reports the files that aren't in the vault. Returns true if all are.
    fn retain_available(&mut self, work_tree: &WorkTree, object_files: &mut Vec<ObjectFile>) -> bool {
        let total_count = object_files.len();
        object_files.retain(ObjectFile::is_available);
        let (missing_count, short_id) = (total_count - object_files.len(), self.checkpoint_id.to_short_hex());
        if missing_count > 0 {
            self.record_unrestored(work_tree, UnrestoredCause::GitObjectsUnsaved { missing_count, short_id });
        }
        missing_count == 0
    }

    /// A removed worktree's commits and staged blobs may have been pruned, and its branch deleted.
    fn restore_worktree_branch(&mut self, location: Location) -> Result<()> {
        let (source, work_tree) = location;
        let (stored, path) =
            (self.read_stored_state(location)?, source.resolve_path(&work_tree.common_directory));
        self.add_objects(location, &[])?;
        let Some(name) = stored.head.as_ref().and_then(RefTarget::get_symbolic_name) else { return Ok(()) };
        let current = RefDatabase::open(&path).and_then(|database| database.read_state());
        if let Some(target) = stored.refs.get(name).cloned()
            && current.is_ok_and(|current| !current.refs.contains_key(name))
        {
            let reflogs = self.read_reflogs(location, &[name])?;
            let operation = GitOperation::CreateBranch { name: name.into(), target, reflogs };
            self.add_step(location, path, operation, &[(GitChangeKind::CreateRef, Some(name))]);
        }
        Ok(())
    }

    /// The stored object files of the work tree's repository, without those of its submodules.
    fn list_own_object_files(&self, (source, work_tree): Location) -> Result<Vec<ObjectFile>> {
        let mut files = source.list_object_files(self.store, self.objects, &work_tree.common_directory)?;
        files.retain(|file| file.path.starts_with(b"objects/") || file.path.starts_with(b"lfs/"));
        Ok(files)
    }

    fn add_objects(&mut self, location: Location, changes: &[(GitChangeKind, Option<&str>)]) -> Result<()> {
        let (source, WorkTree { common_directory, .. }) = location;
        let path = source.resolve_path(common_directory);
        let mut object_files = self.list_own_object_files(location)?;
        object_files.retain(|file| is_absent(&path.join(bytes_to_path(&file.path))));
        self.retain_available(location.1, &mut object_files);
        let find_entry =
            |name| self.objects.lookup_path(source.files, &repo_path::join_path(common_directory, name));
        let shallow_commits = read_stored_file(self.objects, find_entry(b"shallow")?)?;
        let alternates = find_entry(b"objects/info/alternates")?;
        let operation = GitOperation::AddObjects { object_files, shallow_commits, alternates };
        self.add_step(location, path, operation, changes);
        Ok(())
    }

    /// The stored refs, with the `HEAD` of the work tree.
    fn read_stored_state(&self, (source, work_tree): Location) -> Result<RefState> {
        let read_directory = |directory: &[u8]| match source.find_subtree(self.objects, directory)? {
            Some(tree) => read_stored_refs(self.objects, tree),
            None => Ok(RefState::default()),
        };
        let mut state = read_directory(&work_tree.common_directory)?;
        if work_tree.is_linked() {
            state.head = read_directory(&work_tree.git_directory)?.head;
        }
        Ok(state)
    }

    fn read_reflogs(&self, (source, work_tree): Location, names: &[&str]) -> Result<Reflogs> {
        match source.find_subtree(self.objects, &work_tree.common_directory)? {
            Some(tree) if !names.is_empty() => read_stored_reflogs(self.objects, tree, names),
            _ => Ok(Reflogs::new()),
        }
    }

    /// Reports what an existing repository has lost or, with `include_git`, sets its state. `target_tree` has
    /// the project's files after the restore.
    pub fn compare_repository(
        &mut self,
        location: Location,
        target_tree: Oid,
        include_git: bool,
    ) -> Result<()> {
        let (source, work_tree) = location;
        let path = source.resolve_path(&work_tree.common_directory);
        let Some(tree) = source.find_subtree(self.objects, &work_tree.common_directory)? else {
            return Ok(());
        };
        let stored_entries = self.objects.read_tree(tree)?;
        let is_deleted = |name: &&str| {
            stored_entries.get_entry(name.as_bytes()).is_some() && is_absent_or_truncated(&path.join(name))
        };
        if REQUIRED_ENTRIES.iter().any(is_deleted) {
            if include_git {
                self.add_step(location, path, GitOperation::Repair(tree), &[(GitChangeKind::Repair, None)]);
                return self.add_objects(location, &[]);
            }
            self.record_losses(work_tree, vec![GitLoss::Repository]);
            return Ok(());
        }
        self.record_removed_worktrees(location)?;
        if include_git {
            return self.plan_update(location, None);
        }
        // A repository that libgit2 can't open, as with an unknown extension, shows no evidence of a loss.
        let Ok(database) = RefDatabase::open(&path) else { return Ok(()) };
        let [current, target] = self.read_compared_states(&database, location)?;
        let comparison = RefComparison { database: &database, current: &current, target: &target };
        let mut losses = comparison.list_losses();
        losses.extend(self.list_staged_losses(location, &comparison, target_tree)?);
        losses.sort();
        self.record_losses(work_tree, losses);
        Ok(())
    }

    /// The current and the stored state, without the differences that earlier steps remove.
    fn read_compared_states(&self, database: &RefDatabase, location: Location) -> Result<[RefState; 2]> {
        let (source, work_tree) = location;
        let (mut current, mut stored) = (database.read_state()?, self.read_stored_state(location)?);
        let [git_directory, path] =
            [&work_tree.git_directory, &work_tree.common_directory].map(|path| source.resolve_path(path));
        if self.is_created(&git_directory) {
            (current.head, stored.head) = (None, None);
        } else if work_tree.is_linked() {
            current.head = RefDatabase::open(&git_directory)?.read_head();
        }
        for step in self.plan.steps.iter().filter(|step| step.path == path) {
            if let GitOperation::CreateBranch { name, .. } = &step.operation {
                stored.refs.remove(name);
            }
        }
        Ok([current, stored])
    }
}
