//! The watcher: a process per large project that tells tool hooks which paths may have changed.
//!
//! It watches the directories that the stat cache has, so it needs no coverage rules, and it only ever adds
//! paths to a scan's hint. docs/watcher.md has the design.

mod changes;
mod client;
mod protocol;
mod quota;
mod server;
mod state;
mod watch_tree;

pub use client::WatcherClient;
pub use server::run_watcher;
pub use state::get_watcher_status;
