//! Finds the binary under test.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Cargo does not build another package's binary for a test, so the first test to need it asks for a build.
static BINARY: LazyLock<PathBuf> = LazyLock::new(|| env::var_os("SLOTWISE_BIN").map_or_else(build, from_root));

/// Takes a relative path from the workspace's root, since tests and nodes run in other folders.
fn from_root(path: OsString) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A command that runs `slotwise`: the one named by `SLOTWISE_BIN`, or else a fresh debug build.
pub fn slotwise() -> Command {
    Command::new(&*BINARY)
}

fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    // Cargo sets these for a test. The build script of ring watches them, and all that uses it would be built again.
    let is_for_the_test = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| is_for_the_test(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    let output = cargo
        // With the whole workspace's features, the libraries that the tests were built with serve again.
        .args(["build", "--workspace", "--bin", "slotwise", "--message-format", "json-render-diagnostics"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .expect("cargo runs");
    assert!(output.status.success(), "cannot build slotwise:\n{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    let executables = messages.filter_map(|message| message.ok()?["executable"].as_str().map(PathBuf::from));
    executables.last().expect("cargo names the binary")
}
