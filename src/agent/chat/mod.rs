//! Commands typed into an agent's chat, such as `$rewind restore 3`, for any host.
//!
//! A session stores two values between commands: the turn numbers of its last list, and its pending plan.
//! A response may reach a model, so it never includes a sensitive file's contents.

mod execute;
mod parse;
mod plans;
mod queries;
mod response;
mod session;
mod turn_numbers;

pub use execute::has_answered;
pub use parse::{PREFIX, extract_command, is_confirmation};
pub use response::ChatResponse;
pub use session::Chat;
