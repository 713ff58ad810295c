//! Undo for what coding agents do to files.
//!
//! Data flows one way: `worktree` -> `store` -> `history` -> `plan` -> `apply`. `project` is the facade over
//! them, and `cli`, `hosts` and `node` are its front ends. `scripts/check-layers.js` has the layer order.

#![deny(unsafe_code)]
// Parts of `platform` and `service` serve only the addon. The default build reports dead code.
#![cfg_attr(not(feature = "node"), allow(dead_code))]

mod agent;
mod api;
mod apply;
mod base;
mod bulk;
mod capsule;
mod cli;
mod config;
mod diff;
mod external;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod git;
mod git_data;
mod history;
mod hosts;
mod maintenance;
mod model;
#[cfg(feature = "node")]
pub mod node;
mod plan;
mod platform;
mod project;
mod render;
mod service;
mod shell;
mod store;
mod watcher;
mod worktree;

pub use cli::run_cli;
pub use platform::reserve_descriptors;
pub use service::protocol::WORKER_COMMAND;
pub use service::worker::run_worker;
