//! The `*at` system calls behind `Directory`.

use std::fs::File;
use std::io;
use std::path::Path;

use bstr::BString;
use rustix::fs::{self, Access, AtFlags, Gid, Mode, OFlags, RawMode, RenameFlags, Uid};
use rustix::io::Errno;

use super::permissions::get_user_id;
use super::read_only_rename::retry_with_write_access;
use super::stat::{stat_at, stat_file};
use super::{ensure_materialized, find_rename_obstacle};
use crate::platform::types::{FileOwner, RenameObstacle};

const DIRECTORY_FLAGS: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

pub fn open_directory(path: &Path) -> io::Result<File> {
    Ok(fs::open(path, DIRECTORY_FLAGS, Mode::empty())?.into())
}

pub fn open_directory_at(parent: &File, name: &[u8]) -> io::Result<File> {
    ensure_materialized(parent, name)?;
    Ok(fs::openat(parent, name, DIRECTORY_FLAGS | OFlags::NOFOLLOW, Mode::empty())?.into())
}

/// At most `max_count` names, in the file system's order.
pub fn read_names(directory: &File, max_count: usize) -> io::Result<Vec<BString>> {
    let mut names = Vec::new();
    for entry in fs::Dir::new(open_directory_at(directory, b".")?)? {
        let entry = entry?;
        match entry.file_name().to_bytes() {
            b"." | b".." => {}
            _ if names.len() == max_count => break,
            name => names.push(BString::from(name)),
        }
    }
    Ok(names)
}

pub fn open_file_at(parent: &File, name: &[u8]) -> io::Result<File> {
    ensure_materialized(parent, name)?;
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    Ok(fs::openat(parent, name, flags, Mode::empty())?.into())
}

pub fn open_file_at_following_symlinks(parent: &File, name: &[u8]) -> io::Result<File> {
    Ok(fs::openat(parent, name, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
}

pub fn read_symlink_at(parent: &File, name: &[u8]) -> io::Result<Vec<u8>> {
    Ok(fs::readlinkat(parent, name, Vec::new())?.into_bytes())
}

pub fn create_file_at(parent: &File, name: &[u8]) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(fs::openat(parent, name, flags, Mode::RUSR | Mode::WUSR)?.into())
}

pub fn create_directory_at(parent: &File, name: &[u8]) -> io::Result<()> {
    Ok(fs::mkdirat(parent, name, Mode::RWXU)?)
}

pub fn create_symlink_at(parent: &File, name: &[u8], target: &[u8]) -> io::Result<()> {
    Ok(fs::symlinkat(target, parent, name)?)
}

pub fn set_directory_mode(directory: &File, mode: u16) -> io::Result<()> {
    Ok(fs::fchmod(directory, Mode::from_raw_mode(mode as RawMode))?)
}

pub fn set_owner_at(parent: &File, name: &[u8], owner: FileOwner) -> io::Result<()> {
    let (user, group) = (Some(Uid::from_raw(owner.user_id)), Some(Gid::from_raw(owner.group_id)));
    Ok(fs::chownat(parent, name, user, group, AtFlags::SYMLINK_NOFOLLOW)?)
}

pub fn remove_file_at(parent: &File, name: &[u8]) -> io::Result<()> {
    Ok(fs::unlinkat(parent, name, AtFlags::empty())?)
}

pub fn remove_directory_at(parent: &File, name: &[u8]) -> io::Result<()> {
    Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}

pub fn rename_at(source: &File, from: &[u8], destination: &File, to: &[u8]) -> io::Result<()> {
    let rename = || fs::renameat_with(source, from, destination, to, RenameFlags::NOREPLACE);
    match retry_with_write_access(&[(source, from)], rename) {
        Err(error) if is_flag_unsupported(error) => match stat_at(destination, to) {
            Ok(_) => Err(Errno::EXIST.into()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(retry_with_write_access(&[(source, from)], || {
                    fs::renameat(source, from, destination, to)
                })?)
            }
            Err(error) => Err(error),
        },
        result => Ok(result?),
    }
}

/// Without `RENAME_NOREPLACE`, as on NFS, a hard link still fails atomically if `to` exists.
pub fn rename_private_at(parent: &File, from: &[u8], to: &[u8]) -> io::Result<()> {
    let rename = || fs::renameat_with(parent, from, parent, to, RenameFlags::NOREPLACE);
    match retry_with_write_access(&[(parent, from)], rename) {
        Err(error) if is_flag_unsupported(error) => {
            match fs::linkat(parent, from, parent, to, AtFlags::empty()) {
                // If the unlink fails, the caller's cleanup of `from` repeats it.
                Ok(()) => remove_file_at(parent, from).or(Ok(())),
                Err(Errno::EXIST) => Err(Errno::EXIST.into()),
                Err(_) => rename_at(parent, from, parent, to),
            }
        }
        result => Ok(result?),
    }
}

/// Returns false if the file system doesn't support the exchange.
pub fn exchange_at(parent: &File, left: &[u8], right: &[u8]) -> io::Result<bool> {
    let exchange = || fs::renameat_with(parent, left, parent, right, RenameFlags::EXCHANGE);
    match retry_with_write_access(&[(parent, left), (parent, right)], exchange) {
        // overlayfs returns `EXDEV` for a directory of a lower layer.
        Err(error) if is_flag_unsupported(error) || error == Errno::XDEV => Ok(false),
        result => Ok(result.map(|()| true)?),
    }
}

pub fn find_write_obstacle(directory: &File) -> Option<RenameObstacle> {
    match fs::accessat(directory, ".", Access::WRITE_OK, AtFlags::empty()) {
        Err(Errno::ROFS) => Some(RenameObstacle::ReadOnlyMount),
        _ if find_rename_obstacle(directory, b".") == Some(RenameObstacle::Immutable) => {
            Some(RenameObstacle::ImmutableParent)
        }
        Err(Errno::ACCESS) if stat_file(directory).ok()?.owner.user_id != get_user_id() => {
            Some(RenameObstacle::ForeignParent)
        }
        _ => None,
    }
}

fn is_flag_unsupported(error: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP].contains(&error)
}
