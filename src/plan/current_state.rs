//! The current state of the worktree: a scan's tree, plus on-demand reads of the paths that the scan skipped.

use std::path::Path;

use bstr::BString;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::base::error::{Result, ignore_not_found};
use crate::base::skip_reason::SkipReason;
use crate::git::repository::discover;
use crate::model::{Node, Oid, SkippedEntry, Tree, repo_path};
use crate::platform::{Directory, FileStat, FileType, bytes_to_path};
use crate::store::ObjectDatabase;
use crate::worktree::MAX_FILES;
use crate::worktree::coverage::Coverage;
use crate::worktree::read_file::{create_unreadable_node, snapshot_file};

pub struct CurrentState<'a> {
    pub objects: &'a ObjectDatabase,
    pub root: &'a Path,
    pub tree: Oid,
    pub coverage: &'a Coverage,
    pub skipped_path_cache: &'a SkippedPathCache,
}

/// The results of `CurrentState::read_skipped_path`, by path.
#[derive(Default)]
pub struct SkippedPathCache(Mutex<HashMap<BString, Option<Node>>>);

pub(super) enum PathLookup<'p> {
    /// The node at the path, or its nearest ancestor that can't be read.
    Resolved(Option<Node>),
    /// This ancestor of the path is a file or symlink.
    NonDirectoryAncestor(&'p [u8]),
}

impl PathLookup<'_> {
    pub fn into_node(self) -> Option<Node> {
        match self {
            PathLookup::Resolved(node) => node,
            PathLookup::NonDirectoryAncestor(_) => None,
        }
    }
}

impl CurrentState<'_> {
    fn open_parent(&self, path: &[u8]) -> std::io::Result<Directory> {
        Directory::open(self.root)?.open_relative(repo_path::split_parent(path).0)
    }

    pub(super) fn stat_path(&self, path: &[u8]) -> Option<FileStat> {
        self.open_parent(path)
            .and_then(|directory| directory.stat_entry(repo_path::split_parent(path).1))
            .ok()
    }

    pub(super) fn is_linked_worktree(&self, path: &[u8]) -> bool {
        discover::is_linked_worktree(&self.root.join(bytes_to_path(path)))
    }

    /// Reads `path`, which the scan skipped. Returns `Node::Skipped` if it can't be saved. A directory's
    /// entries remain skipped until they are read in turn.
    pub(super) fn read_skipped_path(&self, path: &[u8], skipped: SkippedEntry) -> Result<Option<Node>> {
        use SkipReason::*;
        if matches!(skipped.reason, Repository | LiveState | Special | Forgotten | Unreadable) {
            return Ok(Some(Node::Skipped(skipped)));
        }
        let cache = &self.skipped_path_cache.0;
        if let Some(node) = cache.lock().get(path) {
            return Ok(*node);
        }
        let node = self.snapshot_path(path, skipped)?;
        cache.lock().insert(path.into(), node);
        Ok(node)
    }

    fn snapshot_path(&self, path: &[u8], skipped: SkippedEntry) -> Result<Option<Node>> {
        let name = repo_path::split_parent(path).1;
        let (parent, stat) = match ignore_not_found(
            self.open_parent(path).and_then(|parent| parent.stat_entry(name).map(|stat| (parent, stat))),
        ) {
            Ok(Some(entry)) => entry,
            Ok(None) => return Ok(None),
            Err(error) => return create_unreadable_node(path, None, error).map(Some),
        };
        if stat.kind != FileType::Directory {
            return Ok(snapshot_file((&parent, path), stat, u64::MAX, None, self.objects)?
                .map(|snapshot| snapshot.node));
        }
        let list_entries = |directory: Directory| {
            let create_entry = |name: BString| {
                let reason = self
                    .coverage
                    .get_mandatory_skip_reason(&repo_path::join_path(path, &name))
                    .unwrap_or(skipped.reason);
                let is_directory =
                    directory.stat_entry(&name).is_ok_and(|stat| stat.kind == FileType::Directory);
                (name, Node::Skipped(SkippedEntry::new(reason, is_directory)))
            };
            let names = directory.list_names(MAX_FILES as usize + 1)?;
            match names.len() as u64 > MAX_FILES {
                true => Err(std::io::Error::other("too many files")),
                false => Ok(names.into_iter().map(create_entry).collect()),
            }
        };
        match parent.open_subdirectory(name).and_then(list_entries) {
            Ok(entries) => {
                Tree { mode: stat.mode, entries }.write_to(self.objects).map(|id| Some(Node::Directory(id)))
            }
            Err(error) => create_unreadable_node(path, Some(&stat), error).map(Some),
        }
    }

    /// Looks up `path`, reading it and each ancestor from disk if the scan skipped it.
    pub(super) fn resolve_path<'p>(&self, path: &'p [u8]) -> Result<PathLookup<'p>> {
        let (mut node, mut parent_path) = (Some(Node::Directory(self.tree)), &path[..0]);
        for prefix in repo_path::iter_ancestors(path).chain([path]).filter(|prefix| !prefix.is_empty()) {
            node = match node {
                Some(Node::Directory(id)) => {
                    self.objects.read_tree(id)?.get_entry(repo_path::split_parent(prefix).1)
                }
                Some(Node::File { .. } | Node::Link(_)) => {
                    return Ok(PathLookup::NonDirectoryAncestor(parent_path));
                }
                Some(Node::Skipped(_)) | None => return Ok(PathLookup::Resolved(node)),
            };
            if let Some(Node::Skipped(skipped)) = node {
                node = self.read_skipped_path(prefix, skipped)?;
            }
            parent_path = prefix;
        }
        Ok(PathLookup::Resolved(node))
    }
}
