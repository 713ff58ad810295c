//! Detects conditions that a plan's change list doesn't show.

use std::time::UNIX_EPOCH;

use bstr::BString;
use foldhash::HashSet;

use super::PlanContext;
use super::scope::Scope;
use super::unrestored::create_unrestored_path;
use crate::api::{ChangeKind, UnrestoredPath};
use crate::base::error::Result;
use crate::base::unrestored::UnrestoredCause;
use crate::base::warning::{PlanWarning, Warning};
use crate::diff::tree_diff::{EntryState, PathChange};
use crate::history::{CheckpointRef, RecordIndex};
use crate::model::{Oid, repo_path};
use crate::platform::bytes_to_path;
use crate::store::ignore_corruption;

/// File timestamps come from a coarser clock than record times.
const CLOCK_TOLERANCE_MS: i64 = 50;
const MAX_SEARCHED_TURNS: usize = 20;

impl PlanContext<'_> {
    /// The paths matching `path_filter` that edit tools of `turns` wrote after the record `since`, and that
    /// `target_tree` (with `None`, the tree before the edit) skipped.
    pub(super) fn find_uncovered_edits(
        &self,
        since: RecordIndex,
        turns: &[usize],
        path_filter: &[BString],
        target_tree: Option<Oid>,
    ) -> Result<Vec<UnrestoredPath>> {
        let (history, mut unrestored) = (self.history, Vec::new());
        let steps = turns.iter().flat_map(|&turn| &history.turns[turn].steps);
        for index in steps.map(|step| step.start).filter(|&index| index >= since) {
            let Some(tree) = target_tree.or(history.records[index].tree) else { continue };
            let min_ctime_ns = (history.records[index].time - CLOCK_TOLERANCE_MS) * 1_000_000;
            let uncovered_paths =
                ignore_corruption(history.list_uncovered_paths(self.current.objects, index, tree))?
                    .unwrap_or_default();
            for (path, skipped) in uncovered_paths
                .into_iter()
                .filter(|(path, _)| repo_path::matches_path_filter(path, path_filter))
            {
                // The tool call may have been denied, or the file may have been temporary.
                unrestored.extend(match self.current.stat_path(path) {
                    None => {
                        Some(create_unrestored_path(path, UnrestoredCause::MissingEditTarget(skipped.reason)))
                    }
                    Some(stat) => (stat.ctime_ns >= min_ctime_ns)
                        .then(|| create_unrestored_path(path, UnrestoredCause::UnsavedEdit(skipped.reason))),
                });
            }
        }
        Ok(unrestored)
    }

    /// Warns if a deleted path was created before `target` and its content isn't restored under another name:
    /// it was moved in from an uncovered location.
    pub(super) fn detect_moved_paths(
        &self,
        target: CheckpointRef,
        changes: &[PathChange],
    ) -> Option<Warning> {
        let max_birth_time_ms = self.history.records[target.index].time - CLOCK_TOLERANCE_MS;
        let is_older = |path: &[u8]| {
            let birth_time = self
                .current
                .root
                .join(bytes_to_path(path))
                .symlink_metadata()
                .and_then(|metadata| metadata.created());
            let birth_time =
                birth_time.ok().and_then(|birth_time| birth_time.duration_since(UNIX_EPOCH).ok());
            birth_time
                .is_some_and(|birth_time| (1..max_birth_time_ms).contains(&(birth_time.as_millis() as i64)))
        };
        let deletions: Vec<_> =
            changes.iter().filter(|change| change.get_kind() == ChangeKind::Delete).collect();
        let restored_blobs: HashSet<_> =
            changes.iter().filter_map(|change| change.after?.get_content_id()).collect();
        let is_blob_restored = |change: &&PathChange| {
            change.before.and_then(EntryState::get_content_id).is_some_and(|id| restored_blobs.contains(&id))
        };
        // An added file with different content may be a deleted one that was renamed and then edited.
        let deleted_blobs: HashSet<_> =
            deletions.iter().filter_map(|change| change.before?.get_content_id()).collect();
        let additions = changes.iter().filter(|change| change.get_kind() == ChangeKind::Add);
        if additions
            .filter_map(|change| change.after?.get_content_id())
            .any(|id| !deleted_blobs.contains(&id))
        {
            return None;
        }
        let (mut remaining, mut moved_paths) = (&deletions[..], Vec::new());
        while let Some(subtree_root) = remaining.first() {
            let count = remaining
                .iter()
                .take_while(|change| repo_path::is_within(&change.path, &subtree_root.path))
                .count();
            let (subtree, following) = remaining.split_at(count);
            moved_paths.extend(
                (!subtree.iter().any(is_blob_restored) && is_older(&subtree_root.path))
                    .then_some(&subtree_root.path),
            );
            remaining = following;
        }
        let (first_path, other_paths) = moved_paths.split_first()?;
        Some(
            PlanWarning::MovedIntoProject {
                first_path: repo_path::to_display_string(first_path),
                other_count: other_paths.len(),
            }
            .into(),
        )
    }

    /// For a restore that changes nothing, such as to before a read-only turn, suggests the nearest
    /// checkpoint that differs.
    pub(super) fn find_last_differing_turn(
        &self,
        target: CheckpointRef,
        scope: &Scope,
    ) -> Result<Option<Warning>> {
        let (history, target_turn) = (self.history, target.turn.unwrap_or(0));
        let earlier_turns = (0..target_turn).rev().take(MAX_SEARCHED_TURNS);
        let earlier_checkpoints = earlier_turns
            .flat_map(|turn| history.find_turn_end(turn).into_iter().chain([history.get_turn_ref(turn)]));
        // A command that no hook observed may have discarded the turn's result.
        for checkpoint in
            target.turn.and_then(|turn| history.find_turn_end(turn)).into_iter().chain(earlier_checkpoints)
        {
            let Some(tree) = history.records[checkpoint.index].tree else { continue };
            if ignore_corruption(self.current.plan_for_counting(tree, scope))?
                .is_some_and(|change_set| !change_set.changes.is_empty())
            {
                let (name, short_id) =
                    (history.format_name(checkpoint), history.records[checkpoint.index].id.to_short_hex());
                return Ok(Some(PlanWarning::LastDifference { name, short_id }.into()));
            }
        }
        Ok(None)
    }
}
