//! The `list` query: selects checkpoints, and counts what each changed and what a restore to it would.

use foldhash::HashMap;

use super::search::{ListQuery, SearchMatches, TextFilter};
use super::{ChangeCounts, ProjectReader};
use crate::api::{ChangeKind, Checkpoint, CheckpointKind, Listing};
use crate::base::error::{ErrorCode, Result};
use crate::base::parallel;
use crate::base::warning::{ProjectWarning, Warning};
use crate::history::CheckpointRef;
use crate::history::change_log::{ChangeLog, ChangeOwner};
use crate::plan::bulk::BulkTarget;
use crate::plan::secrets::SecretTracker;
use crate::plan::summary::{count_files, summarize_changes};
use crate::store::ignore_corruption;

const PARALLEL_ROW_THRESHOLD: usize = 16;

impl ProjectReader {
    /// The rows without changes or counts. It doesn't scan, and ignores the filters of `ListQuery::is_search`.
    pub fn list_checkpoints(&self, query: &ListQuery) -> Result<Listing> {
        Ok(self.build_listing(&self.select_refs(query)?, query))
    }

    /// `refs` is ordered newest first.
    fn build_listing(&self, refs: &[CheckpointRef], query: &ListQuery) -> Listing {
        let mut warnings = self.list_warnings();
        if !self.config.enabled {
            warnings.push(ProjectWarning::HooksDisabled.into());
        }
        let selectors = self.history.build_session_selectors();
        let build_row = |&checkpoint_ref: &CheckpointRef| {
            let record = &self.history.records[checkpoint_ref.index];
            let session_key = record.host.as_deref().zip(record.session.as_deref());
            let session_selector = session_key.and_then(|key| selectors.get(&key)).cloned();
            Checkpoint { session_selector, ..self.history.build_checkpoint(checkpoint_ref) }
        };
        Listing {
            root: self.project.format_root(),
            checkpoints: refs.iter().take(query.limit.unwrap_or(usize::MAX)).map(build_row).collect(),
            total: refs.len() as u32,
            events: Vec::new(),
            last_end: None,
            warnings,
        }
    }

    /// The checkpoints that match `query.session` and `query.since`, newest first.
    pub(super) fn select_refs(&self, query: &ListQuery) -> Result<Vec<CheckpointRef>> {
        let (history, start_ms) = (&self.history, query.parse_start_ms()?);
        let mut refs = history.list_refs(query.include_all);
        refs.reverse();
        refs.retain(|&checkpoint_ref| match history.get_change_owner(checkpoint_ref) {
            Some(ChangeOwner::Turn(turn)) => history.get_last_activity_ms(turn) >= start_ms,
            _ => history.records[checkpoint_ref.index].time >= start_ms,
        });
        if let Some(session) = &query.session {
            let sessions = history.find_sessions(session)?;
            refs.retain(|checkpoint_ref| {
                let record = &history.records[checkpoint_ref.index];
                sessions.iter().any(|(host, id)| {
                    record.session.as_deref() == Some(id)
                        && record.host.as_ref().is_none_or(|record_host| record_host == host)
                })
            });
        }
        Ok(refs)
    }

