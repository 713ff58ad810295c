//! Plans the restore of what `external` has preserved. Nothing is deleted, and `apply::external` executes the result.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::BString;
use foldhash::HashSet;

use super::target::RestoreTarget;
use super::unrestored::create_unrestored_path;
use super::{PlanContext, ResolvedRequest};
use crate::api::{ChangeKind, EntryKind, ExternalChange, UnrestoredPath, UnrestoredReason};
use crate::base::error::Result;
use crate::base::external_warning::ExternalCause;
use crate::base::unrestored::UnrestoredCause;
use crate::external::{Capture, CaptureStore, RestoredSelection, SavedEntry};
use crate::history::CheckpointRef;
use crate::model::record::RecoveryAction;
use crate::model::repo_path;
use crate::model::{Node, Oid};
use crate::platform::{
    FileStat, FileType, bytes_to_path, canonicalize_path, is_unresolved_path, path_to_bytes,
    quote_shell_argument, stat_path_no_follow, to_slash_path,
};
use crate::store::ignore_corruption;
use crate::worktree::sqlite::list_journal_paths;

#[derive(Clone)]
pub struct ExternalWrite {
    pub entry: SavedEntry,
    pub saved_path: PathBuf,
    /// The file or symlink that is replaced.
    pub current: Option<FileStat>,
}

#[derive(Clone, Default)]
pub struct ExternalPlan {
    /// Each directory precedes its contents.
    pub writes: Vec<ExternalWrite>,
    pub selection: RestoredSelection,
    pub changes: Vec<ExternalChange>,
}

/// The oldest preserved version of a path.
struct Candidate<'a> {
    entry: SavedEntry,
    capture: &'a Capture,
    location: CheckpointRef,
}

/// `path` relative to `root` if it is inside it, else absolute.
pub fn format_external_path(root: &Path, path: &Path) -> String {
    match path.strip_prefix(root) {
        Ok(relative_path) => repo_path::to_display_string(&to_slash_path(relative_path)),
        Err(_) => path.display().to_string(),
    }
}

pub fn create_unrestored_external(root: &Path, path: &Path, cause: ExternalCause) -> UnrestoredPath {
    create_unrestored_path(format_external_path(root, path).as_bytes(), UnrestoredCause::External(cause))
}

/// Splits `items` so that a directory and its contents form one group.
pub fn group_by_directory<T>(items: &[T], get_entry: impl Fn(&T) -> &SavedEntry) -> Vec<&[T]> {
    let (mut groups, mut rest) = (Vec::new(), items);
    while let Some(first) = rest.first().map(&get_entry) {
        let is_inside = |item: &&T| get_entry(item).get_path().starts_with(first.get_path());
        let (group, others) = rest.split_at(rest.iter().take_while(is_inside).count());
        groups.push(group);
        rest = others;
    }
    groups
}

/// Describes `entries`, a group of `group_by_directory`.
pub fn describe_group<'a>(
    root: &Path,
    effect: ChangeKind,
    entries: impl Iterator<Item = &'a SavedEntry> + Clone,
) -> ExternalChange {
    let first = entries.clone().next().expect("a group isn't empty");
    ExternalChange {
        path: format_external_path(root, first.get_path()),
        effect,
        is_directory: first.is_directory(),
        files: entries.clone().filter(|entry| !entry.is_directory()).count() as u32,
        saved: entries.clone().all(|entry| entry.is_saved),
    }
}

/// Whether the nearest existing ancestor of `path` is a directory, and is reached through no symlink.
pub fn has_real_ancestors(path: &Path) -> bool {
    let ancestor = path.ancestors().skip(1).find(|ancestor| fs::symlink_metadata(ancestor).is_ok());
    ancestor.is_some_and(|ancestor| {
        ancestor.is_dir() && canonicalize_path(ancestor).is_ok_and(|real| real == ancestor)
    })
}

struct ExternalPlanner<'a> {
    context: &'a PlanContext<'a>,
    checkpoint: CheckpointRef,
    /// Whether later changes are kept, as by a revert.
    is_merge: bool,
    is_revert: bool,
    includes_outside: bool,
    only_deleted: bool,
    has_path_filter: bool,
    plan: ExternalPlan,
    unrestored: Vec<UnrestoredPath>,
}

