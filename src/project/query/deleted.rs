//! The `list --deleted` query.

use std::cmp::Reverse;
use std::path::PathBuf;

use bstr::BString;
use foldhash::{HashMap, HashSet};

use super::ProjectReader;
use super::search::{ListQuery, TextFilter};
use crate::api::{Author, DeletedListing, DeletedPath};
use crate::base::error::Result;
use crate::diff::tree_diff::EntryState;
use crate::external::{CaptureStore, SavedEntry};
use crate::history::change_log::{ChangeLog, ChangeOwner, LogEntry};
use crate::history::renames::RenameFinder;
use crate::history::{CheckpointRef, format_rfc3339};
use crate::plan::external::{format_external_path, group_by_directory};
use crate::plan::secrets::SecretTracker;
use crate::platform::{bytes_to_path, is_unresolved_path, stat_path_no_follow};
use crate::store::ignore_corruption;

struct DeletionFilter {
    start_ms: i64,
    text: Option<TextFilter>,
    /// The turns of the selected session, if there is one.
    session_owners: Option<HashSet<ChangeOwner>>,
}

impl DeletionFilter {
    fn matches_time_and_session(&self, time_ms: i64, owners: &[ChangeOwner]) -> bool {
        let is_in_session = |turns: &HashSet<_>| owners.iter().any(|owner| turns.contains(owner));
        time_ms >= self.start_ms && self.session_owners.as_ref().is_none_or(is_in_session)
    }
}

impl ProjectReader {
    /// The filters of `query` apply to each path's last deletion. `grep` matches only the path.
    pub fn list_deleted_paths(&self, query: &ListQuery) -> Result<DeletedListing> {
        let (paths, external_paths) = self.project.split_external_paths(&query.paths)?;
        let includes_project = query.paths.is_empty() || !paths.is_empty();
        let query = &ListQuery { paths, ..query.clone() };
        let (log, filter) = (self.load_change_log(0)?, self.create_deletion_filter(query)?);
        let indexes =
            if includes_project { self.select_deletions(&log, query, &filter)? } else { Vec::new() };
        let (history, mut renames) = (&self.history, RenameFinder::new(&self.objects, &log));
        let mut checkpoints_by_turn = HashMap::default();
        let mut get_checkpoint = |turn| {
            let build_checkpoint = || history.build_checkpoint(history.get_turn_ref(turn));
            checkpoints_by_turn.entry(turn).or_insert_with(build_checkpoint).clone()
        };
        let (mut deleted, limit) = (Vec::new(), query.limit.unwrap_or(usize::MAX));
        for entry in indexes.iter().take(limit).map(|&index| &log.entries[index]) {
            self.operation.check_cancelled()?;
            let (batch, change) = (&log.batches[entry.batch_index], entry.change.to_change());
            let epoch_ms = self.get_record_time_ms(batch.end);
            deleted.push(DeletedPath {
                path: change.path,
                path_hex: change.path_hex,
                is_directory: entry
                    .change
                    .before
                    .and_then(EntryState::as_skipped)
                    .is_some_and(|skipped| skipped.is_directory),
                is_external: false,
                selector: history.records[batch.start].id.to_string(),
                time: format_rfc3339(epoch_ms),
                epoch_ms,
                author: entry.author.author,
                turn: entry.author.turn.map(&mut get_checkpoint),
                renamed_to: renames.find_counterpart(entry).map(|path| path.to_string()),
            });
        }
        let (root, mut total_count) = (&self.project.root, indexes.len());
        let listed_paths: HashSet<_> = indexes.iter().map(|&index| &log.entries[index].change.path).collect();
        let project_paths = self.project.to_repo_paths(&query.paths)?;
        let project_paths = project_paths.iter().map(|path| root.join(bytes_to_path(path)));
        let path_filter: Vec<_> = project_paths.chain(external_paths).collect();
        // Preserved contents aren't searched.
        let preserved_deletions = match query.content {
            Some(_) => Vec::new(),
            None => self.list_preserved_deletions(&path_filter, filter.text.as_ref())?,
        };
        for (entry, location) in preserved_deletions {
            let (record, path) =
                (&history.records[location.index], format_external_path(root, entry.get_path()));
            let owner = location.turn.map(ChangeOwner::Turn);
            if !filter.matches_time_and_session(record.time, owner.as_slice())
                || listed_paths.contains(&BString::from(path.as_str()))
            {
                continue;
            }
            let is_external = !entry.get_path().starts_with(root);
            total_count += 1;
            deleted.push(DeletedPath {
                path,
                path_hex: (is_external && entry.get_path().to_str().is_none())
                    .then(|| hex::encode(&entry.path.0)),
                is_directory: entry.is_directory(),
                is_external,
                selector: record.id.to_string(),
                time: format_rfc3339(record.time),
                epoch_ms: record.time,
                author: if owner.is_some() { Author::Command } else { Author::Rewind },
                turn: location.turn.map(&mut get_checkpoint),
                renamed_to: None,
            });
        }
        deleted.sort_by_key(|path| Reverse(path.epoch_ms));
        deleted.truncate(limit);
        let mut warnings = self.list_warnings();
        warnings.extend(self.list_search_warnings(&log, query)?);
        Ok(DeletedListing { root: self.project.format_root(), deleted, total: total_count as u32, warnings })
    }

