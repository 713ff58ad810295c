//! Notices about paths that a checkpoint doesn't cover.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use bstr::BString;

use super::Project;
use crate::base::skip_reason::SkipReason;
use crate::base::warning::{CoverageRemedy, CoverageWarning, Warning};
use crate::bulk::is_bulk_entry;
use crate::config::Config;
use crate::model::SkippedEntry;
use crate::model::event::{Event, EventKind};
use crate::model::record::{Record, RecordKind};
use crate::model::repo_path::{self, RepoPathBuf};
use crate::platform::{FileType, bytes_to_path, quote_shell_argument, stat_path_no_follow};
use crate::worktree::ScanResult;
use crate::worktree::baseline::Baseline;
use crate::worktree::coverage::{is_default_exclusion, may_exclude_by_name};
use crate::worktree::patterns::format_inclusion;

/// File timestamps come from a clock that lags record times by up to one tick.
const CLOCK_TICK_MS: i64 = 10;
/// Limits the `stat` calls that a hook makes in one forgotten directory.
const MAX_FORGOTTEN_DIRECTORY_ENTRIES: usize = 100;

/// The notices for `event`, whose checkpoint is `scan`. The caller reports each once per session.
pub fn list_coverage_notices(
    config: &Config,
    event: &Event,
    record: Option<&Record>,
    scan: &ScanResult,
) -> Vec<Warning> {
    let edited_paths = record.iter().flat_map(|record| record.paths.iter().flatten());
    let mut notices: Vec<_> =
        edited_paths.filter_map(|path| describe_uncovered_edit(config, scan, path)).collect();
    if matches!(event.kind, EventKind::Prompt | EventKind::Run) {
        notices.extend(describe_unreadable_paths(&scan.skipped));
    }
    notices
}

fn describe_unreadable_paths(skipped: &[(BString, SkippedEntry)]) -> Option<Warning> {
    let mut unreadable = skipped.iter().filter(|(_, entry)| entry.reason == SkipReason::Unreadable);
    let first_path = repo_path::to_display_string(&unreadable.next()?.0);
    Some(CoverageWarning::UnreadablePaths { first_path, has_others: unreadable.next().is_some() }.into())
}

/// Warns that an edit tool is about to write to `target`, which a default or `maxFileBytes` excludes.
fn describe_uncovered_edit(config: &Config, scan: &ScanResult, target: &[u8]) -> Option<Warning> {
    let (path, reason) = match scan.skipped.iter().find(|(path, _)| repo_path::is_within(target, path)) {
        Some((_, entry)) if is_bulk_entry(config, entry) => return None,
        Some((path, entry)) => (path.as_slice(), entry.reason),
        // A new file is untracked, so a partly covered directory excludes it.
        None if scan.saved_targets.iter().any(|saved| saved == target) => return None,
        None => {
            let reason = find_partial_directory(scan, target)?.1;
            (target, Some(reason).filter(|reason| *reason != SkipReason::LargeIgnoredDirectory)?)
        }
    };
    let remedy = suggest_remedy(scan, path, target, reason)?;
    Some(CoverageWarning::UncoveredEdit { path: repo_path::to_display_string(path), reason, remedy }.into())
}

/// The outermost partly covered directory above `path`.
fn find_partial_directory<'a>(scan: &'a ScanResult, path: &[u8]) -> Option<&'a (BString, SkipReason)> {
    scan.partial_directories.iter().find(|(directory, _)| repo_path::is_within(path, directory))
}

/// How to cover `target`, which is `skipped_path` or lies below it.
fn suggest_remedy(
    scan: &ScanResult,
    skipped_path: &[u8],
    target: &[u8],
    reason: SkipReason,
) -> Option<CoverageRemedy> {
    if !is_default_exclusion(reason) {
        return (reason == SkipReason::Oversize).then_some(CoverageRemedy::RaiseMaxFileBytes);
    }
    // A pattern has no effect inside an excluded directory, so each excluded level needs its own.
    let outermost = find_partial_directory(scan, skipped_path).map_or(skipped_path, |directory| &directory.0);
    let needs_pattern = |level: &&[u8]| {
        *level == outermost
            || level.len() > outermost.len() && may_exclude_by_name(repo_path::split_parent(level).1)
    };
    let levels = repo_path::iter_ancestors(target).chain([target]).filter(needs_pattern);
    Some(CoverageRemedy::AddPatterns(levels.map(format_inclusion).collect()))
}

