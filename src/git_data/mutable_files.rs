//! Stores the files of a Git directory that Git modifies: refs, reflogs, the index, config and the like.

use std::cmp::Reverse;
use std::io::{ErrorKind, Read};
use std::path::{Component, Path};

use bstr::{BString, ByteSlice};
use xxhash_rust::xxh3::xxh3_64;

use super::manifest::METADATA_DIRECTORY;
use super::walk::Walk;
use crate::base::error::{Error, IoResultExt, Result, ignore_not_found};
use crate::base::skip_reason::SkipReason;
use crate::git::repository::index::compute_index_digest;
use crate::model::repo_path::{STAGING_PREFIX, is_vcs_directory_name, join_path, split_parent};
use crate::model::{Node, Oid, SkippedEntry};
use crate::platform::{Directory, FileStat, FileType, bytes_to_path, to_slash_path};
use crate::worktree::MAX_DEPTH;
use crate::worktree::read_file::snapshot_file;

/// Git's own directories of mutable files. Other tools keep caches of any size beside them.
const PLAIN_DIRECTORIES: [&str; 11] = [
    "branches",
    "hooks",
    "info",
    "logs",
    "NOTES_MERGE_WORKTREE",
    "rebase-apply",
    "rebase-merge",
    "reftable",
    "remotes",
    "rr-cache",
    "sequencer",
];
/// The paths in a Git directory that a tool hook checks. Git replaces a file by renaming a lock file, which
/// modifies its directory; the files here are appended to, or are likely to be overwritten by hand.
const SENTINEL_PATHS: [&str; 16] = [
    "",
    "HEAD",
    "config",
    "index",
    "packed-refs",
    "logs/HEAD",
    "logs/refs/stash",
    "modules",
    "objects",
    "objects/pack",
    "rebase-merge",
    "refs",
    "refs/heads",
    "refs/tags",
    "reftable",
    "worktrees",
];
/// A tool hook also checks this many other ref directories, the most recently modified.
const MAX_REF_SENTINELS: usize = 12;
/// The limit for a file at the top of a Git directory that may belong to another tool.
const MAX_UNKNOWN_FILE_BYTES: u64 = 16 << 20;
const MAX_CONFIG_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum DirectoryKind {
    GitDirectory,
    /// `modules` or a subdirectory of it, which contains submodules' Git directories at any depth.
    Modules,
    Worktrees,
    Refs,
    Objects,
    /// `objects/info`.
    ObjectInfo,
    Lfs,
    /// Its content is in the manifest, so it is stored as empty.
    ObjectFiles,
    Plain,
}

/// A directory below which the files are objects.
pub struct ObjectRoot {
    pub path: BString,
    pub is_lfs: bool,
}

pub struct MutableFileWalk<'a, 'b> {
    walk: &'a mut Walk<'b>,
    pub object_roots: Vec<ObjectRoot>,
    sentinels: Vec<(BString, FileStat)>,
    ref_directories: Vec<(BString, FileStat)>,
}

impl<'a, 'b> MutableFileWalk<'a, 'b> {
    pub fn new(walk: &'a mut Walk<'b>) -> Self {
        MutableFileWalk { walk, object_roots: Vec::new(), sentinels: Vec::new(), ref_directories: Vec::new() }
    }

    /// Stores the entries of the Git directory, whose stat was `stat` before this call.
    pub fn store_root(&mut self, directory: &Directory, stat: FileStat) -> Result<Vec<(BString, Node)>> {
        self.sentinels.push((BString::default(), stat));
        self.store_entries(directory, b"", DirectoryKind::GitDirectory, 0)
    }

    /// The paths to check in a tool hook, with the stat that each had before it was read.
    pub fn take_sentinels(&mut self) -> Vec<(BString, FileStat)> {
        self.ref_directories.sort_by_key(|(_, stat)| Reverse(stat.mtime_ns));
        self.sentinels.drain(..).chain(self.ref_directories.drain(..).take(MAX_REF_SENTINELS)).collect()
    }

