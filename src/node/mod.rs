//! The addon: conversions between JavaScript and [`crate::service::client`].
//!
//! Only `run_cli`, which owns its process, opens files. `npm/call.js` is the JavaScript side of a call.

pub mod call;
pub mod command;
pub mod methods;
pub mod text;
