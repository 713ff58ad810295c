//! Plain data with no I/O: object ids, trees, project paths, events and records.

pub mod chunk_list;
pub mod event;
mod node;
mod object_id;
mod object_writer;
mod raw_tree;
pub mod record;
pub mod repo_path;
pub mod shell_command;
pub mod snapshot;
mod tree;
mod tree_metadata;

pub use node::{Node, SkippedEntry};
pub use object_id::{ObjectHasher, ObjectKind, Oid};
pub use object_writer::{NullObjectWriter, ObjectWriter, STREAMING_THRESHOLD_BYTES};
pub use tree::{Tree, write_tree};
pub use tree_metadata::DEFAULT_DIRECTORY_MODE;