    /// The rows with their own changes, and the events between them.
    pub fn list_history(&self, query: &ListQuery) -> Result<Listing> {
        let (history, mut refs) = (&self.history, self.select_refs(query)?);
        // The index of the oldest record to report, which is 0 unless `limit` omits rows.
        let get_start_index = |refs: &[CheckpointRef]| match query.limit.filter(|&limit| limit < refs.len()) {
            Some(limit) => refs[..limit].last().map_or(history.records.len(), |oldest| oldest.index),
            None => 0,
        };
        let log = self.load_change_log(if query.is_search() { 0 } else { get_start_index(&refs) })?;
        let mut matches = SearchMatches::default();
        if query.is_search() {
            matches = self.find_matches(&log, query)?;
            let label_filter = TextFilter::for_labels(query);
            refs.retain(|&checkpoint_ref| {
                history.get_change_owner(checkpoint_ref).is_some_and(|owner| matches.contains_key(&owner))
                    || label_filter
                        .as_ref()
                        .is_some_and(|filter| self.matches_label(filter, checkpoint_ref.index))
            });
        }
        let mut listing = self.build_listing(&refs, query);
        let capture_locations = self.list_capture_locations()?;
        for (row, &checkpoint_ref) in listing.checkpoints.iter_mut().zip(&refs) {
            self.operation.check_cancelled()?;
            if let Some(owner) = history.get_change_owner(checkpoint_ref) {
                self.fill_totals(&log, row, owner, matches.get(&owner).map_or(&[], Vec::as_slice));
            }
            if capture_locations.iter().any(|&location| checkpoint_ref.includes_checkpoint(location)) {
                self.add_external_totals(row, checkpoint_ref)?;
            }
        }
        if query.session.is_none() {
            let listed_refs = &refs[..listing.checkpoints.len()];
            listing.events = self.list_events(&log, query, &matches, get_start_index(&refs), listed_refs)?;
        }
        listing.warnings.extend(self.list_search_warnings(&log, query)?);
        Ok(listing)
    }

    fn find_matches(&self, log: &ChangeLog, query: &ListQuery) -> Result<SearchMatches> {
        let (filter, mut matches) = (TextFilter::from_query(query), SearchMatches::default());
        let context = self.create_log_context()?;
        let mut secrets = query.skips_sensitive_files().then(|| SecretTracker::new(&context, log));
        let mut label_matches = HashMap::default();
        let needs_labels = TextFilter::for_labels(query).is_none();
        for index in self.select_entries(log, query)? {
            let entry = &log.entries[index];
            let matches_path = filter.as_ref().is_none_or(|filter| filter.matches_text(&entry.change.path));
            for &owner in &entry.owners {
                let label_index = match owner {
                    ChangeOwner::Turn(turn) => self.history.get_turn_ref(turn).index,
                    ChangeOwner::Step { turn, step } if query.include_all => {
                        self.history.turns[turn].steps[step].start
                    }
                    ChangeOwner::Step { .. } => continue,
                    ChangeOwner::Event(start) => start,
                };
                let matches_label =
                    || filter.as_ref().is_some_and(|filter| self.matches_label(filter, label_index));
                // One match in contents selects the row, and each further one would need a classification.
                let is_redundant = query.content.is_some() && matches.contains_key(&owner);
                if (matches_path || needs_labels && *label_matches.entry(owner).or_insert_with(matches_label))
                    && !is_redundant
                    && !secrets.as_mut().map_or(Ok(false), |secrets| secrets.is_sensitive(index))?
                {
                    matches.entry(owner).or_default().push(index);
                }
            }
        }
        Ok(matches)
    }

    /// Sets the counts and summary of `row`, or marks it unprotected if its tree is damaged. The first call scans.
    pub fn fill_change_counts(&self, row: &mut Checkpoint) -> Result<()> {
        let checkpoint_ref = self.history.resolve_selector(&row.id);
        let Some(checkpoint_ref) = checkpoint_ref.ok().filter(|found| self.history.get_tree(*found).is_ok())
        else {
            return Ok(());
        };
        match self.get_change_counts(checkpoint_ref)? {
            Some(ChangeCounts { changed, added, deleted, summary }) => {
                (row.changed, row.added, row.deleted, row.summary) = (changed, added, deleted, summary);
            }
            None => {
                row.protected = false;
                row.problem = Some(Warning::from(ProjectWarning::CheckpointDamaged).to_string());
            }
        }
        Ok(())
    }

