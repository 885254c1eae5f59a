//! The formats in which a node's data leaves memory and comes back. Nothing here opens a file or a socket.

pub mod dump;
pub mod log;
pub mod manifest;
pub mod rdb;
pub mod rebuild;
