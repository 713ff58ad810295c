//! Finds the *originals*: file versions of the user's that now exist only in the store. Those are the last
//! version of a deleted file that no agent wrote, and the version that an agent first overwrote.
//!
//! Retention removes the records that show who wrote a version, so the result is persisted and extended
//! incrementally. Without that file, every version counts as the user's.

mod bulk;

use std::collections::BTreeMap;
use std::fs;

use bstr::BString;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{Exemptions, RetentionPolicy};
use crate::api::Author;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::diff::tree_diff::{EntryState, diff_trees};
use crate::history::attribution::Interval;
use crate::history::{History, RecordIndex};
use crate::model::record::{Record, RecordKind};
use crate::model::repo_path::{self, RepoPathBuf};
use crate::model::{Node, Oid};
use crate::platform::write_atomically;
use crate::store::layout::PROVENANCE_FILE;
use crate::store::reachability::ReachableObjects;
use crate::store::{MaintenanceLock, ObjectDatabase, Store, ignore_corruption};

/// Who made a change, in increasing likelihood that it was an agent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Origin {
    User,
    /// Unsure: a turn was open, and no tool had just started.
    OpenTurn,
    /// Unsure: a tool had just started.
    RunningTool,
    Agent,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Original {
    pub path: RepoPathBuf,
    pub blob: Oid,
    /// The `seq` of a record that contains `blob` and that a selector can name.
    holder_seq: u64,
    /// The time from that record until the version was deleted or overwritten.
    delay_ms: i64,
}

/// A checkpoint with Git state that the project then lost.
pub struct GitHolder {
    /// The Git directory, as in `SourceId::GitData`.
    pub path: BString,
    /// The last checkpoint before the loss.
    pub index: RecordIndex,
    /// The next checkpoint. Its time is that of the loss, so it is retained too.
    pub loss_index: RecordIndex,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Provenance {
    /// The `seq` of the last record analyzed.
    cursor_seq: u64,
    /// Each file at the cursor whose origin isn't `User`.
    versions: Vec<(RepoPathBuf, Oid, Origin)>,
    originals: Vec<Original>,
    /// `cursor_seq` and `versions` for bulk trees, which may be attached after their record is written.
    #[serde(default)]
    bulk_cursor_seq: u64,
    #[serde(default)]
    bulk_versions: Vec<(RepoPathBuf, Oid, Origin)>,
    /// Depends on the repositories' current refs, so each collection computes it.
    #[serde(skip)]
    pub git_holders: Vec<GitHolder>,
}

impl Provenance {
    pub fn read_from_store(store: &Store) -> Result<Provenance> {
        let path = store.get_file_path(PROVENANCE_FILE);
        let bytes = ignore_not_found(fs::read(&path)).with_io_context("read", &path)?.unwrap_or_default();
        Ok(serde_json::from_slice(&bytes).unwrap_or_default())
    }

    pub fn write_to_store(&self, store: &Store, _maintenance_lock: &MaintenanceLock) -> Result<()> {
        let (path, json) = (
            store.get_file_path(PROVENANCE_FILE),
            serde_json::to_vec(self).expect("Provenance has only string keys"),
        );
        if fs::read(&path).is_ok_and(|stored| stored == json) {
            Ok(())
        } else {
            write_atomically(&path, &json)
        }
    }

    pub fn remove_paths(&mut self, paths: &[BString]) {
        let is_retained =
            |path: &RepoPathBuf| !paths.iter().any(|removed| repo_path::is_within(path, removed));
        self.versions.retain(|(path, ..)| is_retained(path));
        self.bulk_versions.retain(|(path, ..)| is_retained(path));
        self.originals.retain(|original| is_retained(&original.path));
    }

    /// Removes the originals whose blob isn't in `reachable`, after a confirmed eviction.
    pub fn remove_evicted_originals(&mut self, reachable: &ReachableObjects) {
        self.originals.retain(|original| reachable.info_by_id.contains_key(&original.blob));
    }

    pub(super) fn locate_cursor(&self, history: &History) -> Option<RecordIndex> {
        history
            .records
            .iter()
            .rposition(|record| is_event_checkpoint(record) && record.seq <= self.cursor_seq)
    }

    /// The originals that `policy` protects, each with the index of the record that holds it.
    pub fn locate_originals(
        &self,
        history: &History,
        policy: &RetentionPolicy,
    ) -> Vec<(&Original, RecordIndex)> {
        let indexes: HashMap<u64, RecordIndex> =
            history.records.iter().map(|record| record.seq).zip(0..).collect();
        let located_originals = self.originals.iter().filter_map(|original| {
            let holder = *indexes.get(&original.holder_seq)?;
            let is_expired = policy.is_expired(history.records[holder].time + original.delay_ms);
            (!is_expired && !policy.exemptions.evicts_originals).then_some((original, holder))
        });
        located_originals.collect()
    }

