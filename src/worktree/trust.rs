//! Decides when an unchanged stat proves unchanged content.
//!
//! Two kinds of write leave timestamps unchanged: one within a clock tick of the previous write, and a store
//! through a shared mapping to a page that is still dirty.

use std::fs::File;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use xxhash_rust::xxh3::xxh3_64;

use super::ScanTrigger;
use crate::platform::{
    Directory, FileStat, FileSystemKind, clean_pages, detect_writer, get_boot_id, get_file_system_kind,
};

/// Equal to no computed fingerprint, so a cache entry that has it is never reused.
pub const NO_FINGERPRINT: u64 = 0;

/// Kernels take timestamps from a coarse clock.
const RACY_NS: i64 = 25_000_000;
/// Replaces `RACY_NS` on file systems whose timestamp resolution is 1 s or, like FAT, 2 s.
const COARSE_RACY_NS: i64 = 2_100_000_000;
/// By default Linux writes a dirty page back within 35 s, and macOS within 30 s.
const WRITEBACK_WINDOW_NS: i64 = 40_000_000_000;
/// Provisional files past this count in one scan come from a copy or a checkout, and get `Recheck::Deferred`.
const MAX_EAGER_RECHECKS: u64 = 8;

/// When a file is read again although its stat is unchanged. A read after the writeback window is the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Recheck {
    #[default]
    Never,
    /// In every scan.
    Eager,
    /// In every scan, except those of hooks within the writeback window.
    Deferred,
}

/// What a file's stat proves about content that is read after the assessment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// Any later write changes the stat.
    Trusted,
    /// The file may have a dirty mapping, and the system can't tell. See `Recheck`.
    Provisional,
    /// A process has the file open or mapped for writing, so every scan reads it.
    Untrusted,
}

/// How long a directory's unchanged stat proves an unchanged listing.
#[derive(Clone, Copy)]
enum ListingValidity {
    Always,
    /// On overlayfs a directory has the stat of its top layer, and other layers can change between mounts.
    WithinMount {
        boot_id: u64,
        mount_id: u64,
    },
    /// FUSE and network file systems may add an entry without updating the directory's timestamps.
    Never,
}

impl ListingValidity {
    fn from_directory(directory: &Directory) -> Self {
        match directory.get_file_system_kind() {
            FileSystemKind::Overlay => match get_boot_id().zip(directory.get_unique_mount_id()) {
                Some((boot_id, mount_id)) => Self::WithinMount { boot_id, mount_id },
                None => Self::Never,
            },
            kind if kind.is_local() => Self::Always,
            _ => Self::Never,
        }
    }

    fn compute_fingerprint(self, stat: &FileStat) -> u64 {
        let (boot_id, mount_id) = match self {
            Self::Always => (0, 0),
            Self::WithinMount { boot_id, mount_id } => (boot_id, mount_id),
            Self::Never => return NO_FINGERPRINT,
        };
        // Only `device` distinguishes a directory from an overlay that has it as its top layer.
        let fields = [stat.compute_fingerprint(), stat.device, boot_id, mount_id];
        xxh3_64(fields.map(u64::to_le_bytes).as_flattened()).max(1)
    }
}

/// A property of file systems that is queried once per device.
struct DeviceCache<T>(RwLock<Vec<(u64, T)>>);

impl<T: Copy> DeviceCache<T> {
    fn get_or_query(&self, device: u64, query: impl FnOnce() -> T) -> T {
        let entries = self.0.read();
        if let Some(&(_, value)) = entries.iter().find(|entry| entry.0 == device) {
            return value;
        }
        drop(entries);
        let value = query();
        self.0.write().push((device, value));
        value
    }
}

pub struct TrustPolicy {
    started_ns: i64,
    file_system_kinds: DeviceCache<FileSystemKind>,
    listing_validities: DeviceCache<ListingValidity>,
    new_provisional_count: AtomicU64,
}

