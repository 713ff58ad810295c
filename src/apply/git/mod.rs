//! Executes a `GitPlan`. Every step leaves a valid repository: objects are durable before a ref names them,
//! and each new entry appears with one rename.

mod ref_locks;
mod temporary_paths;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::stage::Stager;
use crate::api::UnrestoredPath;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::unrestored::UnrestoredCause;
use crate::git::repository::refs::{HEAD, RefDatabase, STASH_REF};
use crate::git_data::{ObjectFile, StoredRepository, sync_object_files};
use crate::model::record::Record;
use crate::model::{Node, Oid, repo_path};
use crate::plan::create_unrestored_path;
use crate::plan::git::{
    GitOperation, GitPlan, GitStep, RefUpdate, is_absent, is_absent_or_empty, is_absent_or_truncated,
};
use crate::platform::{
    Directory, FileOwner, SyncBatch, bytes_to_path, is_superuser, path_to_bytes, remove_recursively,
    rename_path, sync_path,
};
use crate::store::{ObjectDatabase, Store};
use temporary_paths::{TemporaryPaths, get_staging_name};

pub use temporary_paths::{has_temporary_paths, remove_temporary_paths};

/// Fails unless the safety checkpoint `record` durably has each repository whose state `plan` changes.
pub fn ensure_backed_up(
    store: &Store,
    objects: &ObjectDatabase,
    plan: &GitPlan,
    record: &Record,
) -> Result<()> {
    for step in plan.steps.iter().filter(|step| matches!(step.operation, GitOperation::Update(_))) {
        let list_files =
            |tree| StoredRepository::open(store, objects, &step.source, tree).list_object_files();
        match record.extra_trees.get_tree(&step.source).map(list_files).transpose()? {
            Some(files) if files.iter().all(ObjectFile::is_available) => sync_object_files(&files)?,
            _ => {
                let message = format!(
                    "The current state of {} can't be backed up, so --git can't replace it. Check `captureGit`, \
                     `exclude` and the free disk space.",
                    repo_path::to_display_string(&step.dot_git)
                );
                return Err(Error::new(ErrorCode::Git, message, Hint::NothingChanged));
            }
        }
    }
    Ok(())
}

/// Returns an entry for each `.git` that failed. The files stay restored, and the restore can be repeated.
pub fn apply_git_plan(store: &Store, objects: &ObjectDatabase, plan: &GitPlan) -> Vec<UnrestoredPath> {
    let mut writer = GitWriter { store, objects, temporary_paths: TemporaryPaths::new(store) };
    let (mut failed_paths, mut unrestored) = (BTreeSet::new(), Vec::new());
    for step in &plan.steps {
        if !failed_paths.contains(&step.dot_git)
            && let Err(error) = writer.execute_step(step).and(remove_temporary_paths(store))
        {
            failed_paths.insert(&step.dot_git);
            let cause = UnrestoredCause::GitFailure { message: error.message };
            unrestored.push(create_unrestored_path(&step.dot_git, cause));
        }
        writer.temporary_paths = TemporaryPaths::new(store);
    }
    unrestored
}

struct GitWriter<'a> {
    store: &'a Store,
    objects: &'a ObjectDatabase,
    temporary_paths: TemporaryPaths<'a>,
}

fn split_path(path: &Path) -> Result<(&Path, &[u8])> {
    let name = path.file_name().map(|name| path_to_bytes(name.as_ref()));
    path.parent().zip(name).ok_or_else(|| Error::from_corruption("a Git directory has an unsafe path"))
}

