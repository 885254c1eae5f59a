//! The manifest of a multi-part log, as Redis 7 and later write it: a base, then increments in order.

use std::fmt;

use slotwise_proto::quoting;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    /// An RDB, or commands.
    pub base: Option<Part>,
    pub increments: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// A file in the manifest's folder.
    pub name: String,
    pub sequence: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Error {
    pub line: usize,
    pub cause: &'static str,
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self, Error> {
        let mut manifest = Self::default();
        for (line, text) in (1..).zip(text.split(|&byte| byte == b'\n')) {
            if !text.trim_ascii().is_empty() && !text.starts_with(b"#") {
                manifest.add(text).map_err(|cause| Error { line, cause })?;
            }
        }
        if manifest.parts().next().is_none() {
            Err(Error { line: 1, cause: "no file is listed" })
        } else {
            Ok(manifest)
        }
    }

    /// In the order in which they are read.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }

    fn add(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let words = quoting::split(line).ok_or("the quotes do not balance")?;
        let field = |name: &str| {
            let pair = words.chunks_exact(2).find(|pair| pair[0].eq_ignore_ascii_case(name.as_bytes()));
            pair.and_then(|pair| str::from_utf8(&pair[1]).ok()).ok_or("a file, seq or type is missing")
        };
        let sequence = field("seq")?.parse::<u32>().map_err(|_| "the seq is not a number")?.into();
        let part = Part { name: field("file")?.into(), sequence };
        if part.name.contains(['/', '\\']) {
            return Err("the file is outside the log's folder");
        }
        match field("type")? {
            "b" if self.base.is_some() => return Err("a second base is listed"),
            "b" => self.base = Some(part),
            "i" if self.increments.last().is_some_and(|last| last.sequence >= sequence) => {
                return Err("the increments are out of order");
            }
            "i" => self.increments.push(part),
            // A file that Redis was about to delete.
            "h" => {}
            _ => return Err("the type is unknown"),
        }
        Ok(())
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.base.iter().map(|part| (part, 'b')).chain(self.increments.iter().map(|part| (part, 'i')));
        for (Part { name, sequence }, kind) in parts {
            let escaped = name.as_bytes().escape_ascii().to_string();
            let quote = if escaped == *name && !name.contains(' ') { "" } else { "\"" };
            writeln!(f, "file {quote}{escaped}{quote} seq {sequence} type {kind}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_redis_and_editors_write() {
        let text = "# note\r\nfile \"a b.rdb\" seq 2 type b\r\n\r\nfile old seq 1 type h\nfile i.aof seq 3 type i startoffset 9";
        let manifest = Manifest::parse(text.as_bytes()).unwrap();
        assert_eq!(manifest.to_string(), "file \"a b.rdb\" seq 2 type b\nfile i.aof seq 3 type i\n");
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in ["file ../x seq 2 type i", "file x seq 1 type i", "file x type i", "file x seq 2 type z"] {
            assert_eq!(Manifest::parse(format!("file a seq 1 type i\n{bad}").as_bytes()).unwrap_err().line, 2);
        }
        assert!(Manifest::parse(b"\n").is_err());
    }
}
