//! Chooses a checkpoint's scan hint, and starts the watcher process that supplies hints.

use std::ffi::OsString;
use std::path::Path;

use super::tool_calls::ToolCall;
use super::{Project, ProjectOptions};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::warning::Warning;
use crate::config::Config;
use crate::external::resolve_targets;
use crate::model::Oid;
use crate::model::event::EventKind;
use crate::model::record::{Record, RecordKind};
use crate::model::repo_path::RepoPathBuf;
use crate::platform::{close_inherited_descriptors, detach_monitor_process, to_slash_path};
use crate::store::{PackWriter, Store, StoreTransaction};
use crate::watcher::{WatcherClient, run_watcher};
use crate::worktree::coverage::Coverage;
use crate::worktree::hints::{ChangedPaths, HintMode, ScanHint};
use crate::worktree::{ScanOptions, ScanResult, ScanTrigger, Snapshotter};

/// The hidden command that the watcher process runs.
pub const WATCHER_COMMAND: &str = "watch-project";

pub(super) struct HintedScanRequest<'a> {
    pub transaction: &'a StoreTransaction,
    pub config: &'a Config,
    pub coverage: &'a Coverage,
    pub pack_writer: &'a PackWriter<'a>,
    pub record: Option<&'a Record>,
    /// From `list_destructive_targets`.
    pub destructive_targets: &'a [RepoPathBuf],
    pub options: ScanOptions<'a>,
}

/// The paths of the edit tool that `end` ends, if `previous` is that call's start and has `cached_tree`.
///
/// Nothing else started or ended in between, so a change to another path has the same author in the next interval.
/// Without an id, `end` may belong to an earlier call that runs in parallel.
fn find_edited_paths<'a>(previous: &'a Record, end: &Record, cached_tree: Oid) -> Option<&'a [RepoPathBuf]> {
    let is_same_call = (previous.kind, end.kind) == (RecordKind::ToolStart, RecordKind::ToolEnd)
        && (&previous.host, &previous.session) == (&end.host, &end.session)
        && end.tool_call_id.is_some()
        && previous.tool_call_id == end.tool_call_id;
    previous.paths.as_deref().filter(|_| is_same_call && previous.tree == Some(cached_tree))
}

impl Project {
    fn create_watcher_client<'a>(
        &'a self,
        store: &'a Store,
        config: &'a Config,
    ) -> Option<WatcherClient<'a>> {
        Some(WatcherClient { store, config, executable: self.options.executable.as_deref()? })
    }

    /// The paths in the project at or below which `call` is about to delete or overwrite content.
    pub(super) fn list_destructive_targets(&self, call: &ToolCall) -> Vec<RepoPathBuf> {
        if call.event.kind != EventKind::ToolStart {
            return Vec::new();
        }
        let find_relative_path = |path: &Path| match self.root.starts_with(path) {
            true => Some(RepoPathBuf(Default::default())),
            false => Some(RepoPathBuf(to_slash_path(path.strip_prefix(&self.root).ok()?))),
        };
        resolve_targets(&call.analysis).iter().filter_map(|target| find_relative_path(&target.path)).collect()
    }

    /// Scans the project. A tool hook skips what is known to be unchanged, and any other scan checks the watcher.
    pub(super) fn scan_with_hint(
        &self,
        snapshotter: &mut Snapshotter,
        request: HintedScanRequest,
        warnings: &mut Vec<Warning>,
    ) -> Result<ScanResult> {
        let HintedScanRequest {
            transaction,
            config,
            coverage,
            pack_writer,
            record,
            destructive_targets,
            options,
        } = request;
        let client = self.create_watcher_client(&transaction.store, config);
        let reply = client.as_ref().and_then(|client| client.query_changes(snapshotter.get_cache()));
        if reply.is_none() {
            // This process may see other mounts than the watcher, and no event would correct what it caches.
            snapshotter.set_watch_token(snapshotter.get_cache().watch_token.to_invalid());
        }
        let reported_paths = reply.as_ref().and_then(|reply| reply.changed_paths.as_deref());
        let edited_paths = transaction.last_record.as_ref().zip(record).and_then(|(previous, record)| {
            find_edited_paths(previous, record, snapshotter.get_cache().read_root_header()?.tree)
        });
        // A new token needs a scan of everything that may have changed before it.
        let has_hint = reported_paths.is_some() || reply.is_none() && edited_paths.is_some();
        // What a tool is about to overwrite is checked even if the watcher has missed its change.
        let paths = [reported_paths, edited_paths, Some(options.targets), Some(destructive_targets)]
            .into_iter()
            .flatten()
            .flatten();
        let changed_paths = &ChangedPaths::from_paths(paths.map(|path| &**path));
        let mode =
            if options.trigger == ScanTrigger::ToolHook { HintMode::SkipUnchanged } else { HintMode::Verify };
        let hint = has_hint.then_some(ScanHint { changed_paths, mode });
        let scan =
            snapshotter.scan_worktree(&self.root, coverage, pack_writer, ScanOptions { hint, ..options })?;
        if let (Some(client), Some(reply), Ok(_)) = (client, reply, &scan.tree) {
            warnings.extend(client.detect_miss(snapshotter.get_cache(), &scan.unhinted_changes));
            snapshotter.set_watch_token(reply.token);
        }
        Ok(scan)
    }

    /// Starts the watcher, if a project with `file_count` files should have one and has none. Doesn't wait for it.
    pub(super) fn start_watcher(&self, store: &Store, config: &Config, file_count: u64) {
        if let Some(client) = self.create_watcher_client(store, config) {
            client.start_watcher(file_count, |lock| {
                self.spawn_background_process(client.executable, WATCHER_COMMAND, store, &[], lock)
            });
        }
    }

    /// Runs `WATCHER_COMMAND`. `args` follow the command name, as in `spawn_background_process`.
    pub fn run_watcher_process(args: &[OsString], options: &ProjectOptions) -> Result<()> {
        let ([home, store_path, root, ..], Some(executable)) = (args, &options.executable) else {
            let message = format!("`{WATCHER_COMMAND}` is an internal command.");
            return Err(Error::new(ErrorCode::Usage, message, Hint::FinishCheckpoint));
        };
        close_inherited_descriptors();
        detach_monitor_process();
        run_watcher(home.as_ref(), &Store { path: store_path.into(), root: root.into() }, executable);
        Ok(())
    }
}
