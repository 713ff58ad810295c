//! What `install` records about each file that it changes, in `installs/` under rewind's home.
//!
//! If the file is unmodified since, `uninstall` restores its original text byte for byte. Otherwise it removes
//! only rewind's entries.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    /// `None` if `install` created the file.
    #[serde(rename = "original")]
    pub original_text: Option<String>,
    /// The [`hash_bytes`] of the text that `install` wrote.
    #[serde(rename = "installed")]
    pub installed_hash: String,
    /// How many of the file's ancestors `install` created.
    #[serde(rename = "folders")]
    pub created_directory_count: usize,
}

impl Receipt {
    pub fn get_path(home: &Path, target_path: &Path) -> PathBuf {
        home.join("installs").join(hash_bytes(target_path.as_os_str().as_encoded_bytes()))
    }

    /// `None` if the receipt is missing or invalid.
    pub fn read(receipt_path: &Path) -> Option<Receipt> {
        serde_json::from_slice(&fs::read(receipt_path).ok()?).ok()
    }
}

pub fn hash_bytes(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(bytes))
}
