//! The limit on open files.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Raises the limit for so many clients, which take up to `each` descriptors, as far as the system allows.
pub fn allow_descriptors(clients: usize, each: usize) {
    /// For listeners, files and connections between nodes.
    const OURS: u64 = 4096;
    let Ok((now, most)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
    _ = setrlimit(Resource::RLIMIT_NOFILE, ((clients * each) as u64 + OURS).clamp(now, most), most);
    if most < clients as u64 {
        tracing::warn!("the system allows {most} open files, which is fewer than maxclients");
    }
}
