//! Console modes and size.

use std::io;

pub fn enable_escape_sequences() -> bool {
    crossterm::ansi_support::supports_ansi()
}

pub fn get_terminal_size() -> io::Result<(u16, u16)> {
    crossterm::terminal::size()
}
