//! Preserves what a tool call is about to destroy where no checkpoint covers it, and denies what can't be preserved.
//!
//! Before the tool runs, `preserve` mirrors its `targets` into a `Capture`, mostly by hard link. Afterwards,
//! `finalize` removes whatever is unchanged. A capture stays a plain directory: converting it to Git objects
//! would read and copy all that the tool deleted.

mod capture;
mod entry;
mod finalize;
pub mod guard;
mod listing;
pub mod maintenance;
mod preserve;
mod scope;
mod targets;
mod transfer;

pub use capture::{Capture, CaptureHeader, CaptureStore, RestoredSelection};
pub use entry::SavedEntry;
pub use finalize::{finalize_captures, is_stale};
pub use preserve::{Preserver, back_up_files};
pub use scope::CaptureScope;
pub use targets::{ResolvedTarget, analyze_event, resolve_targets};
