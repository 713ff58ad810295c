//! The files in `BULK_QUEUE_DIRECTORY`: one job for each checkpoint with pending data, and what the jobs need.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::plan::{FileVersion, ReadTask, sum_pending_bytes};
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::warning::Warning;
use crate::model::Oid;
use crate::model::repo_path::RepoPathBuf;
use crate::platform::{
    create_private_directory, get_time_ns, persist_unsynced, remove_recursively, write_temp_file,
};
use crate::store::layout::BULK_QUEUE_DIRECTORY;
use crate::store::{Store, StoreTransaction};

const JOB_EXTENSION: &str = "job";
const WARNINGS_FILE: &str = "warnings.json";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Job {
    /// The record whose bulk tree the job completes. A session start has none.
    pub record_id: Option<Oid>,
    pub time_ns: i64,
    pub tasks: Vec<ReadTask>,
    /// Each path whose listing timed out, and whether it is a directory.
    pub unlisted_roots: Vec<(RepoPathBuf, bool)>,
    /// The part of `maxBulkBytes` that is left for `unlisted_roots`.
    pub remaining_bytes: u64,
    /// With `unlisted_roots`, the index keys of the files in all other roots.
    pub listed_keys: Vec<u64>,
}

pub struct BulkQueue {
    directory: PathBuf,
}

impl BulkQueue {
    pub fn new(store: &Store) -> BulkQueue {
        BulkQueue { directory: store.get_file_path(BULK_QUEUE_DIRECTORY) }
    }

    pub(super) fn get_clone_directory(&self) -> PathBuf {
        self.directory.join("clones")
    }

    pub(super) fn get_clone_path(&self, version: &FileVersion) -> PathBuf {
        self.get_clone_directory().join(format!("{:016x}", version.get_key()))
    }

    /// For the packs that aren't published yet.
    pub(super) fn get_staging_directory(&self) -> PathBuf {
        self.directory.join("staging")
    }

    fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        create_private_directory(&self.directory)?;
        let (path, json) =
            (self.directory.join(name), serde_json::to_vec(value).expect("serializes infallibly"));
        persist_unsynced(write_temp_file(&path, &json)?, &path)
    }

    /// The name has the pending size, so that `status` needn't parse the job.
    pub(super) fn add_job(&self, _transaction: &StoreTransaction, job: &Job) -> Result<()> {
        self.write_json(
            &format!("{:020}-{}.{JOB_EXTENSION}", get_time_ns(), sum_pending_bytes(&job.tasks)),
            job,
        )
    }

    /// Keeps a running background process from exiting before it has looked for other work again.
    pub fn add_empty_job(&self, transaction: &StoreTransaction) -> Result<()> {
        self.add_job(transaction, &Job::default())
    }

    /// Oldest first.
    pub(super) fn list_jobs(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(&self.directory).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut jobs: Vec<_> =
            paths.filter(|path| path.extension() == Some(JOB_EXTENSION.as_ref())).collect();
        jobs.sort();
        jobs
    }

    pub fn has_jobs(&self) -> bool {
        !self.list_jobs().is_empty()
    }

    /// A job that a power failure truncated is empty.
    pub(super) fn read_job(path: &Path) -> Result<Job> {
        let json = ignore_not_found(fs::read(path)).with_io_context("read", path)?.unwrap_or_default();
        let job = serde_json::from_slice::<Job>(&json).ok();
        Ok(job.filter(|job| job.tasks.iter().all(|task| !task.members.is_empty())).unwrap_or_default())
    }

    /// The size of the largest job. Jobs mostly repeat each other's files.
    pub(super) fn get_pending_bytes(&self) -> u64 {
        let parse_size = |path: &PathBuf| path.file_stem()?.to_str()?.split_once('-')?.1.parse().ok();
        self.list_jobs().iter().filter_map(parse_size).max().unwrap_or(0)
    }

    /// If no job is left, removes the clones and returns true.
    pub fn remove_files_if_empty(&self, _transaction: &StoreTransaction) -> Result<bool> {
        if self.has_jobs() {
            return Ok(false);
        }
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_name() != WARNINGS_FILE) {
            remove_recursively(&entry.path())?;
        }
        let _ = fs::remove_dir(&self.directory);
        Ok(true)
    }

    /// The warnings of the background process that no hook has reported yet.
    pub fn read_warnings(&self) -> Vec<Warning> {
        serde_json::from_slice(&fs::read(self.directory.join(WARNINGS_FILE)).unwrap_or_default())
            .unwrap_or_default()
    }

    pub fn take_warnings(&self, _transaction: &StoreTransaction) -> Vec<Warning> {
        let warnings = self.read_warnings();
        if !warnings.is_empty() {
            let _ = fs::remove_file(self.directory.join(WARNINGS_FILE));
        }
        warnings
    }

    pub fn add_warnings(&self, _transaction: &StoreTransaction, mut warnings: Vec<Warning>) -> Result<()> {
        if warnings.is_empty() {
            return Ok(());
        }
        warnings.extend(self.read_warnings());
        self.write_json(WARNINGS_FILE, &warnings)
    }
}
