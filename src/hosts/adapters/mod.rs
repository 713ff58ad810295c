//! One adapter for each host, and the helpers that adapters share.

pub mod claude;
mod claude_conversation;
mod claude_protocol;
pub mod codex;
mod codex_conversation;
mod codex_trust;
pub mod copilot;
pub mod cursor;
pub mod gemini;
mod gemini_conversation;
pub mod hatfield;
mod hatfield_settings;
pub mod opencode;
pub mod pi;
pub mod pi_harness;
pub mod qwen;
mod tool_input;
