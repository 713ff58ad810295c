//! Completes a listing that the background process made after its checkpoint. What a tool deleted in between
//! must not be recorded as absent.

use bstr::BString;

use super::plan::{PathEdit, create_skip_edit};
use crate::base::error::Result;
use crate::base::skip_reason::SkipReason;
use crate::model::{Node, Oid, repo_path};
use crate::store::{ObjectDatabase, TreeEdit};

/// Stands for the unknown entries of a directory, so that a restore reports them.
const UNKNOWN_ENTRIES_NAME: &[u8] = b"*";

/// The edits that add to `listed_tree` what `changed_directories` had when they were last listed.
/// `earlier_trees` are the bulk trees of the preceding records, newest first.
pub(super) fn list_deleted_entries(
    objects: &ObjectDatabase,
    listed_tree: Oid,
    earlier_trees: &[Oid],
    changed_directories: &[BString],
) -> Result<Vec<PathEdit>> {
    let mut edits = Vec::new();
    for path in changed_directories {
        let listed = objects.lookup_path(listed_tree, path)?.and_then(Node::get_tree_id);
        match (listed, find_earlier_listing(objects, earlier_trees, path)?) {
            (Some(listed), EarlierListing::Present(earlier)) => {
                let (listed, earlier) = (objects.read_tree(listed)?, objects.read_tree(earlier)?);
                let deleted = earlier.entries.iter().filter(|(name, _)| listed.get_entry(name).is_none());
                edits.extend(
                    deleted.map(|(name, node)| (repo_path::join_path(path, name), TreeEdit::Set(*node))),
                );
            }
            (None, EarlierListing::Present(earlier)) => {
                edits.push((path.clone(), TreeEdit::Set(Node::Directory(earlier))));
            }
            (Some(_), EarlierListing::Unknown) => {
                let marker_path = repo_path::join_path(path, UNKNOWN_ENTRIES_NAME);
                edits.push(create_skip_edit(&marker_path, SkipReason::Pending, false));
            }
            // A new directory, or a missing one that is still marked as pending.
            _ => {}
        }
    }
    Ok(edits)
}

enum EarlierListing {
    Present(Oid),
    Absent,
    Unknown,
}

fn find_earlier_listing(objects: &ObjectDatabase, trees: &[Oid], path: &[u8]) -> Result<EarlierListing> {
    for &tree in trees {
        match objects.lookup_path(tree, path)? {
            Some(Node::Directory(listing)) => return Ok(EarlierListing::Present(listing)),
            Some(Node::Skipped(_)) => {}
            _ => {
                let parent = objects.lookup_path(tree, repo_path::split_parent(path).0)?;
                if parent.and_then(Node::get_tree_id).is_some() {
                    return Ok(EarlierListing::Absent);
                }
            }
        }
    }
    Ok(EarlierListing::Unknown)
}
