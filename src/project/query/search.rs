//! Selects the entries of a change log by path and by content.

use std::path::PathBuf;

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use memchr::memmem::Finder;

use super::ProjectReader;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::parallel;
use crate::base::warning::{ProjectWarning, Warning};
use crate::diff::tree_diff::EntryState;
use crate::history::RecordIndex;
use crate::history::change_log::{ChangeLog, ChangeOwner, LogEntry};
use crate::history::renames::RenameFinder;
use crate::history::time_filter::parse_since;
use crate::model::{Node, Oid, repo_path};
use crate::platform::bytes_to_path;
use crate::store::objects::content::MAX_TEXT_CONTENT_BYTES;

const PARALLEL_BLOB_THRESHOLD: usize = 16;

/// A row must match every filter that is set.
#[derive(Clone, Debug, Default)]
pub struct ListQuery {
    /// The maximum number of rows. `None` is unlimited.
    pub limit: Option<usize>,
    /// Includes steps, turn ends and restores.
    pub include_all: bool,
    pub session: Option<String>,
    /// If not empty, selects the rows that changed one of these paths, under any of its names.
    pub paths: Vec<PathBuf>,
    /// Selects the rows whose label or changed paths contain this text, ignoring case.
    pub grep: Option<String>,
    /// Selects the rows that changed the number of occurrences of this text in a file.
    pub content: Option<String>,
    /// Whether `content` is also searched for in sensitive files. A match reveals their contents.
    pub searches_sensitive_files: bool,
    /// A duration or a date.
    pub since: Option<String>,
}

impl ListQuery {
    /// Whether selecting the rows requires their changes.
    pub fn is_search(&self) -> bool {
        !self.paths.is_empty() || self.grep.is_some() || self.content.is_some()
    }

    pub fn is_filtered(&self) -> bool {
        self.is_search() || self.session.is_some() || self.since.is_some()
    }

    /// Whether it searches contents, except those of sensitive files.
    pub fn skips_sensitive_files(&self) -> bool {
        self.content.is_some() && !self.searches_sensitive_files
    }

    /// `since` in milliseconds since the epoch, or `i64::MIN`.
    pub(super) fn parse_start_ms(&self) -> Result<i64> {
        self.since.as_ref().map_or(Ok(i64::MIN), |text| parse_since(text, &jiff::ZonedDateTime::now()))
    }
}

/// The rows that match a search, each with the indexes of its matching entries.
pub(super) type SearchMatches = HashMap<ChangeOwner, Vec<usize>>;

/// `ListQuery::grep`, in lower case.
pub(super) struct TextFilter(String);

impl TextFilter {
    pub fn from_query(query: &ListQuery) -> Option<TextFilter> {
        query.grep.as_ref().map(|text| TextFilter(text.to_lowercase()))
    }

    /// `None` if a matching label alone can't select a row, because `query` also requires a change.
    pub fn for_labels(query: &ListQuery) -> Option<TextFilter> {
        TextFilter::from_query(query).filter(|_| query.paths.is_empty() && query.content.is_none())
    }

    pub fn matches_text(&self, text: impl AsRef<[u8]>) -> bool {
        text.as_ref().to_lowercase().contains_str(&self.0)
    }
}

fn get_content_ids(entry: &LogEntry) -> [Option<Oid>; 2] {
    [entry.change.before, entry.change.after].map(|state| state.and_then(EntryState::get_content_id))
}

