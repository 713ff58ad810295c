//! Nested, enclosing and moved projects, whose histories cover some of the same files.

use super::Project;
use super::discovery::RootResolver;
use crate::base::error::Result;
use crate::base::warning::{ProjectWarning, Warning};
use crate::history::History;
use crate::history::attribution::NestedProject;
use crate::platform::to_slash_path;
use crate::store::{Store, StoreRegistry};

/// A recreated directory with this many turns is considered a project unrelated to the one that moved.
const MOVED_WARNING_TURN_LIMIT: usize = 3;

impl Project {
    /// The history of `store`, with the active periods of nested projects, which attribution needs.
    pub(super) fn read_history(&self, store: &Store) -> Result<History> {
        let read_nested_project = |nested_store: &Store| {
            let path = to_slash_path(nested_store.root.strip_prefix(&self.root).ok()?);
            // A damaged nested store must not fail this project's operation.
            let nested_history =
                (!path.is_empty()).then(|| History::read_from_store(nested_store).ok())??;
            Some(NestedProject { path, active_periods: nested_history.list_active_periods() })
        };
        Ok(History {
            nested_projects: StoreRegistry::new(&self.home)
                .filter_by_root(|root| root.starts_with(&self.root))?
                .iter()
                .filter_map(read_nested_project)
                .collect(),
            ..History::read_from_store(store)?
        })
    }

    /// A warning that names the project that has the turns missing from `history`, if there is one.
    pub(super) fn find_related_history(&self, history: &History) -> Option<Warning> {
        if history.turns.is_empty() && !history.nested_projects.is_empty() {
            let paths = history.nested_projects.iter().map(|nested| nested.path.to_string()).collect();
            return Some(ProjectWarning::ContainsProjects { paths }.into());
        }
        self.detect_enclosing_history(history).or_else(|| {
            let root = (history.turns.len() < MOVED_WARNING_TURN_LIMIT).then(|| self.find_moved_root())??;
            Some(ProjectWarning::Moved { root }.into())
        })
    }

    /// The current path of the project directory that was at `self.root` earlier.
    pub(super) fn find_moved_root(&self) -> Option<String> {
        let stores = StoreRegistry::new(&self.home).filter_by_root(|root| root == self.root).ok()?;
        let current_root = stores.into_iter().find(|store| store.root != self.root)?.root;
        Some(current_root.display().to_string())
    }

    /// Hooks record in the enclosing work tree, but commands use a store here if it predates that `.git`.
    fn detect_enclosing_history(&self, history: &History) -> Option<Warning> {
        let work_tree = RootResolver::new(self.options.user_home.as_deref()).find_work_tree(&self.root)?;
        let store = (work_tree != self.root)
            .then(|| StoreRegistry::new(&self.home).find_store(work_tree).ok())???;
        let last_hook_time =
            history.records.iter().rfind(|record| record.host.is_some()).map(|record| record.time);
        (Some(store.read_last_record().ok()??.time) > last_hook_time)
            .then(|| ProjectWarning::RecordedInAncestor { root: work_tree.display().to_string() }.into())
    }
}