    /// `None` if the checkpoint's tree is damaged.
    fn get_change_counts(&self, checkpoint_ref: CheckpointRef) -> Result<Option<ChangeCounts>> {
        let context = self.create_plan_context(self.get_current_tree()?);
        let Some(BulkTarget { tree, .. }) =
            ignore_corruption(context.build_bulk_target(checkpoint_ref, &[]))?
        else {
            return Ok(None);
        };
        if let Some(counts) = self.change_counts_cache.lock().get(&tree) {
            return Ok(Some(counts.clone()));
        }
        let Some(change_set) = ignore_corruption(context.count_changes(tree))? else { return Ok(None) };
        let has_git_changes = context.has_deleted_repository(checkpoint_ref.index, &change_set.unrestored)?;
        let counts = ChangeCounts {
            changed: count_files(&change_set.changes, ChangeKind::Change),
            added: count_files(&change_set.changes, ChangeKind::Add),
            deleted: count_files(&change_set.changes, ChangeKind::Delete),
            summary: summarize_changes(&change_set.changes, has_git_changes, true),
        };
        self.change_counts_cache.lock().insert(tree, counts.clone());
        Ok(Some(counts))
    }

    /// The rows for text output, which shows no counts. They are needed only to mark damage and set `last_end`.
    pub fn list_for_display(&self, query: &ListQuery) -> Result<Listing> {
        if query.is_filtered() { self.list_history(query) } else { self.list_with_counts(query) }
    }

    /// `list_history`, with counts, summaries and `last_end` set, unless `query` searches for text. Its rows can be
    /// of any age, and counting compares each with the current files, which takes longer than the search.
    pub fn list_with_counts(&self, query: &ListQuery) -> Result<Listing> {
        let mut listing = self.list_history(query)?;
        let is_text_search = query.grep.is_some() || query.content.is_some();
        if is_text_search || !listing.checkpoints.iter().any(|row| row.protected) {
            return Ok(listing);
        }
        if let Err(error) = self.get_current_tree() {
            if error.code != ErrorCode::Limit {
                return Err(error);
            }
            // The history is still useful, and the error explains why turns are unprotected.
            listing.warnings.push(error.into());
            return Ok(listing);
        }
        let use_parallel = listing.checkpoints.len() > PARALLEL_ROW_THRESHOLD;
        parallel::for_each_mut(use_parallel, &mut listing.checkpoints, |row| self.fill_change_counts(row))?;
        // With a filter, the first row may be an old turn. An unfinished restore is resolved by undo or redo.
        if !query.is_filtered() && self.history.restores.get_unfinished().is_none() {
            listing.last_end = self.find_overwritten_end(&listing.checkpoints)?;
        }
        Ok(listing)
    }

    /// The end of the newest turn in `rows`, if that turn changed files and files were changed or deleted since.
    fn find_overwritten_end(&self, rows: &[Checkpoint]) -> Result<Option<Checkpoint>> {
        let history = &self.history;
        let newest_row =
            rows.iter().find(|row| matches!(row.kind, CheckpointKind::Prompt | CheckpointKind::Run));
        let Some(turn) =
            newest_row.and_then(|row| row.number).map(|number| history.turns.len() - number as usize)
        else {
            return Ok(None);
        };
        let Some(end) = history
            .find_turn_end(turn)
            .filter(|end| history.records[end.index].tree != history.get_turn_start_record(turn).tree)
        else {
            return Ok(None);
        };
        let mut row = history.build_checkpoint(end);
        self.fill_change_counts(&mut row)?;
        Ok((row.changed + row.added > 0).then_some(row))
    }

    /// The steps and then the end of the turn `selector`, without counts.
    pub fn list_steps(&self, selector: &str) -> Result<Vec<Checkpoint>> {
        let steps = self
            .history
            .resolve_selector(selector)?
            .turn
            .into_iter()
            .flat_map(|turn| self.history.iter_step_refs(turn).chain(self.history.find_turn_end(turn)));
        Ok(steps.map(|checkpoint_ref| self.history.build_checkpoint(checkpoint_ref)).collect())
    }
}
