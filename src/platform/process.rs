//! Starting, detaching and exiting processes, and their descriptor tables.

use std::ffi::OsStr;
use std::io;
use std::process::{Child, Command, ExitStatus};

use super::environment::ENVIRONMENT_PATHS;
use super::os;

/// Raises the soft limit on open files. A directory walk holds one descriptor per level per thread, and
/// the default on macOS is 256.
pub fn raise_open_file_limit() {
    os::raise_open_file_limit();
}

/// Makes `command` start with the open file limit that this process inherited. Call it after the last
/// `raise_open_file_limit` that precedes the spawn.
pub fn restore_open_file_limit(command: &mut Command) {
    os::restore_open_file_limit(command);
}

/// Grows the descriptor table. Call it while there is one thread: with more, Linux blocks for about 10 ms
/// each time the table doubles.
pub fn reserve_descriptors() {
    os::reserve_descriptors();
}

/// Closes the inherited descriptors other than the standard streams. They would keep the parent's pipes
/// open and its locks held for the lifetime of this process.
pub fn close_inherited_descriptors() {
    os::close_inherited_descriptors();
}

/// Reverts the signal handlers and descriptor flags that Node set at startup, so that this process and its
/// children behave as under the native executable. No JavaScript may run afterwards.
pub fn undo_node_startup() {
    os::undo_node_startup();
}

/// Spawns `command` so that it doesn't receive the Ctrl-C and Ctrl-Z that a terminal sends to this process.
pub fn spawn_in_new_process_group(command: &mut Command) -> io::Result<Child> {
    os::spawn_in_new_process_group(command)
}

/// Spawns `command`, which must call `detach_process`, with an empty environment except for the temporary
/// directory. It holds neither this process's working directory nor its pipes.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    os::spawn_detached(command.env_clear().current_dir("/"), &ENVIRONMENT_PATHS.temporary)
}

/// `Command::new` for a program that the user named. On Windows it also finds scripts, such as `npm.cmd`.
pub fn create_user_command(program: &OsStr) -> Command {
    os::create_user_command(program)
}

/// Makes this process outlive its parent's session, and lowers its CPU priority.
pub fn detach_process() {
    os::detach_process();
}

/// The exit code that a shell reports for `status`: 128 plus the signal number for a killed process.
pub fn get_shell_exit_code(status: ExitStatus) -> u8 {
    os::get_shell_exit_code(status)
}

/// Exits without running exit handlers, which may wait for a blocked thread.
pub fn exit_immediately(code: u8) -> ! {
    os::exit_immediately(code)
}
