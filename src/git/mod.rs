//! Git's formats and the user's repository. Independent of rewind's store.

pub mod pack;
pub mod patch;
pub mod repository;
