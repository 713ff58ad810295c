//! Resolves, plans and applies requests. A confirmed plan is recomputed under the lock, from a new scan.

use std::collections::BTreeSet;

use super::checkpoint::truncate_utf8;
use super::restore_notices::append_restore_notice;
use super::{Project, bisect};
use crate::api::{Action, Outcome, PlanReport, PlanTitle};
use crate::apply;
use crate::base::checkpoint_name::CheckpointName;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::warning::{ApplyWarning, BisectWarning, PlanWarning, ProjectWarning, Warning};
use crate::git::patch::list_patch_paths;
use crate::git::repository::head;
use crate::git_data::{CaptureRequest, capture_git_data};
use crate::history::History;
use crate::history::change_log::ChangeLogCache;
use crate::history::undo_stack::Restore;
use crate::model::record::{DirectoryIdentity, Record, RecordKind};
use crate::model::repo_path::RepoPathBuf;
use crate::model::{ObjectWriter, Oid};
use crate::plan::bulk::BulkCache;
use crate::plan::current_state::{CurrentState, SkippedPathCache};
use crate::plan::{
    ConflictStrategy, PathVersion, Plan, PlanConfirmation, PlanContext, Request, ResolvedRequest,
};
use crate::platform::path_to_bytes;
use crate::store::DiskReserve;
use crate::store::{PackWriter, get_directory_identity};
use crate::worktree::coverage::Coverage;
use crate::worktree::stat_cache::StatCache;
use crate::worktree::{ScanTrigger, Scanner};

const MAX_QUOTED_BYTES: usize = 200;

type ReviewCallback<'a> = &'a mut dyn FnMut(&Plan) -> Result<()>;

