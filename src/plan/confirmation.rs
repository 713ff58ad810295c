//! Ensures that a confirmed plan changes only the paths that the user reviewed.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Plan, ResolvedRequest};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::model::repo_path::{self, RepoPathBuf};

/// A confirmed plan: its resolved request and the paths that it may change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanConfirmation {
    pub(crate) root: RepoPathBuf,
    pub(crate) request: ResolvedRequest,
    /// Sorted.
    path_hashes: Vec<u64>,
}

/// The hash and the path of each change. A Git change is identified by its kind and ref too.
fn iter_path_hashes(plan: &Plan) -> impl Iterator<Item = (u64, &[u8])> {
    let git_hashes = plan.report.git_changes.iter().map(|change| {
        let key = serde_json::to_vec(change).expect("API types serialize infallibly");
        (xxh3_64(&key), change.path.as_bytes())
    });
    let external_paths = plan.external.writes.iter().map(|write| &*write.entry.path);
    let external_hashes = external_paths.map(|path| (xxh3_64(path), path));
    plan.change_set
        .changes
        .iter()
        .map(|change| (xxh3_64(&change.path), &change.path[..]))
        .chain(git_hashes)
        .chain(external_hashes)
}

impl PlanConfirmation {
    pub(super) fn from_plan(plan: &Plan) -> PlanConfirmation {
        let mut path_hashes: Vec<_> = iter_path_hashes(plan).map(|(hash, _)| hash).collect();
        path_hashes.sort_unstable();
        PlanConfirmation { root: plan.root.clone(), request: plan.request.clone(), path_hashes }
    }

    /// Fails with `PlanChanged` if `plan` changes a path that the confirmed plan didn't.
    pub fn verify_plan(&self, plan: &Plan) -> Result<()> {
        let unconfirmed_paths: Vec<_> = iter_path_hashes(plan)
            .filter(|(hash, _)| self.path_hashes.binary_search(hash).is_err())
            .map(|(_, path)| repo_path::to_display_string(path))
            .collect();
        let Some((first_path, other_paths)) = unconfirmed_paths.split_first() else { return Ok(()) };
        let suffix =
            if other_paths.is_empty() { String::new() } else { format!(" and {} more", other_paths.len()) };
        let message = format!(
            "Files have changed since the plan was shown: it would now also touch {first_path}{suffix}."
        );
        Err(Error::new(ErrorCode::PlanChanged, message, Hint::ReviewNewPlan).with_paths(unconfirmed_paths))
    }
}
