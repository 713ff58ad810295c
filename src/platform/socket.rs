//! A bidirectional byte stream between a process and its child.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::process::Command;

use super::os;

pub struct LocalSocket(os::Socket);

impl LocalSocket {
    /// Returns the parent's end. It sets the standard input and output of `command`, which has the child's
    /// end and must be dropped after the spawn.
    pub fn connect_to_child(command: &mut Command) -> io::Result<LocalSocket> {
        os::connect_to_child(command).map(LocalSocket)
    }

    /// The child's end of `connect_to_child`.
    pub fn from_stdin() -> io::Result<LocalSocket> {
        os::open_stdin_socket().map(LocalSocket)
    }

    pub fn try_clone(&self) -> io::Result<LocalSocket> {
        self.0.try_clone().map(LocalSocket)
    }

    /// Applies to all clones, and wakes a thread that is blocked in `direction`.
    pub fn shutdown(&self, direction: Shutdown) -> io::Result<()> {
        self.0.shutdown(direction)
    }
}

impl Read for &LocalSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.0).read(buffer)
    }
}

impl Write for &LocalSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        (&self.0).flush()
    }
}
