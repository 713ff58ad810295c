//! A bidirectional stream made of two pipes. On one synchronous handle, a blocked read would block writes too.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use windows_sys::Win32::System::IO::CancelIoEx;

use super::process::duplicate_stdin;

/// `None` after a shutdown. The pipe closes when the call that is using it returns.
type PipeEnd = Arc<Mutex<Option<Arc<File>>>>;

#[derive(Clone)]
pub struct Socket {
    reader: PipeEnd,
    writer: PipeEnd,
}

impl Socket {
    fn new(reader: impl Into<OwnedHandle>, writer: impl Into<OwnedHandle>) -> Socket {
        let wrap_handle = |handle: OwnedHandle| Arc::new(Mutex::new(Some(Arc::new(handle.into()))));
        Socket { reader: wrap_handle(reader.into()), writer: wrap_handle(writer.into()) }
    }

    pub fn try_clone(&self) -> io::Result<Socket> {
        Ok(self.clone())
    }

    pub fn shutdown(&self, direction: Shutdown) -> io::Result<()> {
        for (end, opposite) in [(&self.reader, Shutdown::Write), (&self.writer, Shutdown::Read)] {
            if direction != opposite
                && let Some(pipe) = end.lock().take()
            {
                // SAFETY: a null pointer selects every pending request of the handle.
                unsafe { CancelIoEx(pipe.as_raw_handle(), std::ptr::null()) };
            }
        }
        Ok(())
    }
}

impl Read for &Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let pipe = self.reader.lock().clone();
        pipe.map_or(Ok(0), |mut pipe| pipe.read(buffer))
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let pipe = self.writer.lock().clone();
        pipe.ok_or(io::ErrorKind::BrokenPipe)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn connect_to_child(command: &mut Command) -> io::Result<Socket> {
    let ((child_reader, writer), (reader, child_writer)) = (io::pipe()?, io::pipe()?);
    command.stdin(child_reader).stdout(child_writer);
    Ok(Socket::new(reader, writer))
}

pub fn open_stdin_socket() -> io::Result<Socket> {
    Ok(Socket::new(duplicate_stdin()?, io::stdout().as_handle().try_clone_to_owned()?))
}
