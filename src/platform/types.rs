//! Plain data that the portable interface and the OS implementations share.

use xxhash_rust::xxh3::xxh3_64;

/// The name prefix of the temporary files and directories that maintenance may remove.
pub(super) const TEMP_PREFIX: &str = ".tmp-";

/// The discriminants are part of `FileStat::compute_fingerprint`, which the stat cache stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    File = 0,
    Symlink = 1,
    Directory = 2,
    /// A socket, FIFO or device.
    Special = 3,
}

/// The user and group of a file, or those that a process acts as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileOwner {
    pub(super) user_id: u32,
    pub(super) group_id: u32,
}

impl FileOwner {
    pub const SUPERUSER: FileOwner = FileOwner { user_id: 0, group_id: 0 };
}

#[derive(Clone, Copy, Debug)]
pub struct FileStat {
    pub kind: FileType,
    /// Permission bits, in POSIX encoding.
    pub mode: u16,
    pub size: u64,
    pub mtime_ns: i64,
    pub ctime_ns: i64,
    pub inode: u64,
    pub device: u64,
    pub link_count: u64,
    pub owner: FileOwner,
}

impl FileStat {
    /// A nonzero hash of `kind`, `mode`, `size`, `mtime_ns`, `ctime_ns` and `inode`.
    pub fn compute_fingerprint(&self) -> u64 {
        let kind_and_mode = (self.kind as u64) << 16 | u64::from(self.mode);
        let fields = [kind_and_mode, self.size, self.mtime_ns as u64, self.ctime_ns as u64, self.inode];
        xxh3_64(fields.map(u64::to_le_bytes).as_flattened()).max(1)
    }

    pub fn is_same_file(&self, other: &FileStat) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }
}

/// Why a rename is certain to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "each OS has a subset")]
pub enum RenameObstacle {
    MountPoint,
    /// The immutable or append-only flag.
    Immutable,
    ImmutableParent,
    ReadOnlyMount,
    /// The parent directory isn't writable, and belongs to another user.
    ForeignParent,
    /// The entry belongs to another user, which forbids a `chmod`, and a rename in a sticky directory.
    ForeignOwner,
    /// Another process has the entry open, and doesn't share the right to delete it.
    InUse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum FileSystemKind {
    /// A store through a mapping to a clean page updates ctime, and a writable mapping makes a read lease fail.
    Writeback,
    /// tmpfs: a writable mapping makes a read lease fail, but pages never become clean. Also NTFS.
    Memory,
    /// overlayfs. A read lease proves nothing, because a mapping moves to the underlying inode. A merged
    /// directory has the timestamps of its top layer only, and the other layers can change between mounts.
    Overlay,
    /// Local, but a read lease proves nothing.
    OtherLocal,
    /// Refuses a lease whenever its server hasn't granted one.
    Network,
    /// FUSE, VM shares and everything else.
    Unknown,
}

impl FileSystemKind {
    /// Whether directory timestamps and rename flags follow POSIX and the manual.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Writeback | Self::Memory | Self::Overlay | Self::OtherLocal)
    }
}

pub struct DiskSpace {
    /// Bytes available to an unprivileged user.
    pub free: u64,
    /// The file system's size in bytes.
    pub total: u64,
}

/// The signals that a `SignalGuard` can catch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Interrupt,
    Terminate,
    Hangup,
    Quit,
    User1,
    User2,
}

pub const TERMINATION_SIGNALS: [Signal; 4] =
    [Signal::Interrupt, Signal::Terminate, Signal::Hangup, Signal::Quit];