/// Notices about what `scan` was the first to find.
pub fn list_scan_notices(scan: &ScanResult) -> impl Iterator<Item = Warning> {
    scan.unreadable_indexes.iter().map(|work_tree| {
        CoverageWarning::UnreadableGitIndex { work_tree: repo_path::to_display_string(work_tree) }.into()
    })
}

/// One notice for each reason why paths that `baseline` saved are missing from `scan`.
pub fn list_coverage_losses(config: &Config, baseline: &Baseline, scan: &ScanResult) -> Vec<Warning> {
    let mut losses = BTreeMap::<usize, Vec<_>>::new();
    for (path, entry) in &scan.skipped {
        // The user requested `forget`, a special file replaced the saved one, and bulk data is still saved.
        let is_reported = !matches!(entry.reason, SkipReason::Forgotten | SkipReason::Special)
            && !is_bulk_entry(config, entry);
        // An entry that can't be stat'ed has no known kind.
        let has_same_kind =
            |is_directory| is_directory == entry.is_directory || entry.reason == SkipReason::Unreadable;
        if is_reported
            && baseline.find_saved_node(path).is_some_and(|node| has_same_kind(node.is_directory()))
        {
            losses.entry(entry.get_reason_code()).or_default().push((path, entry));
        }
    }
    let describe_loss = |paths: Vec<(&BString, &SkippedEntry)>| {
        let (path, entry) = paths[0];
        let first_path = repo_path::to_display_string(path) + if entry.is_directory { "/" } else { "" };
        let remedy = suggest_remedy(scan, path, path, entry.reason);
        CoverageWarning::CoverageLost {
            first_path,
            other_count: paths.len() - 1,
            reason: entry.reason,
            remedy,
        }
        .into()
    };
    losses.into_values().map(describe_loss).collect()
}

/// Whether `path`, or one of the first entries below it in breadth-first order, changed at or after `time_ms`.
fn has_ctime_since(path: &Path, time_ms: i64) -> bool {
    let (mut paths, mut index) = (vec![path.to_path_buf()], 0);
    while let Some(path) = paths.get(index) {
        index += 1;
        let Ok(stat) = stat_path_no_follow(path) else { continue };
        if stat.ctime_ns / 1_000_000 >= time_ms {
            return true;
        }
        let remaining_count = MAX_FORGOTTEN_DIRECTORY_ENTRIES - paths.len();
        if stat.kind == FileType::Directory && remaining_count > 0 {
            let entries = fs::read_dir(path).into_iter().flatten().map_while(Result::ok);
            paths.extend(entries.take(remaining_count).map(|entry| entry.path()));
        }
    }
    false
}

impl Project {
    /// Warns of each `forgotten` path that the edit tool of `record` names, or that changed during the tool
    /// call or run that `record` ends.
    pub(super) fn list_forgotten_writes(
        &self,
        forgotten: &[RepoPathBuf],
        previous: Option<&Record>,
        record: &Record,
    ) -> Vec<Warning> {
        // With parallel tool calls, any record can precede the end of one.
        let start = previous.filter(|previous| {
            record.kind == RecordKind::ToolEnd
                || matches!(previous.kind, RecordKind::ToolStart | RecordKind::Run)
        });
        let is_written = |path: &&RepoPathBuf| {
            let has_changed_since = |start: &Record| {
                has_ctime_since(&self.root.join(bytes_to_path(path)), start.time - CLOCK_TICK_MS)
            };
            record.paths.iter().flatten().any(|target| repo_path::is_within(target, path))
                || start.is_some_and(has_changed_since)
        };
        let describe_write = |path: &RepoPathBuf| {
            let path_argument = self.format_path_argument(bytes_to_path(path));
            CoverageWarning::ForgottenPathWritten { path: repo_path::to_display_string(path), path_argument }
                .into()
        };
        forgotten.iter().filter(is_written).map(describe_write).collect()
    }

    /// `project_path` as a shell argument for a command that runs in the session's directory.
    fn format_path_argument(&self, project_path: &Path) -> String {
        let absolute_path = self.root.join(project_path);
        let relative_path =
            absolute_path.strip_prefix(&self.working_directory).ok().filter(|path| *path != "");
        let text = relative_path.unwrap_or(&absolute_path).to_string_lossy();
        let text = if text.starts_with('-') { format!("./{text}") } else { text.into_owned() };
        quote_shell_argument(text.as_bytes())
    }
}