impl Project {
    /// Resolves the selectors and paths of `request` against the current history.
    pub(super) fn resolve_request(&self, history: &History, request: &Request) -> Result<ResolvedRequest> {
        let resolve_paths = |paths: &[std::path::PathBuf], selector: &str| {
            let Ok(tree) = history.get_tree(history.resolve_selector(selector)?) else {
                return self.to_repo_paths(paths);
            };
            // A preserved path outside the project stays absolute.
            let (paths, external_paths) = match request {
                Request::Restore { keep_mine: false, .. } => self.split_external_paths(paths)?,
                _ => (paths.to_vec(), Vec::new()),
            };
            let external_paths = external_paths.iter().map(|path| Ok(vec![path_to_bytes(path).into()]));
            let spellings = paths.iter().map(|path| self.resolve_in_tree(path, tree)).chain(external_paths);
            Ok::<_, Error>(spellings.collect::<Result<Vec<_>>>()?.concat())
        };
        let resolve_id = |selector: &str| {
            history
                .resolve_selector(selector)
                .map(|checkpoint| history.records[checkpoint.index].id.to_string())
        };
        let get_restore_id = |restore: &Restore| history.records[restore.start].id.to_string();
        Ok(match request {
            Request::Restore { keep_mine: true, include_git: true, .. } => {
                let message = "Git state has no author, so the options git and keepMine can't be combined.";
                return Err(Error::new(ErrorCode::Usage, message, Hint::NothingChanged));
            }
            Request::Restore { keep_mine: true, only_deleted: true, .. } => {
                let message = "The options deleted and keepMine can't be combined.";
                return Err(Error::new(ErrorCode::Usage, message, Hint::NothingChanged));
            }
            Request::Restore {
                keep_mine: false,
                conflict_strategy: ConflictStrategy::Merge | ConflictStrategy::Skip,
                ..
            } => {
                let message = "A restore has conflicts to merge or skip only with --keep-mine.";
                return Err(Error::new(ErrorCode::Usage, message, Hint::NothingChanged));
            }
            Request::Restore {
                selector,
                paths,
                keep_mine,
                include_unsure,
                include_git,
                include_external,
                only_deleted,
                conflict_strategy,
            } => ResolvedRequest::Restore {
                include_git: *include_git,
                id: resolve_id(selector)?,
                paths: resolve_paths(paths, selector)?.into_iter().map(RepoPathBuf).collect(),
                keep_mine: *keep_mine,
                include_unsure: *include_unsure,
                include_external: *include_external,
                only_deleted: *only_deleted,
                conflict_strategy: *conflict_strategy,
            },
            Request::RestorePaths { paths } => {
                if let Some(request) = self.resolve_preserved_paths(history, paths)? {
                    return Ok(request);
                }
                let paths = self.to_repo_paths(paths)?.into_iter().collect::<BTreeSet<_>>();
                let to_version = |path| PathVersion { path: RepoPathBuf(path), id: None };
                ResolvedRequest::RestorePaths { versions: paths.into_iter().map(to_version).collect() }
            }
            Request::Revert { selectors, paths, include_unsure, include_external, conflict_strategy } => {
                ResolvedRequest::Revert {
                    ids: selectors.iter().map(|selector| resolve_id(selector)).collect::<Result<_>>()?,
                    paths: resolve_paths(paths, selectors.first().map_or("", String::as_str))?
                        .into_iter()
                        .map(RepoPathBuf)
                        .collect(),
                    include_unsure: *include_unsure,
                    include_external: *include_external,
                    conflict_strategy: *conflict_strategy,
                }
            }
            Request::RevertSession {
                session,
                paths,
                include_unsure,
                include_external,
                conflict_strategy,
            } => {
                let (host, session) = history.select_session(session)?;
                ResolvedRequest::RevertSession {
                    host: host.into(),
                    session: session.into(),
                    paths: self.to_repo_paths(paths)?.into_iter().map(RepoPathBuf).collect(),
                    include_unsure: *include_unsure,
                    include_external: *include_external,
                    conflict_strategy: *conflict_strategy,
                }
            }
            Request::Undo => ResolvedRequest::Undo {
                id: history.restores.peek_undo().map(get_restore_id).ok_or_else(|| {
                    let turn = history.find_last_changing_turn();
                    let hint = turn.map_or(Hint::ListCheckpoints, |turn| Hint::RestoreLastTurn {
                        number: history.get_turn_number(turn),
                    });
                    Error::new(ErrorCode::NothingToUndo, "There is no restore to undo.", hint)
                })?,
            },
            Request::Redo => ResolvedRequest::Redo {
                id: history.restores.peek_redo().map(get_restore_id).ok_or_else(|| {
                    Error::new(ErrorCode::NothingToRedo, "There is no undo to redo.", Hint::ListRestores)
                })?,
            },
            Request::Capsule { name, patch, is_forward } => ResolvedRequest::Capsule {
                name: name.clone(),
                patch: patch[..].into(),
                is_forward: *is_forward,
            },
        })
    }

    /// For a capsule, scans only the paths in its patch, because the project may have no history. Returns
    /// `None` for other requests.
    pub(super) fn scan_capsule_paths(
        &self,
        request: &ResolvedRequest,
        coverage: &Coverage,
        writer: &dyn ObjectWriter,
        operation: &OperationContext,
    ) -> Result<Option<Oid>> {
        let ResolvedRequest::Capsule { patch, .. } = request else { return Ok(None) };
        let coverage = &coverage.clone().restrict_to(&list_patch_paths(patch)?);
        Scanner { root: &self.root, coverage, cache: &StatCache::default(), update: None, writer, operation }
            .scan_tree()?
            .tree
            .map(Some)
    }

    pub(super) fn build_plan(&self, context: &PlanContext, request: ResolvedRequest) -> Result<Plan> {
        let mut plan = context.create_plan(request)?;
        let history = context.history;
        let target =
            plan.report.target.as_ref().map(|target| history.resolve_selector(&target.id)).transpose()?;
        let is_whole_restore = plan.is_whole_restore();
        let warnings = &mut plan.report.warnings;
        if let Some(record) = target.map(|target| &history.records[target.index]) {
            let restores_head = plan.git.has_ref_updates();
            warnings.extend(
                record
                    .head
                    .as_ref()
                    .filter(|_| !restores_head)
                    .zip(head::read_head(&self.root))
                    .and_then(|(recorded, current)| head::describe_head_change(recorded, &current))
                    .filter(|warning| {
                        is_whole_restore || !matches!(warning, Warning::Plan(PlanWarning::HeadMoved { .. }))
                    }),
            );
            if !self.root.exists() {
                warnings.push(PlanWarning::RootMissing.into());
            } else if record.root_identity.zip(get_directory_identity(&self.root)).is_some_and(
                |(recorded, current)| {
                    find_original_root(history, recorded) != find_original_root(history, current)
                },
            ) {
                warnings.push(PlanWarning::RootRecreated.into());
            }
        }
        warnings.extend(self.find_related_history(history));
        if history.restores.get_unfinished().is_some() && plan.recovery_action.is_none() {
            warnings.push(if bisect::is_running(&self.resolve_store()?) {
                BisectWarning::Running.into()
            } else {
                ProjectWarning::RestoreInterrupted.into()
            });
        }
        Ok(plan)
    }

