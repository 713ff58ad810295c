//! The `blame` query: which turn wrote each line of a file.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::ProjectReader;
use crate::api::{Blame, BlameLine};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::diff::line_origins::compute_line_origins;
use crate::diff::tree_diff::{EntryState, PathChange};
use crate::history::attribution::ChangeAuthor;
use crate::history::change_log::ChangeLog;
use crate::history::renames::RenameFinder;
use crate::model::{Node, Oid, repo_path};
use crate::plan::secrets::SecretTracker;
use crate::store::objects::content::MAX_TEXT_CONTENT_BYTES;
use crate::worktree::sensitive::SensitivityClassifier;

struct FileVersion {
    /// `None` if the file didn't exist.
    id: Option<Oid>,
    /// `None` for the oldest version, and for one that follows a gap in coverage.
    author: Option<ChangeAuthor>,
}

/// The versions in `changes`, oldest first. The first has no id, and the last is `current_id`.
fn list_versions<'a>(
    changes: impl Iterator<Item = (&'a PathChange, ChangeAuthor)>,
    current_id: Oid,
) -> Vec<FileVersion> {
    let mut versions = vec![FileVersion { id: None, author: None }];
    for (change, author) in changes.filter(|(change, _)| change.is_saved()) {
        let [old_id, new_id] =
            [change.before, change.after].map(|state| state.and_then(EntryState::get_content_id));
        versions.extend([
            FileVersion { id: old_id, author: None },
            FileVersion { id: new_id, author: Some(author) },
        ]);
    }
    versions.push(FileVersion { id: Some(current_id), author: None });
    versions.dedup_by_key(|version| version.id);
    versions
}

impl ProjectReader {
    pub fn blame_file(&self, path: &Path) -> Result<Blame> {
        let (path, tree) = (self.project.to_repo_path(path)?, self.get_current_tree()?);
        let display_path = repo_path::to_display_string(&path);
        let create_error =
            |code, reason: &str, hint| Error::new(code, format!("{display_path} {reason}."), hint);
        let (id, mode) = match self.objects.lookup_path(tree, &path)? {
            Some(Node::File { id, mode }) => (id, mode),
            Some(_) => {
                return Err(create_error(
                    ErrorCode::NotFound,
                    "isn't a file that rewind covers",
                    Hint::NameTextFile,
                ));
            }
            None => {
                return Err(create_error(
                    ErrorCode::NotFound,
                    "doesn't exist now",
                    Hint::ListTurnsForDeletedPath,
                ));
            }
        };
        let Some(text) = self.objects.try_read_content(id, MAX_TEXT_CONTENT_BYTES)? else {
            let reason = format!("exceeds the limit of {} MiB for blame", MAX_TEXT_CONTENT_BYTES >> 20);
            return Err(create_error(ErrorCode::Limit, &reason, Hint::NameTextFile));
        };
        if text.contains(&0) {
            return Err(create_error(ErrorCode::Usage, "is binary", Hint::NameTextFile));
        }
        let log = self.load_change_log(0)?;
        if let Some(error) = &log.damage {
            return Err(error.clone());
        }
        let changes = self.trace_file(&log, &path);
        let versions = list_versions(changes.iter().map(|(change, author)| (change, *author)), id);
        let version_ids: Vec<_> = versions.iter().map(|version| version.id).collect();
        let origins = compute_line_origins(&self.objects, &version_ids, &self.operation)?;

        let mut turns = Vec::new();
        let lines = text.lines().zip(origins).map(|(line, version_index)| {
            let author = versions[version_index as usize].author;
            let turn_index = author.and_then(|author| author.turn).map(|turn| {
                turns.iter().position(|listed_turn| *listed_turn == turn).unwrap_or_else(|| {
                    turns.push(turn);
                    turns.len() - 1
                }) as u32
            });
            BlameLine {
                text: line.to_str_lossy().into_owned(),
                author: author.map(|author| author.author),
                turn: turn_index,
            }
        });
        let lines = lines.collect();
        // A file is sensitive if it was under any of its names.
        let mut is_sensitive = SecretTracker::new(&self.create_plan_context(tree), &log)
            .has_sensitive_origin(&path, log.entries.len())?;
        for name in changes.iter().map(|(change, _)| &change.path).chain([&path]).collect::<BTreeSet<_>>() {
            let named_entries = log
                .entries
                .iter()
                .filter(|entry| entry.change.path == *name)
                .map(|entry| (&entry.change, entry.author));
            let build_addition = |id| PathChange {
                path: name.clone(),
                before: None,
                after: Some(EntryState::File { id, mode }),
            };
            is_sensitive |=
                self.is_sensitive_file(&list_versions(named_entries, id), tree, build_addition)?;
        }
        Ok(Blame {
            path: display_path,
            sensitive: is_sensitive,
            lines,
            turns: turns
                .into_iter()
                .map(|turn| self.history.build_checkpoint(self.history.get_turn_ref(turn)))
                .collect(),
        })
    }

    /// The changes of the file at `path` under each of its names, oldest first. A rename is one change, which
    /// has the old name and leads from its last version to the first under the new name.
    fn trace_file(&self, log: &ChangeLog, path: &BString) -> Vec<(PathChange, ChangeAuthor)> {
        let mut renames = RenameFinder::new(&self.objects, log);
        let (mut changes, mut name, mut end_index) = (Vec::new(), path.clone(), log.entries.len());
        while let Some(index) = log.entries[..end_index].iter().rposition(|entry| entry.change.path == name) {
            let entry = &log.entries[index];
            let old_name = entry.change.before.is_none().then(|| renames.find_counterpart(entry)).flatten();
            let deletion_index = old_name.and_then(|old_name| {
                let batch_indexes = log.batches[entry.batch_index].entry_range.clone();
                batch_indexes.chain(log.get_owned_indexes(entry.owners[0]).iter().copied()).find(
                    |&other_index| {
                        let change = &log.entries[other_index].change;
                        change.path == old_name && change.after.is_none()
                    },
                )
            });
            let source = &log.entries[deletion_index.unwrap_or(index)].change;
            changes.push((PathChange { after: entry.change.after, ..source.clone() }, entry.author));
            (name, end_index) = (source.path.clone(), deletion_index.map_or(index, |other| other.min(index)));
        }
        changes.reverse();
        changes
    }

    /// Classifies the current version and the first that a turn wrote. As in a diff of the entire history, a
    /// secret stays sensitive after it is copied or its ignore rule is removed.
    fn is_sensitive_file(
        &self,
        versions: &[FileVersion],
        current_tree: Oid,
        build_addition: impl Fn(Oid) -> PathChange,
    ) -> Result<bool> {
        let get_start_tree = |turn| self.history.get_turn_start_record(turn).tree;
        let oldest_tree = (0..self.history.turns.len()).find_map(get_start_tree);
        let (first_written_id, tree_before_write) = versions
            .iter()
            .find_map(|version| Some((version.id?, get_start_tree(version.author?.turn?)?)))
            .unzip();
        let trees: Vec<_> =
            [Some(current_tree), oldest_tree, tree_before_write].into_iter().flatten().collect();
        let current_id = versions.last().and_then(|version| version.id);
        let additions: Vec<_> = current_id.into_iter().chain(first_written_id).map(build_addition).collect();
        let mut classifier = SensitivityClassifier::new(&self.objects, &self.coverage);
        classifier.collect_moved_secrets(&trees, &additions)?;
        Ok(classifier.classify_changes(&trees, &additions)?.iter().any(|change| change.sensitive))
    }
}
