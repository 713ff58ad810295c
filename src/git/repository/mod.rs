//! The project's Git repository, read-only: its config, index file and blobs.

pub mod attributes;
pub mod commits;
mod config;
pub mod discover;
pub mod eol;
pub mod head;
pub mod index;
pub mod known_content;
pub mod refs;
pub mod status;
pub mod uncaptured;

use std::path::Path;
use std::sync::Once;

use bstr::BStr;
use git2::{Config, ObjectFormat, Oid, Tree};

use crate::base::error::{Error, ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::hint::Hint;
use crate::platform::ENVIRONMENT_PATHS;
use config::GitConfig;
use discover::{SearchCeiling, find_git_directory};
use index::IndexFile;

/// Extensions that libgit2 rejects, and that don't affect reading a blob from the local repository.
const IGNORED_EXTENSIONS: [&str; 3] = ["compatobjectformat", "noop-v1", "partialclone"];

pub struct Repository {
    git: git2::Repository,
    pub config: GitConfig,
}

fn create_read_error(subject: &str, error: git2::Error) -> Error {
    Error::new(
        ErrorCode::Git,
        format!("Can't read Git's {subject}: {}.", error.message()),
        Hint::CheckGitRepository,
    )
    .with_source(error)
}

fn create_blob_read_error(path: &BStr, error: git2::Error) -> Error {
    let error = match error.code() {
        git2::ErrorCode::NotFound => Error::new(
            ErrorCode::Git,
            format!("Git's copy of {path} isn't in the local repository, and rewind never fetches."),
            Hint::FetchGitObject,
        ),
        _ => create_read_error("objects", error),
    };
    error.with_paths(vec![path.to_string()])
}

/// Must be called before any repository is opened.
#[allow(unsafe_code)]
pub fn register_ignored_extensions() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: libgit2 reads the list only to open a repository, and every caller waits for `ONCE`.
        // On failure, opening such a repository returns an error that names the extension.
        let _ = unsafe { git2::opts::set_extensions(&IGNORED_EXTENSIONS) };
    });
}

/// The root of the work tree that contains `directory`.
pub fn find_work_tree(directory: &Path) -> Result<&Path> {
    SearchCeiling::new(ENVIRONMENT_PATHS.home.as_deref()).find_work_tree(directory).ok_or_else(|| {
        Error::new(
            ErrorCode::Git,
            "This directory isn't inside a Git work tree, and a capsule contains only changes to tracked files.",
            Hint::SaveWithoutGit,
        )
    })
}

impl Repository {
    pub fn open(work_tree: &Path) -> Result<Repository> {
        register_ignored_extensions();
        let directory = find_git_directory(work_tree).with_io_context("read", work_tree.join(".git"))?;
        let open = || {
            // `open_bare` reads neither `GIT_*` variables nor the global config.
            let git = git2::Repository::open_bare(directory)?;
            if git.config().is_err() {
                git.set_config(&Config::open(&git.commondir().join("config"))?)?;
            }
            Ok(git)
        };
        let git = open().map_err(|error| create_read_error("repository", error))?;
        let config = GitConfig::read(&git, work_tree).map_err(|error| create_read_error("config", error))?;
        Ok(Repository { git, config })
    }

    pub fn get_object_format(&self) -> ObjectFormat {
        self.git.object_format()
    }

    /// The Git directory that linked worktrees share.
    pub fn get_common_directory(&self) -> &Path {
        self.git.commondir()
    }

    /// `None` if the repository has no index file yet.
    pub fn read_index_file(&self) -> Result<Option<IndexFile>> {
        let path = self.git.path().join("index");
        ignore_not_found(IndexFile::read(&path)).with_io_context("read", &path)
    }

    /// Git ignores an `attr.tree` that doesn't resolve to a tree.
    pub fn find_attributes_tree(&self) -> Option<Tree<'_>> {
        self.git.revparse_single(self.config.attributes_tree.as_ref()?).ok()?.peel_to_tree().ok()
    }

    /// `path` is used only in error messages.
    pub fn get_blob_size(&self, id: Oid, path: &BStr) -> Result<usize> {
        let header = self.git.odb().and_then(|objects| objects.read_header(id));
        header.map(|(size, _)| size).map_err(|error| create_blob_read_error(path, error))
    }

    /// `path` is used only in error messages.
    pub fn read_blob(&self, id: Oid, path: &BStr) -> Result<Vec<u8>> {
        let blob = self.git.find_blob(id).map_err(|error| create_blob_read_error(path, error))?;
        Ok(blob.content().to_vec())
    }
}
