//! The target of a capsule restore: the current tree with the capsule's patch applied, in reverse or forward.

use bstr::BStr;
use foldhash::HashSet;

use super::{RestoreTarget, TargetEntries};
use crate::api::{Action, PlanTitle};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::diff::tree_diff::EntryState;
use crate::git::patch::reverse::{apply_patch, reverse_patch};
use crate::git::patch::{FileState, PatchFileKind};
use crate::model::{DEFAULT_DIRECTORY_MODE, Node, Oid, repo_path};
use crate::plan::PlanContext;
use crate::plan::current_state::PathLookup;
use crate::platform::is_executable;
use crate::store::objects::content::MAX_PATCH_CONTENT_BYTES;

impl PlanContext<'_> {
    pub(super) fn build_capsule_target(
        &self,
        name: &str,
        patch: &[u8],
        is_forward: bool,
    ) -> Result<RestoreTarget> {
        let objects = self.current.objects;
        let create_error = |path: &[u8], reason: String| {
            let message = format!("The capsule changes {}, {reason}.", repo_path::to_display_string(path));
            Error::new(ErrorCode::Capsule, message, Hint::RestoreCapsuleElsewhere)
        };
        let mut read_file = |path: &BStr| {
            let is_forbidden = repo_path::iter_ancestors(path)
                .chain([&**path])
                .any(|prefix| self.current.coverage.get_mandatory_skip_reason(prefix).is_some());
            let (kind, id) = match self.current.resolve_path(path)? {
                _ if is_forbidden => return Err(create_error(path, "which rewind never writes".into())),
                PathLookup::Resolved(Some(Node::Skipped(_))) => {
                    return Err(create_error(path, "which can't be read".into()));
                }
                PathLookup::Resolved(Some(Node::File { id, mode })) => {
                    (if is_executable(mode) { PatchFileKind::Executable } else { PatchFileKind::Plain }, id)
                }
                PathLookup::Resolved(Some(Node::Link(id))) => (PatchFileKind::Link, id),
                _ => return Ok(None),
            };
            Ok(Some(FileState { kind, bytes: objects.read_content(id, MAX_PATCH_CONTENT_BYTES)? }))
        };
        let files = if is_forward {
            apply_patch(patch, &mut read_file)
        } else {
            reverse_patch(patch, &mut read_file)
        }?;
        let removed_paths: HashSet<_> =
            files.iter().filter(|(_, state)| state.is_none()).map(|(path, _)| path.as_slice()).collect();
        let (mut entries, mut directories) = (TargetEntries::new(), TargetEntries::new());
        for (path, state) in &files {
            let current = match self.current.resolve_path(path)? {
                // The patch may itself remove the file that obstructs a directory.
                PathLookup::NonDirectoryAncestor(ancestor) if removed_paths.contains(ancestor) => None,
                PathLookup::NonDirectoryAncestor(ancestor) => {
                    return Err(create_error(
                        path,
                        format!(
                            "but {} is a file or symlink, not a directory",
                            repo_path::to_display_string(ancestor)
                        ),
                    ));
                }
                PathLookup::Resolved(node) => node,
            };
            // A new entry's mode is limited by its parent's mode, which approximates the user's umask.
            let mut parent_mode = objects.read_tree(self.current.tree)?.mode & DEFAULT_DIRECTORY_MODE;
            for directory in repo_path::iter_ancestors(path).filter(|_| state.is_some()) {
                match self.current.resolve_path(directory)? {
                    PathLookup::Resolved(Some(Node::Directory(id))) => {
                        parent_mode = objects.read_tree(id)?.mode & DEFAULT_DIRECTORY_MODE
                    }
                    _ => {
                        directories.insert(
                            directory.into(),
                            Some(EntryState::Directory { mode: parent_mode | 0o700 }),
                        );
                    }
                }
            }
            let entry = state.as_ref().map(|state| {
                objects
                    .write_content(&state.bytes)
                    .map(|id| build_capsule_entry(state.kind, id, current, parent_mode))
            });
            entries.insert(path.clone(), entry.transpose()?);
        }
        // Like `git apply`, remove directories that become empty. The planner keeps those that don't.
        let required_directories: HashSet<_> = files
            .iter()
            .filter(|(_, state)| state.is_some())
            .flat_map(|(path, _)| repo_path::iter_ancestors(path))
            .collect();
        for directory in removed_paths.iter().flat_map(|path| repo_path::iter_ancestors(path)) {
            if !required_directories.contains(directory) && !repo_path::is_within(self.cwd, directory) {
                entries.entry(directory.into()).or_insert(None);
            }
        }
        self.build_edited_target(
            Action::Capsule,
            if is_forward {
                PlanTitle::ApplyCapsule { name: name.into() }
            } else {
                PlanTitle::RevertCapsule { name: name.into() }
            },
            &directories,
            &entries,
        )
    }
}

/// A patch records only the executable bit, so the other permission bits of `current` are preserved.
fn build_capsule_entry(kind: PatchFileKind, id: Oid, current: Option<Node>, parent_mode: u16) -> EntryState {
    let mode = if let Some(Node::File { mode, .. }) = current { mode } else { 0o600 | parent_mode & 0o044 };
    match (kind, is_executable(mode)) {
        (PatchFileKind::Link, _) => EntryState::Link(id),
        (PatchFileKind::Executable, false) => {
            EntryState::File { id, mode: mode | 0o100 | (mode & 0o044) >> 2 }
        }
        (PatchFileKind::Plain, true) => EntryState::File { id, mode: mode & !0o111 },
        _ => EntryState::File { id, mode },
    }
}
