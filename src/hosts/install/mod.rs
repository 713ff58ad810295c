//! `install`, `uninstall`, and the host reports of `doctor` and `status`.
//!
//! An adapter lists its install targets. Installing, removing and checking them is the same for every host.

mod detection;
pub mod diagnose;
#[cfg(test)]
mod hook_command_tests;
pub mod setup;
