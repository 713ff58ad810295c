//! Preserves queued files for the background process by reflink, and detects those that are being written.

use std::path::Path;
use std::time::{Duration, Instant};

use super::plan::ReadTask;
use super::queue::BulkQueue;
use crate::model::repo_path;
use crate::platform::{Directory, clone_file, create_private_directory, get_time_ns, has_writer, stat_file};
use crate::worktree::database_lock::DatabaseLock;
use crate::worktree::sqlite::{has_database_header, list_journal_paths};
use crate::worktree::trust::{Trust, TrustPolicy};

/// A file that was last written longer ago isn't live.
const MAX_LIVE_AGE_NS: i64 = 5_000_000_000;
/// A smaller file is stored about as fast as it is cloned.
const MIN_CLONE_BYTES: u64 = 1 << 20;

/// Sets `is_live` and `is_clone_trusted` in `tasks`, largest first, until `deadline`.
pub(super) fn preserve_tasks(root: &Path, queue: &BulkQueue, tasks: &mut [ReadTask], deadline: Instant) {
    let Ok(root) = Directory::open(root) else { return };
    let (now_ns, mut supports_cloning) = (get_time_ns(), true);
    let trust = TrustPolicy::new(now_ns);
    for task in tasks.iter_mut().rev().take_while(|_| Instant::now() < deadline) {
        let is_recent = now_ns - task.mtime_ns < MAX_LIVE_AGE_NS;
        let needs_clone = supports_cloning && !task.is_recheck && task.sum_bytes() >= MIN_CLONE_BYTES;
        if !is_recent && !needs_clone {
            continue;
        }
        let Ok(directory) = root.open_relative(repo_path::split_parent(task.get_path()).0) else { continue };
        task.is_live = is_recent && is_being_written(&directory, task);
        if needs_clone {
            match clone_members(&directory, queue, task, &trust) {
                Some(Ok(is_trusted)) => task.is_clone_trusted = Some(is_trusted),
                Some(Err(_)) => supports_cloning = false,
                None => {}
            }
        }
    }
}

/// Whether `task` is a database or a log that a program has open.
fn is_being_written(directory: &Directory, task: &ReadTask) -> bool {
    let name = repo_path::split_parent(task.get_path()).1;
    let Ok(file) = directory.open_file(name) else { return false };
    if has_database_header(&file, task.members[0].size) {
        return has_writer(&file)
            || list_journal_paths(name).iter().any(|name| directory.stat_entry(name).is_ok());
    }
    name.ends_with(b".log") && has_writer(&file)
}

/// Returns whether the stat of each member proves its content. `None` if a member changed or can't be read,
/// and an error if the file system can't clone it.
fn clone_members(
    directory: &Directory,
    queue: &BulkQueue,
    task: &ReadTask,
    trust: &TrustPolicy,
) -> Option<std::io::Result<bool>> {
    create_private_directory(&queue.get_clone_directory()).ok()?;
    let (mut is_trusted, mut database_lock) = (true, None);
    for member in &task.members {
        let name = repo_path::split_parent(&member.path).1;
        let file = directory.open_file(name).ok()?;
        if database_lock.is_none() && has_database_header(&file, member.size) {
            database_lock = Some(DatabaseLock::acquire(directory, name, Duration::ZERO)?);
        }
        let get_unchanged_stat =
            || stat_file(&file).ok().filter(|stat| stat.compute_fingerprint() == member.fingerprint);
        is_trusted &= trust.assess_file(&file, &get_unchanged_stat()?) == Trust::Trusted;
        // Renamed once it is verified, because an earlier job may use the same clone.
        let temp_path = queue.get_clone_directory().join("unverified");
        let _ = std::fs::remove_file(&temp_path);
        if let Err(error) = clone_file(&file, &temp_path) {
            return Some(Err(error));
        }
        get_unchanged_stat()?;
        std::fs::rename(&temp_path, queue.get_clone_path(member)).ok()?;
    }
    Some(Ok(is_trusted))
}
