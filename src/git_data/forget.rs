//! Finds the repositories whose saved Git data may contain a path that the user wants erased.
//!
//! A commit can't be rewritten without changing its id, so such a repository's data is erased as a whole.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::{BString, ByteSlice};
use git2::{ObjectFormat, ObjectType, Odb};
use walkdir::WalkDir;

use super::maintenance::group_trees;
use super::stored::StoredRepository;
use super::vault::Vault;
use crate::base::error::Result;
use crate::git::repository::index::visit_paths;
use crate::model::record::Record;
use crate::model::repo_path::{RepoPathBuf, is_within, iter_components, split_parent};
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid};
use crate::store::{ObjectDatabase, Store, ignore_corruption};

const MAX_INDEX_BYTES: u64 = 1 << 30;

/// The repositories in `records` that have one of the project's `paths` in a commit, a stash or an index, or
/// that can't be searched.
pub fn list_sources_containing(
    store: &Store,
    objects: &ObjectDatabase,
    records: &[Record],
    paths: &[BString],
) -> Result<BTreeSet<SourceId>> {
    let mut sources = BTreeSet::new();
    for (path, trees) in group_trees(records) {
        let source = SourceId::GitData(RepoPathBuf(path.clone()));
        if ignore_corruption(contains_paths(store, objects, &source, &path, &trees, paths))? != Some(false) {
            sources.insert(source);
        }
    }
    Ok(sources)
}

fn contains_paths(
    store: &Store,
    objects: &ObjectDatabase,
    source: &SourceId,
    git_directory: &[u8],
    trees: &BTreeSet<Oid>,
    paths: &[BString],
) -> Result<bool> {
    let mut dot_git_paths = BTreeSet::from([BString::from(git_directory)]);
    for tree in trees {
        let git_files = StoredRepository::open(store, objects, source, *tree).list_git_files()?;
        dot_git_paths.extend(git_files.into_iter().map(|(path, _)| path));
    }
    let mut tracked_paths = Vec::new();
    for path in paths {
        if dot_git_paths.iter().any(|dot_git| is_within(dot_git, path)) {
            return Ok(true);
        }
        if let Some(inner_path) = strip_directory(path, git_directory) {
            // Object files are in the vault. Any other file is erased from the tree like a project file.
            if iter_components(inner_path).any(|name| matches!(name, b"objects" | b"lfs" | b"modules")) {
                return Ok(true);
            }
            continue;
        }
        let work_trees = dot_git_paths.iter().map(|dot_git| split_parent(dot_git).0);
        tracked_paths.extend(work_trees.filter_map(|work_tree| strip_directory(path, work_tree)));
    }
    if tracked_paths.is_empty() {
        return Ok(false);
    }
    let mut visited = foldhash::HashSet::default();
    for tree in trees {
        if is_in_index(objects, *tree, &tracked_paths, &mut visited)? {
            return Ok(true);
        }
    }
    Ok(is_in_commit(&Vault::new(store, git_directory), &tracked_paths))
}

fn strip_directory<'a>(path: &'a [u8], directory: &[u8]) -> Option<&'a [u8]> {
    if directory.is_empty() { Some(path) } else { path.strip_prefix(directory)?.strip_prefix(b"/") }
}

/// Searches the index files in `tree`, including those of worktrees and submodules.
fn is_in_index(
    objects: &ObjectDatabase,
    tree: Oid,
    paths: &[&[u8]],
    visited: &mut foldhash::HashSet<Oid>,
) -> Result<bool> {
    for (name, node) in &objects.read_tree(tree)?.entries {
        let is_found = match *node {
            Node::Directory(id) if visited.insert(id) => is_in_index(objects, id, paths, visited)?,
            Node::File { id, .. }
                if (name == "index" || name.starts_with(b"sharedindex.")) && visited.insert(id) =>
            {
                let bytes = objects.read_content(id, MAX_INDEX_BYTES)?;
                let mut is_found = false;
                for id_length in [20, 32] {
                    // Fails for the other id length, and for a branch named `index`.
                    let _ = visit_paths(&bytes, id_length, |entry| {
                        is_found |= paths.iter().any(|path| is_within(entry, path))
                    });
                }
                is_found
            }
            _ => false,
        };
        if is_found {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Searches every commit in `vault`, reachable or not.
fn is_in_commit(vault: &Vault, paths: &[&[u8]]) -> bool {
    let mut walk = WalkDir::new(&vault.path).into_iter();
    while let Some(Ok(entry)) = walk.next() {
        if entry.file_type().is_dir() && entry.file_name() == "objects" {
            walk.skip_current_dir();
            let is_lfs =
                entry.path().ends_with("lfs/objects") && !entry.path().ends_with("modules/lfs/objects");
            if !is_lfs && search_commits(entry.path(), paths).unwrap_or(true) {
                return true;
            }
        }
    }
    false
}

fn search_commits(directory: &Path, paths: &[&[u8]]) -> std::result::Result<bool, git2::Error> {
    // The name of a SHA-256 pack or loose object has at least 62 digits.
    let mut files = WalkDir::new(directory).min_depth(2).into_iter().flatten();
    let is_sha256 = files.any(|file| file.file_name().len() >= 62);
    let database = Odb::new_ext(if is_sha256 { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 })?;
    database.add_disk_alternate(
        directory.to_str().ok_or_else(|| git2::Error::from_str("the path isn't UTF-8"))?,
    )?;
    let id_length = if is_sha256 { 32 } else { 20 };
    let mut ids = Vec::new();
    database.foreach(|id| {
        ids.push(*id);
        true
    })?;
    let mut visited = foldhash::HashSet::default();
    for id in ids {
        if database.read_header(id)?.1 != ObjectType::Commit {
            continue;
        }
        let commit = database.read(id)?;
        let tree_id = commit.data().get(5..5 + 2 * id_length).and_then(|digits| hex::decode(digits).ok());
        let tree_id = git2::Oid::from_bytes(&tree_id.unwrap_or_default())?;
        for path in paths {
            let mut current = Some(tree_id);
            for (depth, name) in iter_components(path).enumerate() {
                // A tree that a partial clone or an alternate has isn't in the vault, nor is its content.
                let tree = current.filter(|id| visited.insert((*id, *path, depth)) && database.exists(*id));
                let tree = tree.map(|id| database.read(id)).transpose()?;
                current = tree
                    .filter(|tree| tree.kind() == ObjectType::Tree)
                    .and_then(|tree| find_tree_entry(tree.data(), name, id_length));
            }
            if current.is_some() {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Ignores ASCII case, because the project may be on a file system that does.
fn find_tree_entry(mut tree: &[u8], name: &[u8], id_length: usize) -> Option<git2::Oid> {
    let mut found = None;
    while let Some((header, rest)) = tree.split_once_str("\0") {
        let (entry_name, id) = (header.split_once_str(" ")?.1, rest.get(..id_length)?);
        if entry_name == name || found.is_none() && entry_name.eq_ignore_ascii_case(name) {
            found = git2::Oid::from_bytes(id).ok();
        }
        tree = &rest[id_length..];
    }
    found
}