    /// Analyzes the records after the cursor, and removes the originals that have expired.
    pub fn analyze_history(
        &mut self,
        history: &History,
        objects: &ObjectDatabase,
        policy: &RetentionPolicy,
        operation: &OperationContext,
    ) -> Result<()> {
        let Some(end) = history.records.iter().rposition(is_event_checkpoint) else { return Ok(()) };
        let Record { seq: end_seq, tree: Some(end_tree), .. } = history.records[end] else { return Ok(()) };
        if self.cursor_seq > end_seq {
            // The history was truncated, so the recorded origins describe files that it doesn't have.
            (self.cursor_seq, self.versions) = (0, Vec::new());
        }
        let start = self.locate_cursor(history).unwrap_or(0);
        let mut analysis = Analysis {
            history,
            objects,
            versions: self.versions.drain(..).map(|(path, blob, origin)| (path.0, (blob, origin))).collect(),
            originals: &mut self.originals,
        };
        for interval in history.list_intervals(start, end_tree).iter().filter(|interval| interval.start < end)
        {
            operation.check_cancelled()?;
            analysis.analyze_interval(interval)?;
        }
        let versions = analysis.versions.into_iter();
        self.versions = versions.map(|(path, (blob, origin))| (RepoPathBuf(path), blob, origin)).collect();
        self.cursor_seq = end_seq;
        // The newest loss of a version expires last.
        let policy = RetentionPolicy { exemptions: Exemptions::default(), ..*policy };
        let (mut protected, mut seen_versions) =
            (self.locate_originals(history, &policy), HashSet::default());
        protected.reverse();
        protected.retain(|(original, _)| seen_versions.insert((original.path.0.clone(), original.blob)));
        self.originals = protected.into_iter().rev().map(|(original, _)| original.clone()).collect();
        Ok(())
    }
}

/// Whether `record` is a checkpoint that isn't part of a restore.
pub(super) fn is_event_checkpoint(record: &Record) -> bool {
    use RecordKind::*;
    record.tree.is_some()
        && !matches!(record.kind, Restore | RestoreTarget | ConcurrentWrites | Done | Failed)
}

fn classify_change(history: &History, interval: &Interval, path: &[u8]) -> Origin {
    let start_kind = history.records[interval.start].kind;
    match history.find_author(interval, path).author {
        Author::Edit | Author::Command => Origin::Agent,
        Author::User | Author::Rewind => Origin::User,
        Author::Unsure if interval.has_missing_records() => Origin::User,
        Author::Unsure if matches!(start_kind, RecordKind::ToolStart | RecordKind::Run) => {
            Origin::RunningTool
        }
        Author::Unsure => Origin::OpenTurn,
    }
}

struct Analysis<'a> {
    history: &'a History,
    objects: &'a ObjectDatabase,
    versions: BTreeMap<BString, (Oid, Origin)>,
    originals: &'a mut Vec<Original>,
}

impl Analysis<'_> {
    fn analyze_interval(&mut self, interval: &Interval) -> Result<()> {
        let records = &self.history.records;
        let changes = ignore_corruption(diff_trees(self.objects, interval.before, interval.after, &[]))?
            .unwrap_or_default();
        let end = records[interval.start..].iter().find(|record| record.tree == Some(interval.after));
        let end_time = end.unwrap_or(&records[interval.start]).time;
        let (holders, mut user_blobs) = (self.list_holders(interval.start), HashSet::default());
        for change in &changes {
            let previous = self.versions.remove(&change.path);
            let Some(blob) = change.before.and_then(EntryState::get_content_id) else { continue };
            let origin = previous.filter(|(id, _)| *id == blob).map_or(Origin::User, |(_, origin)| origin);
            if change.after.and_then(EntryState::get_content_id) == Some(blob) {
                // Only the mode changed.
                self.versions.extend(previous.map(|version| (change.path.clone(), version)));
                continue;
            }
            let is_original = match change.after {
                // The restore's safety checkpoint is pinned.
                _ if interval.is_restore() => false,
                None | Some(EntryState::Directory { .. }) => origin != Origin::Agent,
                Some(_) if interval.has_missing_records() => origin != Origin::Agent,
                Some(_) => classify_change(self.history, interval, &change.path) > origin,
            };
            if origin == Origin::User {
                user_blobs.insert(blob);
            }
            if is_original {
                let holder =
                    &records[self.select_holder(&holders, &change.path, blob).unwrap_or(interval.start)];
                let (path, delay_ms) = (RepoPathBuf(change.path.clone()), end_time - holder.time);
                self.originals.push(Original { path, blob, holder_seq: holder.seq, delay_ms });
            }
        }
        // Moving or restoring a user's file doesn't make the agent the origin of its content.
        user_blobs.extend(self.originals.iter().map(|original| original.blob));
        for change in &changes {
            let Some(blob) = change.after.and_then(EntryState::get_content_id) else { continue };
            let origin = classify_change(self.history, interval, &change.path);
            if origin != Origin::User
                && change.before.and_then(EntryState::get_content_id) != Some(blob)
                && !user_blobs.contains(&blob)
            {
                self.versions.insert(change.path.clone(), (blob, origin));
            }
        }
        Ok(())
    }

    /// The records up to `start` that `list` shows, in order of preference: the latest turn, step and turn end.
    fn list_holders(&self, start: RecordIndex) -> Vec<RecordIndex> {
        let History { turns, records, .. } = self.history;
        let latest_turn = turns[..turns.partition_point(|turn| turn.get_start_index() <= start)].last();
        let turn_start = latest_turn.map_or(0, |turn| turn.get_start_index());
        let find_latest = |kind| (turn_start..=start).rfind(|&index| records[index].kind == kind);
        let candidates =
            [Some(turn_start), find_latest(RecordKind::ToolStart), find_latest(RecordKind::TurnEnd)];
        candidates.into_iter().flatten().collect()
    }

    fn select_holder(&self, holders: &[RecordIndex], path: &[u8], blob: Oid) -> Option<RecordIndex> {
        holders.iter().copied().find(|&index| {
            let node = self.history.records[index]
                .tree
                .and_then(|tree| self.objects.lookup_path(tree, path).ok()?);
            node.and_then(Node::get_content_id) == Some(blob)
        })
    }
}
