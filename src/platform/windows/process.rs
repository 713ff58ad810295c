//! Handle inheritance, process groups, jobs and exit codes.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::windows::io::AsHandle;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Once;

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, STATUS_CONTROL_C_EXIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::{
    BELOW_NORMAL_PRIORITY_CLASS, CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, DETACHED_PROCESS,
    GetCurrentProcess, SetPriorityClass, TerminateProcess,
};

/// Handle values are multiples of 4. An inherited one has the value that it has in the parent.
const MAX_INHERITED_HANDLE: usize = 0x8000;
const INTERRUPTED_EXIT_CODE: u8 = 130;
/// The extensions that `Command` can run, in the order of the default `PATHEXT`.
const PROGRAM_EXTENSIONS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];
const DETACHED_FLAGS: u32 = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;

pub fn get_open_file_limit() -> Option<u64> {
    None
}

pub fn raise_open_file_limit() {}

pub fn restore_open_file_limit(_command: &mut Command) {}

pub fn reserve_descriptors() {}

/// A child inherits every inheritable handle, so it would keep a host's pipes open. Inherited handles can't be
/// told from the runtime's own, so they are only made private. `Command` duplicates those that it passes on.
pub fn close_inherited_descriptors() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for value in (4..MAX_INHERITED_HANDLE).step_by(4) {
            // SAFETY: the call only clears a flag, and fails for a value that isn't a handle.
            unsafe { SetHandleInformation(value as _, HANDLE_FLAG_INHERIT, 0) };
        }
    });
}

pub fn undo_node_startup() {}

pub fn get_raw_arguments() -> Vec<OsString> {
    env::args_os().collect()
}

pub fn duplicate_stdin() -> io::Result<File> {
    Ok(io::stdin().as_handle().try_clone_to_owned()?.into())
}

pub fn spawn_in_new_process_group(command: &mut Command) -> io::Result<Child> {
    command.creation_flags(DETACHED_FLAGS).spawn()
}

pub fn spawn_detached(command: &mut Command, temp_directory: &Path) -> io::Result<Child> {
    close_inherited_descriptors();
    // System libraries fail to load without `SystemRoot`.
    command.env("TMP", temp_directory).envs(env::var_os("SystemRoot").map(|value| ("SystemRoot", value)));
    // A host may end its job, with every process in it. Not every job allows leaving it.
    let result = command.creation_flags(DETACHED_FLAGS | CREATE_BREAKAWAY_FROM_JOB).spawn();
    result.or_else(|_| spawn_in_new_process_group(command))
}

/// `Command` searches only for `program.exe`. The working directory isn't searched, as in PowerShell.
pub fn create_user_command(program: &OsStr) -> Command {
    let directories: Vec<PathBuf> = match Path::new(program).components().count() {
        1 => env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .filter(|path| path.is_absolute())
            .collect(),
        _ => vec![PathBuf::new()],
    };
    let names = PROGRAM_EXTENSIONS.map(|extension| [program, extension.as_ref()].join(OsStr::new("")));
    let mut candidates =
        directories.iter().flat_map(|directory| names.iter().map(|name| directory.join(name)));
    Command::new(candidates.find(|path| path.is_file()).unwrap_or_else(|| program.into()))
}

pub fn detach_process() {
    // SAFETY: the calls take no pointer.
    unsafe { SetPriorityClass(GetCurrentProcess(), BELOW_NORMAL_PRIORITY_CLASS) };
}

/// An exit code has 32 bits. One that doesn't fit must still be a failure.
pub fn get_shell_exit_code(status: ExitStatus) -> u8 {
    match status.code() {
        Some(STATUS_CONTROL_C_EXIT) => INTERRUPTED_EXIT_CODE,
        code => code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX),
    }
}

pub fn exit_immediately(code: u8) -> ! {
    // SAFETY: the calls take no pointer.
    unsafe { TerminateProcess(GetCurrentProcess(), code.into()) };
    std::process::exit(code.into())
}
