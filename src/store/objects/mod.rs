//! The store's object database.

mod chunk_reader;
mod chunker;
pub mod content;
pub mod database;
pub mod fingerprint;
mod large_blobs;
mod overlay;
pub mod pack_set;
pub mod pack_writer;
#[cfg(test)]
pub mod test_support;
#[cfg(test)]
mod tests;
mod tree_cache;
pub mod tree_editor;
pub mod verification;