    /// Applies a confirmed plan. Fails with `PlanChanged` if it would now change other paths.
    pub fn apply_confirmed(
        &self,
        confirmation: &PlanConfirmation,
        operation: &OperationContext,
    ) -> Result<Outcome> {
        if *confirmation.root != *path_to_bytes(&self.root) {
            return Err(Error::new(
                ErrorCode::Usage,
                "That plan was made for another project.",
                Hint::ApplyToOriginalProject,
            ));
        }
        self.execute_request(&|_| Ok(confirmation.request.clone()), false, operation, &mut |plan| {
            confirmation.verify_plan(plan)
        })
    }

    /// Plans and applies with one scan, for `-y`. `review` receives the plan under the lock; an error from it
    /// cancels the restore.
    pub fn plan_and_apply(
        &self,
        request: &Request,
        operation: &OperationContext,
        review: ReviewCallback,
    ) -> Result<Outcome> {
        self.execute_request(&|history| self.resolve_request(history, request), true, operation, review)
    }

    /// `shows_contents` is whether `review` may show the plan's diff.
    pub(super) fn execute_request(
        &self,
        resolve: &dyn Fn(&History) -> Result<ResolvedRequest>,
        shows_contents: bool,
        operation: &OperationContext,
        review: ReviewCallback,
    ) -> Result<Outcome> {
        let store = self.resolve_store()?;
        if store.read_metadata()?.is_none() {
            // Don't create a store for a request that can't be resolved.
            resolve(&History::read_from_store(&store)?)?;
        }
        let mut locked = self.lock_store(self.load_config()?, operation)?;
        if let Some(error) = locked.recovery_error.take() {
            return Err(error);
        }
        locked.warnings.retain(|warning| *warning != ProjectWarning::RestoreInterrupted.into());
        let history = self.read_history(&locked.transaction.store)?;
        let request = resolve(&history)?;
        if !matches!(request, ResolvedRequest::BisectCheckout { .. } | ResolvedRequest::BisectReset) {
            bisect::ensure_not_running(&locked.transaction.store)?;
        }
        let (objects, coverage) = (
            locked.transaction.store.open_objects(),
            self.build_coverage(&locked.config, &locked.transaction.metadata),
        );
        let pack =
            PackWriter::new(locked.transaction.store.get_pack_directory(DiskReserve::Use), Some(&objects));
        let (tree, scan) = match self.scan_capsule_paths(&request, &coverage, &pack, operation)? {
            Some(tree) => (pack.flush_pending().map(|()| tree)?, None),
            None => {
                let scan = self.store_files(&mut locked, None, DiskReserve::Use, operation)?;
                (scan.tree.clone()?, Some(scan))
            }
        };
        let bulk_cache = &BulkCache::default();
        scan.iter().for_each(|scan| bulk_cache.set_scan(scan));
        let current = CurrentState {
            objects: &objects,
            root: &self.root,
            tree,
            coverage: &coverage,
            skipped_path_cache: &SkippedPathCache::default(),
        };
        let plan = self.build_plan(
            &PlanContext {
                current,
                history: &history,
                store: &store,
                bulk_cache,
                change_log_cache: &ChangeLogCache::default(),
                operation,
                cwd: self.get_relative_directory(),
                shows_contents,
            },
            request,
        )?;
        review(&plan)?;

        let (session, keep_mine) = (plan.get_reverted_session().map(Into::into), plan.keeps_mine());
        let other_targets = plan.list_other_targets();
        let Plan { mut report, change_set, git, external, restore_id, recovery_action, is_blocked, .. } =
            plan;
        // An undo without changes is recorded too, so that it pops the undo stack.
        let is_recorded = !change_set.changes.is_empty()
            || !git.steps.is_empty()
            || !external.writes.is_empty()
            || restore_id.is_some()
            || report.action == Action::Bisect;
        let target = report.target.as_ref().filter(|_| restore_id.is_none());
        let mut record = Record {
            label: format_record_label(&history, &report)?.to_string(),
            action: Some(report.action),
            target: target.and_then(|target| Oid::parse(&target.id)),
            other_targets,
            session,
            keep_mine,
            includes_git: git.includes_refs,
            restore_id,
            is_blocked,
            recovery_action,
            ..self.create_record(RecordKind::Restore, &locked)
        };
        if is_recorded {
            if let Some(scan) = scan.as_ref().filter(|_| locked.config.capture_git) {
                let capture = capture_git_data(&CaptureRequest {
                    transaction: &locked.transaction,
                    objects: &objects,
                    reserve: DiskReserve::Use,
                    coverage: &coverage,
                    scan,
                    trigger: ScanTrigger::Command,
                    operation,
                });
                record.extra_trees = capture.trees.into();
                locked.warnings.extend(capture.warnings);
            }
            let _cleanup_pipe = self.spawn_git_cleanup(&locked.transaction.store, &git);
            let apply::AppliedChanges { warnings, failures } = apply::apply_changes(
                &mut locked.transaction,
                &objects,
                tree,
                &change_set,
                (&git, &external),
                &mut record,
                operation,
            )?;
            locked.warnings.extend(warnings);
            let is_applied = |path: &String| failures.iter().all(|failure| failure.path != *path);
            report.git_changes.retain(|change| is_applied(&change.path));
            report.external_changes.retain(|change| is_applied(&change.path));
            report.unrestored.extend(failures);
            if report.action != Action::Bisect
                && let Err(error) = append_restore_notice(&locked.transaction.store, &report.changes)
            {
                locked.warnings.push(ApplyWarning::AgentsNotNotified { cause: error.message }.into());
            }
            self.schedule_maintenance(&mut locked);
        }
        Ok(Outcome {
            action: report.action,
            title: report.title,
            id: is_recorded.then(|| record.id.to_string()),
            complete: !report.unrestored.iter().any(|entry| entry.incomplete),
            changes: report.changes,
            git_changes: report.git_changes,
            external_changes: report.external_changes,
            unrestored: report.unrestored,
            warnings: locked.warnings,
            summary: report.summary,
        })
    }
}

