//! Scan hints: the paths that may have changed since the stat cache was written.

use std::collections::BTreeMap;

use bstr::{BStr, BString};
use serde::{Deserialize, Serialize};

use super::MAX_DEPTH;
use crate::model::repo_path;

/// A position in one watcher's event sequence. The stat cache reflects every change up to its token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WatchToken {
    /// Changes whenever events may have been lost. 0 in the default token, which no watcher issues.
    pub epoch: u64,
    pub sequence: u64,
}

impl WatchToken {
    /// A token that gets a full scan. It is the default one only if `self` is.
    pub fn to_invalid(self) -> WatchToken {
        WatchToken { epoch: self.epoch, sequence: if self.epoch == 0 { 0 } else { u64::MAX } }
    }
}

/// A set of paths as a trie. A path stands for its entire subtree.
#[derive(Default)]
pub struct ChangedPaths {
    is_changed: bool,
    children: BTreeMap<BString, ChangedPaths>,
}

static NO_CHANGED_PATHS: ChangedPaths = ChangedPaths { is_changed: false, children: BTreeMap::new() };

impl ChangedPaths {
    pub fn from_paths<'a>(paths: impl IntoIterator<Item = &'a [u8]>) -> ChangedPaths {
        let mut root = ChangedPaths::default();
        for path in paths {
            let names = repo_path::iter_components(path).take(MAX_DEPTH);
            names.fold(&mut root, |node, name| node.children.entry(name.into()).or_default()).is_changed =
                true;
        }
        root
    }

    /// `self`, unless its entire subtree has changed.
    pub(super) fn filter_partial(&self) -> Option<&ChangedPaths> {
        (!self.is_changed).then_some(self)
    }

    pub(super) fn get_child(&self, name: &[u8]) -> &ChangedPaths {
        self.children.get(BStr::new(name)).unwrap_or(&NO_CHANGED_PATHS)
    }

    pub(super) fn iter_names(&self) -> impl Iterator<Item = &[u8]> {
        self.children.keys().map(|name| name.as_slice())
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_changed && self.children.is_empty()
    }

    /// Whether the set has `path`, an ancestor or a descendant of it.
    pub fn overlaps_path(&self, path: &[u8]) -> bool {
        let mut names = repo_path::iter_components(path);
        let node = names.try_fold(self, |node, name| Some(node.filter_partial()?.get_child(name)));
        node.is_none_or(|node| !node.is_empty())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HintMode {
    /// Entries outside the changed paths are taken from the stat cache.
    SkipUnchanged,
    /// Every entry is checked, and changes outside the changed paths go to `ScanResult::unhinted_changes`.
    Verify,
}

#[derive(Clone, Copy)]
pub struct ScanHint<'a> {
    pub changed_paths: &'a ChangedPaths,
    pub mode: HintMode,
}