    /// `prefix_length` is the length of the innermost Git directory's path in `path`, with its slash.
    fn store_entries(
        &mut self,
        directory: &Directory,
        path: &[u8],
        kind: DirectoryKind,
        prefix_length: usize,
    ) -> Result<Vec<(BString, Node)>> {
        let mut entries = Vec::new();
        // In reverse, `refs` precedes `packed-refs`: `git pack-refs` moves refs in that direction.
        for (name, stat) in self.walk.stat_entries(directory, path)?.into_iter().rev() {
            if is_omitted(kind, &name, &stat) {
                continue;
            }
            let child_path = join_path(path, &name);
            let is_directory = stat.kind == FileType::Directory;
            if SENTINEL_PATHS.iter().any(|sentinel| sentinel.as_bytes() == &child_path[prefix_length..]) {
                self.sentinels.push((child_path.clone(), stat));
            } else if is_directory && kind == DirectoryKind::Refs {
                self.ref_directories.push((child_path.clone(), stat));
            }
            let create_skipped_node = |reason| Some(Node::Skipped(SkippedEntry::new(reason, is_directory)));
            let node = if self.walk.rules.is_excluded(&child_path, is_directory) {
                create_skipped_node(SkipReason::Excluded)
            } else if is_vcs_directory_name(&name) {
                create_skipped_node(SkipReason::Repository)
            } else if !is_directory {
                self.store_file(directory, &child_path, stat, kind)?
            } else if let Some(child_kind) = classify_subdirectory(kind, &name) {
                self.store_subdirectory(directory, &child_path, stat, child_kind, prefix_length)?
            } else {
                create_skipped_node(SkipReason::Generated)
            };
            entries.extend(node.map(|node| (name, node)));
        }
        Ok(entries)
    }

    fn store_subdirectory(
        &mut self,
        parent: &Directory,
        path: &[u8],
        stat: FileStat,
        mut kind: DirectoryKind,
        mut prefix_length: usize,
    ) -> Result<Option<Node>> {
        if path.find_iter("/").count() > MAX_DEPTH {
            return Err(Error::from_io(
                "read",
                &self.walk.to_absolute_path(path),
                ErrorKind::InvalidFilename.into(),
            ));
        }
        let Some(directory) = self.walk.open_subdirectory(parent, path)? else { return Ok(None) };
        let has_file =
            |name: &[u8]| directory.stat_entry(name).is_ok_and(|stat| stat.kind != FileType::Directory);
        if kind == DirectoryKind::Modules && (has_file(b"HEAD") || has_file(b"config")) {
            if self.is_submodule_excluded(&directory, path) {
                return Ok(Some(Node::Skipped(SkippedEntry::new(SkipReason::Excluded, true))));
            }
            kind = DirectoryKind::GitDirectory;
        }
        if kind == DirectoryKind::GitDirectory {
            self.sentinels.push((path.into(), stat));
            prefix_length = path.len() + 1;
        }
        let is_lfs = &path[prefix_length.min(path.len())..] == b"lfs/objects";
        if kind == DirectoryKind::Objects || is_lfs {
            self.object_roots.push(ObjectRoot { path: path.into(), is_lfs });
        }
        let entries = match kind {
            DirectoryKind::ObjectFiles => Vec::new(),
            _ => self.store_entries(&directory, path, kind, prefix_length)?,
        };
        Ok(Some(Node::Directory(self.walk.write_directory(stat.mode, entries)?)))
    }

    /// Whether the user excluded the work tree that `core.worktree` names in the submodule's `config`.
    fn is_submodule_excluded(&self, directory: &Directory, path: &[u8]) -> bool {
        let mut config = Vec::new();
        let _ = directory
            .open_file(b"config")
            .and_then(|file| file.take(MAX_CONFIG_BYTES).read_to_end(&mut config));
        let Some(value) = config.lines().find_map(|line| line.trim().strip_prefix(b"worktree = ")) else {
            return false;
        };
        // The work tree may not exist, so the path is resolved lexically.
        let mut work_tree = self.walk.to_absolute_path(path);
        for component in bytes_to_path(value.trim_with(|character| character == '"')).components() {
            match component {
                Component::ParentDir => drop(work_tree.pop()),
                component => work_tree.push(component),
            }
        }
        let is_excluded =
            |path: &Path| self.walk.exclusions.is_excluded(&join_path(&to_slash_path(path), b".git"));
        work_tree.strip_prefix(self.walk.root).is_ok_and(is_excluded)
    }

