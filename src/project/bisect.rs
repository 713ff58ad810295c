//! Finds the turn that made a command fail. Each checkout is a restore that stays unfinished until its reset,
//! so a killed bisect is rolled back like any interrupted restore.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;

use foldhash::HashMap;

use super::Project;
pub use super::bisect_search::TestResult;
use super::bisect_search::search_positions;
use crate::api::{BisectResult, Change, Checkpoint, Entry, Outcome};
use crate::base::error::{Error, ErrorCode, IoResultExt, Result, catch_panic};
use crate::base::hint::{DiscardedWrites, Hint};
use crate::base::operation::OperationContext;
use crate::base::warning::{BisectWarning, Warning};
use crate::diff::tree_diff::diff_trees;
use crate::history::{History, RecordIndex};
use crate::model::Oid;
use crate::model::record::RecordKind;
use crate::model::repo_path::{self, RepoPathBuf};
use crate::plan::ResolvedRequest;
use crate::platform::{FileLock, bytes_to_path};
use crate::store::layout::BISECT_LOCK_FILE;
use crate::store::{ObjectDatabase, Store};

/// For each path that was written during a run, the checkpoint with its last such version.
type OverwrittenPaths = BTreeMap<String, Oid>;

type TestCallback<'a> = &'a mut dyn FnMut(Option<&Checkpoint>) -> Result<TestResult>;

pub struct BisectOptions {
    /// A selector for a checkpoint where the test passes.
    pub good: Option<String>,
    /// These stay as they are now in every checkout.
    pub kept_paths: Vec<PathBuf>,
}

pub fn is_running(store: &Store) -> bool {
    store.is_locked(BISECT_LOCK_FILE)
}

pub fn ensure_not_running(store: &Store) -> Result<()> {
    if is_running(store) {
        Err(Error::new(
            ErrorCode::Conflict,
            Warning::from(BisectWarning::Running).to_string(),
            Hint::WaitForBisect,
        ))
    } else {
        Ok(())
    }
}

/// Locks for the duration of a bisect. The store lock is unsuitable: hooks must run while the command does.
fn acquire_bisect_lock(store: &Store, operation: &OperationContext) -> Result<FileLock> {
    let path = store.get_file_path(BISECT_LOCK_FILE);
    let file = crate::store::history_log::file::open_for_append(&path).with_io_context("lock", &path)?;
    // `is_running` briefly takes the lock too, in shared mode.
    FileLock::acquire(file, &path, || ensure_not_running(store).and_then(|()| operation.check_cancelled()))
}

impl Project {
    /// Finds the first turn after which `run_test` fails. `run_test` receives the turn whose result
    /// is checked out (`None`: before the oldest). The original files are restored even after an error.
    pub fn bisect_turns(
        &self,
        options: &BisectOptions,
        operation: &OperationContext,
        run_test: TestCallback,
    ) -> Result<BisectResult> {
        let mut overwritten_paths = OverwrittenPaths::new();
        let result = self.search_turns(options, operation, run_test, &mut overwritten_paths);
        let mut by_checkpoint = BTreeMap::<_, Vec<_>>::new();
        overwritten_paths.into_iter().for_each(|(path, id)| by_checkpoint.entry(id).or_default().push(path));
        let writes = by_checkpoint.iter().map(|(id, paths)| DiscardedWrites {
            first_path: paths[0].clone(),
            other_count: paths.len() - 1,
            short_id: id.to_short_hex(),
        });
        match result {
            Ok(mut result) => {
                result.warnings.extend(writes.map(|writes| BisectWarning::WritesDiscarded(writes).into()));
                Ok(result)
            }
            Err(error) if by_checkpoint.is_empty() => Err(error),
            Err(error) => {
                let hint =
                    Hint::RecoverDiscardedWrites { original: Box::new(error.hint), writes: writes.collect() };
                Err(Error { hint, ..error })
            }
        }
    }

