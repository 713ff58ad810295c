//! Stores the files of one `ReadTask`, from their clones or from the project.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use bstr::BString;

use super::index::{BulkIndex, IndexEntry, compute_version_key};
use super::plan::{PathEdit, ReadTask, create_skip_edit};
use super::queue::BulkQueue;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::skip_reason::SkipReason;
use crate::model::{Node, ObjectWriter, repo_path};
use crate::platform::{
    Directory, FileStat, FileType, bytes_to_path, create_temp_directory, get_time_ns, is_unresolved_path,
    stat_file, to_slash_path,
};
use crate::store::TreeEdit;
use crate::worktree::database_lock::DatabaseLock;
use crate::worktree::read_file::{snapshot_file, snapshot_file_with_callback};
use crate::worktree::sqlite::{has_database_header, list_journal_paths, strip_journal_suffix};
use crate::worktree::trust::{NO_FINGERPRINT, Recheck, Trust, TrustPolicy};

const MAX_COPY_ATTEMPTS: usize = 3;

/// Empty if the files changed after the checkpoint.
#[derive(Default)]
pub(super) struct TaskResult {
    pub edits: Vec<PathEdit>,
    pub index_entries: Vec<(u64, IndexEntry)>,
}

impl TaskResult {
    fn add_file(&mut self, path: &[u8], fingerprint: u64, entry: IndexEntry) {
        self.edits.push((path.into(), TreeEdit::Set(entry.node)));
        if fingerprint != NO_FINGERPRINT && entry.node.get_content_id().is_some() {
            self.index_entries.push((compute_version_key(path, fingerprint), entry));
        }
    }
}

pub(super) struct TaskReader<'a> {
    pub root: &'a Path,
    pub queue: &'a BulkQueue,
    pub index: &'a BulkIndex,
    pub writer: &'a dyn ObjectWriter,
    /// Receives the temporary copies of databases.
    pub temp_directory: &'a Path,
    pub lock_timeout: Duration,
    /// Whether the current version of a task's files may replace their version at the checkpoint.
    pub accepts_later_version: &'a (dyn Fn(&ReadTask) -> bool + Sync),
}

/// A database or journal, and its stat under the lock.
struct CopiedFile {
    path: BString,
    stat: FileStat,
    /// Set if this version is stored already, and so wasn't copied.
    stored_node: Option<Node>,
}

