//! Recovers the process state that Node changes or hides at startup.

use std::ffi::OsString;
use std::os::fd::{BorrowedFd, RawFd};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::io::{FdFlags, fcntl_setfd};

use super::get_pipe_id;

/// libuv sets close-on-exec on every descriptor below this one, and from here up to the first closed one.
const MARKED_DESCRIPTOR_COUNT: RawFd = 16;

pub fn undo_node_startup() {
    reset_signal_handlers();
    make_descriptors_inheritable();
}

/// Node's handlers exit or start a debugger, and `signal-hook` would chain to them.
#[allow(unsafe_code)]
fn reset_signal_handlers() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGUSR1, libc::SIGXFSZ] {
        // SAFETY: the default action involves no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Node sets close-on-exec on inherited descriptors, even standard output, so a child would lack them.
#[allow(unsafe_code)]
fn make_descriptors_inheritable() {
    let open_descriptors: Vec<_> = (0..=MARKED_DESCRIPTOR_COUNT * 2)
        .filter_map(|number| {
            // SAFETY: the number is only queried, and JavaScript closes nothing while this runs.
            let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
            let (stat, flags) = (fstat(descriptor).ok()?, fcntl_getfl(descriptor).ok()?);
            Some((number, descriptor, stat, flags & OFlags::RWMODE))
        })
        .collect();
    for (number, descriptor, stat, access_mode) in &open_descriptors {
        // Node's own descriptors are event queues, and pipes of which it holds both ends.
        let is_owned_by_node = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Unknown => true,
            FileType::Fifo => get_pipe_id(*descriptor).is_some_and(|id| {
                open_descriptors.iter().any(|(_, other, _, other_mode)| {
                    other_mode != access_mode && get_pipe_id(*other) == Some(id)
                })
            }),
            _ => false,
        };
        if *number <= libc::STDERR_FILENO || !is_owned_by_node {
            let _ = fcntl_setfd(descriptor, FdFlags::empty());
        }
    }
}

#[cfg(not(target_env = "musl"))]
pub fn get_raw_arguments() -> Vec<OsString> {
    std::env::args_os().collect()
}

/// musl doesn't pass the process's arguments to a shared library.
#[cfg(target_env = "musl")]
pub fn get_raw_arguments() -> Vec<OsString> {
    let command_line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    command_line
        .split_inclusive(|&byte| byte == 0)
        .map(|argument| super::path::bytes_to_path(&argument[..argument.len() - 1]).into())
        .collect()
}