    fn resolve_kept_paths(&self, paths: &[PathBuf]) -> Result<Vec<RepoPathBuf>> {
        let paths = self.to_repo_paths(paths)?;
        if let Some(path) =
            paths.iter().find(|path| self.root.join(bytes_to_path(path)).symlink_metadata().is_err())
        {
            let message = format!("Can't keep {}: it doesn't exist.", repo_path::to_display_string(path));
            return Err(Error::new(ErrorCode::NotFound, message, Hint::KeepExistingPath));
        }
        Ok(paths.into_iter().map(RepoPathBuf).collect())
    }

    fn search_turns(
        &self,
        options: &BisectOptions,
        operation: &OperationContext,
        run_test: TestCallback,
        overwritten_paths: &mut OverwrittenPaths,
    ) -> Result<BisectResult> {
        let store = self.resolve_store()?;
        let history = self.read_history(&store)?;
        ensure_not_running(&store)?;
        if history.restores.get_unfinished().is_some() {
            return Err(Error::new(
                ErrorCode::Conflict,
                "Can't bisect while an interrupted restore is unresolved.",
                Hint::ResolveInterruptedRestore,
            ));
        }
        let is_turn = |turn: &usize| {
            history.get_turn_start_record(*turn).kind != RecordKind::Save
                && history.get_turn_start_record(*turn).tree.is_some()
        };
        let turns: Vec<_> = (0..history.turns.len()).filter(is_turn).collect();
        if turns.is_empty() {
            return Err(Error::new(ErrorCode::NotFound, "There are no turns to search.", Hint::ListHistory));
        }
        let kept_paths = self.resolve_kept_paths(&options.kept_paths)?;
        let good_checkpoint =
            options.good.as_deref().map(|selector| history.resolve_selector(selector)).transpose()?;
        good_checkpoint.map(|checkpoint| history.get_tree(checkpoint)).transpose()?;
        let _bisect_lock = acquire_bisect_lock(&store, operation)?;
        let (mut runs, mut warnings) = (0, Vec::new());
        // Position `n` is the start of `turns[n]`, and position `turns.len()` is the current state.
        let mut test_position = |position: usize, record_index: Option<usize>| {
            runs += 1;
            let turn = position
                .checked_sub(1)
                .map(|turn| history.build_checkpoint(history.get_turn_ref(turns[turn])));
            let id = record_index.map(|record_index| history.records[record_index].id.to_string());
            let checkout = self.execute_request(
                &|_| Ok(ResolvedRequest::BisectCheckout { id: id.clone(), kept_paths: kept_paths.clone() }),
                false,
                operation,
                &mut |_| Ok(()),
            )?;
            let test_result = catch_panic(|| run_test(turn.as_ref()));
            let reset = self
                .execute_request(
                    &|_| Ok(ResolvedRequest::BisectReset),
                    false,
                    &OperationContext::default(),
                    &mut |_| Ok(()),
                )
                .map_err(|error| {
                    Error::new(
                        ErrorCode::Incomplete,
                        format!("Can't restore the files after the bisect run. {}", error.message),
                        Hint::RunUndo,
                    )
                    .with_warnings(error.warnings.clone())
                    .with_source(error)
                })?;
            overwritten_paths.extend(
                find_overwritten_paths(&checkout, &reset).zip(reset.id.iter().filter_map(Oid::parse).cycle()),
            );
            let unrestored =
                checkout.unrestored.iter().chain(&reset.unrestored).filter(|entry| entry.incomplete);
            warnings.extend(unrestored.map(|entry| {
                Warning::from(BisectWarning::Unrestored {
                    path: entry.path.clone(),
                    cause: entry.detail.clone(),
                })
            }));
            warnings.extend(reset.warnings);
            operation.check_cancelled().and(test_result)
        };
        let get_start_index =
            |position: usize| turns.get(position).map(|&turn| history.turns[turn].get_start_index());
        // A good checkpoint within or after a turn replaces that turn's start.
        let good_start = good_checkpoint.map(|checkpoint| {
            let started_count =
                turns.partition_point(|&turn| history.turns[turn].get_start_index() <= checkpoint.index);
            (started_count.saturating_sub(1), checkpoint.index)
        });
        let Range { start: first_suspect, end: bad } =
            search_positions(turns.len(), good_start.map(|(position, _)| position), |position| {
                match good_start {
                    Some((good_position, index)) if position == good_position => test_position(
                        position + usize::from(get_start_index(position) < Some(index)),
                        Some(index),
                    ),
                    _ => test_position(position, get_start_index(position)),
                }
            })?;
        let good = bad - 1;
        // The user may have introduced the failure after the turn ended.
        let end_index = history.turns[turns[good]]
            .records
            .last()
            .copied()
            .filter(|&end_index| get_start_index(bad).is_none_or(|next_index| end_index < next_index));
        let end_index = end_index.filter(|&end_index| {
            history.records[end_index].kind == RecordKind::TurnEnd
                && history.records[end_index].tree.is_some()
        });
        let reader = self.open_reader(operation)?;
        let next_tree = match get_start_index(bad) {
            Some(next_index) => history.records[next_index].tree,
            None => Some(reader.get_current_tree()?),
        };
        let passed_at_end = end_index.is_some_and(|end_index| history.records[end_index].tree != next_tree)
            && test_position(bad, end_index)? == TestResult::Pass;
        // An earlier turn of another session that was still running may have introduced it too.
        let since =
            end_index.filter(|_| passed_at_end).unwrap_or(history.turns[turns[good]].get_start_index());
        let candidate_turns = list_candidate_turns(
            &history,
            &reader.objects,
            since..get_start_index(bad).unwrap_or(usize::MAX),
            next_tree,
        )?;
        let first_bad_turn = match candidate_turns.first() {
            Some(&turn) if !candidate_turns.contains(&turns[good]) => turn,
            _ => turns[good],
        };
        if passed_at_end && first_bad_turn == turns[good] {
            warnings.push(BisectWarning::PassedAtTurnEnd.into());
        }
        warnings.extend(candidate_turns.iter().filter(|&&turn| turn != first_bad_turn).map(|&turn| {
            Warning::from(BisectWarning::ConcurrentTurn { turn_number: history.get_turn_number(turn) })
        }));
        if first_suspect < good {
            let oldest_turn_number = history.get_turn_number(turns[first_suspect]);
            warnings.push(BisectWarning::SkippedTurns { oldest_turn_number }.into());
        }
        warnings.sort();
        warnings.dedup();
        Ok(BisectResult {
            checkpoint: history.build_checkpoint(history.get_turn_ref(first_bad_turn)),
            runs,
            warnings,
        })
    }
}

