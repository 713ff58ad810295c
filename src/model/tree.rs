//! A directory, and its conversion to and from a Git tree with a metadata blob.

use bstr::BString;

use super::node::Node;
use super::object_id::{ObjectKind, Oid};
use super::object_writer::ObjectWriter;
use super::raw_tree::{
    self, CHUNKED_FILE_PREFIX, DIRECTORY_MODE, EXECUTABLE_MODE, NewEntry, PLAIN_MODE, RawEntry, SYMLINK_MODE,
};
use super::repo_path::{is_valid_component, is_vcs_directory_name};
use super::tree_metadata::{DEFAULT_DIRECTORY_MODE, METADATA_NAME, TreeMetadata, encode_tree_metadata};
use crate::base::error::{Error, Result};
use crate::platform::is_executable;

#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub mode: u16,
    /// Sorted by name.
    pub entries: Vec<(BString, Node)>,
}

impl Default for Tree {
    fn default() -> Self {
        Tree { mode: DEFAULT_DIRECTORY_MODE, entries: Vec::new() }
    }
}

impl Tree {
    pub fn get_entry(&self, name: &[u8]) -> Option<Node> {
        let index = self.entries.binary_search_by(|(entry_name, _)| entry_name.as_slice().cmp(name)).ok()?;
        Some(self.entries[index].1)
    }

    /// Each name whose node differs, in order, with its node in `self` and in `right`.
    pub fn diff_entries<'a>(
        &'a self,
        right: &'a Tree,
    ) -> impl Iterator<Item = (&'a [u8], Option<Node>, Option<Node>)> {
        let (mut left, mut right) = (&self.entries[..], &right.entries[..]);
        std::iter::from_fn(move || {
            let equal_count = left.iter().zip(right).take_while(|(left, right)| left == right).count();
            (left, right) = (&left[equal_count..], &right[equal_count..]);
            let name = [left.first(), right.first()].into_iter().flatten().map(|(name, _)| name).min()?;
            let take_node = |entries: &mut &[(BString, Node)]| {
                entries.first().filter(|(entry_name, _)| entry_name == name)?;
                entries.split_off_first().map(|(_, node)| *node)
            };
            Some((name.as_slice(), take_node(&mut left), take_node(&mut right)))
        })
    }

    pub fn write_to(&self, writer: &dyn ObjectWriter) -> Result<Oid> {
        write_tree(self.mode, self.entries.iter().map(|(name, node)| (name.as_slice(), *node)), writer)
    }

    /// The entries as Git stores them, including the metadata blob. Names aren't decoded or validated.
    pub fn parse_raw_entries(bytes: &[u8]) -> Option<Vec<RawEntry<'_>>> {
        raw_tree::parse_entries(bytes)
    }

    /// Parses the stored tree `id`. Names are validated here, because a restore passes them to system calls.
    pub fn parse(id: Oid, bytes: &[u8], read_blob: impl FnOnce(Oid) -> Result<Vec<u8>>) -> Result<Tree> {
        let create_error = || {
            Error::from_corruption(format_args!(
                "tree {} is malformed or has an unsafe name",
                id.to_short_hex()
            ))
        };
        let raw_entries = raw_tree::parse_entries(bytes).ok_or_else(create_error)?;
        let metadata_bytes = match raw_entries.iter().find(|entry| entry.name == METADATA_NAME) {
            Some(entry) => read_blob(entry.id)?,
            None => Vec::new(),
        };
        TreeMetadata::parse(&metadata_bytes)
            .and_then(|metadata| Tree::from_raw_entries(&raw_entries, metadata))
            .filter(Tree::has_valid_names)
            .ok_or_else(create_error)
    }

    fn from_raw_entries(raw_entries: &[RawEntry], metadata: TreeMetadata) -> Option<Tree> {
        let mut entries = metadata.skipped_entries;
        entries.reserve_exact(raw_entries.len());
        for entry in raw_entries.iter().filter(|entry| entry.name != METADATA_NAME) {
            let (mode, name, id) = match entry.is_chunk_list() {
                true => (PLAIN_MODE, &entry.name[CHUNKED_FILE_PREFIX.len()..], entry.id.to_chunked()),
                false => (entry.mode, entry.name, entry.id),
            };
            let name = raw_tree::decode_name(name)?;
            let create_file_node = |default_mode| Node::File {
                id,
                mode: metadata.modes_by_name.get(name.as_slice()).copied().unwrap_or(default_mode),
            };
            let node = match mode {
                PLAIN_MODE => create_file_node(metadata.plain_mode),
                EXECUTABLE_MODE => create_file_node(metadata.executable_mode),
                SYMLINK_MODE => Node::Link(id),
                DIRECTORY_MODE => Node::Directory(id),
                _ => return None,
            };
            entries.push((name, node));
        }
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        Some(Tree { mode: metadata.directory_mode, entries })
    }

    /// Whether the names are unique single components, and every VCS directory is a skipped entry.
    fn has_valid_names(&self) -> bool {
        let is_valid = |(name, node): &(BString, Node)| {
            is_valid_component(name) && (node.as_skipped().is_some() || !is_vcs_directory_name(name))
        };
        self.entries.iter().all(is_valid) && self.entries.is_sorted_by(|left, right| left.0 < right.0)
    }
}

/// Writes one directory and returns its id. `entries` must be sorted by name.
pub fn write_tree<'a>(
    directory_mode: u16,
    entries: impl Iterator<Item = (&'a [u8], Node)> + Clone,
    writer: &dyn ObjectWriter,
) -> Result<Oid> {
    let mut git_entries = Vec::with_capacity(entries.size_hint().1.unwrap_or(0) + 1);
    for (name, node) in entries.clone() {
        let mut name = raw_tree::encode_name(name);
        let (mode, id) = match node {
            Node::File { id, .. } if id.is_chunked() => {
                name = [CHUNKED_FILE_PREFIX, &name].concat().into();
                (DIRECTORY_MODE, id)
            }
            Node::File { id, mode } => (if is_executable(mode) { EXECUTABLE_MODE } else { PLAIN_MODE }, id),
            Node::Link(id) => (SYMLINK_MODE, id),
            Node::Directory(id) => (DIRECTORY_MODE, id),
            Node::Skipped(_) => continue,
        };
        git_entries.push(NewEntry { mode, name, id });
    }
    let metadata = encode_tree_metadata(directory_mode, entries);
    if !metadata.is_empty() {
        let id = writer.hash_and_write(ObjectKind::Blob, &metadata)?;
        git_entries.push(NewEntry { mode: PLAIN_MODE, name: METADATA_NAME.into(), id });
    }
    writer.hash_and_write(ObjectKind::Tree, &raw_tree::encode_entries(git_entries))
}
