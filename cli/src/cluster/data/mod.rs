//! The verbs that take all the data out of a cluster, or put it in.

pub mod backup;
mod crew;
mod feed;
pub mod import;
mod journal;
mod loader;
mod manifest;
pub mod restore;
mod source;
mod target;
