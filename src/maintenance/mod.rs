//! Garbage collection, integrity checks and erasure of stored data.

pub mod check;
pub mod estimate;
mod forget;
pub mod forget_scope;
pub mod gc;
mod gc_pass;
pub mod repair;
pub mod state;
#[cfg(test)]
mod tests;
mod total_eviction;
pub mod total_size;
