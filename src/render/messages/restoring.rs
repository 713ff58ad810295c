//! The text of a revert's conflict hint, and of the notice about a turn's deletions.

use super::Message;
use crate::base::deletion_notice::DeletionNotice;
use crate::base::revert_conflict::RevertConflicts;

impl Message for RevertConflicts {
    fn format_message(&self, prefix: &str) -> String {
        let format_command = |flag| {
            let separator = if self.path_arguments.is_empty() { "" } else { " -- " };
            format!(
                "`{prefix} {} {flag}{separator}{}`",
                self.request_arguments,
                self.path_arguments.join(" ")
            )
        };
        let advice = match (self.has_conflict_free_paths, self.is_changed_only_by_turns) {
            (true, _) => format!("To revert the rest: {}.", format_command("--skip-conflicts")),
            (false, true) => {
                format!("Revert the later change first, or use `{prefix} restore` to roll back both.")
            }
            (false, false) => {
                format!(
                    "Edit the conflicting lines by hand, or use `{prefix} restore` to discard the later changes too."
                )
            }
        };
        let merge_advice = match self.has_text_conflicts {
            true => format!(" To write conflict markers: {}.", format_command("--merge")),
            false => String::new(),
        };
        format!("Nothing was changed. {advice}{merge_advice}")
    }
}

impl Message for DeletionNotice {
    fn format_message(&self, prefix: &str) -> String {
        let DeletionNotice { short_id, file_count, irreplaceable_path } = self;
        // A newline in the path must not split the notice.
        let (subject, pronoun) =
            match (irreplaceable_path.as_ref().map(crate::render::escape_text), file_count) {
                (Some(path), 1) => (format!("{path}, which Git can't give back"), "it"),
                (Some(path), _) => {
                    (format!("{file_count} files, including {path}, which Git can't give back"), "them")
                }
                (None, _) => (format!("{file_count} files"), "them"),
            };
        format!("this turn deleted {subject}. `{prefix} restore {short_id} --deleted` restores {pronoun}.")
    }
}