/// The turns that may have changed files in `record_range`. `end_tree` is the tree after that range.
fn list_candidate_turns(
    history: &History,
    objects: &ObjectDatabase,
    record_range: Range<RecordIndex>,
    end_tree: Option<Oid>,
) -> Result<BTreeSet<usize>> {
    let mut candidate_turns = BTreeSet::new();
    for interval in history
        .list_intervals(record_range.start, end_tree.unwrap_or_default())
        .iter()
        .filter(|interval| record_range.contains(&interval.start))
    {
        let changes = diff_trees(objects, interval.before, interval.after, &[])?;
        candidate_turns.extend(
            changes.iter().flat_map(|change| {
                interval.list_candidate_turns(history.find_author(interval, &change.path))
            }),
        );
    }
    Ok(candidate_turns)
}

/// The paths that were written while the command ran and that `reset` overwrote. They may be the user's
/// edits.
fn find_overwritten_paths(checkout: &Outcome, reset: &Outcome) -> impl Iterator<Item = String> {
    let get_blob_id = |entry: &Option<Entry>| entry.as_ref().and_then(|entry| entry.id.clone());
    let checkout_blobs: HashMap<_, _> =
        checkout.changes.iter().map(|change| (&change.path, get_blob_id(&change.after))).collect();
    let is_overwritten = move |change: &&Change| {
        get_blob_id(&change.before).is_some()
            && checkout_blobs.get(&change.path) != Some(&get_blob_id(&change.before))
    };
    reset.changes.iter().filter(is_overwritten).map(|change| change.path.clone())
}
