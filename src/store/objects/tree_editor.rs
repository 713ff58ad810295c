//! Derives a tree from another by editing individual paths.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::BString;

use super::database::ObjectDatabase;
use crate::base::error::Result;
use crate::base::parallel;
use crate::model::{Node, Oid, Tree, repo_path, write_tree};

/// Up to this many edits, starting threads costs more than it saves.
const PARALLEL_EDIT_THRESHOLD: usize = 24;

impl ObjectDatabase {
    /// Applies `edits` to `tree` in order, creating missing parent directories. New trees go to the overlay.
    pub fn edit_tree(
        &self,
        tree: Oid,
        edits: impl IntoIterator<Item = (impl AsRef<[u8]>, TreeEdit)>,
    ) -> Result<Oid> {
        let mut root = TreeEditor::open(self, Some(Node::Directory(tree)))?;
        let mut edit_count = 0;
        for (path, edit) in edits {
            root.apply_edit(self, path.as_ref(), edit)?;
            edit_count += 1;
        }
        if edit_count == 0 { Ok(tree) } else { root.write_tree(self, edit_count > PARALLEL_EDIT_THRESHOLD) }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum TreeEdit {
    Set(Node),
    /// Makes the path a directory with this mode, keeping its entries if it is one already.
    Directory(u16),
    Remove,
}

/// A directory that is being edited.
struct TreeEditor {
    base: Arc<Tree>,
    mode: u16,
    edited_children: BTreeMap<BString, Child>,
}

enum Child {
    /// `None` removes the entry.
    Replaced(Option<Node>),
    Editing(TreeEditor),
}

impl TreeEditor {
    fn open(objects: &ObjectDatabase, node: Option<Node>) -> Result<TreeEditor> {
        objects.read_tree_or_empty(node).map(|base| TreeEditor {
            mode: base.mode,
            base,
            edited_children: BTreeMap::new(),
        })
    }

    fn is_directory(&self, name: &[u8]) -> bool {
        match self.edited_children.get(name) {
            Some(Child::Editing(_)) => true,
            Some(Child::Replaced(node)) => node.and_then(Node::get_tree_id).is_some(),
            None => self.base.get_entry(name).and_then(Node::get_tree_id).is_some(),
        }
    }

    /// The editor of the subdirectory `name`. Any other node at `name` is replaced by an empty directory.
    fn enter_directory(&mut self, objects: &ObjectDatabase, name: &[u8]) -> Result<&mut TreeEditor> {
        if !self.edited_children.contains_key(name) {
            self.edited_children.insert(name.into(), Child::Replaced(self.base.get_entry(name)));
        }
        let child = self.edited_children.get_mut(name).expect("`name` was just inserted");
        if let Child::Replaced(node) = *child {
            *child = Child::Editing(TreeEditor::open(objects, node)?);
        }
        let Child::Editing(editor) = child else { unreachable!("`child` was just opened") };
        Ok(editor)
    }

    fn apply_edit(&mut self, objects: &ObjectDatabase, path: &[u8], edit: TreeEdit) -> Result<()> {
        let (parent, name) = repo_path::split_parent(path);
        let directory_path = if let TreeEdit::Directory(_) = edit { path } else { parent };
        let mut editor = self;
        for component in repo_path::iter_components(directory_path) {
            if matches!(edit, TreeEdit::Remove) && !editor.is_directory(component) {
                return Ok(());
            }
            editor = editor.enter_directory(objects, component)?;
        }
        match edit {
            TreeEdit::Directory(mode) => editor.mode = mode,
            TreeEdit::Set(node) => {
                drop(editor.edited_children.insert(name.into(), Child::Replaced(Some(node))))
            }
            TreeEdit::Remove => drop(editor.edited_children.insert(name.into(), Child::Replaced(None))),
        }
        Ok(())
    }

    fn write_tree(&self, objects: &ObjectDatabase, use_parallel: bool) -> Result<Oid> {
        let children: Vec<_> = self.edited_children.iter().collect();
        let mut entries = parallel::map_items(use_parallel, &children, |(name, child)| match child {
            Child::Replaced(node) => Ok((name.as_slice(), *node)),
            Child::Editing(editor) => {
                Ok((name.as_slice(), Some(Node::Directory(editor.write_tree(objects, use_parallel)?))))
            }
        })?;
        // A stable sort of two sorted runs is a merge, and keeps each edit ahead of the entry that it replaces.
        entries.extend(self.base.entries.iter().map(|(name, node)| (name.as_slice(), Some(*node))));
        entries.sort_by_key(|(name, _)| *name);
        entries.dedup_by_key(|(name, _)| *name);
        write_tree(self.mode, entries.iter().filter_map(|(name, node)| Some((*name, (*node)?))), objects)
    }
}
