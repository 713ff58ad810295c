//! The building blocks of an installation: target files, and editors that preserve their formatting.

pub mod change;
pub mod editor;
pub mod environment;
mod finding;
pub mod flat_hook_entries;
pub mod generated_file;
pub mod hook_command;
pub mod hook_entries;
pub mod hook_shell;
pub mod json;
mod receipt;
pub mod skill;
pub mod target;
pub mod yaml;
