//! The terminal on standard output.

use std::io;

use super::os;

/// Makes the terminal interpret ANSI escape sequences. Returns false if it can't.
pub fn enable_escape_sequences() -> bool {
    os::enable_escape_sequences()
}

/// The column count and the row count.
pub fn get_terminal_size() -> io::Result<(u16, u16)> {
    os::get_terminal_size()
}
