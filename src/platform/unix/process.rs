//! Resource limits, descriptors, sessions and exit statuses.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const TARGET_OPEN_FILE_LIMIT: u64 = 10_240;
const RESERVED_DESCRIPTOR_COUNT: RawFd = 1000;
const BACKGROUND_NICENESS: i32 = 10;
const SIGNAL_EXIT_CODE_BASE: i32 = 128;

/// `RLIMIT_NOFILE` before `raise_open_file_limit` changed it.
static INHERITED_OPEN_FILE_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// The soft limit, or `None` if it is unlimited.
pub fn get_open_file_limit() -> Option<u64> {
    getrlimit(Resource::Nofile).current
}

pub fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < TARGET_OPEN_FILE_LIMIT) {
        INHERITED_OPEN_FILE_LIMIT.get_or_init(|| limit);
        limit.current = Some(limit.maximum.unwrap_or(u64::MAX).min(TARGET_OPEN_FILE_LIMIT));
        let _ = setrlimit(Resource::Nofile, limit);
    }
}

#[allow(unsafe_code)]
pub fn restore_open_file_limit(command: &mut Command) {
    if let Some(&limit) = INHERITED_OPEN_FILE_LIMIT.get() {
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    }
}

pub fn reserve_descriptors() {
    let _ = rustix::io::fcntl_dupfd_cloexec(io::stderr(), RESERVED_DESCRIPTOR_COUNT);
}

#[allow(unsafe_code)]
pub fn close_inherited_descriptors() {
    let entries = ["/proc/self/fd", "/dev/fd"].into_iter().find_map(|path| fs::read_dir(path).ok());
    let descriptors: Vec<RawFd> = match entries {
        Some(entries) => {
            entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
        }
        None => (0..libc::FD_SETSIZE as RawFd).collect(),
    };
    for descriptor in descriptors.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: neither call takes a pointer. Descriptors that this process owns have `FD_CLOEXEC`.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
}

pub fn duplicate_stdin() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

pub fn spawn_in_new_process_group(command: &mut Command) -> io::Result<Child> {
    command.process_group(0).spawn()
}

pub fn spawn_detached(command: &mut Command, temp_directory: &Path) -> io::Result<Child> {
    command.env("TMPDIR", temp_directory).spawn()
}

pub fn create_user_command(program: &OsStr) -> Command {
    Command::new(program)
}

pub fn detach_process() {
    let _ = rustix::process::setsid();
    let _ = rustix::process::nice(BACKGROUND_NICENESS);
}

pub fn get_shell_exit_code(status: ExitStatus) -> u8 {
    status.code().unwrap_or_else(|| SIGNAL_EXIT_CODE_BASE + status.signal().unwrap_or(0)) as u8
}

pub fn exit_immediately(code: u8) -> ! {
    signal_hook::low_level::exit(code.into())
}
