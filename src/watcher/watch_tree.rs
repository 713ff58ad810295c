//! Keeps one watch on each directory of the stat cache, and turns events into changed paths.
//!
//! A directory counts as changed when its watch is added, and at every synchronization while it has none. So a
//! scan trusts a directory only if an earlier scan read it while it was watched.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bstr::{BStr, BString};
use foldhash::HashMap;

use super::changes::ChangeLog;
use super::quota::WatchQuota;
use crate::model::repo_path::{join_path, split_parent};
use crate::model::{Node, Oid};
use crate::platform::{ChangeEvent, ChangeMonitor, WatchId, bytes_to_path, path_to_bytes};
use crate::worktree::MAX_DEPTH;
use crate::worktree::stat_cache::StatCache;

/// The stat cache's pages are released after this many records, which bounds the resident memory.
const PAGE_RELEASE_INTERVAL: usize = 1024;

struct WatchedDirectory {
    path: BString,
    parent: Option<WatchId>,
    children: BTreeMap<BString, WatchId>,
    /// The cached tree whose directories are all watched, if there is one.
    synchronized_tree: Option<Oid>,
}

pub struct WatchTree {
    pub monitor: Box<dyn ChangeMonitor>,
    pub changes: ChangeLog,
    root: PathBuf,
    root_watch: Option<WatchId>,
    directories: HashMap<WatchId, WatchedDirectory>,
    /// The mount points below `root`, relative to it. They may have other writers, so they aren't watched.
    mount_points: Vec<BString>,
    quota: WatchQuota,
    read_record_count: usize,
}

impl WatchTree {
    pub fn new(root: &Path, monitor: Box<dyn ChangeMonitor>, quota: WatchQuota) -> WatchTree {
        WatchTree {
            monitor,
            changes: ChangeLog::new(),
            root: root.into(),
            root_watch: None,
            directories: HashMap::default(),
            mount_points: Vec::new(),
            quota,
            read_record_count: 0,
        }
    }

    /// Forgets every watch and change, and watches the root.
    pub fn reset_watches(&mut self) -> io::Result<()> {
        if self.root_watch.is_some() {
            self.monitor.remove_all_watches()?;
        }
        self.directories.clear();
        self.root_watch = Some(self.add_watch(None, BString::default())?);
        self.mount_points = self.list_mount_points()?;
        Ok(())
    }

    /// Applies the queued events. Returns false if some were lost or a mount hides watches, which requires `reset_watches`.
    pub fn apply_events(&mut self) -> io::Result<bool> {
        for event in self.monitor.read_events()? {
            match event {
                ChangeEvent::Overflow => return Ok(false),
                ChangeEvent::WatchEnded(watch) if Some(watch) == self.root_watch => return Ok(false),
                ChangeEvent::WatchEnded(watch) => self.remove_subtree(watch),
                ChangeEvent::MountsChanged if self.list_mount_points()? != self.mount_points => {
                    return Ok(false);
                }
                ChangeEvent::MountsChanged => {}
                ChangeEvent::Entry { watch, name, is_directory_replaced } => {
                    let Some(directory) = self.directories.get(&watch) else { continue };
                    self.changes.add_path(join_path(&directory.path, &name));
                    // Renames aren't paired: the next synchronization watches the new path.
                    if is_directory_replaced && let Some(&child) = directory.children.get(&name) {
                        self.remove_subtree(child);
                    }
                }
            }
        }
        Ok(true)
    }

    fn list_mount_points(&self) -> io::Result<Vec<BString>> {
        let mount_points = self.monitor.list_mount_points()?;
        let relative_paths = mount_points.iter().filter_map(|path| path.strip_prefix(&self.root).ok());
        Ok(relative_paths.filter(|path| *path != "").map(|path| path_to_bytes(path).into()).collect())
    }