impl TrustPolicy {
    pub fn new(started_ns: i64) -> Self {
        TrustPolicy {
            started_ns,
            file_system_kinds: DeviceCache(RwLock::default()),
            listing_validities: DeviceCache(RwLock::default()),
            new_provisional_count: AtomicU64::new(0),
        }
    }

    fn is_in_writeback_window(&self, stat: &FileStat) -> bool {
        stat.ctime_ns > self.started_ns - WRITEBACK_WINDOW_NS
    }

    /// Whether a file whose `stat` matches the cache must be read anyway.
    pub fn is_recheck_due(&self, recheck: Recheck, stat: &FileStat, trigger: ScanTrigger) -> bool {
        match recheck {
            Recheck::Never => false,
            Recheck::Eager => true,
            Recheck::Deferred => trigger == ScanTrigger::Command || !self.is_in_writeback_window(stat),
        }
    }

    /// The schedule for a file that was just read. `previous` is its schedule under the same stat.
    pub fn schedule_recheck(&self, trust: Trust, previous: Recheck) -> Recheck {
        match (trust, previous) {
            (Trust::Trusted | Trust::Untrusted, _) => Recheck::Never,
            (Trust::Provisional, Recheck::Eager | Recheck::Deferred) => previous,
            _ if self.new_provisional_count.fetch_add(1, Relaxed) < MAX_EAGER_RECHECKS => Recheck::Eager,
            _ => Recheck::Deferred,
        }
    }

    /// The fingerprint of `stat`, or `NO_FINGERPRINT` if a write in the same clock tick could leave it unchanged.
    pub fn get_fingerprint(&self, stat: &FileStat) -> u64 {
        let is_coarse = stat.ctime_ns % 1_000_000_000 == 0;
        let margin_ns = if is_coarse { COARSE_RACY_NS } else { RACY_NS };
        let is_racy = stat.ctime_ns > self.started_ns - margin_ns
            || stat.mtime_ns.abs_diff(self.started_ns) < margin_ns as u64;
        if is_racy { NO_FINGERPRINT } else { stat.compute_fingerprint() }
    }

    /// The fingerprint to cache with the listing of `directory`, or `NO_FINGERPRINT` if it can't be reused.
    pub fn get_listing_fingerprint(&self, directory: &Directory, stat: &FileStat) -> u64 {
        if self.get_fingerprint(stat) == NO_FINGERPRINT {
            return NO_FINGERPRINT;
        }
        self.get_listing_validity(directory, stat).compute_fingerprint(stat)
    }

    /// Whether `directory` still has the listing that was cached with `cached_fingerprint`.
    pub fn is_listing_current(
        &self,
        cached_fingerprint: u64,
        directory: &Directory,
        stat: &FileStat,
    ) -> bool {
        let is_valid = |validity: ListingValidity| validity.compute_fingerprint(stat) == cached_fingerprint;
        // `Always` is tried first because it needs no system call.
        cached_fingerprint != NO_FINGERPRINT
            && (is_valid(ListingValidity::Always) || is_valid(self.get_listing_validity(directory, stat)))
    }

    fn get_listing_validity(&self, directory: &Directory, stat: &FileStat) -> ListingValidity {
        self.listing_validities.get_or_query(stat.device, || ListingValidity::from_directory(directory))
    }

    /// Call before reading `file`: a writer that has closed the file afterwards may have written during the read.
    pub fn assess_file(&self, file: &File, stat: &FileStat) -> Trust {
        if self.get_fingerprint(stat) == NO_FINGERPRINT {
            return Trust::Untrusted;
        }
        let kind = self.file_system_kinds.get_or_query(stat.device, || get_file_system_kind(file));
        let is_recent = self.is_in_writeback_window(stat);
        decide_trust(kind, is_recent, || clean_pages(file), || detect_writer(file))
    }
}

