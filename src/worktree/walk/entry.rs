//! Refreshes one cached directory entry.

use std::sync::atomic::Ordering::Relaxed;

use super::hinted::has_other_links;
use super::overrides::DecisionSource;
use super::{DirectoryContext, VisitedDirectory, Walk, WalkMode};
use crate::base::error::{Result, ignore_not_found};
use crate::base::skip_reason::SkipReason;
use crate::model::{Node, Oid, SkippedEntry, repo_path};
use crate::platform::{Directory, FileStat, FileType, has_writer};
use crate::worktree::Scanner;
use crate::worktree::coverage::CoverageDecision;
use crate::worktree::ignored_size::IgnoredDirectory;
use crate::worktree::read_file::{create_unreadable_node, snapshot_file_with_callback};
use crate::worktree::sqlite::has_database_header;
use crate::worktree::stat_cache::{CacheEntry, CacheUpdate, NO_RECORD};
use crate::worktree::trust::{NO_FINGERPRINT, Recheck, Trust};

/// The fixed part of a file's read cost, which is in bytes.
const FILE_OPEN_COST: u64 = 4096;

impl Walk<'_> {
    /// Refreshes `child`, and marks in `parent` whether its tree or cache record must be rewritten.
    pub(super) fn visit_entry(
        &self,
        parent: &DirectoryContext,
        child: &mut CacheEntry,
        max_file_bytes: u64,
    ) -> Result<()> {
        let get_cache_state = |entry: &CacheEntry| {
            (
                entry.file_fingerprint,
                entry.record_offset,
                entry.recheck,
                entry.decision,
                entry.has_silent_writers,
            )
        };
        let (cached_node, cached_state) = (child.node, get_cache_state(child));
        let should_verify = self.should_verify_entry(parent, child);
        self.refresh_entry(parent, child, max_file_bytes)?;
        let is_node_changed = child.node != cached_node;
        if is_node_changed {
            parent.is_tree_changed.store(true, Relaxed);
            if should_verify {
                self.report_unhinted_change(parent, child, cached_node);
            }
            let was_saved = cached_node.is_some_and(|node| node.as_skipped().is_none());
            if was_saved && child.node.and_then(Node::as_skipped).is_some() {
                self.result.lock().has_lost_coverage = true;
            }
        }
        if is_node_changed || get_cache_state(child) != cached_state {
            parent.is_record_changed.store(true, Relaxed);
        }
        Ok(())
    }

    /// Updates `child` from the file system, unless the scan has stopped.
    fn refresh_entry(
        &self,
        parent: &DirectoryContext,
        child: &mut CacheEntry,
        max_file_bytes: u64,
    ) -> Result<()> {
        let directory = parent.rules.directory;
        if parent.has_same_names && parent.has_same_rules {
            // An unchanged listing implies unchanged entry types, so the cached decision is valid.
            let is_directory = child.node.is_some_and(Node::is_directory);
            if child.decision.skip_reason.is_some() || matches!(child.node, Some(Node::Directory(_))) {
                self.update_tracking(
                    parent,
                    &child.name,
                    &mut child.decision,
                    is_directory,
                    DecisionSource::Cached,
                );
                if apply_skip(child, is_directory) {
                    return Ok(());
                }
                if matches!(child.node, Some(Node::Directory(_))) {
                    return self.visit_subdirectory(parent, child);
                }
            }
        }
        if parent.rules.is_out_of_scope(&child.name) {
            // Marked as a directory, so that paths below it don't count as absent either.
            child.node = Some(Node::Skipped(SkippedEntry::new(SkipReason::OutOfScope, true)));
            return Ok(());
        }
        let stat = match ignore_not_found(directory.stat_entry(&child.name)) {
            Ok(Some(stat)) => stat,
            result => {
                let path = repo_path::join_path(parent.rules.path, &child.name);
                child.reset_node(
                    result.err().map(|error| create_unreadable_node(&path, None, error)).transpose()?,
                );
                child.decision = CoverageDecision::default();
                return Ok(());
            }
        };
        let is_directory = stat.kind == FileType::Directory;
        if child.node.map(Node::is_directory) != Some(is_directory) {
            child.reset_node(None);
            child.decision = CoverageDecision::default();
        }
        let source = refresh_decision(parent, child, is_directory)?;
        self.update_tracking(parent, &child.name, &mut child.decision, is_directory, source);
        if apply_skip(child, is_directory) {
            return Ok(());
        }
        if is_directory {
            return self.visit_subdirectory(parent, child);
        }
        let is_within_limit = stat.kind == FileType::Symlink || stat.size <= max_file_bytes;
        let is_current = child.file_fingerprint == stat.compute_fingerprint()
            && !self.trust.is_recheck_due(child.recheck, &stat, self.options.trigger);
        if is_current && is_within_limit {
            Ok(())
        } else {
            self.read_file(parent, child, stat, max_file_bytes)
        }
    }

    fn visit_subdirectory(&self, parent: &DirectoryContext, child: &mut CacheEntry) -> Result<()> {
        if self.should_stop() {
            // The cached offset is invalid in a rewritten cache file.
            if self.scanner.update.is_some_and(CacheUpdate::is_full_rewrite) {
                child.record_offset = NO_RECORD;
            }
            return Ok(());
        }
        let path = repo_path::join_path(parent.rules.path, &child.name);
        let visited = match ignore_not_found(parent.rules.directory.open_subdirectory(&child.name)) {
            Ok(Some(directory)) => self.visit_open_subdirectory(parent, child, &directory, &path)?,
            Ok(None) => {
                child.node = None;
                return Ok(());
            }
            Err(error) => {
                let stat = parent.rules.directory.stat_entry(&child.name).ok();
                VisitedDirectory::from_skipped(create_unreadable_node(&path, stat.as_ref(), error)?)
            }
        };
        (child.node, child.record_offset, child.totals) =
            (Some(visited.node), visited.record_offset, visited.totals);
        Ok(())
    }

    /// If `directory` turns out to be git-ignored and oversize, visits it again for its tracked files.
    fn visit_open_subdirectory(
        &self,
        parent: &DirectoryContext,
        child: &mut CacheEntry,
        directory: &Directory,
        path: &[u8],
    ) -> Result<VisitedDirectory> {
        let visited =
            self.visit_directory(Some(parent), directory, path, &mut child.decision, child.record_offset)?;
        let is_oversize = visited
            .node
            .as_skipped()
            .is_some_and(|skipped| skipped.reason == SkipReason::LargeIgnoredDirectory);
        // Results below the outermost ignored directory are discarded.
        if is_oversize && !parent.ignored_directory.is_some_and(IgnoredDirectory::is_known_oversize) {
            child.decision.skip_reason = Some(SkipReason::LargeIgnoredDirectory);
            self.update_tracking(parent, &child.name, &mut child.decision, true, DecisionSource::Recomputed);
            if child.decision.may_contain_tracked_files() {
                return self.visit_directory(
                    Some(parent),
                    directory,
                    path,
                    &mut child.decision,
                    child.record_offset,
                );
            }
        }
        Ok(visited)
    }

    fn read_file(
        &self,
        parent: &DirectoryContext,
        child: &mut CacheEntry,
        stat: FileStat,
        max_file_bytes: u64,
    ) -> Result<()> {
        if self.should_stop()
            || parent
                .ignored_directory
                .is_some_and(|ignored_directory| ignored_directory.exceeds_size_limit())
        {
            return Ok(());
        }
        if self.mode == WalkMode::CountOnly {
            child.node = Some(Node::File { id: Oid::UNKNOWN, mode: stat.mode });
            return Ok(());
        }
        let Scanner { writer, .. } = self.scanner;
        let path = repo_path::join_path(parent.rules.path, &child.name);
        let stored_id = child.node.and_then(Node::get_content_id);
        let mut trust = Trust::Trusted;
        if has_other_links(&stat) {
            self.report_linked_file(parent, child);
        }
        // SQLite maps its `-shm` file. Another writer that keeps a file open may have mapped it.
        let mut has_silent_writers = has_other_links(&stat) || child.name.ends_with(b"-shm");
        let had_writer =
            stored_id.is_some() && (child.has_silent_writers || child.file_fingerprint == NO_FINGERPRINT);
        // Held across attempts, so that the second one reads a committed state.
        let mut database_lock = None;
        let snapshot = snapshot_file_with_callback(
            (parent.rules.directory, &path),
            stat,
            max_file_bytes,
            stored_id,
            *writer,
            |file, stat| {
                if database_lock.is_none() && has_database_header(file, stat.size) {
                    database_lock = Some(self.lock_database(parent, &child.name));
                }
                // A read-only scan caches nothing, so it needs no assessment.
                if self.scanner.update.is_some() {
                    trust = self.trust.assess_file(file, stat);
                    has_silent_writers |= had_writer && has_writer(file);
                }
            },
        )?;
        let trusted_stat =
            snapshot.as_ref().and_then(|snapshot| snapshot.stable_stat).filter(|_| trust != Trust::Untrusted);
        let fingerprint = trusted_stat.map_or(NO_FINGERPRINT, |stat| self.trust.get_fingerprint(&stat));
        let previous_recheck =
            if fingerprint == child.file_fingerprint { child.recheck } else { Recheck::Never };
        child.recheck = if fingerprint == NO_FINGERPRINT {
            Recheck::Never
        } else {
            self.trust.schedule_recheck(trust, previous_recheck)
        };
        (child.file_fingerprint, child.has_silent_writers) = (fingerprint, has_silent_writers);
        child.node = snapshot.map(|snapshot| snapshot.node);
        if child.node.and_then(Node::get_content_id).is_some() {
            self.read_count.fetch_add(1 + (stat.size >> 16), Relaxed);
            parent.read_cost.fetch_add(FILE_OPEN_COST + stat.size, Relaxed);
        }
        Ok(())
    }
}

