//! Finds the files that a plan brings back and that Git couldn't.

use super::Plan;
use crate::api::{Change, ChangeKind};
use crate::git::repository::known_content::{GitContentProbe, MAX_HASHED_BYTES};
use crate::platform::bytes_to_path;

impl Plan {
    /// Shallowest first. Lazy, because each item may read a file's content.
    pub fn iter_files_not_in_git(&self) -> impl Iterator<Item = &Change> {
        let mut additions: Vec<_> =
            self.report.changes.iter().filter(|change| change.effect == ChangeKind::Add).collect();
        additions.sort_by_cached_key(|change| change.path.matches('/').count());
        let mut probe = GitContentProbe::new(bytes_to_path(&self.root));
        additions.into_iter().filter(move |change| {
            let Some((entry, id)) = change.after.as_ref().and_then(|entry| Some((entry, entry.id.as_ref()?)))
            else {
                return false;
            };
            let read_content = || {
                self.contents.get_size(entry).ok().filter(|size| *size <= MAX_HASHED_BYTES)?;
                self.contents.read_entry(entry).ok()
            };
            !probe.contains_content(&change.get_raw_path(), id, read_content)
        })
    }
}