impl PlanContext<'_> {
    /// Adds what it doesn't restore to `target.unrestored`, and removes the entries that it supersedes.
    pub(super) fn plan_external(
        &self,
        request: &ResolvedRequest,
        target: &mut RestoreTarget,
    ) -> Result<ExternalPlan> {
        let (history, root) = (self.history, self.current.root);
        let captures = CaptureStore::new(self.store).list_captures()?;

        let mut located: Vec<(&Capture, CheckpointRef)> = captures
            .iter()
            .filter_map(|capture| Some((capture, history.locate_capture(&capture.header)?)))
            .collect();
        let Some(checkpoint) = target.checkpoint.filter(|_| !located.is_empty()) else {
            return Ok(ExternalPlan::default());
        };
        let mut planner = ExternalPlanner {
            context: self,
            checkpoint,
            is_merge: false,
            is_revert: false,
            includes_outside: request.includes_external(),
            only_deleted: request.is_deleted_only(),
            has_path_filter: false,
            plan: ExternalPlan::default(),
            unrestored: Vec::new(),
        };
        let path_filter = match request {
            ResolvedRequest::Restore { paths, .. }
            | ResolvedRequest::Revert { paths, .. }
            | ResolvedRequest::RevertSession { paths, .. } => &paths[..],
            _ => &[],
        };
        let path_filter: Vec<_> = path_filter.iter().map(|path| root.join(bytes_to_path(path))).collect();
        planner.has_path_filter = !path_filter.is_empty();
        let mut unfinished_paths = None;
        let mut is_reversal = false;
        match request {
            ResolvedRequest::Restore { keep_mine, .. } => {
                planner.is_merge = *keep_mine;
                located.retain(|(_, location)| {
                    location.index >= checkpoint.index && (!keep_mine || location.turn.is_some())
                });
            }
            ResolvedRequest::Revert { .. } | ResolvedRequest::RevertSession { .. } => {
                (planner.is_merge, planner.is_revert) = (true, true);
                located.retain(|(_, location)| {
                    target.reverted.iter().any(|reverted| reverted.includes_checkpoint(*location))
                });
            }
            ResolvedRequest::Undo { .. } | ResolvedRequest::Redo { .. } => {
                let backup = located.iter().find(|(_, location)| location.index == checkpoint.index);
                let Some(selection) = backup.and_then(|&(capture, _)| capture.header.restored.as_ref())
                else {
                    return Ok(planner.plan);
                };
                (planner.includes_outside, is_reversal) = (true, true);
                if target.recovery_action == Some(RecoveryAction::Finish) {
                    located.retain(|(capture, _)| selection.capture_names.contains(&capture.name));
                    let paths = selection.created_paths.iter().chain(&selection.replaced_paths);
                    unfinished_paths = Some(paths.map(|path| bytes_to_path(path)).collect::<HashSet<_>>());
                } else {
                    located.retain(|(_, location)| location.index == checkpoint.index);
                    for path in selection.created_paths.iter().map(|path| bytes_to_path(path)) {
                        if fs::symlink_metadata(path).is_ok() {
                            planner.add_unrestored(path, ExternalCause::Recreated);
                        }
                    }
                }
            }
            _ => return Ok(planner.plan),
        }

        // A path in the project belongs to the file planner, unless the checkpoint lacks its content.
        let mut checkpoint_tree: Option<Oid> = None;
        let mut is_selected = |path: &Path| -> Result<bool> {
            if is_reversal {
                return Ok(unfinished_paths
                    .as_ref()
                    .is_none_or(|paths| path.ancestors().any(|path| paths.contains(path))));
            }
            if !path_filter.is_empty() && !path_filter.iter().any(|filter| path.starts_with(filter)) {
                return Ok(false);
            }
            let Ok(relative_path) = path.strip_prefix(root).map(to_slash_path) else { return Ok(true) };
            let objects = self.current.objects;
            let tree = checkpoint_tree
                .map_or_else(|| self.bulk_cache.build_full_tree(objects, history, checkpoint), Ok)?;
            Ok(matches!(
                objects.lookup_path(*checkpoint_tree.insert(tree), &relative_path)?,
                Some(Node::Skipped(_))
            ))
        };
        let mut candidates: BTreeMap<PathBuf, Candidate> = BTreeMap::new();
        for &(capture, location) in &located {
            let Some(entries) = ignore_corruption(capture.list_changed_entries())? else {
                planner.add_unrestored(&capture.directory, ExternalCause::ContentMissing);
                continue;
            };
            planner.plan.selection.capture_names.push(capture.name.clone());
            for entry in entries {
                if let Some(older) = candidates.get_mut(entry.get_path()) {
                    older.entry.after = entry.after;
                } else if is_selected(entry.get_path())? {
                    candidates.insert(entry.get_path().into(), Candidate { entry, capture, location });
                }
            }
        }
        for path in path_filter.iter().filter(|path| !path.starts_with(root)) {
            if !candidates.keys().any(|candidate| candidate.starts_with(path)) {
                planner.add_unrestored(path, ExternalCause::NotDestroyed);
            }
        }
        target.unrestored.retain(|unrestored| {
            unrestored.reason != UnrestoredReason::NotSaved
                || !candidates.contains_key(&root.join(&unrestored.path))
        });
        planner.plan_candidates(candidates.into_values());
        target.unrestored.append(&mut planner.unrestored);
        Ok(planner.plan)
    }
}