/// Classifies `child` again, unless its cached decision is still valid.
fn refresh_decision(
    parent: &DirectoryContext,
    child: &mut CacheEntry,
    is_directory: bool,
) -> Result<DecisionSource> {
    let was_unreadable =
        child.node.and_then(Node::as_skipped).is_some_and(|skipped| skipped.reason == SkipReason::Unreadable);
    if parent.has_same_rules && child.node.is_some() && !was_unreadable {
        return Ok(DecisionSource::Cached);
    }
    let CoverageDecision { skip_reason, has_marker, is_tracked, .. } = child.decision;
    child.decision = CoverageDecision {
        has_marker,
        is_tracked,
        ..parent.rules.classify_entry(&child.name, is_directory)?
    };
    // An oversize directory stays excluded while it is the outermost ignored one, so it isn't measured again.
    if skip_reason == Some(SkipReason::LargeIgnoredDirectory)
        && child.decision.is_ignored
        && !parent.rules.is_ignored
    {
        child.decision.skip_reason.get_or_insert(SkipReason::LargeIgnoredDirectory);
    }
    Ok(DecisionSource::Recomputed)
}

/// Marks `child` as skipped if its decision excludes it. Returns whether it does.
fn apply_skip(child: &mut CacheEntry, is_directory: bool) -> bool {
    let Some(reason) = child.decision.get_skip_reason() else { return false };
    child.reset_node(Some(Node::Skipped(SkippedEntry::new(reason, is_directory))));
    true
}
