//! Uses the targets of a tool call: skips a read-only command, denies a deletion, and preserves what no checkpoint covers.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::{Project, ProjectOptions};
use crate::api::RecordResult;
use crate::base::denial::{Denial, DenialCause};
use crate::base::error::{Error, Result, catch_panic};
use crate::base::external_warning::ExternalWarning;
use crate::base::operation::OperationContext;
use crate::base::skip_reason::SkipReason;
use crate::base::warning::Warning;
use crate::bulk::{BulkIndex, is_bulk_entry};
use crate::config::Config;
use crate::external::guard::{check_homes, create_denial};
use crate::external::{
    Capture, CaptureHeader, CaptureScope, Preserver, ResolvedTarget, analyze_event, finalize_captures,
    is_stale, resolve_targets,
};
use crate::maintenance::total_size::get_total_limit;
use crate::model::event::{Event, EventKind};
use crate::model::record::Record;
use crate::model::repo_path::{self, RepoPathBuf};
use crate::model::{Node, Oid};
use crate::platform::{FileStat, bytes_to_path, canonicalize_path, stat_path_no_follow, to_slash_path};
use crate::shell::{Analysis, Effect};
use crate::store::session_state::SessionState;
use crate::store::{ObjectDatabase, Store};
use crate::worktree::ScanResult;

/// A command that names more paths than this is attributed like any other command.
const MAX_RECORDED_TARGETS: usize = 500;
/// Above this size, the user is told that a deletion has freed no space.
const LARGE_CAPTURE_BYTES: u64 = 1 << 30;
/// In the session state, from a tool that changed a preserved path until a turn's end.
const HAS_CAPTURES_FLAG: &str = "has captures";

/// An event with the analysis of its tool.
pub(super) struct ToolCall<'a> {
    pub event: &'a Event,
    pub analysis: Analysis,
}

/// What has been preserved before a checkpoint.
#[derive(Default)]
pub(super) struct Preservation {
    capture: Option<Capture>,
    pub warnings: Vec<Warning>,
    pub denial: Option<Denial>,
}

fn is_start(event: &Event) -> bool {
    matches!(event.kind, EventKind::ToolStart | EventKind::Run)
}

/// Equal for the start and the end of a tool call, also where the host gives it no id.
fn compute_call_key(event: &Event) -> u64 {
    let source = event.command.as_ref().map(|command| &command.source);
    let identity =
        event.tool_call_id.clone().unwrap_or_else(|| format!("{:?}", (&event.tool, source, &event.paths)));
    xxh3_64(identity.as_bytes())
}

/// Whether `source` may start a background job. A false positive only postpones the removal of unchanged files.
fn may_run_in_background(source: &str) -> bool {
    ["&&", ">&", "&>", "|&"]
        .iter()
        .fold(source.to_owned(), |text, operator| text.replace(operator, ""))
        .contains('&')
}

impl<'a> ToolCall<'a> {
    pub fn analyze_event(event: &'a Event, directory: &Path) -> Self {
        let is_analyzed = is_start(event) || event.kind == EventKind::ToolEnd && event.command.is_some();
        let analysis = match is_analyzed {
            true => analyze_event(event, directory),
            false => Analysis { targets: Vec::new(), has_unknown_effects: true },
        };
        ToolCall { event, analysis }
    }

    /// The result of an event that needs no checkpoint: a read-only or denied command. It opens no project.
    pub fn find_early_result(&self, options: &ProjectOptions) -> Option<RecordResult> {
        let Event { kind, host, session, .. } = self.event;
        self.event.command.as_ref().filter(|_| *kind != EventKind::Run)?;
        let home = options.home.as_deref();
        // An invalid config must not disable the guard.
        let load_config = || Config::load_layered(home?, options.config.as_ref()).ok();
        let config = load_config().unwrap_or_default();
        if !config.enabled {
            return None;
        }
        // The analysis depends on the files, so after `rm *.tmp` the same command may look read-only.
        let session_state = home.map(|home| SessionState::new(home, host, session));
        let flag = format!("writing {}", compute_call_key(self.event));
        let follows_write = *kind == EventKind::ToolEnd
            && session_state.as_ref().is_some_and(|state| state.take_value(&flag).is_some());
        if self.analysis.is_read_only() {
            return (!follows_write).then(|| RecordResult { protected: true, ..RecordResult::default() });
        }
        if *kind != EventKind::ToolStart {
            return None;
        }
        if let Some(denial) = self.check_homes(options, &config) {
            return Some(RecordResult { denial: Some(denial), ..RecordResult::default() });
        }
        session_state.inspect(|state| _ = state.try_set_flag(&flag));
        None
    }

