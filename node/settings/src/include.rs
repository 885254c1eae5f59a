//! The wildcards of the `include` directive.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use slotwise_proto::glob;

fn has_wildcard(text: &OsStr) -> bool {
    text.as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
}

/// The files that `pattern` names, from the folder `base`, in sorted order. Wildcards may match nothing.
pub(crate) fn expand(base: &Path, pattern: &Path) -> io::Result<Vec<PathBuf>> {
    if !has_wildcard(pattern.as_os_str()) {
        return Ok(vec![base.join(pattern)]);
    }
    let mut paths = vec![base.to_owned()];
    for component in pattern {
        let found = paths.iter().map(|folder| match has_wildcard(component) {
            true => matching_entries(folder, component.as_encoded_bytes()),
            false => Ok(vec![folder.join(component)]),
        });
        paths = found.collect::<io::Result<Vec<_>>>()?.concat();
    }
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}

fn matching_entries(folder: &Path, pattern: &[u8]) -> io::Result<Vec<PathBuf>> {
    let entries = match folder.read_dir() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut found = Vec::new();
    for entry in entries {
        let name = entry?.file_name();
        // As in a shell, a wildcard skips hidden files, such as an editor's swap file.
        let hidden = name.as_encoded_bytes().starts_with(b".") && !pattern.starts_with(b".");
        if !hidden && glob::matches(pattern, name.as_encoded_bytes()) {
            found.push(folder.join(name));
        }
    }
    Ok(found)
}
