//! Builds trees in memory for unit tests.

use bstr::BString;

use super::database::ObjectDatabase;
use super::tree_editor::TreeEdit;
use crate::base::skip_reason::SkipReason;
use crate::model::{Node, Oid, SkippedEntry, Tree};

/// A database whose directory doesn't exist, so that all objects are in its overlay.
pub fn create_memory_database() -> ObjectDatabase {
    let absent_directory = std::env::temp_dir().join(format!("rewind-absent-{:x}", fastrand::u128(..)));
    ObjectDatabase::new(absent_directory.join("objects"), absent_directory)
}

/// The content of the file or symlink at `path`. `None` for any other node.
pub fn read_text(objects: &ObjectDatabase, tree: Oid, path: impl AsRef<[u8]>) -> Option<String> {
    let id = objects.lookup_path(tree, path.as_ref()).unwrap()?.get_content_id()?;
    Some(String::from_utf8(objects.read_content(id, u64::MAX).unwrap()).unwrap())
}

/// Applies edits in order, and creates missing parent directories.
pub struct TreeBuilder<'a> {
    objects: &'a ObjectDatabase,
    base_tree: Oid,
    edits: Vec<(BString, TreeEdit)>,
}

impl<'a> TreeBuilder<'a> {
    pub fn new(objects: &'a ObjectDatabase) -> Self {
        TreeBuilder::from_tree(objects, Tree::default().write_to(objects).unwrap())
    }

    pub fn from_tree(objects: &'a ObjectDatabase, base_tree: Oid) -> Self {
        TreeBuilder { objects, base_tree, edits: Vec::new() }
    }

    pub fn add_edit(mut self, path: impl AsRef<[u8]>, edit: TreeEdit) -> Self {
        self.edits.push((path.as_ref().into(), edit));
        self
    }

    pub fn add_file(self, path: impl AsRef<[u8]>, content: impl AsRef<[u8]>) -> Self {
        self.add_file_with_mode(path, content, 0o644)
    }

    pub fn add_file_with_mode(self, path: impl AsRef<[u8]>, content: impl AsRef<[u8]>, mode: u16) -> Self {
        let id = self.objects.write_content(content.as_ref()).unwrap();
        self.add_edit(path, TreeEdit::Set(Node::File { id, mode }))
    }

    pub fn add_symlink(self, path: impl AsRef<[u8]>, target: impl AsRef<[u8]>) -> Self {
        let id = self.objects.write_content(target.as_ref()).unwrap();
        self.add_edit(path, TreeEdit::Set(Node::Link(id)))
    }

    pub fn add_directory(self, path: impl AsRef<[u8]>, mode: u16) -> Self {
        self.add_edit(path, TreeEdit::Directory(mode))
    }

    pub fn add_skipped_file(self, path: impl AsRef<[u8]>, reason: SkipReason) -> Self {
        self.add_edit(path, TreeEdit::Set(Node::Skipped(SkippedEntry::new(reason, false))))
    }

    pub fn add_skipped_directory(self, path: impl AsRef<[u8]>, reason: SkipReason) -> Self {
        self.add_edit(path, TreeEdit::Set(Node::Skipped(SkippedEntry::new(reason, true))))
    }

    pub fn remove_path(self, path: impl AsRef<[u8]>) -> Self {
        self.add_edit(path, TreeEdit::Remove)
    }

    pub fn build(self) -> Oid {
        self.objects.edit_tree(self.base_tree, self.edits).unwrap()
    }
}

/// Incompressible bytes that depend only on `seed`.
pub fn create_random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let (mut bytes, mut state) = (Vec::with_capacity(length + 8), seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    // xorshift64, because the output of a library's generator may change between versions.
    while bytes.len() < length {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        bytes.extend_from_slice(&state.to_le_bytes());
    }
    bytes.truncate(length);
    bytes
}
