//! The pack format: entries, indexes, deltas and compression.

pub mod delta;
pub mod encode;
pub mod reader;
pub mod zlib;
