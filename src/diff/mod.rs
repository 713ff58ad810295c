//! Compares and merges stored trees and files.

pub mod file_renames;
pub mod line_origins;
pub mod merge;
pub mod renames;
pub mod text_merge;
pub mod tree_diff;
