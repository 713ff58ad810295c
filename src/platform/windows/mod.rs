//! The Windows implementation of `platform`, whose functions document the contracts. It targets NTFS on
//! Windows 10 and later, and falls back to the older semantics of FAT, SMB and Wine.

#![allow(unsafe_code)]

mod directory;
mod file;
mod handle;
mod links;
mod lock;
mod path;
mod permissions;
mod private_directory;
mod process;
mod retry;
mod signals;
mod socket;
mod stat;
mod sync;
mod terminal;
#[cfg(test)]
mod tests;

pub use directory::*;
pub use file::*;
pub use links::*;
pub use lock::*;
pub use path::*;
pub use permissions::*;
pub use private_directory::*;
pub use process::*;
pub use signals::*;
pub use socket::*;
pub use stat::*;
pub use sync::*;
pub use terminal::*;
