//! The host-neutral layer below the front ends: plan confirmation, the model's tools, chat commands and the
//! watchdog. It imports neither `hosts` nor `service`.

pub mod arguments;
pub mod chat;
pub mod confirmation;
pub mod conversation;
pub mod json;
pub mod queries;
mod selector;
pub mod tools;
pub mod watchdog;
