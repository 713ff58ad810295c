//! Finds the entries of a stored tree that this system can't create. Such a tree comes from another system.

use std::cell::LazyCell;
use std::io::ErrorKind;
use std::path::Path;

use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};

use crate::base::error::Result;
use crate::base::skip_reason::SkipReason;
use crate::base::unrestored::UnrestoredCause;
use crate::diff::tree_diff::EntryState;
use crate::model::{Node, Oid, SkippedEntry, Tree, repo_path};
use crate::platform::{
    FileType, HAS_NAME_RESTRICTIONS, bytes_to_path, can_create_symlink, is_possible_name, is_reserved_name,
    normalize_mode, stat_path_no_follow,
};
use crate::store::{ObjectDatabase, TreeEdit};
use crate::worktree::spelling::is_case_insensitive;

/// `state`, with the mode that it has once it is restored.
pub(super) fn normalize_state(state: EntryState) -> EntryState {
    match state {
        EntryState::File { id, mode } => EntryState::File { id, mode: normalize_mode(mode, FileType::File) },
        EntryState::Directory { mode } => {
            EntryState::Directory { mode: normalize_mode(mode, FileType::Directory) }
        }
        _ => state,
    }
}

/// The entries of `target` that can't be created in `directory`, which has `current`, each with the cause.
/// `allows_reserved_names` is for reversing a restore, which must bring back whatever that removed.
pub(super) fn find_unsupported_entries<'a>(
    objects: &ObjectDatabase,
    directory: &Path,
    current: &Tree,
    target: &'a Tree,
    allows_reserved_names: bool,
) -> Result<HashMap<&'a [u8], UnrestoredCause>> {
    let names = target.entries.iter().map(|(name, _)| name.as_slice());
    let mut unsupported: HashMap<_, _> = names
        .filter(|name| is_name_too_long(directory, name))
        .map(|name| (name, UnrestoredCause::ImpossibleName))
        .collect();
    let fold_case = |name: &[u8]| -> String {
        // The file system maps one character to one, so `ß` differs from `SS`.
        let fold_character = |character: char| match character.to_uppercase() {
            mut upper if upper.len() == 1 => upper.next().unwrap_or(character),
            _ => character,
        };
        name.chars().map(fold_character).collect()
    };
    if !HAS_NAME_RESTRICTIONS && current.diff_entries(target).all(|(_, node, _)| node.is_some()) {
        return Ok(unsupported);
    }
    let (existing, added): (Vec<_>, Vec<_>) =
        target.entries.iter().partition(|(name, _)| current.get_entry(name).is_some());
    let ignores_case = LazyCell::new(|| is_case_insensitive(directory));
    let mut folded_names = HashSet::default();
    for (name, node) in existing.into_iter().chain(added) {
        let current_node = current.get_entry(name);
        let is_duplicate = !folded_names.insert(fold_case(name));
        let cause = match node {
            _ if current_node == Some(*node) => continue,
            Node::Skipped(_) => continue,
            Node::Link(id)
                if HAS_NAME_RESTRICTIONS && !can_create_symlink(&objects.read_symlink_target(*id)?) =>
            {
                UnrestoredCause::SymlinkForbidden
            }
            _ if current_node.is_some() => continue,
            _ if !is_possible_name(name) || is_reserved_name(name) && !allows_reserved_names => {
                UnrestoredCause::ImpossibleName
            }
            _ if is_duplicate && *ignores_case => UnrestoredCause::CaseCollision,
            _ => continue,
        };
        unsupported.insert(name.as_slice(), cause);
    }
    Ok(unsupported)
}

/// Most Unix file systems allow 255 bytes, and NTFS as many characters.
fn is_name_too_long(directory: &Path, name: &[u8]) -> bool {
    name.len() > 255
        && directory.ancestors().find(|ancestor| ancestor.is_dir()).is_some_and(|ancestor| {
            let result = stat_path_no_follow(&ancestor.join(bytes_to_path(name)));
            result.is_err_and(|error| error.kind() == ErrorKind::InvalidFilename)
        })
}

/// A tree in which the entries that can't be created are skipped entries.
pub struct SupportedTree {
    pub id: Oid,
    pub unsupported_paths: Vec<(BString, UnrestoredCause)>,
}

/// Prepares `tree` for being written to `destination` as a whole, without the planner.
pub fn skip_unsupported_entries(
    objects: &ObjectDatabase,
    tree: Oid,
    destination: &Path,
) -> Result<SupportedTree> {
    let (mut unsupported_paths, mut edits) = (Vec::new(), Vec::new());
    let mut directories = vec![(BString::default(), tree)];
    while let Some((directory, id)) = directories.pop() {
        let tree = objects.read_tree(id)?;
        let mut causes = find_unsupported_entries(objects, destination, &Tree::default(), &tree, false)?;
        for (name, node) in &tree.entries {
            let path = repo_path::join_path(&directory, name);
            if let Some(cause) = causes.remove(name.as_slice()) {
                let entry = SkippedEntry::new(SkipReason::Unsupported, node.is_directory());
                edits.push((path.clone(), TreeEdit::Set(Node::Skipped(entry))));
                unsupported_paths.push((path, cause));
            } else if let Node::Directory(id) = node {
                directories.push((path, *id));
            }
        }
    }
    let id = match edits.is_empty() {
        true => tree,
        false => objects.edit_tree(tree, edits.iter().map(|(path, edit)| (path, *edit)))?,
    };
    Ok(SupportedTree { id, unsupported_paths })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::objects::test_support::{TreeBuilder, create_memory_database, read_text};

    #[test]
    fn name_that_is_too_long_is_skipped_and_reported() {
        let (objects, long_path) = (create_memory_database(), format!("src/{}", "語".repeat(256)));
        let tree = TreeBuilder::new(&objects).add_file(&long_path, "long").add_file("src/a", "short").build();
        let supported =
            skip_unsupported_entries(&objects, tree, &std::env::temp_dir().join("absent")).unwrap();
        assert_eq!(
            supported.unsupported_paths,
            [(long_path.as_str().into(), UnrestoredCause::ImpossibleName)]
        );
        assert_eq!(read_text(&objects, supported.id, long_path), None);
        assert_eq!(read_text(&objects, supported.id, "src/a").as_deref(), Some("short"));
    }
}
