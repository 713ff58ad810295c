//! Keeps the files of a SQLite database consistent with each other in a revert.

use std::collections::BTreeSet;

use bstr::BString;

use super::path_history::PathHistories;
use super::selection::Revert;
use crate::base::error::Result;
use crate::diff::tree_diff::EntryState;
use crate::model::repo_path;
use crate::plan::target::TargetEntries;

impl Revert<'_> {
    /// `paths`, plus the other files of each SQLite database that it names.
    pub(super) fn list_paths_with_sidecars(&self) -> Result<Vec<BString>> {
        let source_tree = self.history.records[self.since].tree.unwrap_or(self.current.tree);
        let mut paths = self.paths.to_vec();
        for named_path in self.paths {
            let databases =
                self.current.list_databases(repo_path::split_parent(named_path).0, source_tree)?;
            paths.extend(databases.into_iter().filter(|database| database.contains(named_path)).flatten());
        }
        Ok(paths)
    }

    /// The database files in `entries` whose resulting combination never existed in one checkpoint.
    pub(super) fn find_inconsistent_databases(
        &self,
        path_histories: &PathHistories,
        entries: &TargetEntries,
    ) -> Result<Vec<BString>> {
        let objects = self.current.objects;
        let get_state =
            |tree, path: &BString| EntryState::from_node(objects, objects.lookup_path(tree, path)?);
        let get_source_tree = |path: &BString| Some(path_histories.get(path)?.revertible.first()?.source);
        let directories: foldhash::HashSet<_> = entries
            .keys()
            .filter_map(|path| Some((repo_path::split_parent(path).0, get_source_tree(path)?)))
            .collect();
        let mut databases = BTreeSet::new();
        for (directory, source_tree) in directories {
            databases.extend(self.current.list_databases(directory, source_tree)?);
        }
        let mut inconsistent_paths = Vec::new();
        for database in databases {
            let get_final_state = |path| {
                entries.get(path).map_or_else(|| get_state(self.current.tree, path), |state| Ok(*state))
            };
            let final_state = database.iter().map(get_final_state).collect::<Result<Vec<_>>>()?;
            let mut is_consistent = false;
            for source_tree in database.iter().filter_map(get_source_tree) {
                is_consistent |=
                    database.iter().map(|path| get_state(source_tree, path)).collect::<Result<Vec<_>>>()?
                        == final_state;
            }
            inconsistent_paths
                .extend(database.into_iter().filter(|path| !is_consistent && entries.contains_key(path)));
        }
        Ok(inconsistent_paths)
    }
}