impl TaskReader<'_> {
    pub fn store_task(&self, task: &ReadTask) -> Result<TaskResult> {
        if let Some(result) = self.find_stored_members(task) {
            return Ok(result);
        }
        if let Some(is_trusted) = task.is_clone_trusted
            && task.members.iter().all(|member| self.queue.get_clone_path(member).exists())
        {
            return self.store_clones(task, if is_trusted { Recheck::Never } else { Recheck::Eager });
        }
        let (parent, name) = repo_path::split_parent(task.get_path());
        let opened = Directory::open(self.root)
            .and_then(|root| root.open_relative(parent))
            .and_then(|directory| Ok((directory.stat_entry(name)?, directory)));
        let (stat, directory) = match opened {
            Err(error) if is_unresolved_path(&error) => return Ok(TaskResult::default()),
            result => result.with_io_context("read", bytes_to_path(task.get_path()))?,
        };
        let is_exact = stat.compute_fingerprint() == task.members[0].fingerprint;
        if !is_exact && !self.may_replace_version(task, &stat) {
            return Ok(TaskResult::default());
        }
        let is_database = stat.kind == FileType::File
            && directory
                .open_file(name)
                .is_ok_and(|file| task.members.len() > 1 || has_database_header(&file, stat.size));
        if is_database { self.store_database(task, &directory) } else { self.store_files(task, &directory) }
    }

    fn may_replace_version(&self, task: &ReadTask, stat: &FileStat) -> bool {
        // A later journal doesn't match the database in the worktree's tree.
        stat.inode == task.inode
            && strip_journal_suffix(task.get_path()).is_none()
            && (self.accepts_later_version)(task)
    }

    /// The result from the index, to which an earlier job may have added the members.
    fn find_stored_members(&self, task: &ReadTask) -> Option<TaskResult> {
        let mut result = TaskResult::default();
        for member in &task.members {
            let entry = self.index.get_entry(member.get_key())?;
            if task.is_recheck && entry.recheck != Recheck::Never {
                return None;
            }
            result.add_file(&member.path, member.fingerprint, entry);
        }
        Some(result)
    }

    fn store_clones(&self, task: &ReadTask, recheck: Recheck) -> Result<TaskResult> {
        let mut result = TaskResult::default();
        for member in &task.members {
            let node = self.store_copy(&self.queue.get_clone_path(member), member.mode)?;
            result.add_file(&member.path, member.fingerprint, IndexEntry { node, recheck });
        }
        Ok(result)
    }

    /// Stores the private file at `path` as a file with `mode`.
    fn store_copy(&self, path: &Path, mode: u16) -> Result<Node> {
        let slash_path = to_slash_path(path);
        let (parent, name) = repo_path::split_parent(&slash_path);
        let directory = Directory::open(bytes_to_path(parent)).with_io_context("read", path)?;
        let stat = directory.stat_entry(name).with_io_context("read", path)?;
        let snapshot = snapshot_file((&directory, name), stat, u64::MAX, None, self.writer)?;
        let id = snapshot.and_then(|snapshot| snapshot.node.get_content_id());
        let id = id.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof)).with_io_context("read", path)?;
        Ok(Node::File { id, mode })
    }

    fn store_files(&self, task: &ReadTask, directory: &Directory) -> Result<TaskResult> {
        let (mut result, policy) = (TaskResult::default(), TrustPolicy::new(get_time_ns()));
        for member in &task.members {
            let Ok(stat) = directory.stat_entry(repo_path::split_parent(&member.path).1) else { continue };
            let mut trust = Trust::Trusted;
            let assess_file = |file: &File, stat: &FileStat| trust = policy.assess_file(file, stat);
            let location = (directory, &member.path[..]);
            let Some(snapshot) =
                snapshot_file_with_callback(location, stat, u64::MAX, None, self.writer, assess_file)?
            else {
                continue;
            };
            let fingerprint = snapshot.stable_stat.map_or(NO_FINGERPRINT, |stat| stat.compute_fingerprint());
            let is_exact = fingerprint != NO_FINGERPRINT && fingerprint == member.fingerprint;
            // Of a file that changed during every attempt, only an append-only one is consistent.
            let is_consistent = fingerprint != NO_FINGERPRINT || member.path.ends_with(b".log");
            if is_exact
                || snapshot.node.as_skipped().is_some()
                || is_consistent && self.may_replace_version(task, &stat)
            {
                let recheck = match trust {
                    Trust::Trusted => Recheck::Never,
                    Trust::Provisional => Recheck::Deferred,
                    Trust::Untrusted => Recheck::Eager,
                };
                result.add_file(&member.path, fingerprint, IndexEntry { node: snapshot.node, recheck });
            }
        }
        Ok(result)
    }

    /// Stores a copy, because a copy takes a fraction of the time, during which commits may have to wait.
    fn store_database(&self, task: &ReadTask, directory: &Directory) -> Result<TaskResult> {
        let (path, policy) = (task.get_path(), TrustPolicy::new(get_time_ns()));
        let copies = create_temp_directory(self.temp_directory)?;
        let copy_files = || self.copy_database(directory, path, copies.path()).transpose();
        let files = std::iter::repeat_with(copy_files).take(MAX_COPY_ATTEMPTS).flatten().next().transpose();
        let Some(mut files) = files.with_io_context("copy", bytes_to_path(path))? else {
            return Ok(TaskResult::default());
        };
        let is_exact = task.members.iter().all(|member| {
            files.iter().any(|file| {
                file.path == member.path.0 && file.stat.compute_fingerprint() == member.fingerprint
            })
        });
        let mut result = TaskResult::default();
        if is_exact {
            files.retain(|file| task.members.iter().any(|member| member.path.0 == file.path));
        } else if self.may_replace_version(task, &files[0].stat) {
            // The checkpoint's journals belong to an older version.
            result.edits.extend(
                list_journal_paths(path).map(|path| create_skip_edit(&path, SkipReason::LiveState, false)),
            );
        } else {
            return Ok(result);
        }
        for CopiedFile { path, stat, stored_node } in files {
            let copy_path = copies.path().join(bytes_to_path(repo_path::split_parent(&path).1));
            let node = stored_node.map_or_else(|| self.store_copy(&copy_path, stat.mode), Ok)?;
            let recheck =
                if policy.get_fingerprint(&stat) == NO_FINGERPRINT { Recheck::Eager } else { Recheck::Never };
            result.add_file(&path, stat.compute_fingerprint(), IndexEntry { node, recheck });
        }
        Ok(result)
    }

    /// Copies the database at `path`, then its journals, to `output_directory`. `None` if it changed meanwhile,
    /// which the lock permits only if the first connection opens during the copy.
    fn copy_database(
        &self,
        directory: &Directory,
        path: &[u8],
        output_directory: &Path,
    ) -> io::Result<Option<Vec<CopiedFile>>> {
        let database_name = repo_path::split_parent(path).1;
        let _lock = DatabaseLock::acquire(directory, database_name, self.lock_timeout);
        let mut files = Vec::new();
        for member_path in [path.into()].into_iter().chain(list_journal_paths(path)) {
            let name = repo_path::split_parent(&member_path).1;
            let file = match directory.open_file(name) {
                Err(error) if is_unresolved_path(&error) => continue,
                result => result?,
            };
            let stat = stat_file(&file)?;
            if stat.kind != FileType::File {
                continue;
            }
            let stored_node = self.index.find_node(&member_path, &stat);
            if stored_node.is_none() {
                io::copy(
                    &mut file.take(stat.size),
                    &mut File::create(output_directory.join(bytes_to_path(name)))?,
                )?;
            }
            files.push(CopiedFile { path: member_path, stat, stored_node });
        }
        let final_fingerprint =
            ignore_not_found(directory.stat_entry(database_name))?.map(|stat| stat.compute_fingerprint());
        let is_stable = files.first().is_some_and(|file| {
            file.path == path && Some(file.stat.compute_fingerprint()) == final_fingerprint
        });
        Ok(is_stable.then_some(files))
    }
}
