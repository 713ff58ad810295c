//! The operating system interface. No other module uses an OS-specific API; `scripts/check-layers.js` checks that.
//!
//! The files in this directory hold the portable signatures and logic, and call `os` for the rest. A port
//! adds a directory beside `unix/` and `windows/` that exports the same items, and selects it as `os` below.

mod atomic_file;
mod clone;
mod directory;
mod environment;
mod file;
mod lock;
mod mmap;
mod path;
mod permissions;
mod process;
mod range_lock;
mod shell;
mod signals;
mod socket;
mod stat;
mod sync;
mod system;
mod terminal;
mod types;
mod watch;
mod write_detection;

#[cfg(unix)]
mod unix;
#[cfg(unix)]
use unix as os;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as os;

pub use atomic_file::*;
pub use clone::*;
pub use directory::*;
pub use environment::*;
pub use file::*;
pub use lock::*;
pub use mmap::*;
pub use path::*;
pub use permissions::*;
pub use process::*;
pub use range_lock::*;
pub use shell::*;
pub use signals::*;
pub use socket::*;
pub use stat::*;
pub use sync::*;
pub use system::*;
pub use terminal::*;
pub use types::*;
pub use watch::*;
pub use write_detection::*;
