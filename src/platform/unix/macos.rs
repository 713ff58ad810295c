//! macOS-only system calls. It has no file leases, `syncfs` or `sync_file_range`.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::{io, ptr};

use rustix::fs::{self, AtFlags};

use super::sync::{is_sync_unsupported, write_to_device};
use crate::platform::types::{FileSystemKind, RenameObstacle};

pub const IS_CASE_INSENSITIVE: bool = true;
pub const CAN_SYNC_FILE_SYSTEM: bool = false;

/// From `<sys/stat.h>`: a file provider, such as iCloud Drive, has evicted the entry's content.
const SF_DATALESS: u32 = 0x4000_0000;
/// From `<sys/proc_info.h>`.
const PROC_PIDFDPIPEINFO: libc::c_int = 6;

#[allow(unsafe_code)]
pub fn read_boot_id() -> Option<[u8; 64]> {
    let mut id = [0; 64];
    let mut size = id.len();
    let name = c"kern.bootsessionuuid".as_ptr();
    // SAFETY: `size` is the buffer's length, and no new value is passed.
    let status = unsafe { libc::sysctlbyname(name, id.as_mut_ptr().cast(), &mut size, ptr::null_mut(), 0) };
    (status == 0).then_some(id)
}

pub fn get_file_system_kind(file: &File) -> FileSystemKind {
    match fs::fstatfs(file).map(|status| status.f_fstypename.map(|byte| byte as u8)) {
        Ok(name) if name.starts_with(b"apfs\0") || name.starts_with(b"hfs\0") => FileSystemKind::OtherLocal,
        _ => FileSystemKind::Unknown,
    }
}

pub fn get_unique_mount_id(_file: &File) -> Option<u64> {
    None
}

pub fn find_rename_obstacle(parent: &File, name: &[u8]) -> Option<RenameObstacle> {
    let stat = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
    if stat.st_flags & (libc::UF_IMMUTABLE | libc::SF_IMMUTABLE | libc::UF_APPEND | libc::SF_APPEND) != 0 {
        return Some(RenameObstacle::Immutable);
    }
    (stat.st_dev != fs::fstat(parent).ok()?.st_dev).then_some(RenameObstacle::MountPoint)
}

/// Fails for a dataless entry, because reading it would download it (Apple's TN3150).
pub fn ensure_materialized(parent: &File, name: &[u8]) -> io::Result<()> {
    match fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) if stat.st_flags & SF_DATALESS != 0 && name != b"." => {
            Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is only in the cloud"))
        }
        _ => Ok(()),
    }
}

/// An id that both ends of a pipe share. Each end has its own inode.
#[allow(unsafe_code)]
pub fn get_pipe_id(descriptor: BorrowedFd) -> Option<u64> {
    // `struct pipe_fdinfo`, which ends with `pipe_handle`, `pipe_peerhandle` and two 32-bit fields.
    let mut info = [0_u64; 23];
    let (size, number) = (size_of_val(&info) as libc::c_int, descriptor.as_raw_fd());
    // SAFETY: `size` is the buffer's length.
    let written_size = unsafe {
        libc::proc_pidfdinfo(libc::getpid(), number, PROC_PIDFDPIPEINFO, info.as_mut_ptr().cast(), size)
    };
    let [.., handle, peer_handle, _] = info;
    (written_size == size).then_some(handle.max(peer_handle))
}

pub fn clone_file_at(source: &File, directory: &File, name: &[u8]) -> io::Result<()> {
    Ok(fs::fclonefileat(source, directory, name, fs::CloneFlags::NOOWNERCOPY)?)
}

pub fn sync_file(file: &File) -> io::Result<()> {
    match fs::fcntl_fullfsync(file) {
        // SMB rejects `F_FULLFSYNC` but supports `fsync`.
        Err(error) if is_sync_unsupported(error) => write_to_device(file),
        result => Ok(result?),
    }
}

/// Flushes the device's cache, which makes every earlier `write_to_device` durable.
pub fn sync_device(file: &File) -> io::Result<()> {
    sync_file(file)
}

pub fn start_writeback(_file: &File) {}

pub fn clean_pages(_file: &File) -> bool {
    false
}

pub fn get_dirty_kib() -> Option<u64> {
    None
}

pub fn detect_writer(_file: &File) -> Option<bool> {
    None
}
