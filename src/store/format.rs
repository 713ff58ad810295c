//! The store's format version, and the checks that keep a program out of a newer store.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;

/// The newest format that this program reads and writes.
pub const FORMAT_VERSION: u32 = 2;
/// The format that introduced extra trees and chunked content.
pub(super) const EXTRA_TREES_FORMAT_VERSION: u32 = 2;
/// The format of a new store. It rises only when the store first uses a newer feature, so that older
/// releases can open the store for as long as possible.
const INITIAL_FORMAT_VERSION: u32 = 1;

/// The format fields of `rewind.json`. Every future format must keep their meaning.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FormatState {
    #[serde(rename = "format")]
    pub version: u32,
    /// The target version of a migration that is running or was interrupted.
    #[serde(rename = "migrating", default, skip_serializing_if = "Option::is_none")]
    pub migration_target: Option<u32>,
}

impl Default for FormatState {
    fn default() -> Self {
        FormatState { version: INITIAL_FORMAT_VERSION, migration_target: None }
    }
}

impl FormatState {
    /// The version that a program must support to use the store.
    pub fn get_required_version(self) -> u32 {
        self.version.max(self.migration_target.unwrap_or(0))
    }

    pub fn is_supported(self) -> bool {
        self.get_required_version() <= FORMAT_VERSION
    }

    pub fn check_supported(self, store_path: &Path) -> Result<()> {
        if self.is_supported() {
            return Ok(());
        }
        let (path, version) = (store_path.display(), self.get_required_version());
        let message =
            format!("The store at {path} has format {version}; this rewind reads up to {FORMAT_VERSION}.");
        Err(Error::new(ErrorCode::NewerFormat, message, Hint::UpgradeRewind))
    }
}
