//! Tells the user, when a turn ends, that it deleted many files or one that only rewind has.
//!
//! A turn that deleted nothing costs one tree diff. The history is read only after a deletion.

use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};

use super::Project;
use crate::api::Author;
use crate::base::deletion_notice::DeletionNotice;
use crate::base::error::Result;
use crate::base::notice::Notice;
use crate::base::skip_reason::SkipReason;
use crate::diff::renames::pair_files;
use crate::diff::tree_diff::{EntryState, PathChange, diff_trees};
use crate::git::repository::known_content::{GitContentProbe, MAX_HASHED_BYTES};
use crate::history::History;
use crate::model::record::{Record, RecordKind};
use crate::model::{Oid, repo_path};
use crate::store::session_state::SessionState;
use crate::store::{ObjectDatabase, Store};

/// A turn that deletes at least this many files gets a notice, even if Git has them.
const MANY_FILES_THRESHOLD: usize = 10;
/// With more deletions than this, only exact renames are excluded.
const MAX_COMPARED_DELETIONS: usize = 200;
/// Files that a compiler or a file manager creates again.
const GENERATED_FILE_SUFFIXES: [&str; 7] =
    [".pyc", ".o", ".class", ".tsbuildinfo", ".eslintcache", ".DS_Store", "Thumbs.db"];

impl Project {
    /// Called for each record: stores the tree at a turn's start, and compares it at the turn's end.
    pub(super) fn check_turn_deletions(
        &self,
        store: &Store,
        session_state: &SessionState,
        record: &Record,
    ) -> Option<Notice> {
        use RecordKind::{Interrupt, Prompt, Run, TurnEnd};
        let tree = record
            .tree
            .filter(|_| !record.is_subagent && matches!(record.kind, Prompt | Run | TurnEnd | Interrupt))?;
        let key = format!("turn start in {}", store.path.display());
        let parse_start = |json: Vec<u8>| serde_json::from_slice::<(Option<String>, Oid, Oid)>(&json).ok();
        if matches!(record.kind, Prompt | Run) {
            // A prompt that repeats the turn's id continues that turn.
            let stored_turn =
                session_state.read_value(&key).and_then(parse_start).and_then(|(turn, ..)| turn);
            if record.turn.is_none() || stored_turn != record.turn {
                let _ = session_state
                    .write_value(&key, &serde_json::to_vec(&(&record.turn, record.id, tree)).ok()?);
            }
            return None;
        }
        let (_, start_id, start_tree) = session_state.take_value(&key).and_then(parse_start)?;
        // The checkpoint is complete, so an error here must not report the turn as unprotected.
        self.describe_deletions(store, start_id, [start_tree, tree]).ok()?.map(Notice::Deletions)
    }

    fn describe_deletions(
        &self,
        store: &Store,
        start_id: Oid,
        [start_tree, end_tree]: [Oid; 2],
    ) -> Result<Option<DeletionNotice>> {
        let objects = &store.open_objects();
        let mut deletions = list_deletions(objects, diff_trees(objects, start_tree, end_tree, &[])?)?;
        deletions.sort_by_cached_key(|change| change.path.find_iter("/").count());
        let mut probe = GitContentProbe::new(&self.root);
        let is_missing_from_git = |change: &&PathChange| {
            change.before.and_then(EntryState::get_content_id).is_none_or(|id| {
                let read_content = || objects.try_read_content(id, MAX_HASHED_BYTES).ok()?;
                objects.get_content_size(id).is_ok_and(|size| size > 0)
                    && !probe.contains_content(&change.path, &id.to_string(), read_content)
            })
        };
        let unique_files: Vec<_> =
            deletions.iter().filter(is_missing_from_git).take(MANY_FILES_THRESHOLD).collect();
        if unique_files.is_empty() && deletions.len() < MANY_FILES_THRESHOLD {
            return Ok(None);
        }

        let history = self.read_history(store)?;
        let Some(turn) = history.resolve_selector(&start_id.to_string())?.turn else { return Ok(None) };
        let deleted_paths = list_turn_deletions(&history, objects, turn, end_tree)?;
        let file_count = deletions.iter().filter(|change| deleted_paths.contains(&change.path)).count();
        let unique_paths: Vec<_> = unique_files.iter().map(|change| change.path.clone()).collect();
        let agent_paths = list_agent_files(&history, objects, &unique_paths, end_tree)?;
        let irreplaceable_file = unique_files
            .into_iter()
            .find(|change| deleted_paths.contains(&change.path) && !agent_paths.contains(&change.path));
        let irreplaceable_path = irreplaceable_file.map(|change| {
            let is_directory =
                change.before.and_then(EntryState::as_skipped).is_some_and(|skipped| skipped.is_directory);
            repo_path::to_display_string(&change.path) + if is_directory { "/" } else { "" }
        });
        let short_id = history.get_turn_start_record(turn).id.to_short_hex();
        Ok((irreplaceable_path.is_some() || file_count >= MANY_FILES_THRESHOLD).then_some(DeletionNotice {
            short_id,
            file_count,
            irreplaceable_path,
        }))
    }
}