/// If a restore created the root directory `identity`, returns the directory whose checkpoint it restored,
/// transitively. Directories with the same result contain the same project.
fn find_original_root(history: &History, identity: DirectoryIdentity) -> DirectoryIdentity {
    history.restores.entries.iter().rev().fold(identity, |identity, restore| {
        if restore.target.and_then(|index| history.records[index].root_identity) != Some(identity) {
            return identity;
        }
        let source_index = history.find_restore_target(restore.start).unwrap_or(restore.start);
        // A `turn-end` record has no identity, so use the nearest earlier one.
        history.records[..=source_index]
            .iter()
            .rev()
            .find_map(|record| record.root_identity)
            .unwrap_or(identity)
    })
}

/// The plan's title with the target's id and label, because turn numbers shift with each new turn.
fn format_record_label(history: &History, report: &PlanReport) -> Result<PlanTitle> {
    let Some(target) = &report.target else { return Ok(report.title.clone()) };
    let checkpoint = history.resolve_selector(&target.id)?;
    let label = truncate_utf8(target.label.trim_start().lines().next().unwrap_or_default(), MAX_QUOTED_BYTES);
    let short_id = history.records[checkpoint.index].id.to_short_hex();
    Ok(report
        .title
        .clone()
        .rename_target(&history.format_name(checkpoint), CheckpointName::Stable { short_id, label }))
}
