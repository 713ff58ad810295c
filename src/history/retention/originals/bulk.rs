//! Finds the originals among bulk files. Only turn boundaries store those, so the author of a change comes from
//! the skipped entries of the worktree's trees in between.

use std::collections::BTreeMap;

use bstr::BString;
use foldhash::HashSet;

use super::{Origin, Original, Provenance, classify_change, is_event_checkpoint};
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::history::attribution::Interval;
use crate::history::retention::bulk_changes::{get_bulk_tree, list_changed_files};
use crate::history::{History, RecordIndex};
use crate::model::Node;
use crate::model::record::{Record, RecordKind};
use crate::model::repo_path::RepoPathBuf;
use crate::store::ObjectDatabase;

/// Whether `record` has a bulk tree, or would have one if the project had bulk data.
fn is_bulk_checkpoint(record: &Record) -> bool {
    let is_step = matches!(record.kind, RecordKind::ToolStart | RecordKind::ToolEnd);
    is_event_checkpoint(record) && (get_bulk_tree(record).is_some() || !is_step)
}

impl Provenance {
    /// The last record that `analyze_bulk_data` has seen.
    pub(in crate::history) fn locate_bulk_cursor(&self, history: &History) -> Option<RecordIndex> {
        let is_analyzed = |record: &Record| is_bulk_checkpoint(record) && record.seq <= self.bulk_cursor_seq;
        history.records.iter().rposition(is_analyzed)
    }

    /// Analyzes the bulk trees after the bulk cursor. Call it before `analyze_history`, which removes the
    /// originals that have expired.
    pub fn analyze_bulk_data(
        &mut self,
        history: &History,
        objects: &ObjectDatabase,
        operation: &OperationContext,
    ) -> Result<()> {
        let records = &history.records;
        let Some(end) = records.iter().rposition(is_bulk_checkpoint) else { return Ok(()) };
        if self.bulk_cursor_seq > records[end].seq {
            // The history was truncated, so the recorded origins describe files that it doesn't have.
            (self.bulk_cursor_seq, self.bulk_versions) = (0, Vec::new());
        }
        let start = self.locate_bulk_cursor(history).unwrap_or(0);
        self.bulk_cursor_seq = records[end].seq;
        let checkpoints: Vec<_> =
            (start..=end).filter(|&index| is_bulk_checkpoint(&records[index])).collect();
        let intervals = history.list_intervals(start, records[end].tree.unwrap_or_default());
        let mut versions: BTreeMap<BString, _> =
            self.bulk_versions.drain(..).map(|(path, id, origin)| (path.0, (id, origin))).collect();
        let mut user_contents: HashSet<_> = self.originals.iter().map(|original| original.blob).collect();
        for (&start, &end) in checkpoints.iter().zip(checkpoints.iter().skip(1)) {
            operation.check_cancelled()?;
            let period = Period::new(history, objects, &intervals, start, end);
            let changes =
                list_changed_files(objects, get_bulk_tree(&records[start]), get_bulk_tree(&records[end]))?;
            for change in &changes {
                let previous = versions.remove(&change.path);
                let Some(blob) = change.before else { continue };
                let origin =
                    previous.filter(|(id, _)| *id == blob).map_or(Origin::User, |(_, origin)| origin);
                let is_original = match change.after {
                    Some(_) if !period.has_missing_records => period.classify_writes(&change.path).0 > origin,
                    _ => origin != Origin::Agent,
                };
                user_contents.extend((origin == Origin::User).then_some(blob));
                if is_original {
                    let (holder_seq, delay_ms) =
                        (records[start].seq, records[end].time - records[start].time);
                    let path = RepoPathBuf(change.path.clone());
                    self.originals.push(Original { path, blob, holder_seq, delay_ms });
                }
            }
            for change in changes {
                // Moving or restoring a user's file doesn't make the agent the origin of its content.
                let Some(blob) = change.after.filter(|blob| !user_contents.contains(blob)) else { continue };
                let origin = period.classify_writes(&change.path).1;
                if origin != Origin::User {
                    versions.insert(change.path, (blob, origin));
                }
            }
        }
        self.bulk_versions =
            versions.into_iter().map(|(path, (id, origin))| (RepoPathBuf(path), id, origin)).collect();
        Ok(())
    }
}

/// The time between two consecutive bulk checkpoints.
struct Period<'a> {
    history: &'a History,
    objects: &'a ObjectDatabase,
    intervals: &'a [Interval],
    records: &'a [Record],
    has_missing_records: bool,
    /// The origin of a write that the worktree's trees don't show.
    default_origin: Origin,
}

impl<'a> Period<'a> {
    fn new(
        history: &'a History,
        objects: &'a ObjectDatabase,
        all_intervals: &'a [Interval],
        start: RecordIndex,
        end: RecordIndex,
    ) -> Self {
        let find_interval = |index| all_intervals.partition_point(|interval| interval.start < index);
        let records = &history.records[start..=end];
        let get_origin = |record: &Record| match record.kind {
            RecordKind::ToolStart | RecordKind::Run => Origin::RunningTool,
            RecordKind::Prompt => Origin::OpenTurn,
            _ => Origin::User,
        };
        let has_missing_records = history.records[end].seq - history.records[start].seq
            != (end - start) as u64
            || records.iter().any(|record| record.seq == 0);
        let default_origin = history.records[start..end].iter().map(get_origin).max();
        Period {
            history,
            objects,
            intervals: &all_intervals[find_interval(start)..find_interval(end)],
            records,
            has_missing_records,
            default_origin: default_origin.filter(|_| !has_missing_records).unwrap_or(Origin::User),
        }
    }

    /// The most agent-like origin of the writes to `path`, and the origin of the last one.
    fn classify_writes(&self, path: &[u8]) -> (Origin, Origin) {
        let find_node = |tree| self.objects.lookup_path(tree, path).ok().flatten();
        let last_node = self.records.last().and_then(|record| find_node(record.tree?));
        if !last_node.and_then(Node::as_skipped).is_some_and(|skipped| skipped.has_size_and_mtime()) {
            return (self.default_origin, self.default_origin);
        }
        let origins: Vec<_> = self
            .intervals
            .iter()
            .filter(|interval| find_node(interval.before) != find_node(interval.after))
            .map(|interval| classify_change(self.history, interval, path))
            .collect();
        let or_default = |origin: Option<&Origin>| origin.copied().unwrap_or(self.default_origin);
        (or_default(origins.iter().max()), or_default(origins.last()))
    }
}
