//! The shadow repository: a bare Git repository per project, with rewind's own files beside Git's.
//!
//! The write order is objects, ref, history line; objects are removed last. docs/store.md has the format.

mod create;
mod erase;
mod format;
pub mod history_log;
pub mod layout;
mod lock;
mod metadata;
mod migration;
pub mod objects;
pub mod reachability;
mod registry;
pub mod repack;
pub mod rewrite;
pub mod session_state;
mod transaction;

use std::path::PathBuf;

use walkdir::{DirEntry, WalkDir};

use crate::base::error::Result;
use crate::model::record::Record;
use history_log::file::{self, HistoryLog};
use layout::{
    BULK_QUEUE_DIRECTORY, HISTORY_FILE, OBJECTS_DIRECTORY, PACK_DIRECTORY, STAT_CACHE_FILE, VAULTS_DIRECTORY,
};
use objects::pack_writer::PackDirectory;

pub use format::FORMAT_VERSION;
pub use lock::MaintenanceLock;
pub use metadata::{StoreMetadata, get_directory_identity};
pub use objects::database::{ObjectDatabase, ignore_corruption};
pub use objects::pack_writer::DiskReserve;
pub use objects::pack_writer::PackWriter;
pub use objects::tree_editor::TreeEdit;
pub use registry::StoreRegistry;
pub use transaction::StoreTransaction;

/// A project's store, which may not exist yet.
#[derive(Clone)]
pub struct Store {
    /// The store directory.
    pub path: PathBuf,
    /// The project root.
    pub root: PathBuf,
}

impl Store {
    /// The path of `name`, a constant from `layout`.
    pub fn get_file_path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn get_cache_path(&self) -> PathBuf {
        self.get_file_path(STAT_CACHE_FILE)
    }

    pub fn get_pack_directory(&self, reserve: DiskReserve) -> PackDirectory {
        PackDirectory { path: self.get_file_path(PACK_DIRECTORY), reserve }
    }

    pub fn open_objects(&self) -> ObjectDatabase {
        ObjectDatabase::new(self.get_file_path(OBJECTS_DIRECTORY), self.root.clone())
    }

    /// Opens the packs now and keeps them readable after compaction unlinks them. A reader that takes no
    /// lock calls this before it reads the history, so that retention can't remove what that history needs.
    pub fn open_pinned_objects(&self) -> Result<ObjectDatabase> {
        self.open_objects().pin_packs()
    }

    pub fn read_log(&self) -> Result<HistoryLog> {
        HistoryLog::read(&self.get_file_path(HISTORY_FILE))
    }

    pub fn read_last_record(&self) -> Result<Option<Record>> {
        file::read_last_record(&self.get_file_path(HISTORY_FILE))
    }

    /// The total size of the store's files, without the directories that share data with the project.
    pub fn measure_bytes(&self) -> u64 {
        let is_shared = |entry: &DirEntry| {
            entry.depth() == 1
                && [VAULTS_DIRECTORY, BULK_QUEUE_DIRECTORY, layout::EXTERNAL_DIRECTORY]
                    .iter()
                    .any(|name| entry.file_name() == *name)
        };
        WalkDir::new(&self.path)
            .min_depth(1)
            .into_iter()
            .filter_entry(|entry| !is_shared(entry))
            .flatten()
            .filter(|entry| !entry.file_type().is_dir())
            .filter_map(|entry| Some(entry.metadata().ok()?.len()))
            .sum()
    }
}
