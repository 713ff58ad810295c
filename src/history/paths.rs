//! Searches the history by path: for a path's versions, and for paths with a similar name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};
use foldhash::HashSet;

use super::attribution::Interval;
use super::{History, RecordIndex};
use crate::base::error::Result;
use crate::diff::tree_diff::diff_trees;
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid, Tree, repo_path};
use crate::store::ObjectDatabase;

const MAX_SIMILAR_PATHS: usize = 3;
/// A name may differ by one edit for this many characters.
const CHARACTERS_PER_EDIT: usize = 4;

impl History {
    /// The newest record that `is_match` accepts, of those that have a distinct saved version of `path`, in the
    /// worktree or in bulk data. `intervals` must span the whole history.
    pub fn find_path_version(
        &self,
        objects: &ObjectDatabase,
        intervals: &[Interval],
        current_tree: Oid,
        path: &BString,
        is_match: &mut dyn FnMut(RecordIndex) -> Result<bool>,
    ) -> Result<Option<RecordIndex>> {
        let is_skipped = |node: Option<Node>| node.and_then(Node::as_skipped).is_some();
        // A diff omits changes of coverage, so each tree is read while the path is skipped.
        let mut is_uncovered = is_skipped(objects.lookup_path(current_tree, path)?);
        let (mut intervals, mut bulk_trees) = (intervals.iter().rev().peekable(), HashSet::default());
        let (mut newer_node, mut newer_bulk_node) = (None, None);
        for (index, record) in self.records.iter().enumerate().rev() {
            let mut has_new_version = false;
            if let Some(interval) = intervals.next_if(|interval| interval.start == index)
                && (is_uncovered
                    || self
                        .diff_interval(objects, interval, std::slice::from_ref(path))?
                        .iter()
                        .any(|change| repo_path::is_within(&change.path, path) || !change.is_saved()))
            {
                let node = objects.lookup_path(interval.before, path)?;
                is_uncovered = is_skipped(node);
                has_new_version = node.is_some() && !is_uncovered && node != newer_node;
                newer_node = node;
            }
            if let Some(tree) =
                record.extra_trees.get_tree(&SourceId::Bulk).filter(|tree| bulk_trees.insert(*tree))
            {
                let node = objects.lookup_path(tree, path)?;
                has_new_version |= node.is_some() && !is_skipped(node) && node != newer_bulk_node;
                newer_bulk_node = node;
            }
            if has_new_version && is_match(index)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// The current and deleted paths whose name or full path most resembles that of `path`, best first.
    pub fn find_similar_paths(
        &self,
        objects: &ObjectDatabase,
        current_tree: Oid,
        path: &[u8],
    ) -> Result<Vec<BString>> {
        let empty_tree = Tree::default().write_to(objects)?;
        let mut changes = diff_trees(objects, current_tree, empty_tree, &[])?;
        for interval in self.list_intervals(0, current_tree) {
            let interval_changes = self.diff_interval(objects, &interval, &[])?;
            changes.extend(interval_changes.into_iter().filter(|change| change.after.is_none()));
        }
        let expected_path = path.to_str_lossy().to_lowercase();
        // Of equally similar paths, the most recently deleted comes first.
        let mut ranks = BTreeMap::new();
        for (order, change) in changes.into_iter().enumerate().filter(|(_, change)| *change.path != *path) {
            let distance = measure_path_distance(&expected_path, &change.path.to_str_lossy().to_lowercase());
            ranks.extend(distance.map(|distance| (change.path, (distance, Reverse(order)))));
        }
        let mut candidates: Vec<_> = ranks.into_iter().collect();
        candidates.sort_by_key(|(_, rank)| *rank);
        Ok(candidates.into_iter().take(MAX_SIMILAR_PATHS).map(|(path, _)| path).collect())
    }
}

/// The edit distances between the names and between the full paths. `None` if the names are unrelated.
fn measure_path_distance(expected_path: &str, path: &str) -> Option<(usize, usize)> {
    let [expected_name, name] = [expected_path, path].map(|path| path.rsplit('/').next().unwrap_or_default());
    let [expected_stem, stem] = [expected_name, name].map(|name| name.split('.').next().unwrap_or_default());
    let max_distance =
        (expected_stem.len() / CHARACTERS_PER_EDIT).clamp(usize::from(expected_name.len() > 2), 3);
    let name_distance = (expected_name.len().abs_diff(name.len()) <= max_distance)
        .then(|| strsim::osa_distance(expected_name, name))
        .filter(|distance| *distance <= max_distance)
        .or((!stem.is_empty() && stem == expected_stem).then_some(max_distance + 1))?;
    Some((name_distance, strsim::osa_distance(expected_path, path)))
}
