//! The node's folder: the snapshot file, the log, and getting the data back from them.

mod folder;
mod hints;
pub mod image;
mod log;
mod recovery;
mod replay;

pub use folder::{Folder, Increment, TempFile};
pub use log::Log;
pub use recovery::{Recovered, recover};
