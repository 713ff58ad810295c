//! The `projects` query.

use std::cmp::Reverse;

use super::{Project, ProjectOptions};
use crate::api::ProjectSummary;
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::history::History;
use crate::maintenance::total_size::measure_store_bytes;
use crate::store::{Store, StoreRegistry};

fn summarize_store(store: &Store) -> ProjectSummary {
    // One unreadable store must not hide the others.
    let history = store.read_metadata().and_then(|_| History::read_from_store(store));
    let turn_count = history.as_ref().map_or(0, |history| history.turns.len());
    let build_last_turn =
        |history: &History| Some(history.build_checkpoint(history.get_turn_ref(turn_count.checked_sub(1)?)));
    ProjectSummary {
        root: store.root.to_string_lossy().into_owned(),
        store: store.path.to_string_lossy().into_owned(),
        exists: store.root.is_dir(),
        bytes: measure_store_bytes(store) as i64,
        turns: turn_count as u32,
        last_turn: history.as_ref().ok().and_then(build_last_turn),
        problem: history.err().map(|error| error.message),
    }
}

impl Project {
    /// Every project that has a store, the one with the newest turn first.
    pub fn list_projects(
        options: &ProjectOptions,
        operation: &OperationContext,
    ) -> Result<Vec<ProjectSummary>> {
        let mut projects = Vec::new();
        for store in StoreRegistry::new(&options.resolve_home()?).list_stores()? {
            operation.check_cancelled()?;
            projects.push(summarize_store(&store));
        }
        projects.sort_by_key(|project| Reverse(project.last_turn.as_ref().map(|turn| turn.epoch_ms)));
        Ok(projects)
    }
}
