//! The directories in `EXTERNAL_DIRECTORY`: one for each tool call or restore that preserved something.

use std::fs;
use std::path::{Component, Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::entry::SavedEntry;
use crate::base::error::{Error, IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::model::Oid;
use crate::model::repo_path::RepoPathBuf;
use crate::platform::{
    FileLock, build_private_open_options, create_private_directory, get_time_ms, path_to_bytes,
    persist_unsynced, remove_file, remove_recursively, write_atomically, write_temp_file,
};
use crate::store::Store;
use crate::store::layout::EXTERNAL_DIRECTORY;

const HEADER_FILE: &str = "capture.json";
const ENTRIES_FILE: &str = "entries.json";
/// Mirrors the absolute path of each entry.
const FILES_DIRECTORY: &str = "files";
/// Has an empty file for each capture whose tool may still run. It is also that capture's lock.
const PENDING_DIRECTORY: &str = "pending";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CaptureHeader {
    pub time_ms: i64,
    /// The tool's start, or the restore. `None` if the hook failed or was killed before its checkpoint.
    pub record_id: Option<Oid>,
    pub host: String,
    pub session: String,
    /// Pairs the tool's end with this capture.
    pub call_key: u64,
    pub is_subagent: bool,
    /// The command may outlive its tool call.
    pub is_background: bool,
    /// The size of the content that only this capture has. 0 while it is pending.
    pub bytes: u64,
    /// Set if a restore created this capture, from the files that it replaced.
    pub restored: Option<RestoredSelection>,
}

/// What a restore writes, so that an interrupted one can be finished.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RestoredSelection {
    pub capture_names: Vec<String>,
    pub created_paths: Vec<RepoPathBuf>,
    pub replaced_paths: Vec<RepoPathBuf>,
}

#[derive(Clone)]
pub struct Capture {
    /// Starts with the time in milliseconds, so names sort by age.
    pub name: String,
    pub directory: PathBuf,
    pub header: CaptureHeader,
    marker_path: PathBuf,
}

pub struct CaptureStore {
    directory: PathBuf,
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = ignore_not_found(fs::read(path)).with_io_context("read", path)?;
    let create_error = |_| Error::from_corruption(format_args!("{} is unreadable", path.display()));
    bytes.map(|bytes| serde_json::from_slice(&bytes).map_err(create_error)).transpose()
}

fn list_names(directory: &Path) -> Result<Vec<String>> {
    let listing = ignore_not_found(fs::read_dir(directory)).with_io_context("list", directory)?;
    let mut names = Vec::new();
    for entry in listing.into_iter().flatten() {
        let name = entry.with_io_context("list", directory)?.file_name().into_string().ok();
        names.extend(name.filter(|name| name.starts_with(|character: char| character.is_ascii_digit())));
    }
    names.sort();
    Ok(names)
}

impl CaptureStore {
    pub fn new(store: &Store) -> CaptureStore {
        CaptureStore { directory: store.get_file_path(EXTERNAL_DIRECTORY) }
    }

    /// The capture `name`, with an empty header.
    pub(super) fn locate_capture(&self, name: String) -> Capture {
        Capture {
            directory: self.directory.join(&name),
            marker_path: self.directory.join(PENDING_DIRECTORY).join(&name),
            header: CaptureHeader::default(),
            name,
        }
    }

    pub(super) fn list_names(&self) -> Result<Vec<String>> {
        list_names(&self.directory)
    }

    pub(super) fn list_pending_names(&self) -> Result<Vec<String>> {
        list_names(&self.directory.join(PENDING_DIRECTORY))
    }

    /// Oldest first. Omits those with a missing or damaged header, which `doctor` reports.
    pub fn list_captures(&self) -> Result<Vec<Capture>> {
        let read_capture = |name| self.locate_capture(name).read_header().ok().flatten();
        Ok(self.list_names()?.into_iter().filter_map(read_capture).collect())
    }

    /// Creates a pending capture without entries, and returns its lock.
    pub(super) fn create_capture(&self, header: CaptureHeader) -> Result<(Capture, FileLock)> {
        create_private_directory(&self.directory.join(PENDING_DIRECTORY))?;
        loop {
            let time_ms = get_time_ms();
            let capture = Capture {
                header: CaptureHeader { time_ms, ..header.clone() },
                ..self.locate_capture(format!("{time_ms:013}-{:08x}", fastrand::u32(..)))
            };
            let path = &capture.marker_path;
            build_private_open_options()
                .write(true)
                .create_new(true)
                .open(path)
                .with_io_context("create", path)?;
            // Until it is locked, another process may remove the marker as an orphan.
            if let Some(lock) = capture.lock_if_pending(&OperationContext::default())? {
                create_private_directory(&capture.directory)?;
                capture.write_header()?;
                return Ok((capture, lock));
            }
        }
    }
}

impl Capture {
    /// This capture with its stored header. `None` if it has none.
    pub(super) fn read_header(self) -> Result<Option<Capture>> {
        Ok(read_json(&self.directory.join(HEADER_FILE))?.map(|header| Capture { header, ..self }))
    }

    fn write_json(&self, name: &str, value: &impl Serialize, is_durable: bool) -> Result<()> {
        let (path, json) =
            (self.directory.join(name), serde_json::to_vec(value).expect("serializes infallibly"));
        if is_durable {
            write_atomically(&path, &json)
        } else {
            persist_unsynced(write_temp_file(&path, &json)?, &path)
        }
    }

    /// Like checkpoints, only the captures that a restore creates are synced.
    pub fn write_header(&self) -> Result<()> {
        self.write_json(HEADER_FILE, &self.header, self.header.restored.is_some())
    }

    /// Each directory precedes its contents. A restore passes the paths to system calls, so they are validated.
    pub fn read_entries(&self) -> Result<Vec<SavedEntry>> {
        let path = self.directory.join(ENTRIES_FILE);
        let entries: Vec<SavedEntry> = read_json(&path)?.unwrap_or_default();
        // A path from another system isn't absolute here. `has_real_ancestors` rejects it, so a plan names it.
        let is_foreign =
            |path: &Path| matches!(path_to_bytes(path), [b'/' | b'\\', ..] | [_, b':', b'\\', ..]);
        let is_valid = |path: &Path| {
            (path.is_absolute() || is_foreign(path))
                && !path.components().any(|name| name == Component::ParentDir)
        };
        match entries.iter().all(|entry| is_valid(entry.get_path())) {
            true => Ok(entries),
            false => Err(Error::from_corruption(format_args!("{} has an unsafe path", path.display()))),
        }
    }

    pub(super) fn write_entries(&self, entries: &[SavedEntry]) -> Result<()> {
        self.write_json(ENTRIES_FILE, &entries, self.header.restored.is_some())
    }

    pub(super) fn get_files_directory(&self) -> PathBuf {
        self.directory.join(FILES_DIRECTORY)
    }

    /// Where the content of the absolute `path` is saved.
    pub fn get_saved_path(&self, path: &Path) -> PathBuf {
        let mut saved_path = self.get_files_directory();
        for component in path.components() {
            match component {
                Component::Normal(name) => saved_path.push(name),
                Component::Prefix(prefix) => {
                    saved_path.push(hex::encode(path_to_bytes(prefix.as_os_str().as_ref())))
                }
                _ => {}
            }
        }
        saved_path
    }

    pub fn is_pending(&self) -> bool {
        self.marker_path.exists()
    }

    pub(super) fn is_locked(&self) -> bool {
        FileLock::is_held(&self.marker_path)
    }

    /// Waits for the lock. `None` if the capture isn't pending.
    pub(super) fn lock_if_pending(&self, operation: &OperationContext) -> Result<Option<FileLock>> {
        let path = &self.marker_path;
        let file = ignore_not_found(build_private_open_options().write(true).open(path))
            .with_io_context("open", path)?;
        let Some(file) = file else { return Ok(None) };
        let lock = FileLock::acquire(file, path, || operation.check_cancelled())?;
        Ok(lock.is_linked_at(path)?.then_some(lock))
    }

    pub(super) fn remove_marker(&self) -> Result<()> {
        remove_recursively(&self.marker_path)
    }

    /// The header goes first, so that after a kill the rest is an orphan.
    pub fn remove_capture(&self) -> Result<()> {
        remove_recursively(&self.directory.join(HEADER_FILE))?;
        remove_recursively(&self.directory)?;
        self.remove_marker()
    }

    /// Removes the saved content of `entries`, and the directories that are empty then.
    pub(super) fn remove_content<'a>(
        &self,
        entries: impl DoubleEndedIterator<Item = &'a SavedEntry>,
    ) -> Result<()> {
        let files_directory = self.get_files_directory();
        for entry in entries.rev() {
            let path = self.get_saved_path(entry.get_path());
            if !entry.is_directory() {
                ignore_not_found(remove_file(&path)).with_io_context("remove", &path)?;
            }
            let directories = path.ancestors().skip(usize::from(!entry.is_directory()));
            for directory in directories.take_while(|directory| *directory != files_directory) {
                if ignore_not_found(fs::remove_dir(directory)).is_err() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Stores `entries` as the final ones, or removes the capture if it has no purpose without any.
    pub(super) fn replace_entries(&mut self, entries: &[SavedEntry]) -> Result<()> {
        if entries.is_empty() && self.header.restored.is_none() {
            return self.remove_capture();
        }
        let is_exclusive = |entry: &&SavedEntry| entry.is_saved && !entry.is_moved;
        self.header.bytes = entries.iter().filter(is_exclusive).map(|entry| entry.size).sum();
        self.write_entries(entries)?;
        self.write_header()
    }
}
