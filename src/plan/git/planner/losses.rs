//! Finds the losses that no ref shows: staged content, and linked worktrees outside the checkpoint.

use std::fs;

use bstr::ByteSlice;

use super::{GitPlanner, Location};
use crate::base::error::Result;
use crate::base::unrestored::{GitLoss, UnrestoredCause};
use crate::git::patch::hash_blob;
use crate::git::repository::eol::to_lf;
use crate::git::repository::refs::{BRANCH_PREFIX, RefTarget, StagedFile};
use crate::git_data::{read_stored_file, read_stored_refs};
use crate::model::{Node, Oid, repo_path};
use crate::plan::git::ref_changes::RefComparison;
use crate::plan::git::source::is_absent;
use crate::plan::unrestored::create_unrestored_path;
use crate::platform::{bytes_to_path, path_to_bytes};
use crate::worktree::coverage::BULK_FILE_THRESHOLD_BYTES;

impl GitPlanner<'_> {
    /// The staged versions that neither the repository nor the files in `target_tree` have.
    pub(super) fn list_staged_losses(
        &self,
        (source, work_tree): Location,
        comparison: &RefComparison,
        target_tree: Oid,
    ) -> Result<Vec<GitLoss>> {
        let index_path = repo_path::join_path(&work_tree.git_directory, b"index");
        let stored_index =
            read_stored_file(self.objects, self.objects.lookup_path(source.files, &index_path)?)?;
        let current_index = fs::read(source.resolve_path(&index_path)).unwrap_or_default();
        if stored_index == current_index {
            return Ok(Vec::new());
        }
        let files = comparison.database.find_dropped_staged_files(
            (&stored_index, comparison.target),
            (&current_index, comparison.current),
        );
        let mut losses = Vec::new();
        for file in files.unwrap_or_default() {
            let path = repo_path::join_path(repo_path::split_parent(&work_tree.dot_git).0, &file.path);
            if !self.has_staged_content(self.objects.lookup_path(target_tree, &path)?, &file)? {
                losses.push(GitLoss::StagedFile { path: repo_path::to_display_string(&path) });
            }
        }
        Ok(losses)
    }

    fn has_staged_content(&self, node: Option<Node>, file: &StagedFile) -> Result<bool> {
        let Some(id) = node.and_then(Node::get_content_id) else { return Ok(false) };
        let size = self.objects.get_content_size(id)?;
        if size > BULK_FILE_THRESHOLD_BYTES {
            // Hashing bulk data would delay every preview.
            return Ok(size as u32 == file.disk_size);
        }
        let content = self.objects.read_content(id, BULK_FILE_THRESHOLD_BYTES)?;
        let is_staged_blob = |bytes: &[u8]| hash_blob(bytes, file.id.object_format()) == file.id;
        Ok(is_staged_blob(&content) || is_staged_blob(&to_lf(&content)))
    }

    /// Reports the repository's linked worktrees that no longer exist, and whose files the checkpoint lacks.
    pub(super) fn record_removed_worktrees(&mut self, (source, work_tree): Location) -> Result<()> {
        if work_tree.is_linked() {
            return Ok(());
        }
        let parent = repo_path::join_path(&work_tree.common_directory, b"worktrees");
        for (name, node) in
            &self.objects.read_tree_or_empty(self.objects.lookup_path(source.files, &parent)?)?.entries
        {
            let directory = repo_path::join_path(&parent, name);
            let is_covered = source.work_trees.iter().any(|other| other.git_directory == directory);
            let Some(tree) = node.get_tree_id().filter(|_| !is_covered) else { continue };
            let git_directory = source.resolve_path(&directory);
            let resolve_link = |link: &[u8]| git_directory.join(bytes_to_path(link.trim_end()));
            let dot_git =
                resolve_link(&read_stored_file(self.objects, self.objects.lookup_path(tree, b"gitdir")?)?);
            // `git worktree move` changes the link.
            let current_link = fs::read(git_directory.join("gitdir")).ok();
            let is_missing = current_link.as_ref().is_none_or(|link| is_absent(&resolve_link(link)));
            if let Some(path) = dot_git.parent().filter(|_| is_missing && is_absent(&dot_git)) {
                let head = match read_stored_refs(self.objects, tree)?.head {
                    Some(RefTarget::Symbolic(name)) => {
                        name.strip_prefix(BRANCH_PREFIX).unwrap_or(&name).into()
                    }
                    Some(RefTarget::Direct(id)) => id.to_string(),
                    None => continue,
                };
                let cause =
                    UnrestoredCause::GitWorktreeRemoved { head, is_registered: current_link.is_some() };
                self.unrestored.push(create_unrestored_path(path_to_bytes(path), cause));
            }
        }
        Ok(())
    }
}
