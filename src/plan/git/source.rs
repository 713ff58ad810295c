//! Finds the work trees of one stored Git directory, and compares its files with those on disk.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use crate::api::UnrestoredPath;
use crate::base::error::{Error, Result};
use crate::base::unrestored::UnrestoredCause;
use crate::git::repository::index::compute_index_digest;
use crate::git_data::{ObjectFile, StoredRepository, read_stored_file};
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid, repo_path};
use crate::plan::portability::{SupportedTree, skip_unsupported_entries};
use crate::plan::unrestored::create_unrestored_path;
use crate::platform::{bytes_to_path, is_ordinary_path};
use crate::store::{ObjectDatabase, Store};

/// An outermost Git directory in a checkpoint. It contains those of its submodules and linked worktrees.
pub struct GitSource {
    pub id: SourceId,
    /// Absolute.
    pub directory: PathBuf,
    pub is_outside_root: bool,
    pub stored_tree: Oid,
    /// `stored_tree` without rewind's metadata.
    pub files: Oid,
    /// A submodule or linked worktree follows the repository that contains its Git directory.
    pub work_trees: Vec<WorkTree>,
    /// The path in `id`.
    path: BString,
    /// The entries that were left out of `files`, because this system can't create them.
    unsupported_paths: Vec<(BString, UnrestoredCause)>,
}

pub struct WorkTree {
    /// The path of its `.git` entry, relative to the project root.
    pub dot_git: BString,
    /// The `.git` entry, unless that is the Git directory itself.
    pub git_file: Option<Node>,
    /// The directory with `HEAD` and `index`, relative to `GitSource::directory`.
    pub git_directory: BString,
    /// The directory with the refs and objects. It differs from `git_directory` for a linked worktree.
    pub common_directory: BString,
}

impl WorkTree {
    pub fn is_linked(&self) -> bool {
        self.git_directory != self.common_directory
    }
}

fn is_valid_path(path: &[u8]) -> bool {
    path.split_str("/").all(repo_path::is_valid_component) && is_ordinary_path(path)
}

fn is_valid_dot_git(path: &[u8]) -> bool {
    is_valid_path(path) && repo_path::is_vcs_directory_name(repo_path::split_parent(path).1)
}

impl GitSource {
    /// `None` unless `id` is a Git directory.
    pub fn open(store: &Store, objects: &ObjectDatabase, id: &SourceId, tree: Oid) -> Result<Option<Self>> {
        let SourceId::GitData(path) = id else { return Ok(None) };
        let repository = StoredRepository::open(store, objects, id, tree);
        let SupportedTree { id: files, unsupported_paths } =
            skip_unsupported_entries(objects, repository.read_files()?.write_to(objects)?, &store.root)?;
        let is_outside_root = bytes_to_path(path).is_absolute();
        let mut work_trees = Vec::new();
        if !is_outside_root && is_valid_dot_git(path) {
            let (git_directory, common_directory) = Default::default();
            let dot_git = path.0.clone();
            work_trees.push(WorkTree { dot_git, git_file: None, git_directory, common_directory });
        }
        for (dot_git, node) in repository.list_git_files()? {
            let git_directory = find_git_directory(objects, files, node)?;
            let is_linked =
                objects.lookup_path(files, &repo_path::join_path(&git_directory, b"commondir"))?.is_some();
            let common_directory = match is_linked {
                true => repo_path::split_parent(repo_path::split_parent(&git_directory).0).0.into(),
                false => git_directory.clone(),
            };
            work_trees.push(WorkTree { dot_git, git_file: Some(node), git_directory, common_directory });
        }
        let has_valid_path = is_outside_root || is_valid_path(path);
        if !has_valid_path || !work_trees.iter().all(|work_tree| is_valid_dot_git(&work_tree.dot_git)) {
            return Err(Error::from_corruption("a Git directory has an unsafe path"));
        }
        work_trees.sort_by_key(|work_tree| work_tree.git_directory.len());
        let directory = id.resolve_directory(&store.root);
        Ok(Some(GitSource {
            id: id.clone(),
            directory,
            is_outside_root,
            stored_tree: tree,
            files,
            work_trees,
            unsupported_paths,
            path: path.0.clone(),
        }))
    }

