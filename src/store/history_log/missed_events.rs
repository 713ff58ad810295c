//! Events that got no checkpoint. They occur when the store can't be locked or written, so they have a
//! separate log, in the store or else in a fallback directory under the user's temporary directory.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::file::{self, HistoryLog};
use crate::base::error::{IoResultExt, Result};
use crate::model::record::{Record, RecordKind};
use crate::platform::{
    FileLock, create_private_directory, create_user_temp_directory, find_user_temp_directory, is_temp_path,
    remove_recursively, write_atomically,
};
use crate::store::layout::{MISSED_EVENTS_DIRECTORY, MISSED_EVENTS_FILE, build_path_key};
use crate::store::{MaintenanceLock, Store};

/// Opens and locks the log at `path`, again if it was replaced while this process waited for the lock.
fn lock_log(path: &Path) -> Result<FileLock> {
    loop {
        let lock =
            FileLock::acquire(file::open_for_append(path).with_io_context("lock", path)?, path, || Ok(()))?;
        if lock.is_linked_at(path)? {
            return Ok(lock);
        }
    }
}

/// Replaces the log at `path` atomically, if `update_record` changes a record or returns false for one.
fn rewrite_log(path: &Path, update_record: impl Fn(&mut Record) -> bool) -> Result<()> {
    let (lock, mut bytes) = (lock_log(path)?, Vec::new());
    lock.as_file().read_to_end(&mut bytes).with_io_context("read", path)?;
    let mut records = HistoryLog::parse(&bytes)?.records;
    records.retain_mut(|record| update_record(record));
    match records.iter().map(Record::encode_line).collect::<String>().as_bytes() {
        [] => remove_recursively(path),
        lines if lines == bytes => Ok(()),
        lines => write_atomically(path, lines),
    }
}

fn append_record(directory: &Path, record: &Record) -> Result<()> {
    create_private_directory(directory)?;
    let path = directory.join(MISSED_EVENTS_FILE);
    file::append_lines(lock_log(&path)?.as_file(), &record.encode_line())
        .map(drop)
        .with_io_context("write", &path)
}

impl Store {
    /// The store's own directory for missed events, then the fallback in `temp_directory`.
    fn list_missed_directories(&self, temp_directory: Option<PathBuf>) -> Vec<PathBuf> {
        let projects_directory = self.path.parent().unwrap_or(&self.path);
        let fallback_name = build_path_key(&projects_directory.join(build_path_key(&self.root)));
        let fallback = temp_directory.map(|directory| directory.join(fallback_name));
        [self.get_file_path(MISSED_EVENTS_DIRECTORY)].into_iter().chain(fallback).collect()
    }

    /// Logs `record` as missed, in the store unless `is_fallback_only`. Best effort: the caller reports the
    /// failed checkpoint in any case.
    pub fn mark_missed(&self, record: &Record, is_fallback_only: bool) {
        let directories = self.list_missed_directories(create_user_temp_directory());
        let directories = &directories[usize::from(is_fallback_only)..];
        let is_logged = directories.iter().any(|directory| append_record(directory, record).is_ok());
        if !is_logged && record.kind == RecordKind::Prompt {
            // Creating an empty marker file usually succeeds on a full disk.
            let marker_name = record.time.to_string();
            let _ = directories.iter().find_map(|directory| File::create(directory.join(&marker_name)).ok());
        }
    }

    fn list_missed_files(&self) -> Vec<PathBuf> {
        self.list_missed_directories(find_user_temp_directory())
            .into_iter()
            .flat_map(|directory| fs::read_dir(directory).into_iter().flatten().flatten())
            .map(|entry| entry.path())
            .collect()
    }

    /// Oldest first.
    pub fn read_missed_events(&self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for path in self.list_missed_files().into_iter().filter(|path| !is_temp_path(path)) {
            match parse_marker_time(&path) {
                Some(time) => records.push(build_marker_record(time)),
                None => records.extend(HistoryLog::read(&path)?.records),
            }
        }
        records.sort_by_key(|record| record.time);
        Ok(records)
    }

    /// Removes every missed event. The fallback directory may have some even if the store doesn't exist.
    pub fn clear_missed_events(&self) -> Result<()> {
        self.retain_missed_events(|_| false)
    }

    /// Applies `update_record` to each missed event, and removes those for which it returns false.
    /// Under the lock, any temporary file belongs to a killed process, so those are removed too.
    pub fn rewrite_missed_events(
        &self,
        _maintenance_lock: &MaintenanceLock,
        update_record: impl Fn(&mut Record) -> bool,
    ) -> Result<()> {
        self.retain_missed_events(update_record)
    }

    fn retain_missed_events(&self, update_record: impl Fn(&mut Record) -> bool) -> Result<()> {
        self.list_missed_files().iter().try_for_each(|path| match parse_marker_time(path) {
            Some(time) if update_record(&mut build_marker_record(time)) => Ok(()),
            None if !is_temp_path(path) => rewrite_log(path, &update_record),
            _ => remove_recursively(path),
        })
    }
}

/// The record for an empty marker file.
fn build_marker_record(time: i64) -> Record {
    let problem = Some("The disk was full.".into());
    let mut record = Record { kind: RecordKind::Prompt, time, problem, ..Record::default() };
    record.assign_id();
    record
}

fn parse_marker_time(path: &Path) -> Option<i64> {
    path.file_name()?.to_str()?.parse().ok()
}
