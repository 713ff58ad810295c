//! A file whose entire content belongs to rewind.

use anyhow::ensure;

use super::editor::{EditResult, Editor};

/// Identifies a generated file. It is in a comment.
pub const MARKER: &str = "Written by `rewind install`.";

pub struct GeneratedFile {
    /// Contains [`MARKER`].
    pub content: String,
    pub registers_hooks: bool,
}

impl Editor for GeneratedFile {
    fn add_entries(&self, text: &str) -> EditResult {
        ensure!(text.trim().is_empty() || text.contains(MARKER), "`rewind install` didn't write it");
        Ok(self.content.clone())
    }

    fn remove_entries(&self, text: &str) -> EditResult {
        Ok(if text.contains(MARKER) { String::new() } else { text.into() })
    }

    fn registers_hooks(&self) -> bool {
        self.registers_hooks
    }
}