    fn create_deletion_filter(&self, query: &ListQuery) -> Result<DeletionFilter> {
        let session_query = ListQuery { session: query.session.clone(), ..ListQuery::default() };
        let refs = query.session.as_ref().map(|_| self.select_refs(&session_query)).transpose()?;
        Ok(DeletionFilter {
            start_ms: query.parse_start_ms()?,
            text: TextFilter::from_query(query),
            session_owners: refs
                .map(|refs| refs.into_iter().filter_map(|found| found.turn.map(ChangeOwner::Turn)).collect()),
        })
    }

    /// Each missing file or directory that a capture has, with the checkpoint of its last deletion.
    fn list_preserved_deletions(
        &self,
        path_filter: &[PathBuf],
        text_filter: Option<&TextFilter>,
    ) -> Result<Vec<(SavedEntry, CheckpointRef)>> {
        let (mut deletions, mut seen_paths) = (Vec::new(), HashSet::default());
        for capture in CaptureStore::new(&self.store).list_captures()?.iter().rev() {
            self.operation.check_cancelled()?;
            let Some(location) = self.history.locate_capture(&capture.header) else { continue };
            let mut entries = ignore_corruption(capture.list_changed_entries())?.unwrap_or_default();
            entries.retain(|entry| {
                let path = entry.get_path();
                entry.after.is_none()
                    && entry.is_saved
                    && (path_filter.is_empty() || path_filter.iter().any(|filter| path.starts_with(filter)))
                    && text_filter.is_none_or(|filter| {
                        filter.matches_text(format_external_path(&self.project.root, path))
                    })
                    && stat_path_no_follow(path).is_err_and(|error| is_unresolved_path(&error))
                    && entry.is_content_intact(&capture.get_saved_path(path))
                    && seen_paths.insert(path.to_path_buf())
            });
            let groups = group_by_directory(&entries, |entry| entry);
            deletions.extend(groups.into_iter().map(|group| (group[0].clone(), location)));
        }
        Ok(deletions)
    }

    /// The entries to list: the newest batch first, and each batch in path order.
    fn select_deletions(
        &self,
        log: &ChangeLog,
        query: &ListQuery,
        filter: &DeletionFilter,
    ) -> Result<Vec<usize>> {
        let matches_filters = |entry: &LogEntry| {
            let time_ms = self.get_record_time_ms(log.batches[entry.batch_index].end);
            filter.matches_time_and_session(time_ms, &entry.owners)
                && filter.text.as_ref().is_none_or(|text| text.matches_text(&entry.change.path))
        };
        let context = self.create_log_context()?;
        let mut secrets = query.skips_sensitive_files().then(|| SecretTracker::new(&context, log));
        let (mut indexes, mut seen_paths) = (Vec::new(), HashSet::default());
        let selected_indexes = self.select_entries(log, query)?;
        for (index, entry) in log.entries.iter().enumerate().rev() {
            if entry.change.after.is_none()
                && !seen_paths.contains(&entry.change.path)
                && self.is_restorable(log, entry)?
                && seen_paths.insert(&entry.change.path)
                && selected_indexes.binary_search(&index).is_ok()
                && matches_filters(entry)
                && self.is_missing(&entry.change.path)?
                && !secrets.as_mut().map_or(Ok(false), |secrets| secrets.is_sensitive(index))?
            {
                indexes.push(index);
            }
        }
        indexes.sort_by_key(|&index| (Reverse(log.entries[index].batch_index), index));
        Ok(indexes)
    }

    /// Whether the version that `entry` deleted is a saved file, or is stored as bulk data.
    fn is_restorable(&self, log: &ChangeLog, entry: &LogEntry) -> Result<bool> {
        let Some(EntryState::Unsaved(skipped)) = entry.change.before else {
            return Ok(entry.change.before.and_then(EntryState::get_content_id).is_some());
        };
        let start = log.batches[entry.batch_index].start;
        let nodes = ignore_corruption(self.history.find_bulk_nodes(
            &self.objects,
            start,
            &entry.change.path,
            skipped,
        ))?;
        Ok(nodes.unwrap_or_default().first().is_some_and(|(_, node)| node.as_skipped().is_none()))
    }
}
