//! A turn's deletions that the user should know of.

#[derive(Clone, Debug)]
pub struct DeletionNotice {
    /// The turn's id.
    pub short_id: String,
    /// A directory of bulk data, or a `.git`, counts as one.
    pub file_count: usize,
    /// A deleted path that Git can't give back and that no agent wrote. A directory ends in a slash.
    pub irreplaceable_path: Option<String>,
}
