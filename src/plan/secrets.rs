//! Which entries of a change log have sensitive contents. A secret stays sensitive after it is moved or copied,
//! which a comparison of two later trees can't show.

use bstr::BString;
use foldhash::{HashMap, HashSet};

use super::PlanContext;
use crate::api::Change;
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::diff::tree_diff::PathChange;
use crate::history::change_log::{ChangeBatch, ChangeLog};
use crate::history::renames::RenameFinder;
use crate::model::Oid;
use crate::store::ignore_corruption;
use crate::worktree::sensitive::{SensitivityClassifier, iter_blob_ids};

/// Classifies each batch at most once, and only on request, because that reads its ignore rules.
pub struct SecretTracker<'a> {
    log: &'a ChangeLog,
    current_tree: Oid,
    operation: &'a OperationContext,
    classifier: SensitivityClassifier<'a>,
    renames: RenameFinder<'a>,
    flags_by_batch: HashMap<usize, Vec<bool>>,
    /// The indexes of the entries that have each version, in order.
    indexes_by_id: HashMap<Oid, Vec<usize>>,
    /// The indexes of the entries that added each path, or copied another file over it, in order.
    origins_by_path: HashMap<&'a BString, Vec<usize>>,
    /// The origins that are known not to lead to a secret.
    public_origins: HashSet<usize>,
}

impl<'a> SecretTracker<'a> {
    pub fn new(context: &PlanContext<'a>, log: &'a ChangeLog) -> Self {
        let (mut indexes_by_id, mut origins_by_path) =
            (HashMap::<_, Vec<usize>>::default(), HashMap::<_, Vec<_>>::default());
        let mut seen_versions = HashSet::default();
        for (index, entry) in log.entries.iter().enumerate() {
            let PathChange { path, before, after } = &entry.change;
            let after_id = after.and_then(|state| state.get_content_id());
            // A file that comes back with one of its own versions, as by a restore, keeps its earlier origin.
            let mut is_origin =
                before.is_none() && after_id.is_none_or(|id| !seen_versions.contains(&(path, id)));
            for id in iter_blob_ids(&entry.change) {
                let indexes = indexes_by_id.entry(id).or_default();
                // A return to one of the file's own versions isn't a copy.
                is_origin |= seen_versions.insert((path, id))
                    && !indexes.is_empty()
                    && after_id == Some(id)
                    && before.and_then(|state| state.get_content_id()) != Some(id);
                indexes.push(index);
            }
            if is_origin {
                origins_by_path.entry(path).or_default().push(index);
            }
        }
        SecretTracker {
            log,
            current_tree: context.current.tree,
            operation: context.operation,
            classifier: SensitivityClassifier::new(context.current.objects, context.current.coverage),
            renames: RenameFinder::new(context.current.objects, log),
            flags_by_batch: HashMap::default(),
            indexes_by_id,
            origins_by_path,
            public_origins: HashSet::default(),
        }
    }

    pub fn is_sensitive(&mut self, index: usize) -> Result<bool> {
        let path = &self.log.entries[index].change.path;
        Ok(self.is_sensitive_in_batch(index)? || self.has_sensitive_origin(path, index + 1)?)
    }

    /// True if the batch's trees are damaged, because its rules are then unknown.
    fn is_sensitive_in_batch(&mut self, index: usize) -> Result<bool> {
        let batch_index = self.log.entries[index].batch_index;
        let ChangeBatch { trees: [before, after], entry_range, .. } = &self.log.batches[batch_index];
        if !self.flags_by_batch.contains_key(&batch_index) {
            self.operation.check_cancelled()?;
            let changes: Vec<_> =
                self.log.entries[entry_range.clone()].iter().map(|entry| entry.change.clone()).collect();
            let changes = self.classifier.classify_changes(&[*before, *after, self.current_tree], &changes);
            let changes = ignore_corruption(changes)?.unwrap_or_default();
            self.flags_by_batch.insert(batch_index, changes.iter().map(|change| change.sensitive).collect());
        }
        Ok(self.flags_by_batch[&batch_index].get(index - entry_range.start).copied().unwrap_or(true))
    }

    /// Whether the file at `path`, before the entry at `end_index`, descends from a secret by renames and copies.
    pub fn has_sensitive_origin(&mut self, path: &BString, end_index: usize) -> Result<bool> {
        let (log, mut visited_origins) = (self.log, HashSet::default());
        let mut pending_files = vec![(path.clone(), end_index)];
        while let Some((path, end_index)) = pending_files.pop() {
            let origins = self.origins_by_path.get(&path).map_or(&[][..], Vec::as_slice);
            let Some(&index) = origins[..origins.partition_point(|&index| index < end_index)].last() else {
                continue;
            };
            if self.public_origins.contains(&index) || !visited_origins.insert(index) {
                continue;
            }
            let entry = &log.entries[index];
            let new_id = entry.change.after.and_then(|state| state.get_content_id());
            let source_index = new_id
                .and_then(|id| self.indexes_by_id.get(&id)?.first().copied())
                .filter(|&source_index| source_index < index);
            for index in [index].into_iter().chain(source_index) {
                if self.is_sensitive_in_batch(index)? {
                    return Ok(true);
                }
            }
            let former_path = match entry.change.before {
                Some(_) => Some(path),
                None => self.renames.find_counterpart(entry),
            };
            pending_files.extend(former_path.map(|path| (path, index)));
            pending_files
                .extend(source_index.map(|index| (log.entries[index].change.path.clone(), index + 1)));
        }
        self.public_origins.extend(visited_origins);
        Ok(false)
    }

    /// Whether the version `id` of `path` is a moved or copied secret.
    fn is_moved_secret(&mut self, path: &BString, id: Oid) -> Result<bool> {
        let (log, indexes) = (self.log, self.indexes_by_id.get(&id).map_or(&[][..], Vec::as_slice));
        let is_own = |index: &usize| log.entries[*index].change.path == *path;
        // A version that another path had too may have been copied over this file.
        let is_shared = !indexes.iter().all(is_own);
        // Only the first entry decides: a version that returns later, as by a restore, has no new origin.
        match indexes.iter().copied().find(is_own) {
            Some(index) => Ok(self.has_sensitive_origin(path, index + 1)?
                || is_shared && self.is_sensitive_in_batch(index)?),
            // The result of a merge is in no entry, and has lines of the file's last version.
            None => self.has_sensitive_origin(path, log.entries.len()),
        }
    }
}

impl PlanContext<'_> {
    /// Sets `sensitive` for each of `changes` that shows a version of a moved or copied secret.
    pub fn mark_moved_secrets<'a>(&self, changes: impl IntoIterator<Item = &'a mut Change>) -> Result<()> {
        let mut changes = changes.into_iter().filter(|change| !change.sensitive).peekable();
        if changes.peek().is_none() {
            return Ok(());
        }
        let log = self.load_change_log()?;
        let mut tracker = SecretTracker::new(self, &log);
        for change in changes {
            let path = change.get_raw_path();
            for entry in change.before.iter().chain(&change.after) {
                if let Some(id) = entry.id.as_ref().and_then(Oid::parse) {
                    change.sensitive |= tracker.is_moved_secret(&path, id)?;
                }
            }
        }
        Ok(())
    }
}
