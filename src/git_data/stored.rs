//! Reads a repository from a checkpoint.

use bstr::{BString, ByteSlice};

use super::manifest::{
    GIT_FILES_DIRECTORY, METADATA_DIRECTORY, ManifestEntry, collect_listings, create_malformed_error,
    find_metadata_tree, read_listing,
};
use super::replacements::{FileGroup, resolve_groups};
use super::vault::{ObjectFile, Vault};
use crate::base::error::Result;
use crate::model::record::Record;
use crate::model::repo_path::{RepoPathBuf, is_valid_component, is_vcs_directory_name};
use crate::model::snapshot::SourceId;
use crate::model::{Node, Oid, Tree};
use crate::store::{ObjectDatabase, Store};

/// The tree of one `SourceId::GitData`.
pub struct StoredRepository<'a> {
    objects: &'a ObjectDatabase,
    vault: Vault,
    tree: Oid,
}

impl<'a> StoredRepository<'a> {
    pub fn open(store: &Store, objects: &'a ObjectDatabase, source: &SourceId, tree: Oid) -> Self {
        StoredRepository {
            objects,
            vault: Vault::new(store, get_source_path(source).unwrap_or_default()),
            tree,
        }
    }

    /// The mutable files of the Git directory.
    pub fn read_files(&self) -> Result<Tree> {
        let mut tree = Tree::clone(&*self.objects.read_tree(self.tree)?);
        tree.entries.retain(|(name, _)| name != METADATA_DIRECTORY);
        Ok(tree)
    }

    /// The project path and the node of each `.git` file or symlink that points into the Git directory.
    pub fn list_git_files(&self) -> Result<Vec<(BString, Node)>> {
        let id = find_metadata_tree(self.objects, self.tree, GIT_FILES_DIRECTORY)?;
        let decode_entry = |(name, node): &(BString, Node)| {
            let path = hex::decode(name).ok().filter(|path| is_git_file_path(path))?;
            node.get_content_id().map(|_| (path.into(), *node))
        };
        let git_files: Option<_> = self.objects.read_tree(id)?.entries.iter().map(decode_entry).collect();
        git_files.ok_or_else(|| create_malformed_error(id))
    }

    /// Every object file that the repository had. A pack precedes its index.
    pub fn list_object_files(&self) -> Result<Vec<ObjectFile>> {
        list_object_files(self.objects, &self.vault, [self.tree])
    }
}

fn is_git_file_path(path: &[u8]) -> bool {
    let mut names = path.rsplit_str("/");
    names.next() == Some(b".git")
        && names.all(|name| is_valid_component(name) && !is_vcs_directory_name(name))
}

/// The path in a `SourceId::GitData`.
pub fn get_source_path(source: &SourceId) -> Option<&[u8]> {
    if let SourceId::GitData(path) = source { Some(path) } else { None }
}

/// The path and tree of each repository in `record`.
pub fn list_repositories(record: &Record) -> Vec<(BString, Oid)> {
    let trees = Vec::from(record.extra_trees.clone());
    trees.iter().filter_map(|(source, tree)| Some((get_source_path(source)?.into(), *tree))).collect()
}

/// The object files that any of `trees` needs, without duplicates.
pub fn list_object_files(
    objects: &ObjectDatabase,
    vault: &Vault,
    trees: impl IntoIterator<Item = Oid>,
) -> Result<Vec<ObjectFile>> {
    let resolved = resolve_groups(vault, list_file_groups(objects, trees)?)?;
    Ok(resolved.groups.iter().flat_map(|group| group.locate_files(vault)).collect())
}

/// The groups in the manifests of `trees`, without duplicates.
pub fn list_file_groups(
    objects: &ObjectDatabase,
    trees: impl IntoIterator<Item = Oid>,
) -> Result<Vec<FileGroup>> {
    fn get_stem(entry: &ManifestEntry) -> &str {
        entry.name.rsplit_once('.').map_or(&entry.name, |(stem, _)| stem)
    }
    let mut groups = Vec::new();
    let mut visited_keys = foldhash::HashSet::default();
    for (directory, id) in collect_listings(objects, trees)? {
        for entries in read_listing(objects, id)?.chunk_by(|left, right| get_stem(left) == get_stem(right)) {
            let group = FileGroup { directory: RepoPathBuf(directory.clone()), entries: entries.into() };
            if visited_keys.insert(group.compute_key()) {
                groups.push(group);
            }
        }
    }
    Ok(groups)
}
