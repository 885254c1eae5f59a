//! The first line of a script or library, such as `#!lua flags=no-writes`.

use slotwise_proto::quoting;

use crate::Error;

bitflags::bitflags! {
    /// What a script declares about itself.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1 << 0;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

impl ScriptFlags {
    /// The names as scripts spell them.
    pub fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| name.to_lowercase().replace('_', "-"))
    }

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        const NAMES: [&str; 5] = ["no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];
        NAMES
            .iter()
            .position(|known| known.as_bytes().eq_ignore_ascii_case(name))
            .and_then(|at| Self::from_bits(1 << at))
    }
}

/// The shebang line, and the code after it, which keeps the line break so that line numbers stay right.
pub(crate) fn split(source: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'\n', source).map(|end| source.split_at(end))
}

/// The flags of an EVAL script, if it has a shebang.
#[inline]
pub fn declared_flags(source: &[u8]) -> Result<Option<ScriptFlags>, Error> {
    if source.starts_with(b"#!") { parse_flags(source).map(Some) } else { Ok(None) }
}

fn parse_flags(source: &[u8]) -> Result<ScriptFlags, Error> {
    let (line, _) = split(source).ok_or("ERR Invalid script shebang")?;
    let words = quoting::split(line).ok_or("ERR Invalid engine in script shebang")?;
    if words[0] != b"#!lua" {
        return Err(Error::join(&[b"ERR Unexpected engine in script shebang: ", &words[0]]));
    }
    let mut flags = ScriptFlags::empty();
    for option in &words[1..] {
        let unknown = || Error::join(&[b"ERR Unknown lua shebang option: ", option]);
        let names = option.strip_prefix(b"flags=").ok_or_else(unknown)?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            let unknown = || Error::join(&[b"ERR Unexpected flag in script shebang: ", name]);
            flags |= ScriptFlags::named(name).ok_or_else(unknown)?;
        }
    }
    Ok(flags)
}

/// The name that a function library gives itself, and its code.
pub(crate) fn library_name(source: &[u8]) -> Result<(String, &[u8]), Error> {
    if !source.starts_with(b"#!") {
        return Err("ERR Missing library metadata".into());
    }
    let parts = split(source).and_then(|(line, code)| Some((quoting::split(line)?, code)));
    let ((words, code), mut name) = (parts.ok_or("ERR Invalid library metadata")?, None);
    for word in &words[1..] {
        let given = word.split_at_checked(5).filter(|(label, _)| label.eq_ignore_ascii_case(b"name="));
        let (_, given) = given.ok_or_else(|| Error::join(&[b"ERR Invalid metadata value given: ", word]))?;
        if name.replace(given).is_some() {
            return Err("ERR Invalid metadata value, name argument was given multiple times".into());
        }
    }
    let name = checked_name(name.ok_or("ERR Library name was not given")?)?;
    match &words[0][2..] {
        engine if engine.eq_ignore_ascii_case(b"lua") => Ok((name, code)),
        engine => Err(Error::join(&[b"ERR Engine '", engine, b"' not found"])),
    }
}

pub(crate) fn checked_name(name: &[u8]) -> Result<String, Error> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err("ERR Library names can only contain letters, numbers, or underscores(_) and must be at least one \
                    character long"
            .into());
    }
    Ok(String::from_utf8_lossy(name).into_owned())
}
