//! File and volume metadata, always read through a handle: a directory entry's copy can be stale.

use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::SystemTime;

use windows_sys::Wdk::System::SystemInformation::{NtQuerySystemInformation, SystemTimeOfDayInformation};
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::SystemServices::{
    FILE_PERSISTENT_ACLS, IO_REPARSE_TAG_AF_UNIX, IO_REPARSE_TAG_APPEXECLINK, IO_REPARSE_TAG_MOUNT_POINT,
    IO_REPARSE_TAG_SYMLINK,
};

use super::handle::{check_result, check_status, open_path, query_information};
use super::path::get_final_path;
use super::permissions::{get_effective_owner, normalize_mode};
use crate::platform::types::{DiskSpace, FileStat, FileSystemKind, FileType};

/// 1970 in a `FILETIME`, which counts 100 ns from 1601.
const UNIX_EPOCH_TICKS: i64 = 116_444_736_000_000_000;
/// Set in the tag of every reparse point that stands for another file.
const NAME_SURROGATE_BIT: u32 = 1 << 29;

pub(super) fn get_reparse_tag(file: &File) -> io::Result<u32> {
    Ok(query_information::<FILE_ATTRIBUTE_TAG_INFO>(file, FileAttributeTagInfo)?.ReparseTag)
}

pub(super) fn classify_file(file: &File, attributes: u32) -> io::Result<FileType> {
    let tag = if attributes & FILE_ATTRIBUTE_REPARSE_POINT == 0 { 0 } else { get_reparse_tag(file)? };
    Ok(classify_attributes(attributes, tag))
}

/// A reparse point that isn't a link, as OneDrive and deduplication set, marks an ordinary entry.
pub(super) fn classify_attributes(attributes: u32, reparse_tag: u32) -> FileType {
    match reparse_tag {
        IO_REPARSE_TAG_SYMLINK | IO_REPARSE_TAG_MOUNT_POINT => FileType::Symlink,
        IO_REPARSE_TAG_AF_UNIX | IO_REPARSE_TAG_APPEXECLINK => FileType::Special,
        _ if reparse_tag & NAME_SURROGATE_BIT != 0 => FileType::Special,
        _ if attributes & FILE_ATTRIBUTE_DIRECTORY != 0 => FileType::Directory,
        _ => FileType::File,
    }
}

pub fn stat_file(file: &File) -> io::Result<FileStat> {
    let mut information = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: `information` outlives the call.
    check_result(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut information) })?;
    let basic: FILE_BASIC_INFO = query_information(file, FileBasicInfo)?;
    let kind = classify_file(file, basic.FileAttributes)?;
    let join_halves = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let to_nanoseconds = |ticks: i64| ticks.wrapping_sub(UNIX_EPOCH_TICKS).wrapping_mul(100);
    Ok(FileStat {
        kind,
        mode: normalize_mode(
            if basic.FileAttributes & FILE_ATTRIBUTE_READONLY == 0 { 0o200 } else { 0 },
            kind,
        ),
        size: join_halves(information.nFileSizeHigh, information.nFileSizeLow),
        mtime_ns: to_nanoseconds(basic.LastWriteTime),
        // FAT has no change time.
        ctime_ns: to_nanoseconds(if basic.ChangeTime == 0 { basic.LastWriteTime } else { basic.ChangeTime }),
        inode: join_halves(information.nFileIndexHigh, information.nFileIndexLow),
        device: information.dwVolumeSerialNumber.into(),
        link_count: information.nNumberOfLinks.into(),
        owner: get_effective_owner(),
    })
}

pub fn stat_path(path: &Path) -> io::Result<FileStat> {
    stat_file(&open_path(path, 0, 0)?)
}

pub fn stat_path_no_follow(path: &Path) -> io::Result<FileStat> {
    stat_file(&open_path(path, 0, FILE_FLAG_OPEN_REPARSE_POINT)?)
}

pub fn get_inode_and_birth_time(path: &Path) -> io::Result<(u64, SystemTime)> {
    let file = open_path(path, 0, 0)?;
    Ok((stat_file(&file)?.inode, file.metadata()?.created()?))
}

pub fn find_entries_by_inode(directory: &Path, inode: u64) -> io::Result<impl Iterator<Item = PathBuf>> {
    let paths = std::fs::read_dir(directory)?.flatten().map(|entry| entry.path());
    Ok(paths.filter(move |path| stat_path_no_follow(path).is_ok_and(|stat| stat.inode == inode)))
}

pub(super) fn get_volume_flags(file: &File) -> io::Result<u32> {
    let mut flags = 0;
    // SAFETY: only `flags` is requested.
    check_result(unsafe {
        GetVolumeInformationByHandleW(
            file.as_raw_handle(),
            null_mut(),
            0,
            null_mut(),
            null_mut(),
            &mut flags,
            null_mut(),
            0,
        )
    })?;
    Ok(flags)
}

pub fn get_file_system_kind(file: &File) -> FileSystemKind {
    match get_final_path(file, VOLUME_NAME_DOS) {
        Ok(path) if path.as_os_str().as_encoded_bytes().starts_with(br"\\?\UNC\") => FileSystemKind::Network,
        // NTFS and ReFS may defer timestamps while a writer has the file open, so no age proves it unchanged.
        // FAT doesn't update a directory's timestamps.
        Ok(_) if get_volume_flags(file).is_ok_and(|flags| flags & FILE_PERSISTENT_ACLS != 0) => {
            FileSystemKind::Memory
        }
        _ => FileSystemKind::Unknown,
    }
}

pub fn get_unique_mount_id(_file: &File) -> Option<u64> {
    None
}

pub fn get_disk_space(path: &Path) -> io::Result<DiskSpace> {
    // The call needs a directory, with a trailing separator.
    let path = path.canonicalize()?;
    let directory = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) }.join("");
    let units: Vec<u16> = directory.as_os_str().encode_wide().chain([0]).collect();
    let mut space = DiskSpace { free: 0, total: 0 };
    // SAFETY: `units` is terminated, and `space` outlives the call.
    check_result(unsafe {
        GetDiskFreeSpaceExW(units.as_ptr(), &mut space.free, &mut space.total, null_mut())
    })?;
    Ok(space)
}

/// The boot time, less the adjustments that the clock has had since.
pub fn read_boot_id() -> Option<[u8; 8]> {
    let mut fields = [0u64; 6];
    // SAFETY: the size is that of `fields`, and of `SYSTEM_TIMEOFDAY_INFORMATION`.
    let status = unsafe {
        NtQuerySystemInformation(
            SystemTimeOfDayInformation,
            fields.as_mut_ptr().cast(),
            size_of_val(&fields) as u32,
            &mut 0,
        )
    };
    let [boot_time, _, _, _, boot_time_bias, _] = fields;
    check_status(status).ok().map(|()| boot_time.wrapping_sub(boot_time_bias).to_le_bytes())
}
