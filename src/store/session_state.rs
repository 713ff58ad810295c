//! Small values that persist between the hooks of one agent session, such as the notices already shown.
//!
//! They are stored in rewind's home. Flags fall back to a private temporary directory, so that a failure to
//! write the home is itself reported only once.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_128;

use super::layout::SESSIONS_DIRECTORY;
use crate::base::error::{IoResultExt, Result};
use crate::base::notice::Notice;
use crate::platform::{
    build_private_open_options, create_private_directory, create_user_temp_directory, persist_unsynced,
    write_temp_file,
};

const MAX_FILE_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Clone)]
pub struct SessionState {
    directory: PathBuf,
    session_key: String,
}

impl SessionState {
    pub fn new(home: &Path, host: &str, session: &str) -> Self {
        SessionState { directory: home.join(SESSIONS_DIRECTORY), session_key: format!("{host}\0{session}") }
    }

    fn get_file_name(&self, name: &str) -> String {
        format!("{:032x}", xxh3_128(format!("{}\0{name}", self.session_key).as_bytes()))
    }

    pub fn read_value(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.directory.join(self.get_file_name(name))).ok()
    }

    pub fn write_value(&self, name: &str, bytes: &[u8]) -> Result<()> {
        create_private_directory(&self.directory)?;
        let path = self.directory.join(self.get_file_name(name));
        persist_unsynced(write_temp_file(&path, bytes)?, &path)
    }

    /// Reads and removes. Of several processes, only one gets the value.
    pub fn take_value(&self, name: &str) -> Option<Vec<u8>> {
        let bytes = self.read_value(name)?;
        fs::remove_file(self.directory.join(self.get_file_name(name))).ok().map(|()| bytes)
    }

    /// Whether the session has had no notice with the key of `notice`. Records that key.
    pub fn is_new_notice(&self, notice: &Notice) -> bool {
        self.try_set_flag(&format!("notice {}", notice.get_key()))
    }

    /// Whether this is the first call with `name`. Always true if no directory is writable.
    pub fn try_set_flag(&self, name: &str) -> bool {
        let create_flag_file = |directory: &Path| {
            let path = directory.join(self.get_file_name(name));
            match build_private_open_options().write(true).create_new(true).open(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
                created => created.map(|_| true).with_io_context("write", path),
            }
        };
        create_private_directory(&self.directory)
            .and_then(|()| create_flag_file(&self.directory))
            .unwrap_or_else(|_| {
                create_user_temp_directory()
                    .is_none_or(|fallback| create_flag_file(&fallback).unwrap_or(true))
            })
    }
}

/// Removes the state files older than `MAX_FILE_AGE`.
pub fn remove_expired_files(home: &Path) {
    for entry in fs::read_dir(home.join(SESSIONS_DIRECTORY)).into_iter().flatten().flatten() {
        let age = entry
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > MAX_FILE_AGE) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
