//! Reads shell commands without executing any part of them, and removes secrets from commands and prompts.

mod analysis;
#[cfg(test)]
mod analysis_tests;
mod analyzer;
mod bash;
mod cmd;
mod error;
mod here_documents;
mod label;
mod limits;
pub mod parse;
mod powershell;
mod programs;
#[cfg(test)]
mod tests;
mod tokens;
mod utilities;
pub mod word;

#[cfg(any(test, feature = "fuzzing"))]
pub use analysis::Dialect;
pub use analysis::{Analysis, Context, Effect, Target};
pub use analyzer::analyze_command;
pub use label::format_command_label;
pub use tokens::redact_tokens;
