//! The project's Git repositories, captured as files: no `git` runs, and no lock is taken in a repository.
//!
//! A Git directory's mutable files are an ordinary tree. Its object files are immutable, so the tree only lists
//! them in a manifest, and the vault keeps them. docs/git-data.md has the format.

mod cache;
mod capture;
mod compaction;
mod discover;
mod exclusions;
mod forget;
mod maintenance;
mod manifest;
mod mutable_files;
mod object_files;
mod replacements;
mod stored;
mod stored_refs;
mod transfer;
mod vault;
mod walk;

pub use capture::{CaptureRequest, capture_git_data};
pub use compaction::compact_vaults;
pub use forget::list_sources_containing;
pub use maintenance::{
    check_vault, collect_vault_garbage, copy_pending_objects, measure_pending_bytes, measure_vault_bytes,
};
pub use stored::StoredRepository;
pub use stored_refs::{read_stored_file, read_stored_reflogs, read_stored_refs};
pub use vault::{ObjectFile, sync_object_files};
