//! Copies paths from one tree into another.

use bstr::BString;
use foldhash::{HashMap, HashSet};

use crate::base::error::Result;
use crate::model::{Node, Oid, repo_path};
use crate::plan::PlanContext;
use crate::plan::current_state::CurrentState;
use crate::store::TreeEdit;
use crate::worktree::sqlite;

impl CurrentState<'_> {
    /// The file paths of each SQLite database in `directory`, in the current tree or in `source_tree`.
    pub(super) fn list_databases(&self, directory: &[u8], source_tree: Oid) -> Result<Vec<[BString; 4]>> {
        let objects = self.objects;
        let read_directory = |tree| objects.read_tree_or_empty(objects.lookup_path(tree, directory)?);
        let databases =
            sqlite::find_databases(objects, &*read_directory(self.tree)?, &*read_directory(source_tree)?)?;
        Ok(databases
            .into_iter()
            .map(|database| database.members.map(|name| repo_path::join_path(directory, &name)))
            .collect())
    }
}

impl PlanContext<'_> {
    /// `tree` with `paths`, their missing ancestors and their SQLite sidecar files as in `source_tree`.
    pub(super) fn graft_paths(&self, tree: Oid, source_tree: Oid, paths: &[BString]) -> Result<Oid> {
        if paths.iter().any(|path| path.is_empty()) {
            return Ok(source_tree);
        }
        let (objects, mut edits) = (self.current.objects, Vec::<(BString, _)>::new());
        let (mut visited_directories, mut databases_by_directory) = (HashSet::default(), HashMap::default());
        for path in paths {
            for directory in
                repo_path::iter_ancestors(path).filter(|directory| visited_directories.insert(*directory))
            {
                if objects.lookup_path(tree, directory)?.and_then(Node::get_tree_id).is_none()
                    && let Some(Node::Directory(id)) = objects.lookup_path(source_tree, directory)?
                {
                    edits.push((directory.into(), TreeEdit::Directory(objects.read_tree(id)?.mode)));
                }
            }
            let parent = repo_path::split_parent(path).0;
            if !databases_by_directory.contains_key(parent) {
                databases_by_directory.insert(parent, self.current.list_databases(parent, source_tree)?);
            }
            let database = databases_by_directory[parent].iter().find(|members| members.contains(path));
            for member in database.map_or(std::slice::from_ref(path), |members| &members[..]) {
                let edit = objects.lookup_path(source_tree, member)?.map_or(TreeEdit::Remove, TreeEdit::Set);
                edits.push((member.clone(), edit));
            }
        }
        objects.edit_tree(tree, edits)
    }
}
