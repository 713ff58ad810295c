//! The text of the warnings about the capture of Git data.

use super::Message;
use crate::base::git_data_warning::GitDataWarning;

impl Message for GitDataWarning {
    fn format_message(&self, _prefix: &str) -> String {
        use GitDataWarning::*;
        match self {
            CaptureFailed { directory, cause } => format!(
                "The Git data in {directory} isn't saved, although the files are. {cause} Fix that, or exclude \
                 that path in .rewindignore."
            ),
            CaptureTimedOut { directory } => format!(
                "The Git data in {directory} isn't saved yet: reading it timed out. `rewind save` waits for it."
            ),
            RepositoryUnstable { directory } => format!(
                "The Git data in {directory} isn't in this checkpoint, because it kept changing while it was \
                 read. The next checkpoint tries again."
            ),
            ObjectsPending { directory } => format!(
                "The Git objects in {directory} are being saved in the background, and can't all be restored \
                 until that ends. `rewind save` waits for it."
            ),
            NoSpaceForObjects { directory } => format!(
                "Some Git objects in {directory} aren't saved: they have to be copied, and the store's disk is \
                 too full. Free some space, or set REWIND_HOME to a directory on the project's file system."
            ),
            ForgetErasesRepository { directory } => format!(
                "The saved Git data of {directory} may contain these paths, so all of it is erased, including \
                 commits and stashes that the repository no longer has. What the repository still has is saved \
                 again by the next checkpoint: remove the paths from its history first, or forget {directory} too."
            ),
        }
    }
}
