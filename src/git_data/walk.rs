//! The state that the passes over one Git directory share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::cache::EntryCache;
use super::exclusions::{Exclusions, InnerRules};
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::model::{DEFAULT_DIRECTORY_MODE, Node, ObjectKind, ObjectWriter, Oid, Tree};
use crate::platform::{Directory, FileStat, bytes_to_path};
use crate::store::{ObjectDatabase, PackWriter};
use crate::worktree::trust::{NO_FINGERPRINT, TrustPolicy};

/// Writes only the objects that the store lacks, so that an unchanged repository adds no pack.
pub struct NewObjectWriter<'a> {
    pub objects: &'a ObjectDatabase,
    pub pack_writer: PackWriter<'a>,
    pub written_ids: Mutex<foldhash::HashSet<Oid>>,
}

impl NewObjectWriter<'_> {
    pub fn has_content(&self, id: Oid) -> bool {
        self.written_ids.lock().contains(&id) || self.objects.is_content_packed(id).unwrap_or(false)
    }
}

impl ObjectWriter for NewObjectWriter<'_> {
    fn write_object(&self, kind: ObjectKind, id: Oid, bytes: &[u8]) -> Result<()> {
        if !self.objects.is_packed(id)? {
            self.pack_writer.write_object(kind, id, bytes)?;
            self.written_ids.lock().insert(id);
        }
        Ok(())
    }
}

/// Every `path` parameter is relative to `git_directory`.
pub struct Walk<'a> {
    pub root: &'a Path,
    pub git_directory: &'a Path,
    pub exclusions: &'a Exclusions<'a>,
    pub rules: InnerRules,
    pub writer: &'a NewObjectWriter<'a>,
    pub operation: &'a OperationContext,
    pub trust: TrustPolicy,
    /// What the previous pass or capture found. The current pass adds to `cache`.
    pub previous_cache: EntryCache,
    pub cache: EntryCache,
}

impl Walk<'_> {
    pub fn to_absolute_path(&self, path: &[u8]) -> PathBuf {
        self.git_directory.join(bytes_to_path(path))
    }

    /// The stat of each entry of `directory` that still exists, sorted by name.
    pub fn stat_entries(&self, directory: &Directory, path: &[u8]) -> Result<Vec<(BString, FileStat)>> {
        self.operation.check_cancelled()?;
        let stat_entry = |name: BString| {
            ignore_not_found(directory.stat_entry(&name)).map(|stat| Some((name, stat?))).transpose()
        };
        let entries = directory
            .list_names(usize::MAX)
            .and_then(|names| names.into_iter().filter_map(stat_entry).collect());
        Ok(ignore_not_found(entries)
            .with_io_context("list", self.to_absolute_path(path))?
            .unwrap_or_default())
    }

    /// Opens the directory `path`, which is in `parent`. `None` if it no longer exists.
    pub fn open_subdirectory(&self, parent: &Directory, path: &[u8]) -> Result<Option<Directory>> {
        let name = path.rsplit_str("/").next().unwrap_or(path);
        ignore_not_found(parent.open_subdirectory(name)).with_io_context("read", self.to_absolute_path(path))
    }

    /// The content id that was cached for `path` with `fingerprint`, if the store still has that content.
    pub fn reuse_cached_id(&mut self, path: &[u8], fingerprint: u64) -> Option<Oid> {
        let &(cached_fingerprint, id) = self.previous_cache.entries.get(&xxh3_64(path))?;
        let is_current = cached_fingerprint == fingerprint && self.writer.has_content(id);
        is_current.then(|| self.cache_id(path, fingerprint, id)).map(|()| id)
    }

    pub fn cache_id(&mut self, path: &[u8], fingerprint: u64, id: Oid) {
        if fingerprint != NO_FINGERPRINT {
            self.cache.entries.insert(xxh3_64(path), (fingerprint, id));
        }
    }

    pub fn write_directory(&self, mode: u16, mut entries: Vec<(BString, Node)>) -> Result<Oid> {
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        Tree { mode, entries }.write_to(self.writer)
    }

    /// Writes a tree that has each of `nodes` at its path. No path may be an ancestor of another.
    pub fn write_nested_tree(&self, nodes: Vec<(&[u8], Node)>) -> Result<Node> {
        let mut entries = Vec::new();
        let mut subdirectories = BTreeMap::<&[u8], Vec<_>>::new();
        for (path, node) in nodes {
            match path.split_once_str("/") {
                Some((name, rest)) => subdirectories.entry(name).or_default().push((rest, node)),
                None => entries.push((path.into(), node)),
            }
        }
        for (name, nodes) in subdirectories {
            entries.push((name.into(), self.write_nested_tree(nodes)?));
        }
        self.write_directory(DEFAULT_DIRECTORY_MODE, entries).map(Node::Directory)
    }
}
