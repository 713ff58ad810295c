//! Measures stores, and computes the limit on all of them together.

use std::path::Path;

use crate::config::Config;
use crate::external::maintenance::measure_capture_bytes;
use crate::git_data::measure_vault_bytes;
use crate::platform::get_disk_space;
use crate::store::Store;

/// The default `maxTotalBytes` is the size of the disk divided by this.
const DEFAULT_DISK_DIVISOR: u64 = 10;

/// The disk space that `store` uses. Object files that it shares with the project don't count.
pub fn measure_store_bytes(store: &Store) -> u64 {
    store.measure_bytes() + measure_vault_bytes(store) + measure_capture_bytes(store)
}

pub fn get_total_limit(home: &Path, config: &Config) -> u64 {
    let get_default = || {
        let space = get_disk_space(home).ok().filter(|space| space.total > 0);
        space.map_or(u64::MAX, |space| space.total / DEFAULT_DISK_DIVISOR)
    };
    config.max_total_bytes.unwrap_or_else(get_default)
}

/// The most bulk data that one project may capture.
pub fn get_bulk_limit(home: &Path, config: &Config) -> u64 {
    config.max_bulk_bytes.min(get_total_limit(home, config))
}
