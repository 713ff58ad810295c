//! Uses captures where checkpoints have no answer: for `restore -- PATH`, and for the notice at a turn's end.

use std::path::{Path, PathBuf};

use super::Project;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::external_warning::ExternalWarning;
use crate::base::hint::Hint;
use crate::external::{Capture, CaptureStore, SavedEntry};
use crate::history::{CheckpointRef, History};
use crate::model::event::Event;
use crate::model::repo_path::RepoPathBuf;
use crate::plan::external::group_by_directory;
use crate::plan::{ConflictStrategy, ResolvedRequest};
use crate::platform::{bytes_to_path, path_to_bytes, quote_shell_argument, stat_path_no_follow};
use crate::store::{Store, ignore_corruption};

/// The changed entries of each capture that `is_selected` accepts, newest first.
fn list_located_entries(
    store: &Store,
    history: &History,
    is_selected: impl Fn(&Capture, CheckpointRef) -> bool,
) -> Result<Vec<(CheckpointRef, Vec<SavedEntry>)>> {
    let mut located = Vec::new();
    for capture in CaptureStore::new(store).list_captures()?.iter().rev() {
        let location = history.locate_capture(&capture.header);
        if let Some(location) = location.filter(|location| is_selected(capture, *location)) {
            located.push((location, ignore_corruption(capture.list_changed_entries())?.unwrap_or_default()));
        }
    }
    Ok(located)
}

/// Whether the path of `entry` is as its tool left it.
fn is_unchanged_since_tool(entry: &SavedEntry) -> bool {
    stat_path_no_follow(entry.get_path()).ok().map(|stat| (stat.size, stat.mtime_ns)) == entry.after
}

/// Whether the checkpoints after `location` have more than one version of `path`.
fn has_later_versions(
    store: &Store,
    history: &History,
    location: CheckpointRef,
    path: &[u8],
) -> Result<bool> {
    let (objects, mut nodes) = (store.open_objects(), Vec::new());
    for tree in history.records[location.index + 1..].iter().filter_map(|record| record.tree) {
        // A checkpoint of a concurrent tool may precede the change, and skips `path` too.
        nodes.extend(
            Some(objects.lookup_path(tree, path)?)
                .filter(|node| node.is_none_or(|node| node.as_skipped().is_none())),
        );
    }
    Ok(nodes.windows(2).any(|pair| pair[0] != pair[1]))
}

impl Project {
    /// The request for `restore -- PATH...` if a capture has the previous version of any of `paths`.
    pub(super) fn resolve_preserved_paths(
        &self,
        history: &History,
        paths: &[PathBuf],
    ) -> Result<Option<ResolvedRequest>> {
        let store = self.resolve_store()?;
        let located = list_located_entries(&store, history, |capture, _| capture.header.restored.is_none())?;
        if located.is_empty() {
            return Ok(None);
        }
        let (project_paths, external_paths) = self.split_external_paths(paths)?;
        let mut paths = self.to_repo_paths(&project_paths)?;
        paths.extend(external_paths.iter().map(|path| path_to_bytes(path).into()));
        let mut locations = Vec::new();
        for path in &paths {
            let absolute_path = self.root.join(bytes_to_path(path));
            let is_external = bytes_to_path(path).is_absolute();
            let is_previous_version = |entry: &SavedEntry| {
                entry.get_path().starts_with(&absolute_path)
                    && (is_external || entry.is_saved && is_unchanged_since_tool(entry))
            };
            let newest = located.iter().find(|(_, entries)| entries.iter().any(is_previous_version));
            locations.push(match newest {
                Some(&(location, _))
                    if is_external || !has_later_versions(&store, history, location, path)? =>
                {
                    Some(location.index)
                }
                _ => None,
            });
        }
        let mut pairs = paths.iter().zip(&locations);
        let Some((path, index)) = pairs.find_map(|(path, index)| Some((path, (*index)?))) else {
            return Ok(None);
        };
        if locations.iter().any(|location| *location != Some(index)) {
            let message = format!(
                "{} was preserved for one tool call, and the other paths weren't. Restore it separately.",
                quote_shell_argument(path)
            );
            return Err(Error::new(ErrorCode::Usage, message, Hint::NothingChanged));
        }
        Ok(Some(ResolvedRequest::Restore {
            id: history.records[index].id.to_string(),
            paths: paths.into_iter().map(RepoPathBuf).collect(),
            keep_mine: false,
            include_unsure: false,
            include_git: false,
            include_external: false,
            only_deleted: false,
            conflict_strategy: ConflictStrategy::Abort,
        }))
    }

    /// Names what the turn that `event` ends has deleted outside the project, unless the turn also created it.
    pub(super) fn describe_external_deletions(&self, event: &Event) -> Result<Option<ExternalWarning>> {
        let store = self.resolve_store()?;
        let history = self.read_history(&store)?;
        let session_key = (Some(event.host.as_str()), Some(event.session.as_str()));
        let Some(turn) = (0..history.turns.len()).rfind(|&turn| history.get_session_key(turn) == session_key)
        else {
            return Ok(None);
        };
        let start_record = history.get_turn_start_record(turn);
        let located = list_located_entries(&store, &history, |_, location| location.turn == Some(turn))?;
        let is_deleted = |entry: &&SavedEntry| {
            entry.is_saved
                && !entry.is_moved
                && entry.birth_time_ms <= start_record.time
                && !entry.get_path().starts_with(&self.root)
                && stat_path_no_follow(entry.get_path()).is_err()
        };
        let groups = located.iter().rev().flat_map(|(_, entries)| group_by_directory(entries, |entry| entry));
        let paths: Vec<&Path> =
            groups.map(|group| &group[0]).filter(is_deleted).map(SavedEntry::get_path).collect();
        Ok(paths.first().map(|path| ExternalWarning::Deleted {
            path: path.display().to_string(),
            other_count: paths.len() - 1,
            short_id: start_record.id.to_short_hex(),
        }))
    }
}