    pub fn iter_unsupported_paths(&self) -> impl Iterator<Item = UnrestoredPath> {
        self.unsupported_paths.iter().map(|(path, cause)| {
            create_unrestored_path(&repo_path::join_path(&self.path, path), cause.clone())
        })
    }

    /// The absolute form of `path`, which is relative to `directory`.
    pub fn resolve_path(&self, path: &[u8]) -> PathBuf {
        if path.is_empty() { self.directory.clone() } else { self.directory.join(bytes_to_path(path)) }
    }

    pub fn find_subtree(&self, objects: &ObjectDatabase, path: &[u8]) -> Result<Option<Oid>> {
        Ok(objects.lookup_path(self.files, path)?.and_then(Node::get_tree_id))
    }

    /// The object files below `directory`, with paths relative to it.
    pub fn list_object_files(
        &self,
        store: &Store,
        objects: &ObjectDatabase,
        directory: &[u8],
    ) -> Result<Vec<ObjectFile>> {
        let mut files =
            StoredRepository::open(store, objects, &self.id, self.stored_tree).list_object_files()?;
        files.retain(|file| repo_path::is_within(&file.path, directory));
        for file in files.iter_mut().filter(|_| !directory.is_empty()) {
            file.path = file.path[directory.len() + 1..].into();
        }
        Ok(files)
    }
}

/// The Git directory in `files` that the `.git` file or symlink `node` points to. The pointer is matched by
/// its suffix, because the path may not exist and so can't be canonicalized.
fn find_git_directory(objects: &ObjectDatabase, files: Oid, node: Node) -> Result<BString> {
    let pointer = match node {
        Node::Link(id) => objects.read_symlink_target(id)?,
        _ => read_stored_file(objects, Some(node))?,
    };
    let pointer = pointer.trim_end_with(|character| matches!(character, '\n' | '\r' | '/'));
    for suffix in pointer.find_iter("/").map(|offset| &pointer[offset + 1..]) {
        if (suffix.starts_with(b"modules/") || suffix.starts_with(b"worktrees/"))
            && matches!(
                objects.lookup_path(files, &repo_path::join_path(suffix, b"HEAD"))?,
                Some(Node::File { .. })
            )
        {
            return Ok(suffix.into());
        }
    }
    Ok(BString::default())
}

/// Whether nothing exists at `path`. An error such as a denied permission isn't absence.
pub fn is_absent(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}

/// Like `is_absent`, and true for the empty directory that a sandbox or `rm -rf .git/*` leaves.
pub fn is_absent_or_empty(path: &Path) -> bool {
    is_absent(path)
        || !path.is_symlink() && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

/// Like `is_absent`, and true for a file that was truncated to zero bytes.
pub fn is_absent_or_truncated(path: &Path) -> bool {
    is_absent(path) || path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0)
}

/// Whether the file or directory at `path` has the content of `node`. An index's stat data is ignored.
pub fn is_entry_equal(objects: &ObjectDatabase, path: &Path, node: Option<Node>) -> Result<bool> {
    Ok(match node {
        None => is_absent(path),
        Some(Node::Skipped(_) | Node::Link(_)) => true,
        Some(Node::File { .. }) => {
            let stored = read_stored_file(objects, node)?;
            let has_equal_entries = |current: &[u8]| {
                path.ends_with("index")
                    && compute_index_digest(current)
                        .is_some_and(|digest| compute_index_digest(&stored) == Some(digest))
            };
            path.is_file()
                && fs::read(path).is_ok_and(|current| current == stored || has_equal_entries(&current))
        }
        Some(Node::Directory(id)) => {
            let entries = &objects.read_tree(id)?.entries;
            let mut is_equal = fs::read_dir(path).is_ok_and(|listing| listing.count() == entries.len());
            for (name, child) in entries {
                is_equal =
                    is_equal && is_entry_equal(objects, &path.join(bytes_to_path(name)), Some(*child))?;
            }
            is_equal
        }
    })
}
