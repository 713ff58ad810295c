//! The manifest: a tree with one blob for each directory of object files, at that directory's path.
//!
//! A blob has a line `SIZE NAME` for each file.

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::model::repo_path::{is_valid_component, join_path};
use crate::model::{Node, Oid};
use crate::platform::is_ordinary_path;
use crate::store::ObjectDatabase;

/// The reserved entry at the root of a Git directory's tree.
pub const METADATA_DIRECTORY: &[u8] = b"rewind-metadata";
/// In `METADATA_DIRECTORY`.
pub const MANIFEST_DIRECTORY: &[u8] = b"manifest";
/// In `METADATA_DIRECTORY`: the work trees' `.git` files, each named by its project path in hex.
pub const GIT_FILES_DIRECTORY: &[u8] = b"git-files";

const MAX_LISTING_BYTES: u64 = 1 << 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct ManifestEntry {
    pub name: String,
    pub size: u64,
}

/// Whether `name` can be stored in a manifest line, and passed to a system call.
pub fn is_valid_object_name(name: &[u8]) -> bool {
    is_valid_component(name)
        && is_ordinary_path(name)
        && !name.starts_with(b".")
        && name.iter().all(u8::is_ascii_graphic)
}

pub fn encode_listing(entries: &[ManifestEntry]) -> String {
    entries.iter().map(|ManifestEntry { name, size }| format!("{size} {name}\n")).collect()
}

pub fn read_listing(objects: &ObjectDatabase, id: Oid) -> Result<Vec<ManifestEntry>> {
    let parse_line = |line: &[u8]| {
        let (size, name) = line.to_str().ok()?.split_once(' ')?;
        is_valid_object_name(name.as_bytes())
            .then_some(ManifestEntry { name: name.into(), size: size.parse().ok()? })
    };
    let entries: Option<_> = objects.read_content(id, MAX_LISTING_BYTES)?.lines().map(parse_line).collect();
    entries.ok_or_else(|| create_malformed_error(id))
}

pub fn create_malformed_error(id: Oid) -> Error {
    Error::from_corruption(format_args!("the Git manifest {} is malformed or incomplete", id.to_short_hex()))
}

/// The tree `name` in the `METADATA_DIRECTORY` of `tree`.
pub fn find_metadata_tree(objects: &ObjectDatabase, tree: Oid, name: &[u8]) -> Result<Oid> {
    let node = objects.lookup_path(tree, &join_path(METADATA_DIRECTORY, name))?;
    node.and_then(Node::get_tree_id).ok_or_else(|| create_malformed_error(tree))
}

/// The directory path and blob id of each listing in the manifests of `trees`, sorted and without duplicates.
pub fn collect_listings(
    objects: &ObjectDatabase,
    trees: impl IntoIterator<Item = Oid>,
) -> Result<Vec<(BString, Oid)>> {
    let (mut pending, mut listings) = (Vec::new(), Vec::new());
    for tree in trees {
        pending.push((
            BString::default(),
            Node::Directory(find_metadata_tree(objects, tree, MANIFEST_DIRECTORY)?),
            tree,
        ));
    }
    let mut visited = foldhash::HashSet::default();
    while let Some((path, node, parent)) = pending.pop() {
        let (Node::Directory(id) | Node::File { id, .. }) = node else {
            return Err(create_malformed_error(parent));
        };
        if !visited.insert((path.clone(), id)) {
            continue;
        }
        if node.is_directory() {
            let tree = objects.read_tree(id)?;
            pending.extend(tree.entries.iter().map(|(name, child)| (join_path(&path, name), *child, id)));
        } else {
            listings.push((path, id));
        }
    }
    listings.sort_unstable();
    Ok(listings)
}
