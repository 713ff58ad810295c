//! Finds the staged content of an earlier index that the repository no longer references.

use bstr::BString;
use foldhash::HashSet;
use git2::{Oid, Tree};

use super::{RefDatabase, RefState, RefTarget};
use crate::git::patch::hash_blob;
use crate::git::repository::index::{IndexEntry, parse_index};
use crate::platform::bytes_to_path;

pub struct StagedFile {
    pub path: BString,
    pub id: Oid,
    /// The size of the file that was staged, truncated to 32 bits.
    pub disk_size: u32,
}

/// An index file and the refs at the same time.
pub type RepositoryState<'a> = (&'a [u8], &'a RefState);

fn list_tips(state: &RefState) -> impl Iterator<Item = Oid> {
    let ref_ids = state.refs.values().chain(&state.head).filter_map(RefTarget::get_id);
    ref_ids.chain(state.stash.iter().map(|entry| entry.id))
}

fn contains_entry(tree: &Tree, entry: &IndexEntry) -> bool {
    tree.get_path(bytes_to_path(&entry.path)).is_ok_and(|found| found.id() == entry.get_id())
}

impl RefDatabase {
    /// The entries of the earlier index whose blob is in neither its `HEAD`, the current index, nor a commit
    /// or stash made since. `None` if the earlier index can't be parsed, or its `HEAD` commit is missing.
    pub fn find_dropped_staged_files(
        &self,
        (earlier_index, earlier): RepositoryState,
        (current_index, current): RepositoryState,
    ) -> Option<Vec<StagedFile>> {
        let id_length = hash_blob(b"", self.0.object_format()).as_bytes().len();
        let current_entries = match current_index {
            b"" => Vec::new(),
            bytes => parse_index(bytes, id_length).ok()?,
        };
        let current_ids: HashSet<_> = current_entries.iter().map(IndexEntry::get_id).collect();
        let mut entries = parse_index(earlier_index, id_length).ok()?;
        entries.retain(|entry| {
            entry.needs_comparison() && !entry.is_intent_to_add() && !current_ids.contains(&entry.get_id())
        });
        let head = earlier.head.as_ref()?;
        let head = head.get_symbolic_name().map_or(Some(head), |name| earlier.refs.get(name));
        if let Some(id) = head.and_then(RefTarget::get_id) {
            let tree = self.0.find_commit(id).ok()?.tree().ok()?;
            entries.retain(|entry| !contains_entry(&tree, entry));
        }
        if !entries.is_empty() {
            let mut walk = self.0.revwalk().ok()?;
            // A tip that is missing or isn't a commit has no ancestors.
            list_tips(current).for_each(|id| drop(walk.push(id)));
            list_tips(earlier).for_each(|id| drop(walk.hide(id)));
            for tree in walk.flatten().filter_map(|id| self.0.find_commit(id).ok()?.tree().ok()) {
                entries.retain(|entry| !contains_entry(&tree, entry));
                if entries.is_empty() {
                    break;
                }
            }
        }
        let to_file = |entry: &IndexEntry| StagedFile {
            path: entry.path.to_vec().into(),
            id: entry.get_id(),
            disk_size: entry.size,
        };
        Some(entries.iter().map(to_file).collect())
    }
}
