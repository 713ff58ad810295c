//! The Unix implementation of `platform`, whose functions document the contracts. `linux` and `macos`
//! export the same items: those that POSIX doesn't cover.

mod directory;
mod file;
mod lock;
mod node_startup;
mod path;
mod permissions;
mod process;
mod range_lock;
mod read_only_rename;
mod shell;
mod signals;
mod socket;
mod stat;
mod sync;
mod terminal;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

pub use directory::*;
pub use file::*;
#[cfg(target_os = "linux")]
pub use linux::*;
pub use lock::*;
#[cfg(target_os = "macos")]
pub use macos::*;
pub use node_startup::*;
pub use path::*;
pub use permissions::*;
pub use process::*;
pub use range_lock::*;
pub use shell::*;
pub use signals::*;
pub use socket::*;
pub use stat::*;
pub use sync::*;
pub use terminal::*;
