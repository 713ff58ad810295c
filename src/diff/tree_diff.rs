//! Lists the paths that differ between two trees.

use bstr::BString;

use crate::api::{Change, ChangeKind, Entry, EntryKind};
use crate::base::error::Result;
use crate::base::skip_reason::SkipReason;
use crate::model::{Node, Oid, SkippedEntry, repo_path};
use crate::store::{ObjectDatabase, TreeEdit};

/// The state of one path, excluding its descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryState {
    File { id: Oid, mode: u16 },
    Link(Oid),
    Directory { mode: u16 },
    Unsaved(SkippedEntry),
}

impl EntryState {
    pub fn from_node(objects: &ObjectDatabase, node: Option<Node>) -> Result<Option<EntryState>> {
        Ok(match node {
            None => None,
            Some(Node::File { id, mode }) => Some(EntryState::File { id, mode }),
            Some(Node::Link(id)) => Some(EntryState::Link(id)),
            Some(Node::Directory(id)) => Some(EntryState::Directory { mode: objects.read_tree(id)?.mode }),
            Some(Node::Skipped(skipped)) => Some(EntryState::Unsaved(skipped)),
        })
    }

    /// The edit that sets a path to `state`.
    pub fn to_edit(state: Option<EntryState>) -> TreeEdit {
        match state {
            None => TreeEdit::Remove,
            Some(EntryState::File { id, mode }) => TreeEdit::Set(Node::File { id, mode }),
            Some(EntryState::Link(id)) => TreeEdit::Set(Node::Link(id)),
            Some(EntryState::Directory { mode }) => TreeEdit::Directory(mode),
            Some(EntryState::Unsaved(skipped)) => TreeEdit::Set(Node::Skipped(skipped)),
        }
    }

    pub fn get_content_id(self) -> Option<Oid> {
        if let EntryState::File { id, .. } | EntryState::Link(id) = self { Some(id) } else { None }
    }

    pub fn get_directory_mode(self) -> Option<u16> {
        if let EntryState::Directory { mode } = self { Some(mode) } else { None }
    }

    pub fn as_skipped(self) -> Option<SkippedEntry> {
        if let EntryState::Unsaved(skipped) = self { Some(skipped) } else { None }
    }

