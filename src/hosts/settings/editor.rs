//! The interface for adding rewind's entries to a text file and removing them.

pub const BOM: &str = "\u{feff}";

/// The edited text. An error message is a clause that completes "Can't edit PATH: ".
pub type EditResult = anyhow::Result<String>;

/// Edits must be idempotent. `text` has no byte-order mark, and is empty for a missing file.
pub trait Editor {
    fn add_entries(&self, text: &str) -> EditResult;

    /// Returns `text` unchanged if it has none of rewind's entries.
    fn remove_entries(&self, text: &str) -> EditResult;

    /// Whether the entries make the host report events. `status` lists the host as installed only then.
    fn registers_hooks(&self) -> bool {
        true
    }

    /// Describes each of rewind's entries in `text` whose options prevent it from recording.
    fn list_defects(&self, _text: &str) -> Vec<String> {
        Vec::new()
    }
}
