//! Undo capsules: the unstaged diff of tracked files, as a binary Git patch.
//!
//! [`capture_patch`] creates the patch and a [`CapsuleStore`] stores it; [`CapsuleCatalog`] adds labels.
//! To restore one, pass its bytes in
//! `Request::Capsule`. This module never writes to a project.

mod capture;
mod catalog;
mod storage;

pub use capture::capture_patch;
pub use catalog::CapsuleCatalog;
pub use storage::{CapsuleStore, MAX_CAPSULES, MAX_ENTRIES};

use crate::api::capsule::CapsuleSkipped;

/// A patch that isn't saved yet. Its paths are relative to the root of the work tree.
pub struct CapturedPatch {
    pub patch: Vec<u8>,
    pub skipped: Vec<CapsuleSkipped>,
}