    fn store_file(
        &mut self,
        directory: &Directory,
        path: &[u8],
        stat: FileStat,
        parent_kind: DirectoryKind,
    ) -> Result<Option<Node>> {
        let name = split_parent(path).1;
        let to_node = |id| match stat.kind {
            FileType::Symlink => Node::Link(id),
            _ => Node::File { id, mode: stat.mode },
        };
        let fingerprint = self.walk.trust.get_fingerprint(&stat);
        let is_top_level = parent_kind == DirectoryKind::GitDirectory;
        let is_index = is_top_level && name == b"index" && stat.kind == FileType::File;
        let index_key = xxh3_64(path);
        let previous_index = self.walk.previous_cache.indexes.get(&index_key).copied();
        if let Some(id) = self.walk.reuse_cached_id(path, fingerprint) {
            self.walk.cache.indexes.extend(previous_index.map(|index| (index_key, index)));
            return Ok(Some(to_node(id)));
        }
        let digest = if is_index { self.read_index_digest(directory, path)? } else { None };
        let id = match previous_index
            .filter(|(previous, id)| Some(*previous) == digest && self.walk.writer.has_content(*id))
        {
            Some((_, id)) => id,
            None => {
                let is_unlimited =
                    !is_top_level || is_index || name == b"packed-refs" || name.starts_with(b"sharedindex.");
                let max_bytes = if is_unlimited { u64::MAX } else { MAX_UNKNOWN_FILE_BYTES };
                let Some(snapshot) =
                    snapshot_file((directory, path), stat, max_bytes, None, self.walk.writer)?
                else {
                    return Ok(None);
                };
                match snapshot.node {
                    Node::Skipped(skipped) if skipped.reason == SkipReason::Unreadable => {
                        let cause = directory.open_file(name).err().unwrap_or(ErrorKind::ResourceBusy.into());
                        return Err(Error::from_io("read", &self.walk.to_absolute_path(path), cause));
                    }
                    // Otherwise the content may belong to neither `stat` nor `digest`.
                    Node::File { id, .. } | Node::Link(id)
                        if snapshot.stable_stat.is_some_and(|stable| {
                            stable.compute_fingerprint() == stat.compute_fingerprint()
                        }) =>
                    {
                        id
                    }
                    node => return Ok(Some(node)),
                }
            }
        };
        self.cache_file(path, fingerprint, digest, id);
        Ok(Some(to_node(id)))
    }

    fn cache_file(&mut self, path: &[u8], fingerprint: u64, index_digest: Option<u128>, id: Oid) {
        self.walk.writer.written_ids.lock().insert(id);
        self.walk.cache.indexes.extend(index_digest.map(|digest| (xxh3_64(path), (digest, id))));
        self.walk.cache_id(path, fingerprint, id);
    }

    fn read_index_digest(&self, directory: &Directory, path: &[u8]) -> Result<Option<u128>> {
        let mut bytes = Vec::new();
        ignore_not_found(directory.open_file(b"index").and_then(|mut file| file.read_to_end(&mut bytes)))
            .with_io_context("read", self.walk.to_absolute_path(path))?;
        Ok(compute_index_digest(&bytes))
    }
}

/// Whether the entry leaves no trace in the tree: it is transient, Git can rebuild it, or the manifest has it.
fn is_omitted(parent_kind: DirectoryKind, name: &[u8], stat: &FileStat) -> bool {
    let is_omitted_by_parent = match parent_kind {
        DirectoryKind::GitDirectory => {
            [b"gc.pid", b"gc.log", METADATA_DIRECTORY].contains(&name)
                || name.starts_with(b"tmp_")
                || name == b"packed-refs.new"
        }
        DirectoryKind::Objects => name != b"info" && name != b"pack",
        DirectoryKind::ObjectInfo => !name.ends_with(b"alternates"),
        DirectoryKind::Lfs => name != b"objects",
        _ => false,
    };
    is_omitted_by_parent
        || stat.kind == FileType::Special
        || stat.kind != FileType::Directory && name.ends_with(b".lock")
        || name.starts_with(STAGING_PREFIX.as_bytes())
}

/// `None` for a directory that isn't captured.
fn classify_subdirectory(parent_kind: DirectoryKind, name: &[u8]) -> Option<DirectoryKind> {
    use DirectoryKind::*;
    Some(match (parent_kind, name) {
        (GitDirectory, b"modules") | (Modules, _) => Modules,
        (GitDirectory, b"worktrees") => Worktrees,
        (GitDirectory, b"refs") | (Refs, _) => Refs,
        (GitDirectory, b"objects") => Objects,
        (GitDirectory, b"lfs") => Lfs,
        (GitDirectory, _) if PLAIN_DIRECTORIES.iter().any(|known| known.as_bytes() == name) => Plain,
        (GitDirectory, _) => return None,
        (Worktrees, _) => GitDirectory,
        (Objects, b"info") => ObjectInfo,
        (Objects | Lfs | ObjectFiles | ObjectInfo, _) => ObjectFiles,
        (Plain, _) => Plain,
    })
}
