//! What a turn, step or restore destroyed outside the project or in uncovered paths.

use super::ProjectReader;
use crate::api::{ChangeKind, ExternalChange};
use crate::base::error::Result;
use crate::external::CaptureStore;
use crate::history::CheckpointRef;
use crate::plan::external::{describe_group, group_by_directory};
use crate::store::ignore_corruption;

impl ProjectReader {
    /// One change for each file or deleted directory, in the order of the tool calls. It reads no content.
    pub fn list_external_changes(&self, checkpoint: CheckpointRef) -> Result<Vec<ExternalChange>> {
        let mut changes: Vec<ExternalChange> = Vec::new();
        let mut seen_changes = foldhash::HashSet::default();
        for capture in CaptureStore::new(&self.store).list_captures()? {
            if !self
                .history
                .locate_capture(&capture.header)
                .is_some_and(|location| checkpoint.includes_checkpoint(location))
            {
                continue;
            }
            let entries = ignore_corruption(capture.list_changed_entries())?.unwrap_or_default();
            changes.extend(group_by_directory(&entries, |entry| entry).into_iter().map(|group| {
                let effect = if group[0].after.is_none() { ChangeKind::Delete } else { ChangeKind::Change };
                describe_group(&self.project.root, effect, group.iter())
            }));
        }
        changes.retain(|change| seen_changes.insert((change.path.clone(), change.effect)));
        Ok(changes)
    }
}
