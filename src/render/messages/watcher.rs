//! The text of the watcher's states and warnings.

use super::Message;
use crate::api::WatcherState;
use crate::base::watch_warning::{MISS_RETRY_DELAY_HOURS, WatchWarning};

impl Message for WatchWarning {
    fn format_message(&self, _prefix: &str) -> String {
        match self {
            WatchWarning::MissedChange { path } => format!(
                "The watcher missed a change to {path}. It is saved now, but the tool checkpoints just before may \
                 lack it. Hooks in this project scan every file for {MISS_RETRY_DELAY_HOURS} hours after a miss."
            ),
            WatchWarning::LimitReached => {
                "Too few inotify watches are free, so hooks scan every file. rewind uses at most half of \
                 fs.inotify.max_user_watches, for up to 16 projects; raise that limit, or wait for other sessions \
                 to end."
                    .into()
            }
            WatchWarning::UnsupportedFileSystem => {
                "The project's file system doesn't report every change, so hooks scan every file.".into()
            }
            WatchWarning::Failed { cause } => format!(
                "The watcher failed: {cause}. Hooks scan every file, and start it again within 5 minutes."
            ),
        }
    }
}

impl Message for WatcherState {
    fn format_message(&self, _prefix: &str) -> String {
        match self {
            WatcherState::Running => "running",
            WatcherState::Starting => "starting",
            WatcherState::Stopped => "not running; the next hook starts it",
            WatcherState::NotNeeded => "not needed at this size",
            WatcherState::Off => "off, as the config has \"watch\": false",
            WatcherState::Unsupported => "not available on this operating system",
            WatcherState::Failed => "not running, after a failure",
            WatcherState::Disabled => "disabled, after it missed a change",
        }
        .into()
    }
}
