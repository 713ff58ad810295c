//! Unix domain socket pairs.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use super::process::duplicate_stdin;

pub type Socket = UnixStream;

pub fn connect_to_child(command: &mut Command) -> io::Result<Socket> {
    let (parent_end, child_end) = UnixStream::pair()?;
    command.stdin(OwnedFd::from(child_end)).stdout(Stdio::null());
    Ok(parent_end)
}

pub fn open_stdin_socket() -> io::Result<Socket> {
    Ok(OwnedFd::from(duplicate_stdin()?).into())
}
