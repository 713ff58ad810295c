//! Identifies the state of the pack files.

/// The packs that were verified when a cache was saved. The cache is valid only while all are unmodified.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PackSetFingerprint {
    /// A reboot can lose the content of packs that weren't synced.
    pub boot_id: u64,
    /// The fingerprint of each pack, sorted.
    pub packs: Vec<u64>,
}
