//! Request handling for programs that embed rewind, free of napi.
//!
//! Requests run in a worker process and never in the host. Closing any descriptor of a file releases all of
//! a process's POSIX locks on that file, so a scan inside the host would unlock the host's own databases.
//! [`client`] is the host's end of the connection and [`worker`] the other.

mod arguments;
mod capsules;
#[cfg(feature = "node")]
pub mod client;
mod context;
mod encoding;
mod handles;
mod method;
mod pi;
mod plans;
mod projects;
pub mod protocol;
mod queries;
pub mod worker;

pub use method::Method;
pub use protocol::HostContext;
