//! Open file description locks. Unlike POSIX locks, they survive the close of another descriptor for the file.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

#[allow(unsafe_code)]
pub fn try_lock_range_shared(file: &File, offset: u32, length: u32) -> io::Result<bool> {
    // SAFETY: `flock` contains only integers, and `l_pid` must be 0.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_whence) = (libc::F_RDLCK as _, libc::SEEK_SET as _);
    (lock.l_start, lock.l_len) = (offset.into(), length.into());
    // SAFETY: `file` is open, and `lock` outlives the call.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &lock) } == 0 {
        return Ok(true);
    }
    let error = io::Error::last_os_error();
    if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) { Ok(false) } else { Err(error) }
}