impl ProjectReader {
    /// The indexes of the entries that match `query.paths` and `query.content`, including sensitive ones.
    pub(super) fn select_entries(&self, log: &ChangeLog, query: &ListQuery) -> Result<Vec<usize>> {
        let mut renames = RenameFinder::new(&self.objects, log);
        let selection = renames.select_entries(&self.project.to_repo_paths(&query.paths)?);
        let mut indexes: Vec<_> = (0..selection.len()).filter(|&index| selection[index]).collect();
        let Some(text) = &query.content else { return Ok(indexes) };
        if text.is_empty() {
            return Err(Error::new(
                ErrorCode::Usage,
                "The text to search for is empty.",
                Hint::NameSearchText,
            ));
        }
        let counts = self.count_occurrences(log, &indexes, text)?;
        // `None` for a version that wasn't saved or read, in which the text may still occur.
        let get_counts = |entry: &LogEntry| {
            [entry.change.before, entry.change.after].map(|state| match state {
                Some(EntryState::Unsaved(_)) => None,
                _ => state.and_then(EntryState::get_content_id).map_or(Some(0), |id| counts[&id]),
            })
        };
        indexes
            .retain(|&index| matches!(get_counts(&log.entries[index]), [Some(old), Some(new)] if old != new));
        // A rename that keeps the number of occurrences neither adds nor removes the text.
        let mut differences = HashMap::<_, isize>::default();
        for entry in indexes.iter().map(|&index| &log.entries[index]) {
            let [old_count, new_count] = get_counts(entry).map(|count| count.unwrap_or(0) as isize);
            *differences.entry((entry.owners[0], entry.change.path.clone())).or_default() +=
                new_count - old_count;
        }
        indexes.retain(|&index| {
            let entry = &log.entries[index];
            renames.find_counterpart(entry).is_none_or(|other_path| {
                let get_difference = |path| differences.get(&(entry.owners[0], path)).copied().unwrap_or(0);
                get_difference(entry.change.path.clone()) + get_difference(other_path) != 0
            })
        });
        Ok(indexes)
    }

    /// The occurrences of `text` in each version of the entries at `indexes`; `None` for one that is too large.
    fn count_occurrences(
        &self,
        log: &ChangeLog,
        indexes: &[usize],
        text: &str,
    ) -> Result<HashMap<Oid, Option<usize>>> {
        // The versions of a path are deltas of newer ones, so this order reuses each base.
        let mut entries: Vec<_> = indexes.iter().rev().map(|&index| &log.entries[index]).collect();
        entries.sort_by_key(|entry| &entry.change.path);
        let mut seen_ids = HashSet::default();
        let ids = entries.into_iter().flat_map(|entry| get_content_ids(entry).into_iter().rev().flatten());
        let (ids, finder): (Vec<_>, _) = (ids.filter(|id| seen_ids.insert(*id)).collect(), Finder::new(text));
        let counts = parallel::map_items(ids.len() > PARALLEL_BLOB_THRESHOLD, &ids, |&id| {
            self.operation.check_cancelled()?;
            let bytes = self.objects.try_read_content(id, MAX_TEXT_CONTENT_BYTES)?;
            Ok((id, bytes.map(|bytes| finder.find_iter(&bytes).count())))
        })?;
        Ok(counts.into_iter().collect())
    }

    /// A warning for each of `query.paths` that neither exists nor occurs in `log`, and one if `log` is incomplete.
    pub(super) fn list_search_warnings(&self, log: &ChangeLog, query: &ListQuery) -> Result<Vec<Warning>> {
        let mut warnings = Vec::from_iter(log.damage.clone().map(Warning::from));
        for path in self.project.to_repo_paths(&query.paths)? {
            if log.damage.is_none()
                && self.history.find_last_tree().is_some()
                && !log.entries.iter().any(|entry| repo_path::is_within(&entry.change.path, &path))
                && self.is_missing(&path)?
            {
                let similar_paths =
                    self.history.find_similar_paths(&self.objects, self.get_current_tree()?, &path)?;
                let similar_paths = similar_paths.iter().map(ToString::to_string).collect();
                warnings.push(ProjectWarning::UnknownPath { path: path.to_string(), similar_paths }.into());
            }
        }
        Ok(warnings)
    }

    pub(super) fn is_missing(&self, path: &[u8]) -> Result<bool> {
        Ok(match self.objects.lookup_path(self.get_current_tree()?, path)? {
            None => true,
            // The scan didn't enter this directory.
            Some(Node::Skipped(_)) => self.project.root.join(bytes_to_path(path)).symlink_metadata().is_err(),
            Some(_) => false,
        })
    }

    /// Whether `filter` matches the redacted label of the record at `index`.
    pub(super) fn matches_label(&self, filter: &TextFilter, index: RecordIndex) -> bool {
        // Redaction is slow, so the stored label is tested first.
        filter.matches_text(&self.history.records[index].label)
            && filter.matches_text(self.history.get_label(index))
    }
}