    /// Makes the watches match the directories of `cache`. Only subtrees that differ from the last call are read.
    pub fn synchronize_watches(&mut self, cache: &StatCache) -> io::Result<()> {
        for path in &self.mount_points {
            self.changes.add_path(path.clone());
        }
        let Some(root_watch) = self.root_watch else { return Ok(()) };
        let tree = cache.read_root_header().map_or(Oid::UNKNOWN, |header| header.tree);
        self.synchronize_directory(cache, root_watch, (tree, cache.root_offset), 0, false).map(drop)
    }

    /// Returns whether the entire subtree is watched. `is_reported`: it already counts as changed.
    fn synchronize_directory(
        &mut self,
        cache: &StatCache,
        watch: WatchId,
        (tree, record_offset): (Oid, u64),
        depth: usize,
        is_reported: bool,
    ) -> io::Result<bool> {
        let directory = &self.directories[&watch];
        if directory.synchronized_tree == Some(tree) {
            return Ok(true);
        }
        let (path, mut stale_children) = (directory.path.clone(), directory.children.clone());
        let Some((_, entries)) = cache.read_directory(record_offset).filter(|_| depth <= MAX_DEPTH) else {
            self.changes.add_path(path);
            return Ok(false);
        };
        self.read_record_count += 1;
        if self.read_record_count.is_multiple_of(PAGE_RELEASE_INTERVAL) {
            cache.release_pages();
        }
        let mut is_complete = tree != Oid::UNKNOWN;
        for entry in entries {
            let Some(Node::Directory(child_tree)) = entry.node else { continue };
            let existing_watch = stale_children.remove(BStr::new(&entry.name));
            let child_watch = match existing_watch {
                None => self.watch_subdirectory(watch, join_path(&path, &entry.name), is_reported)?,
                existing_watch => existing_watch,
            };
            let (record, is_reported) =
                ((child_tree, entry.record_offset), is_reported || existing_watch.is_none());
            is_complete &= match child_watch {
                Some(watch) => self.synchronize_directory(cache, watch, record, depth + 1, is_reported)?,
                None => false,
            };
        }
        stale_children.into_values().for_each(|child| self.remove_subtree(child));
        if let Some(directory) = self.directories.get_mut(&watch) {
            directory.synchronized_tree = is_complete.then_some(tree);
        }
        Ok(is_complete)
    }

    /// `None` if the directory at `path` can't be watched now. Fails only at the watch limit.
    fn watch_subdirectory(
        &mut self,
        parent: WatchId,
        path: BString,
        is_reported: bool,
    ) -> io::Result<Option<WatchId>> {
        if !is_reported {
            self.changes.add_path(path.clone());
        }
        if self.mount_points.contains(&path) {
            return Ok(None);
        }
        match self.add_watch(Some(parent), path) {
            Err(error) if error.kind() == ErrorKind::StorageFull => Err(error),
            result => Ok(result.ok()),
        }
    }

    fn add_watch(&mut self, parent: Option<WatchId>, path: BString) -> io::Result<WatchId> {
        self.quota.reserve_watches(self.directories.len() + 1)?;
        let watch = self.monitor.watch_directory(&self.root.join(bytes_to_path(&path)))?;
        // The directory was renamed to `path`, and that event is still queued.
        if self.directories.contains_key(&watch) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        if let Some(parent) = parent.and_then(|parent| self.directories.get_mut(&parent)) {
            parent.children.insert(split_parent(&path).1.into(), watch);
        }
        let directory = WatchedDirectory { path, parent, children: BTreeMap::new(), synchronized_tree: None };
        self.directories.insert(watch, directory);
        Ok(watch)
    }

    fn remove_subtree(&mut self, watch: WatchId) {
        let Some(directory) = self.directories.remove(&watch) else { return };
        self.monitor.remove_watch(watch);
        directory.children.into_values().for_each(|child| self.remove_subtree(child));
        let mut ancestor = directory.parent;
        if let Some(parent) = ancestor.and_then(|parent| self.directories.get_mut(&parent)) {
            parent.children.remove(BStr::new(split_parent(&directory.path).1));
        }
        while let Some(directory) = ancestor.and_then(|watch| self.directories.get_mut(&watch)) {
            directory.synchronized_tree = None;
            ancestor = directory.parent;
        }
    }
}