    fn to_entry(self) -> Entry {
        let (kind, mode) = match self {
            EntryState::File { mode, .. } => (EntryKind::File, mode),
            EntryState::Link(_) => (EntryKind::Link, 0),
            EntryState::Directory { mode } => (EntryKind::Directory, mode),
            EntryState::Unsaved(skipped) => {
                (if skipped.is_directory { EntryKind::Directory } else { EntryKind::File }, 0)
            }
        };
        Entry { kind, mode: mode.into(), id: self.get_content_id().map(|id| id.to_string()) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PathChange {
    pub path: BString,
    pub before: Option<EntryState>,
    pub after: Option<EntryState>,
}

impl PathChange {
    /// Whether neither side is a skipped entry.
    pub fn is_saved(&self) -> bool {
        [self.before, self.after].iter().flatten().all(|state| state.as_skipped().is_none())
    }

    /// Whether both sides are directories, so that only the mode differs.
    pub fn is_directory_mode_change(&self) -> bool {
        [self.before, self.after].iter().all(|state| state.and_then(EntryState::get_directory_mode).is_some())
    }

    pub fn get_kind(&self) -> ChangeKind {
        match (self.before, self.after) {
            (None, _) => ChangeKind::Add,
            (_, None) => ChangeKind::Delete,
            _ => ChangeKind::Change,
        }
    }

    /// `sensitive` starts as `true`, so content is hidden until the caller classifies the path.
    pub fn to_change(&self) -> Change {
        Change {
            path: repo_path::to_display_string(&self.path),
            path_hex: std::str::from_utf8(&self.path).is_err().then(|| hex::encode(&self.path)),
            effect: self.get_kind(),
            before: self.before.map(EntryState::to_entry),
            after: self.after.map(EntryState::to_entry),
            sensitive: true,
            attributions: Vec::new(),
        }
    }
}

/// Every path that differs within `path_filter` (all paths if it is empty), each directory before its
/// descendants. A change of coverage alone isn't reported.
pub fn diff_trees(
    objects: &ObjectDatabase,
    before: Oid,
    after: Oid,
    path_filter: &[BString],
) -> Result<Vec<PathChange>> {
    diff_trees_with_uncovered(objects, before, after, path_filter).map(|(changes, _)| changes)
}

/// The result of `diff_trees`, and the paths that are saved in `before` and skipped in `after`.
pub fn diff_trees_with_uncovered(
    objects: &ObjectDatabase,
    before: Oid,
    after: Oid,
    path_filter: &[BString],
) -> Result<(Vec<PathChange>, Vec<BString>)> {
    let mut candidates = Vec::new();
    compare_nodes(
        objects,
        BString::default(),
        [before, after].map(|tree| Some(Node::Directory(tree))),
        path_filter,
        &mut candidates,
    )?;
    let (mut changes, mut uncovered_paths) = (Vec::new(), Vec::new());
    for change in candidates {
        if change.is_saved() || is_confirmed_change(objects, &change)? {
            changes.push(change);
        } else if change.before.is_some_and(|state| state.as_skipped().is_none()) {
            uncovered_paths.push(change.path);
        }
    }
    Ok((changes, uncovered_paths))
}

fn compare_nodes(
    objects: &ObjectDatabase,
    path: BString,
    nodes: [Option<Node>; 2],
    path_filter: &[BString],
    changes: &mut Vec<PathChange>,
) -> Result<()> {
    if nodes[0] == nodes[1]
        || !path_filter.is_empty()
            && !path_filter.iter().any(|filter_path| repo_path::is_overlapping(&path, filter_path))
    {
        return Ok(());
    }
    if let [Some(Node::Directory(_)), Some(Node::Directory(_))] = nodes {
        // Caches both trees for the reads below.
        objects.read_tree_pair(nodes)?;
    }
    let (before, after) =
        (EntryState::from_node(objects, nodes[0])?, EntryState::from_node(objects, nodes[1])?);
    if before != after {
        changes.push(PathChange { path: path.clone(), before, after });
    }
    let is_skipped_directory = [before, after]
        .iter()
        .flatten()
        .any(|state| state.as_skipped().is_some_and(|skipped| skipped.is_directory));
    if !is_skipped_directory && nodes.iter().any(|node| node.and_then(Node::get_tree_id).is_some()) {
        let (before_tree, after_tree) =
            (objects.read_tree_or_empty(nodes[0])?, objects.read_tree_or_empty(nodes[1])?);
        for (name, before, after) in before_tree.diff_entries(&after_tree) {
            compare_nodes(objects, repo_path::join_path(&path, name), [before, after], path_filter, changes)?;
        }
    }
    Ok(())
}

/// Whether a path that is skipped on at least one side is known to have changed on disk.
fn is_confirmed_change(objects: &ObjectDatabase, change: &PathChange) -> Result<bool> {
    let is_unreported =
        |skipped: SkippedEntry| matches!(skipped.reason, SkipReason::LiveState | SkipReason::Special);
    Ok(match (change.before, change.after) {
        (None, Some(EntryState::Unsaved(skipped))) | (Some(EntryState::Unsaved(skipped)), None) => {
            !is_unreported(skipped)
        }
        (Some(EntryState::Unsaved(before)), Some(EntryState::Unsaved(after))) => {
            before.has_size_and_mtime() && after.has_size_and_mtime()
                || before.has_content_hash() && after.has_content_hash()
        }
        (Some(_), Some(EntryState::Unsaved(skipped))) if skipped.reason == SkipReason::Unreadable => true,
        (Some(saved), Some(EntryState::Unsaved(skipped)))
        | (Some(EntryState::Unsaved(skipped)), Some(saved)) => match (saved, skipped.reason) {
            _ if skipped.is_directory != saved.get_directory_mode().is_some() => true,
            _ if skipped.has_content_hash() => {
                saved.get_content_id().map(SkippedEntry::from_lost_blob) != Some(skipped)
            }
            (EntryState::File { id, .. }, SkipReason::Oversize) => {
                objects.get_content_size(id)? != skipped.size
            }
            (_, reason) => matches!(reason, SkipReason::Oversize | SkipReason::Special),
        },
        _ => false,
    })
}

#[cfg(test)]
mod tests;
