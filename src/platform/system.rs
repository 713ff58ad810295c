//! The clock, the boot id and disk space.

use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::xxh3_64;

use super::os;
use super::types::DiskSpace;

/// Nanoseconds since the Unix epoch.
pub fn get_time_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_nanos() as i64)
}

/// Milliseconds since the Unix epoch.
pub fn get_time_ms() -> i64 {
    get_time_ns() / 1_000_000
}

/// Changes at every reboot, and therefore after every power failure. `None` if the OS doesn't report it.
pub fn get_boot_id() -> Option<u64> {
    static BOOT_ID: OnceLock<Option<u64>> = OnceLock::new();
    *BOOT_ID.get_or_init(|| os::read_boot_id().map(|id| xxh3_64(&id)))
}

/// The space on the file system that contains `path`.
pub fn get_disk_space(path: &Path) -> io::Result<DiskSpace> {
    os::get_disk_space(path)
}