impl GitWriter<'_> {
    fn execute_step(&mut self, GitStep { path, operation, .. }: &GitStep) -> Result<()> {
        match operation {
            GitOperation::Create { node, object_files } => self.create_entry(path, *node, object_files),
            GitOperation::Repair(tree) => self.add_missing_entries(path, *tree),
            GitOperation::AddObjects { object_files, shallow_commits, alternates } => {
                self.open_directory(path)?;
                self.copy_object_files(path, object_files)?;
                let alternates_path = path.join("objects/info/alternates");
                if let Some(node) = alternates.filter(|_| is_absent(&alternates_path)) {
                    self.create_entry(&alternates_path, node, &[])?;
                }
                self.add_shallow_commits(path, shallow_commits)
            }
            GitOperation::CreateBranch { name, target, reflogs } => {
                self.open_directory(path)?;
                let database = RefDatabase::open(path)?;
                if !database.read_state()?.refs.contains_key(name) {
                    let create_ref = |_| database.write_ref_with_log(name, Some(target), reflogs);
                    self.temporary_paths.write_refs(path, &[name], create_ref)??;
                }
                sync_refs(path, [&**name])
            }
            GitOperation::Update(update) => self.update_refs(path, update),
        }
    }

    /// Opens `path` and creates its missing components. Below the project root, no symlink is followed.
    fn open_directory(&self, path: &Path) -> Result<Directory> {
        let open_or_create = || {
            let Ok(relative_path) = path.strip_prefix(&self.store.root) else {
                return fs::create_dir_all(path).and_then(|()| Directory::open(path));
            };
            let mut directory = Directory::open(&self.store.root)?;
            for name in relative_path.iter().map(|name| path_to_bytes(name.as_ref())) {
                directory = match ignore_not_found(directory.open_subdirectory(name))? {
                    Some(child) => child,
                    None => {
                        let (child, parent) = (directory.create_subdirectory(name)?, directory.stat_self()?);
                        // An error is ignored: only the superuser can change the owner.
                        let _ = directory.set_owner(name, parent.owner);
                        child.set_mode(parent.mode).map(|()| child)?
                    }
                };
            }
            Ok(directory)
        };
        open_or_create().with_io_context("open", path)
    }

    fn copy_object_files(&self, git_directory: &Path, object_files: &[ObjectFile]) -> Result<()> {
        for file in object_files {
            let path = git_directory.join(bytes_to_path(&file.path));
            let parent = split_path(&path)?.0;
            if !parent.is_dir() {
                self.open_directory(parent)?;
            }
            file.copy_to(&path)?;
        }
        sync_with_ancestors(git_directory, object_files.iter().map(|file| &file.path[..]))
    }

    /// Writes `node` and `object_files` durably under the staging name beside `path`. Returns their parent.
    fn stage_entry(&mut self, path: &Path, node: Node, object_files: &[ObjectFile]) -> Result<Directory> {
        let parent_path = split_path(path)?.0;
        let parent = self.open_directory(parent_path)?;
        let staging_path = self.temporary_paths.reserve_staging_path(parent_path)?;
        let owner = parent.stat_self().with_io_context("read", parent_path)?.owner;
        let owner = Some(owner).filter(|owner| is_superuser() && *owner != FileOwner::SUPERUSER);
        // The files are already restored, so cancellation is ignored.
        let operation = OperationContext::default();
        let stager = Stager::new(self.objects, &operation, None);
        stager.stage_node(&parent, get_staging_name().as_bytes(), path_to_bytes(path), node, owner)?;
        if !object_files.is_empty() {
            self.copy_object_files(&staging_path, object_files)?;
        }
        stager.sync_batch.sync_all().with_io_context("sync", path).map(|()| parent)
    }

    /// Fails if `path` exists and isn't an empty directory.
    fn create_entry(&mut self, path: &Path, node: Node, object_files: &[ObjectFile]) -> Result<()> {
        let (parent, (parent_path, name)) = (self.stage_entry(path, node, object_files)?, split_path(path)?);
        if !is_absent(path) && is_absent_or_empty(path) {
            parent.remove_subdirectory(name).with_io_context("replace", path)?;
        }
        parent.rename_entry(get_staging_name().as_bytes(), &parent, name).with_io_context("create", path)?;
        sync_path(parent_path)
    }

    /// Replaces the entry at `path`, which is in the safety checkpoint. A `node` of `None` removes it.
    fn replace_entry(&mut self, path: &Path, node: Option<Node>) -> Result<()> {
        let parent_path = split_path(path)?.0;
        if let Some(node) = node {
            self.stage_entry(path, node, &[])?;
        }
        if node.is_none_or(Node::is_directory) {
            remove_recursively(path)?;
        }
        if node.is_some() {
            rename_path(&parent_path.join(get_staging_name()), path).with_io_context("write", path)?;
        }
        sync_path(parent_path)
    }

    fn add_missing_entries(&mut self, directory: &Path, tree: Oid) -> Result<()> {
        for (name, node) in &self.objects.read_tree(tree)?.entries {
            let path = directory.join(bytes_to_path(name));
            match node {
                Node::Skipped(_) => {}
                _ if is_absent(&path) => self.create_entry(&path, *node, &[])?,
                Node::File { .. } if is_absent_or_truncated(&path) => {
                    self.replace_entry(&path, Some(*node))?
                }
                Node::Directory(subtree) if name != "hooks" && path.is_dir() => {
                    self.add_missing_entries(&path, *subtree)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A repository that replaced a shallow clone must mark the added commits whose parents it lacks.
    fn add_shallow_commits(&mut self, directory: &Path, shallow_commits: &[u8]) -> Result<()> {
        if shallow_commits.is_empty() {
            return Ok(());
        }
        let (database, path) = (RefDatabase::open(directory)?, directory.join("shallow"));
        let mut content =
            ignore_not_found(fs::read(&path)).with_io_context("read", &path)?.unwrap_or_default();
        let original_length = content.len();
        for id in shallow_commits.lines().map(ByteSlice::to_str_lossy) {
            if !content.contains_str(&*id) && database.is_history_truncated(&id) {
                content.extend(format!("{id}\n").bytes());
            }
        }
        if content.len() == original_length {
            return Ok(());
        }
        self.replace_entry(&path, Some(Node::File { id: self.objects.write_content(&content)?, mode: 0o644 }))
    }

    fn update_refs(&mut self, common_directory: &Path, update: &RefUpdate) -> Result<()> {
        let RefUpdate { refs, reflogs, stash, git_directory, head, entries } = update;
        self.open_directory(common_directory)?;
        let directory = self.open_directory(git_directory)?;
        self.temporary_paths.lock_index(&directory, git_directory)?;
        let database = RefDatabase::open(common_directory)?;
        let names: Vec<_> =
            refs.iter().map(|(name, _)| &**name).chain(stash.as_ref().map(|_| STASH_REF)).collect();
        let result =
            self.temporary_paths.write_refs(common_directory, &names, |index| match refs.get(index) {
                Some((name, target)) => database.write_ref_with_log(name, target.as_ref(), reflogs),
                None => database.write_stash(stash.as_deref().unwrap_or_default()),
            })?;
        if let Some(head) = head {
            let write_head = |_| RefDatabase::open(git_directory)?.write_ref(HEAD, Some(head));
            self.temporary_paths.write_refs(git_directory, &[HEAD], write_head)??;
            sync_refs(git_directory, [HEAD])?;
        }
        sync_refs(common_directory, names)?;
        for (name, node) in entries {
            self.replace_entry(&git_directory.join(bytes_to_path(name)), *node)?;
        }
        result
    }
}

/// Syncs the files of the refs `names` and of their reflogs, and their parents. libgit2 doesn't.
fn sync_refs<'a>(git_directory: &Path, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut paths = vec!["packed-refs".to_string(), "reftable/tables.list".into()];
    paths.extend(names.into_iter().flat_map(|name| [name.into(), format!("logs/{name}")]));
    paths.retain(|path| git_directory.join(path).is_file());
    sync_with_ancestors(git_directory, paths.iter().map(String::as_bytes))
}

fn sync_with_ancestors<'a>(directory: &Path, paths: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let paths: BTreeSet<BString> =
        paths.flat_map(|path| repo_path::iter_ancestors(path).chain([path, b"."])).map(Into::into).collect();
    let sync_batch = SyncBatch::default();
    for path in paths.iter().map(|path| directory.join(bytes_to_path(path))) {
        sync_batch.add_path(&path).with_io_context("sync", &path)?;
    }
    sync_batch.sync_all().with_io_context("sync", directory)
}
