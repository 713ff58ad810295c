//! Creates a store, and the files that make it a bare Git repository.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::layout::{GIT_CONFIG_FILE, HEAD_FILE, METADATA_FILE, PACK_DIRECTORY, REFS_DIRECTORY};
use super::{Store, StoreMetadata};
use crate::base::error::{Error, IoResultExt, Result};
use crate::platform::{
    SyncBatch, create_private_directory, create_temp_directory, persist_unsynced, rename_path, sync_path,
    write_temp_file,
};

/// The `fsck` section disables Git's checkout safety checks, which would report a project's unusual
/// `.gitmodules` or `.gitattributes` as damage.
const GIT_CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n[gc]\n\tauto = 0\n[fsck]\n\
    \tgitmodulesBlob = ignore\n\tgitmodulesLarge = ignore\n\tgitmodulesName = ignore\n\tgitmodulesParse = ignore\n\
    \tgitmodulesPath = ignore\n\tgitmodulesSymlink = ignore\n\tgitmodulesUpdate = ignore\n\tgitmodulesUrl = ignore\n\
    \tgitattributesBlob = ignore\n\tgitattributesLarge = ignore\n\tgitattributesLineLength = ignore\n";

impl Store {
    /// Builds the store in a temporary directory and renames that, so creation is atomic. Succeeds if another
    /// process creates the store first.
    pub fn create_store(&self, metadata: &StoreMetadata) -> Result<()> {
        let projects_directory = self.path.parent().unwrap_or(&self.path);
        create_private_directory(projects_directory)?;
        let temp_directory = create_temp_directory(projects_directory)?;
        init_bare_repository(temp_directory.path(), Some(metadata))?;
        match rename_path(temp_directory.path(), &self.path) {
            Ok(()) => drop(temp_directory.keep()),
            Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {
            }
            Err(error) => return Err(Error::from_io("create", &self.path, error)),
        }
        projects_directory.ancestors().take(2).try_for_each(sync_path)
    }

    /// Rewrites the files that Git requires of a repository.
    pub fn restore_git_files(&self) -> Result<()> {
        init_bare_repository(&self.path, None)
    }

    pub fn has_valid_git_files(&self) -> bool {
        let has_prefix = |name, prefix: &str| {
            fs::read(self.get_file_path(name)).is_ok_and(|bytes| bytes.starts_with(prefix.as_bytes()))
        };
        has_prefix(HEAD_FILE, "ref: ")
            && has_prefix(GIT_CONFIG_FILE, "[core]")
            && self.get_file_path(REFS_DIRECTORY).is_dir()
    }
}

/// Doesn't use libgit2's `init`, which reads the user's Git config and fails if that is malformed.
fn init_bare_repository(store_path: &Path, metadata: Option<&StoreMetadata>) -> Result<()> {
    for directory in [PACK_DIRECTORY, REFS_DIRECTORY] {
        create_private_directory(&store_path.join(directory))?;
    }
    let sync_batch = SyncBatch::default();
    let git_files = [(HEAD_FILE, b"ref: refs/heads/none\n".to_vec()), (GIT_CONFIG_FILE, GIT_CONFIG.into())];
    let metadata_file = metadata.map(|metadata| (METADATA_FILE, metadata.encode_json()));
    for (name, bytes) in git_files.into_iter().chain(metadata_file) {
        let path = store_path.join(name);
        let temp_file = write_temp_file(&path, &bytes)?;
        temp_file
            .as_file()
            .try_clone()
            .and_then(|file| sync_batch.add_file(file))
            .with_io_context("sync", &path)?;
        persist_unsynced(temp_file, &path)?;
    }
    sync_batch.add_path(store_path).and_then(|()| sync_batch.sync_all()).with_io_context("sync", store_path)
}
