//! Terminal queries.

use std::io;

pub fn enable_escape_sequences() -> bool {
    true
}

/// `terminal::size` would run `tput` if the size is unknown.
pub fn get_terminal_size() -> io::Result<(u16, u16)> {
    crossterm::terminal::window_size().map(|size| (size.columns, size.rows))
}