    pub fn check_homes(&self, options: &ProjectOptions, config: &Config) -> Option<Denial> {
        let is_guarded = config.enabled && config.guard && self.event.kind == EventKind::ToolStart;
        let has_deletion = self.analysis.targets.iter().any(|target| target.effect == Effect::DeleteTree);
        let find_denial = || {
            Ok(check_homes(
                &resolve_targets(&self.analysis),
                options.user_home.as_deref(),
                options.home.as_deref(),
            ))
        };
        (is_guarded && has_deletion).then(|| catch_panic(find_denial).ok())??
    }

    /// Denies a recursive deletion outside the workspace of `directory`, whose project failed to open with `error`.
    pub fn deny_unpreserved(
        &self,
        directory: &Path,
        options: &ProjectOptions,
        error: &Error,
    ) -> Option<Denial> {
        let home = options.resolve_home().ok()?;
        let config = Config::load_layered(&home, options.config.as_ref()).unwrap_or_default();
        if !(config.enabled
            && config.guard
            && config.capture_external
            && self.event.kind == EventKind::ToolStart)
        {
            return None;
        }
        let (directory, user_home) = (canonicalize_path(directory).ok()?, options.user_home.as_deref());
        let root = super::RootResolver::new(user_home).find_workspace_root(&directory);
        let project = Project::from_paths([root.into(), directory.clone(), home], options.clone());
        project.preserve_outside(self, &config, &OperationContext::default(), || Err(error.clone())).denial
    }

    fn create_header(&self) -> CaptureHeader {
        let Event { host, session, is_subagent, command, .. } = self.event;
        CaptureHeader {
            host: host.clone(),
            session: session.clone(),
            call_key: compute_call_key(self.event),
            is_subagent: *is_subagent,
            is_background: (command.as_ref())
                .is_some_and(|command| command.is_background || may_run_in_background(&command.source)),
            ..CaptureHeader::default()
        }
    }
}

/// Whether `event` shows that the tool of the capture with `header` no longer runs. After an interrupt it still may.
fn ends_capture(event: &Event, header: &CaptureHeader) -> bool {
    let is_in_session = (&header.host, &header.session) == (&event.host, &event.session);
    match event.kind {
        EventKind::ToolEnd => {
            is_in_session && !header.is_background && header.call_key == compute_call_key(event)
        }
        _ if event.is_subagent => false,
        // A subagent can outlive its parent's turn.
        EventKind::TurnEnd => is_in_session && !header.is_subagent || is_stale(header),
        EventKind::Prompt => is_in_session || is_stale(header),
        _ => false,
    }
}

fn describe_failure(path: &Path, error: Error) -> Warning {
    ExternalWarning::NotPreserved { path: path.display().to_string(), cause: error.message }.into()
}

/// Appends the paths at or below `path` that `node` skips, and that may have content without another copy.
fn collect_uncovered_paths(
    objects: &ObjectDatabase,
    config: &Config,
    (path, node): (PathBuf, Node),
    paths: &mut Vec<(PathBuf, SkipReason)>,
) -> Result<()> {
    match node {
        Node::Directory(id) => {
            let tree = objects.read_tree(id)?;
            for (name, node) in tree.entries.iter().filter(|(_, node)| node.get_content_id().is_none()) {
                collect_uncovered_paths(objects, config, (path.join(bytes_to_path(name)), *node), paths)?;
            }
        }
        Node::Skipped(entry) => {
            let is_other_repository =
                entry.reason == SkipReason::Repository && !path.iter().any(|name| name == ".git");
            paths.extend(
                (is_bulk_entry(config, &entry) || is_other_repository).then_some((path, entry.reason)),
            );
        }
        _ => {}
    }
    Ok(())
}

impl Project {
    pub(super) fn create_capture_scope(&self) -> CaptureScope {
        CaptureScope::new(&self.root, &self.home, self.options.user_home.as_deref())
    }

