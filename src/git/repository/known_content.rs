//! Whether the user's repositories have a file's content, so that Git could give it back.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use git2::{OdbLookupFlags, Oid};

use super::eol::to_lf;
use super::{Repository, find_work_tree};
use crate::git::patch::hash_blob;
use crate::model::repo_path;
use crate::platform::bytes_to_path;

/// Callers of `contains_content` read no larger file.
pub const MAX_HASHED_BYTES: u64 = 1 << 20;

pub struct GitContentProbe<'a> {
    root: &'a Path,
    work_trees_by_directory: HashMap<PathBuf, Option<PathBuf>>,
    /// `None` for a repository that can't be opened.
    repositories: HashMap<PathBuf, Option<Repository>>,
}

impl<'a> GitContentProbe<'a> {
    pub fn new(root: &'a Path) -> Self {
        GitContentProbe {
            root,
            work_trees_by_directory: HashMap::default(),
            repositories: HashMap::default(),
        }
    }

    /// Whether the nearest repository above `path` has the content whose SHA-1 blob id is `hex_id`.
    /// `read_content` is called only if that id is unknown, as with converted line endings or SHA-256.
    pub fn contains_content(
        &mut self,
        path: &[u8],
        hex_id: &str,
        read_content: impl FnOnce() -> Option<Vec<u8>>,
    ) -> bool {
        let directory = self.root.join(bytes_to_path(repo_path::split_parent(path).0));
        let work_tree = self
            .work_trees_by_directory
            .entry(directory)
            .or_insert_with_key(|directory| find_work_tree(directory).ok().map(PathBuf::from));
        let repository = work_tree.clone().and_then(|work_tree| {
            self.repositories.entry(work_tree).or_insert_with_key(|path| Repository::open(path).ok()).as_ref()
        });
        let Some((format, Ok(objects))) =
            repository.map(|repository| (repository.get_object_format(), repository.git.odb()))
        else {
            return false;
        };
        let exists = |id: Oid| objects.exists_ext(id, OdbLookupFlags::NO_REFRESH);
        hex::decode(hex_id).ok().and_then(|bytes| Oid::from_bytes(&bytes).ok()).is_some_and(exists)
            || read_content().is_some_and(|bytes| {
                exists(hash_blob(&bytes, format)) || exists(hash_blob(&to_lf(&bytes), format))
            })
    }
}
