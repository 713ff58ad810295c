//! macOS refuses to rename a directory that isn't writable, even within one parent. Linux does so only when
//! the parent changes.

use std::fs::File;
use std::io;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

/// Calls `rename`. If that is denied, calls it again while the read-only directories among `entries`, each a
/// parent and a name, are writable by their owner.
pub(super) fn retry_with_write_access(
    entries: &[(&File, &[u8])],
    rename: impl Fn() -> rustix::io::Result<()>,
) -> rustix::io::Result<()> {
    match rename() {
        Err(Errno::ACCESS) => {}
        result => return result,
    }
    let directories: Vec<_> =
        entries.iter().filter_map(|(parent, name)| grant_write_access(parent, name).ok()?).collect();
    if directories.is_empty() {
        return Err(Errno::ACCESS);
    }
    let result = rename();
    for (directory, mode) in directories {
        // An error is ignored: the caller must learn that the rename happened.
        let _ = fs::fchmod(directory, mode);
    }
    result
}

/// Returns the directory and its previous mode, or `None` unless `name` is a read-only directory.
fn grant_write_access(parent: &File, name: &[u8]) -> io::Result<Option<(File, Mode)>> {
    let raw_mode = fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
    let mode = Mode::from_raw_mode(raw_mode);
    if FileType::from_raw_mode(raw_mode) != FileType::Directory || mode.contains(Mode::WUSR) {
        return Ok(None);
    }
    let directory =
        fs::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    fs::fchmod(&directory, mode | Mode::WUSR)?;
    Ok(Some((directory.into(), mode)))
}