    /// Sets the paths in the project that the command of `call` names.
    pub(super) fn set_named_targets(&self, call: &ToolCall, record: &mut Record) {
        let Analysis { targets, has_unknown_effects } = &call.analysis;
        if call.event.command.is_none() || !is_start(call.event) || targets.len() > MAX_RECORDED_TARGETS {
            return;
        }
        // `mkdir -p src` doesn't name the files in `src`.
        let named_targets = targets.iter().filter(|target| {
            !(target.effect.is_filtered() || target.effect == Effect::Create && target.path.is_dir())
        });
        let resolved_paths = resolve_targets(&call.analysis)
            .into_iter()
            .filter(|resolved| !resolved.target.effect.is_filtered());
        let paths = named_targets
            .clone()
            .map(|target| target.path.clone())
            .chain(resolved_paths.map(|resolved| resolved.path));
        let mut paths: Vec<_> = paths.filter_map(|path| self.to_repo_path(&path).ok()).collect();
        paths.sort();
        paths.dedup();
        record.targets = paths.into_iter().map(RepoPathBuf).collect();
        record.has_only_targets = !has_unknown_effects && named_targets.count() == targets.len();
    }

    /// Preserves the targets outside the project. It needs no lock, so it works while the store is busy.
    pub(super) fn preserve_outside(
        &self,
        call: &ToolCall,
        config: &Config,
        operation: &OperationContext,
        open_store: impl FnOnce() -> Result<Store>,
    ) -> Preservation {
        let preserve = || {
            let mut targets = resolve_targets(&call.analysis);
            let scope = LazyCell::new(|| self.create_capture_scope());
            targets.retain(|resolved| {
                !resolved.path.starts_with(&self.root) && scope.is_external(&resolved.path)
            });
            if targets.is_empty() {
                return Ok(Preservation::default());
            }
            let max_bytes = get_total_limit(&self.home, config);
            let preserver =
                Preserver { scope: &scope, config, max_bytes, is_covered: &|_, _| false, operation };
            let (capture, failures) = preserver.preserve_targets(&targets, call.create_header(), open_store);
            let is_guarded = config.guard && call.event.kind == EventKind::ToolStart;
            let denied = failures
                .iter()
                .find(|failure| is_guarded && targets[failure.target_index].is_recursive_deletion());
            if let Some(failure) = denied {
                // If this fails, the turn's end removes it.
                let _ = capture.as_ref().map(Capture::remove_capture);
                let (target, cause) = (&targets[failure.target_index], failure.error.message.clone());
                let denial = create_denial(target, &target.path, DenialCause::NotPreserved { cause });
                return Ok(Preservation { denial: Some(denial), ..Preservation::default() });
            }
            let failures = failures.into_iter().take(1);
            let warnings =
                failures.map(|failure| describe_failure(&targets[failure.target_index].path, failure.error));
            Ok(Preservation { capture, warnings: warnings.collect(), denial: None })
        };
        if !config.capture_external || !is_start(call.event) {
            return Preservation::default();
        }
        catch_panic(preserve)
            .unwrap_or_else(|error| Preservation { warnings: vec![error.into()], ..Preservation::default() })
    }

    /// Finalizes the captures whose tool has ended by `event`.
    pub(super) fn finalize_tool_calls(&self, event: &Event, operation: &OperationContext) -> Vec<Warning> {
        if !matches!(event.kind, EventKind::ToolEnd | EventKind::TurnEnd | EventKind::Prompt) {
            return Vec::new();
        }
        // After an error the capture stays pending, which loses nothing.
        let finalize =
            || finalize_captures(&self.resolve_store()?, operation, |header| ends_capture(event, header));
        let captures = catch_panic(finalize).unwrap_or_default();
        let bytes = captures.iter().map(|capture| capture.header.bytes).sum();
        let size_warning = (bytes > LARGE_CAPTURE_BYTES).then_some(ExternalWarning::LargeCapture { bytes });
        // The flag spares every other turn's end a read of the history.
        let session_state = self.get_session_state(&event.host, &event.session);
        if !captures.is_empty() {
            session_state.try_set_flag(HAS_CAPTURES_FLAG);
        }
        let has_captures = event.kind == EventKind::TurnEnd
            && !event.is_subagent
            && session_state.take_value(HAS_CAPTURES_FLAG).is_some();
        let deletion_warning =
            has_captures.then(|| catch_panic(|| self.describe_external_deletions(event)).ok()?);
        size_warning.into_iter().chain(deletion_warning.flatten()).map(Warning::from).collect()
    }