/// The deleted files in `changes` that a restore brings back, excluding renamed and generated ones.
fn list_deletions(objects: &ObjectDatabase, mut changes: Vec<PathChange>) -> Result<Vec<PathChange>> {
    let to_file = |path: &BString, state: Option<EntryState>| Some((path.clone(), state?.get_content_id()?));
    let additions = changes.iter().filter(|change| change.before.is_none());
    let added_files: Vec<_> =
        additions.clone().filter_map(|change| to_file(&change.path, change.after)).collect();
    let added_bulk_files: Vec<_> = additions
        .filter_map(|change| change.after?.as_skipped())
        .filter(|skipped| skipped.has_size_and_mtime())
        .collect();
    let added_ids: HashSet<_> = added_files.iter().map(|(_, id)| *id).collect();
    changes.retain(|change| match (change.before, change.after) {
        _ if GENERATED_FILE_SUFFIXES.iter().any(|suffix| change.path.ends_with_str(suffix)) => false,
        (Some(EntryState::File { id, .. } | EntryState::Link(id)), None) => !added_ids.contains(&id),
        (Some(EntryState::Unsaved(skipped)), None) => {
            use SkipReason::{LargeIgnoredDirectory, Oversize, Repository};
            let is_git_directory = skipped.reason == Repository && change.path.ends_with(b".git");
            (is_git_directory || matches!(skipped.reason, Oversize | LargeIgnoredDirectory))
                && !added_bulk_files.contains(&skipped)
        }
        _ => false,
    });
    if changes.len() <= MAX_COMPARED_DELETIONS {
        let deleted_files: Vec<_> =
            changes.iter().filter_map(|change| to_file(&change.path, change.before)).collect();
        let renames = pair_files(objects, &deleted_files, &added_files)?;
        changes.retain(|change| !renames.contains_key(&change.path));
    }
    Ok(changes)
}

/// The paths that a tool of `turn` deleted, or may have.
fn list_turn_deletions(
    history: &History,
    objects: &ObjectDatabase,
    turn: usize,
    end_tree: Oid,
) -> Result<HashSet<BString>> {
    let mut paths = HashSet::default();
    for interval in history.list_intervals(history.turns[turn].get_start_index(), end_tree) {
        let is_deleted_by_turn = |change: &PathChange| {
            let author = history.find_author(&interval, &change.path);
            change.after.is_none()
                && (author.turn == Some(turn)
                    || author.author == Author::Unsure
                        && history.find_candidate_step(&interval, &change.path, turn).is_some())
        };
        let changes = history.diff_interval(objects, &interval, &[])?;
        paths.extend(changes.into_iter().filter(is_deleted_by_turn).map(|change| change.path));
    }
    Ok(paths)
}

/// Those of `paths` that a turn created, and that only turns have written since.
fn list_agent_files(
    history: &History,
    objects: &ObjectDatabase,
    paths: &[BString],
    end_tree: Oid,
) -> Result<HashSet<BString>> {
    if paths.is_empty() {
        return Ok(HashSet::default());
    }
    let mut is_agent_file = HashMap::default();
    for (change, author) in history.attribute_changes(objects, 0, end_tree, paths)? {
        if change.before.is_none() {
            is_agent_file.insert(change.path, author.turn.is_some());
        } else if change.after.is_some() && author.turn.is_none() {
            is_agent_file.remove(&change.path);
        }
    }
    Ok(is_agent_file.into_iter().filter_map(|(path, is_agent_file)| is_agent_file.then_some(path)).collect())
}
