//! Linux-only system calls and `/proc` files.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::fs::{self, AtFlags, StatxAttributes, StatxFlags};

use super::directory::{create_file_at, remove_file_at};
use super::sync::write_to_device;
use crate::platform::types::{FileSystemKind, RenameObstacle};

pub const IS_CASE_INSENSITIVE: bool = false;
pub const CAN_SYNC_FILE_SYSTEM: bool = true;

const F_SETSIG: libc::c_int = 10;
/// Since Linux 6.8. The kernel reuses the ids of `STATX_MNT_ID`.
const STATX_MNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);

pub fn read_boot_id() -> Option<[u8; 36]> {
    let mut id = [0; 36];
    File::open("/proc/sys/kernel/random/boot_id").ok()?.read_exact(&mut id).ok().map(|()| id)
}

pub fn get_file_system_kind(file: &File) -> FileSystemKind {
    match fs::fstatfs(file).map(|status| status.f_type as u32) {
        // ext2 to ext4, XFS, Btrfs, F2FS and bcachefs.
        Ok(0xef53 | 0x5846_5342 | 0x9123_683e | 0xf2f5_2010 | 0xca45_1a4e) => FileSystemKind::Writeback,
        Ok(0x0102_1994) => FileSystemKind::Memory,
        Ok(0x794c_7630) => FileSystemKind::Overlay,
        // ZFS.
        Ok(0x2fc1_2fc1) => FileSystemKind::OtherLocal,
        // NFS, CIFS and SMB2.
        Ok(0x6969 | 0xff53_4d42 | 0xfe53_4d42) => FileSystemKind::Network,
        _ => FileSystemKind::Unknown,
    }
}

pub fn get_unique_mount_id(file: &File) -> Option<u64> {
    let stat = fs::statx(file, c"", AtFlags::EMPTY_PATH, STATX_MNT_ID_UNIQUE).ok()?;
    (stat.stx_mask & STATX_MNT_ID_UNIQUE.bits() != 0).then_some(stat.stx_mnt_id)
}

pub fn find_rename_obstacle(parent: &File, name: &[u8]) -> Option<RenameObstacle> {
    let attributes =
        fs::statx(parent, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty()).ok()?.stx_attributes;
    if attributes.intersects(StatxAttributes::IMMUTABLE | StatxAttributes::APPEND) {
        return Some(RenameObstacle::Immutable);
    }
    attributes.contains(StatxAttributes::MOUNT_ROOT).then_some(RenameObstacle::MountPoint)
}

pub fn ensure_materialized(_parent: &File, _name: &[u8]) -> io::Result<()> {
    Ok(())
}

/// An id that both ends of a pipe share.
pub fn get_pipe_id(descriptor: BorrowedFd) -> Option<u64> {
    fs::fstat(descriptor).ok().map(|stat| stat.st_ino)
}

pub fn clone_file_at(source: &File, directory: &File, name: &[u8]) -> io::Result<()> {
    let file = create_file_at(directory, name)?;
    Ok(fs::ioctl_ficlone(&file, source).inspect_err(|_| drop(remove_file_at(directory, name)))?)
}

pub fn sync_file(file: &File) -> io::Result<()> {
    write_to_device(file)
}

/// Makes every write to the file system of `file` durable.
pub fn sync_device(file: &File) -> io::Result<()> {
    Ok(fs::syncfs(file)?)
}

/// A hint: the sync that follows reports any error.
pub fn start_writeback(file: &File) {
    sync_file_range(file, libc::SYNC_FILE_RANGE_WRITE);
}

pub fn clean_pages(file: &File) -> bool {
    sync_file_range(file, libc::SYNC_FILE_RANGE_WAIT_BEFORE | libc::SYNC_FILE_RANGE_WRITE)
}

#[allow(unsafe_code)]
fn sync_file_range(file: &File, flags: libc::c_uint) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) == 0 }
}

/// The system-wide size of the page cache's unwritten pages.
pub fn get_dirty_kib() -> Option<u64> {
    let meminfo = std::fs::read_to_string("/proc/meminfo").ok()?;
    meminfo.split_once("\nDirty:")?.1.split_whitespace().next()?.parse().ok()
}

#[allow(unsafe_code)]
pub fn detect_writer(file: &File) -> Option<bool> {
    // SAFETY: none of these commands takes a pointer.
    let fcntl = |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
    // A broken lease sends SIGIO by default, which terminates the process.
    if fcntl(F_SETSIG, libc::SIGURG) == 0 && fcntl(libc::F_SETLEASE, libc::F_RDLCK) == 0 {
        // Released immediately, because a lease blocks other processes' opens for writing.
        fcntl(libc::F_SETLEASE, libc::F_UNLCK);
        return Some(false);
    }
    let has_writer = io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
        && get_file_system_kind(file) != FileSystemKind::Network;
    has_writer.then_some(true)
}