/// `is_recent`: the file's ctime is within the writeback window.
fn decide_trust(
    kind: FileSystemKind,
    is_recent: bool,
    clean_pages: impl FnOnce() -> bool,
    detect_writer: impl FnOnce() -> Option<bool>,
) -> Trust {
    let lease_detects_mappings = matches!(kind, FileSystemKind::Writeback | FileSystemKind::Memory);
    // The pages are normally clean after the window, but the kernel's writeback interval is configurable.
    if !is_recent && (!lease_detects_mappings || kind == FileSystemKind::Writeback && clean_pages()) {
        return Trust::Trusted;
    }
    match detect_writer() {
        Some(true) => Trust::Untrusted,
        Some(false) if lease_detects_mappings => Trust::Trusted,
        _ if is_recent => Trust::Provisional,
        _ => Trust::Trusted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::FileSystemKind::*;
    use crate::platform::stat_file;
    use crate::worktree::trust::Trust::*;

    #[test]
    fn trust_depends_on_file_system_age_and_writer() {
        let writer_states = [Some(false), Some(true), None];
        for (kind, is_recent, expected) in [
            (Writeback, true, [Trusted, Untrusted, Provisional]),
            (Writeback, false, [Trusted, Trusted, Trusted]),
            (Memory, true, [Trusted, Untrusted, Provisional]),
            (Memory, false, [Trusted, Untrusted, Trusted]),
            (Overlay, true, [Provisional, Untrusted, Provisional]),
            (OtherLocal, true, [Provisional, Untrusted, Provisional]),
            (OtherLocal, false, [Trusted, Trusted, Trusted]),
        ] {
            let actual = writer_states.map(|writer| decide_trust(kind, is_recent, || true, || writer));
            assert_eq!(actual, expected, "{kind:?}, is_recent = {is_recent}");
        }
        assert_eq!(decide_trust(Writeback, false, || false, || Some(true)), Untrusted);
    }

    #[test]
    fn hooks_defer_the_rechecks_of_a_checkout_until_the_writeback_window_ends() {
        let stat = stat_file(&tempfile::tempfile().unwrap()).unwrap();
        let policy = TrustPolicy::new(stat.ctime_ns + WRITEBACK_WINDOW_NS / 2);
        for _ in 0..MAX_EAGER_RECHECKS {
            assert_eq!(policy.schedule_recheck(Provisional, Recheck::Never), Recheck::Eager);
        }
        assert_eq!(policy.schedule_recheck(Provisional, Recheck::Never), Recheck::Deferred);
        assert_eq!(policy.schedule_recheck(Provisional, Recheck::Eager), Recheck::Eager);
        assert_eq!(policy.schedule_recheck(Trusted, Recheck::Deferred), Recheck::Never);
        assert!(policy.is_recheck_due(Recheck::Eager, &stat, ScanTrigger::ToolHook));
        assert!(policy.is_recheck_due(Recheck::Deferred, &stat, ScanTrigger::Command));
        assert!(!policy.is_recheck_due(Recheck::Deferred, &stat, ScanTrigger::ToolHook));
        let later_policy = TrustPolicy::new(stat.ctime_ns + WRITEBACK_WINDOW_NS);
        assert!(later_policy.is_recheck_due(Recheck::Deferred, &stat, ScanTrigger::ToolHook));
    }

    #[test]
    fn a_file_with_an_open_writer_is_trusted_after_the_writeback_window() {
        let writer = tempfile::NamedTempFile::new().unwrap();
        let file = File::open(writer.path()).unwrap();
        let stat = stat_file(&file).unwrap();
        let assess = |age_ns| TrustPolicy::new(stat.ctime_ns + age_ns).assess_file(&file, &stat);
        assert_ne!(assess(WRITEBACK_WINDOW_NS / 2), Trusted);
        let expected = if get_file_system_kind(&file) == Memory { Untrusted } else { Trusted };
        assert_eq!(assess(WRITEBACK_WINDOW_NS + 1), expected);
    }
}