    /// Assigns `preservation` to `record`, the checkpoint before the tool, and preserves the targets in the project
    /// that it doesn't cover.
    pub(super) fn complete_preservation(
        &self,
        (call, preservation): (&ToolCall, Preservation),
        (store, config): (&Store, &Config),
        (record, scan): (&Record, &ScanResult),
        operation: &OperationContext,
    ) -> Vec<Warning> {
        let Preservation { capture, mut warnings, .. } = preservation;
        if let Some(mut capture) = capture {
            capture.header.record_id = Some(record.id);
            // Without the id, the capture is found by its time.
            let _ = capture.write_header();
        }
        // For an edit tool, the scan already shows this without a read of the store.
        let is_skipped =
            |path: &RepoPathBuf| scan.skipped.iter().any(|(skipped, _)| repo_path::is_within(path, skipped));
        let may_be_uncovered = record.paths.as_ref().is_none_or(|paths| paths.iter().any(is_skipped));
        if let Some(tree) =
            record.tree.filter(|_| config.capture_external && is_start(call.event) && may_be_uncovered)
        {
            let result =
                catch_panic(|| self.preserve_uncovered(call, (store, config), (record.id, tree), operation));
            warnings.extend(result.unwrap_or_else(|error| Some(error.into())));
        }
        warnings
    }

    fn preserve_uncovered(
        &self,
        call: &ToolCall,
        (store, config): (&Store, &Config),
        (record_id, tree): (Oid, Oid),
        operation: &OperationContext,
    ) -> Result<Option<Warning>> {
        let (objects, mut targets) = (LazyCell::new(|| store.open_objects()), Vec::new());
        for ResolvedTarget { target, path, .. } in resolve_targets(&call.analysis) {
            let is_recursive = matches!(
                target.effect,
                Effect::DeleteTree | Effect::DeleteMatches | Effect::ReplaceTracked | Effect::Move
            );
            let path = if is_recursive && self.root.starts_with(&path) { self.root.clone() } else { path };
            // `find . -name x -exec sed -i` would have all bulk data copied.
            let Some(relative_path) =
                path.strip_prefix(&self.root).ok().filter(|_| target.effect != Effect::OverwriteMatches)
            else {
                continue;
            };
            let node = objects.lookup_path(tree, &to_slash_path(relative_path))?;
            let Some(node) = node.filter(|node| is_recursive || node.as_skipped().is_some()) else {
                continue;
            };
            let mut paths = Vec::new();
            collect_uncovered_paths(&objects, config, (path, node), &mut paths)?;
            paths.retain(|(_, reason)| match target.effect {
                // Commands redirect their output to the same log again and again.
                Effect::Overwrite => *reason != SkipReason::Log,
                // No other reason applies to a tracked file.
                Effect::ReplaceTracked => *reason == SkipReason::Oversize,
                _ => true,
            });
            targets.extend(paths.into_iter().filter_map(|(path, _)| {
                Some(ResolvedTarget { target, stat: stat_path_no_follow(&path).ok()?, path })
            }));
        }
        if targets.is_empty() {
            return Ok(None);
        }
        let index = BulkIndex::load_unverified(store);
        let is_covered = |path: &Path, stat: &FileStat| {
            path.strip_prefix(&self.root)
                .is_ok_and(|path| index.find_node(&to_slash_path(path), stat).is_some())
        };
        let (scope, max_bytes) = (&self.create_capture_scope(), get_total_limit(&self.home, config));
        let header = CaptureHeader { record_id: Some(record_id), ..call.create_header() };
        let (_, failures) = Preserver { scope, config, max_bytes, is_covered: &is_covered, operation }
            .preserve_targets(&targets, header, || Ok(store.clone()));
        Ok(failures
            .into_iter()
            .next()
            .map(|failure| describe_failure(&targets[failure.target_index].path, failure.error)))
    }
}
