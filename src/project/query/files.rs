//! Reads a checkpoint's files: `show SEL:PATH` and `export`.

use std::io::Write;
use std::path::Path;

use bstr::BString;

use super::ProjectReader;
use crate::api::ExportResult;
use crate::apply;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::model::{Node, Oid, SkippedEntry, repo_path};
use crate::plan::portability::skip_unsupported_entries;
use crate::project::checkpoint::to_skipped_path;
use crate::project::discovery::resolve_real_path;

impl ProjectReader {
    /// Writes the contents of `path` at the checkpoint `selector` to `output`.
    pub fn show_file(&self, selector: &str, path: &Path, output: &mut dyn Write) -> Result<()> {
        let checkpoint_ref = self.history.resolve_selector(selector)?;
        let tree = self.bulk_cache.build_full_tree(&self.objects, &self.history, checkpoint_ref)?;
        let path = self.project.resolve_in_tree(path, tree)?.swap_remove(0);
        let reason = match self.objects.lookup_path(tree, &path)? {
            Some(Node::File { id, .. } | Node::Link(id)) => {
                return self.objects.copy_content(id, output, Path::new("the output"));
            }
            Some(Node::Directory(_)) => "is a directory".into(),
            Some(Node::Skipped(entry)) => format!("wasn't saved ({})", entry.reason),
            None => "didn't exist".into(),
        };
        let message = format!("{} {reason} at that checkpoint.", repo_path::to_display_string(&path));
        Err(Error::new(ErrorCode::NotFound, message, Hint::ListTurnsForPath))
    }

    /// Writes the files of the checkpoint `selector` to `output_directory`. The store isn't modified.
    pub fn export_checkpoint(&self, selector: &str, output_directory: &Path) -> Result<ExportResult> {
        let checkpoint_ref = self.history.resolve_selector(selector)?;
        let tree = self.bulk_cache.build_full_tree(&self.objects, &self.history, checkpoint_ref)?;
        let output_directory = resolve_real_path(&self.project.working_directory.join(output_directory))?;
        let tree = skip_unsupported_entries(&self.objects, tree, &output_directory)?.id;
        let file_count = apply::export_tree(&self.objects, tree, &output_directory, &self.operation)?;
        let mut skipped_entries = Vec::new();
        self.collect_skipped_entries(tree, b"", &mut skipped_entries)?;
        Ok(ExportResult {
            checkpoint: self.history.build_checkpoint(checkpoint_ref),
            output_directory: output_directory.to_string_lossy().into_owned(),
            files: file_count as u32,
            skipped: skipped_entries.iter().map(to_skipped_path).collect(),
        })
    }

    fn collect_skipped_entries(
        &self,
        tree: Oid,
        directory: &[u8],
        skipped_entries: &mut Vec<(BString, SkippedEntry)>,
    ) -> Result<()> {
        self.objects.read_tree(tree)?.entries.iter().try_for_each(|(name, node)| match *node {
            Node::Directory(subtree) => {
                self.collect_skipped_entries(subtree, &repo_path::join_path(directory, name), skipped_entries)
            }
            node => {
                skipped_entries
                    .extend(node.as_skipped().map(|entry| (repo_path::join_path(directory, name), entry)));
                Ok(())
            }
        })
    }
}
