//! The append-only log of records, and the refs that keep their commits reachable.

pub mod file;
mod missed_events;
mod reconcile;
