//! The `stat` family of system calls.

use std::fs::File;
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{self, AtFlags};

use crate::platform::types::{DiskSpace, FileOwner, FileStat, FileType};

pub fn stat_file(file: &File) -> io::Result<FileStat> {
    Ok(convert_stat(fs::fstat(file)?))
}

pub fn stat_path(path: &Path) -> io::Result<FileStat> {
    Ok(convert_stat(fs::stat(path)?))
}

pub fn stat_path_no_follow(path: &Path) -> io::Result<FileStat> {
    Ok(convert_stat(fs::lstat(path)?))
}

pub fn stat_at(parent: &File, name: &[u8]) -> io::Result<FileStat> {
    Ok(convert_stat(fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?))
}

pub fn get_inode_and_birth_time(path: &Path) -> io::Result<(u64, SystemTime)> {
    let metadata = std::fs::metadata(path)?;
    Ok((metadata.ino(), metadata.created()?))
}

pub fn find_entries_by_inode(directory: &Path, inode: u64) -> io::Result<impl Iterator<Item = PathBuf>> {
    let entries = std::fs::read_dir(directory)?.flatten();
    Ok(entries.filter(move |entry| entry.ino() == inode).map(|entry| entry.path()))
}

pub fn get_disk_space(path: &Path) -> io::Result<DiskSpace> {
    let stat = fs::statvfs(path)?;
    Ok(DiskSpace { free: stat.f_bavail * stat.f_frsize, total: stat.f_blocks * stat.f_frsize })
}

// The fields' widths differ by target.
#[allow(clippy::unnecessary_cast)]
fn convert_stat(raw: fs::Stat) -> FileStat {
    let to_nanoseconds = |seconds: i64, nanos: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
    FileStat {
        kind: match fs::FileType::from_raw_mode(raw.st_mode) {
            fs::FileType::RegularFile => FileType::File,
            fs::FileType::Symlink => FileType::Symlink,
            fs::FileType::Directory => FileType::Directory,
            _ => FileType::Special,
        },
        mode: (raw.st_mode & 0o7777) as u16,
        size: raw.st_size as u64,
        mtime_ns: to_nanoseconds(raw.st_mtime as i64, raw.st_mtime_nsec as i64),
        ctime_ns: to_nanoseconds(raw.st_ctime as i64, raw.st_ctime_nsec as i64),
        inode: raw.st_ino as u64,
        device: raw.st_dev as u64,
        link_count: raw.st_nlink as u64,
        owner: FileOwner { user_id: raw.st_uid, group_id: raw.st_gid },
    }
}