impl ExternalPlanner<'_> {
    fn add_unrestored(&mut self, path: &Path, cause: ExternalCause) {
        self.unrestored.push(create_unrestored_external(self.context.current.root, path, cause));
    }

    fn get_short_id(&self, checkpoint: CheckpointRef) -> String {
        self.context.history.records[checkpoint.index].id.to_short_hex()
    }

    /// `candidates` are sorted by path.
    fn plan_candidates<'c>(&mut self, candidates: impl Iterator<Item = Candidate<'c>>) {
        let (mut differing, mut obstructed_path) = (Vec::new(), None::<PathBuf>);
        for Candidate { mut entry, capture, location } in candidates {
            let path = entry.get_path();
            if obstructed_path.as_ref().is_some_and(|obstructed| path.starts_with(obstructed)) {
                continue;
            }
            let saved_path = capture.get_saved_path(path);
            let current = match stat_path_no_follow(path) {
                Ok(current) => Some(current),
                Err(error) if is_unresolved_path(&error) => None,
                Err(error) => {
                    self.add_unrestored(
                        path,
                        ExternalCause::WriteFailed { message: format!("Can't read it: {error}.") },
                    );
                    obstructed_path = Some(path.into());
                    continue;
                }
            };
            if let Some(current) = &current {
                let has_mode = entry.kind != EntryKind::File || entry.mode == current.mode;
                if self.only_deleted && !entry.is_directory()
                    || has_mode && entry.is_current(&saved_path, current)
                {
                    continue;
                }
                if entry.is_directory() || matches!(current.kind, FileType::Directory | FileType::Special) {
                    self.add_unrestored(path, ExternalCause::Replaced);
                    obstructed_path = Some(path.into());
                    continue;
                }
                if self.is_merge && entry.after != Some((current.size, current.mtime_ns)) {
                    self.add_unrestored(
                        path,
                        ExternalCause::ChangedSince { short_id: self.get_short_id(location) },
                    );
                    continue;
                }
            }
            entry.is_saved &= entry.is_content_intact(&saved_path);
            differing.push((ExternalWrite { entry, saved_path, current }, location));
        }
        // SQLite would apply a newer journal to the restored database, and corrupt it.
        let restored_paths: HashSet<_> =
            differing.iter().map(|(write, _)| write.entry.path.0.clone()).collect();
        differing.retain(|(write, _)| {
            let is_newer_journal = |path: &BString| {
                !restored_paths.contains(path)
                    && fs::metadata(bytes_to_path(path)).is_ok_and(|metadata| metadata.len() > 0)
            };
            let is_in_use =
                write.current.is_some() && list_journal_paths(&write.entry.path).iter().any(is_newer_journal);
            if is_in_use {
                self.add_unrestored(write.entry.get_path(), ExternalCause::DatabaseInUse);
            }
            !is_in_use
        });
        for group in group_by_directory(&differing, |(write, _)| &write.entry) {
            self.plan_group(group);
        }
    }

    /// Plans one file, or a missing directory with its contents.
    fn plan_group(&mut self, group: &[(ExternalWrite, CheckpointRef)]) {
        let (root, (first, location)) = (self.context.current.root, &group[0]);
        let (path, is_deleted) = (first.entry.get_path(), first.current.is_none());
        if !first.entry.is_saved {
            return self.add_unrestored(path, ExternalCause::ContentMissing);
        }
        let writes = group.iter().map(|(write, _)| write);
        let effect = if is_deleted { ChangeKind::Add } else { ChangeKind::Change };
        let change = describe_group(
            root,
            effect,
            writes.clone().map(|write| &write.entry).filter(|entry| entry.is_saved),
        );
        if !self.includes_outside && !path.starts_with(root) {
            let cause = ExternalCause::NotRequested {
                is_deleted,
                file_count: change.is_directory.then_some(change.files),
                is_revert: self.is_revert,
                short_id: self.get_short_id(if self.is_revert { *location } else { self.checkpoint }),
                // Without it, the suggested command would also restore the whole project.
                path_argument: self.has_path_filter.then(|| quote_shell_argument(path_to_bytes(path))),
                is_new: self.is_created_since_checkpoint(&first.entry, *location),
            };
            return self.add_unrestored(path, cause);
        }
        if !has_real_ancestors(path) {
            return self.add_unrestored(path, ExternalCause::Replaced);
        }
        for write in writes {
            match write.entry.is_saved {
                true => self.plan.writes.push(write.clone()),
                false => self.add_unrestored(write.entry.get_path(), ExternalCause::ContentMissing),
            }
        }
        let RestoredSelection { created_paths, replaced_paths, .. } = &mut self.plan.selection;
        if is_deleted { created_paths } else { replaced_paths }.push(first.entry.path.clone());
        self.plan.changes.push(change);
    }

    /// Whether `entry` is presumably an agent's scratch data. An editor's save also renews a file's birth time, so a
    /// file counts only if it was created in the turn that destroyed it.
    fn is_created_since_checkpoint(&self, entry: &SavedEntry, location: CheckpointRef) -> bool {
        let history = self.context.history;
        let turn = location.turn.filter(|_| !entry.is_directory());
        let turn_start_ms = turn.map_or(0, |turn| history.get_turn_start_record(turn).time);
        entry.birth_time_ms > history.records[self.checkpoint.index].time.max(turn_start_ms)
    }
}
