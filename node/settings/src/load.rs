//! Reads the config file and the command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use slotwise_proto::quoting;

use crate::foreign::{self, Foreign};
use crate::forms::{Input, WRONG_COUNT};
use crate::{Settings, declare, environment, include};

const COMMAND_LINE: &str = "the command line";

/// Why a node cannot start with the settings given. It quotes no value, since that could be a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct LoadError {
    /// A file and a line, or the command line.
    pub place: String,
    pub problem: String,
}

impl LoadError {
    pub(crate) fn new(place: impl ToString, problem: impl ToString) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

impl Settings {
    /// Reads `redis-server`'s arguments: an optional config file (`-` is standard input), then `--name value ...`.
    /// Both come after the `SLOTWISE_*` variables.
    pub fn from_command_line(args: impl IntoIterator<Item: Into<OsString>>) -> Result<Self, LoadError> {
        let mut args = args.into_iter().map(Into::into).peekable();
        let mut loader = Loader::default();
        loader.settings.started_in = std::env::current_dir().unwrap_or_default();
        for environment::Variable { name, directive, value } in environment::directives() {
            loader.apply(&[directive.clone().into(), value], &name)?;
            let supplied =
                declare::find(directive.as_bytes()).map(|(_, it)| (it.names[0], (it.show)(&loader.settings)));
            loader.settings.supplied.extend(supplied);
        }
        match args.next_if(|first| !first.as_encoded_bytes().starts_with(b"--")) {
            Some(dash) if dash == "-" => {
                let text = io::read_to_string(io::stdin()).map_err(|error| LoadError::new("standard input", error))?;
                loader.read_text("standard input", text.as_bytes())?;
            }
            Some(file) => {
                loader.settings.config_file = std::path::absolute(&file).ok();
                loader.read_file(Path::new(&file), COMMAND_LINE)?;
            }
            None => {}
        }
        for words in options(args.map(OsString::into_encoded_bytes)) {
            loader.apply(&words, COMMAND_LINE)?;
        }
        loader.finish()
    }
}

/// The settings that a config file gives with no command line. Relative paths start at `folder`.
pub(crate) fn read_alone(text: &[u8], folder: &Path) -> Result<Settings, LoadError> {
    let mut loader = Loader::default();
    loader.settings.started_in = folder.into();
    loader.read_text("the config file", text)?;
    Ok(Settings { dir: loader.dir(), ..loader.settings })
}

/// The lines of a text file, whichever system saved it.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    // A bare CR ends a line too, or one comment could hide the rest of the file.
    let lines = text.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    lines.flat_map(|line| line.split(|&byte| byte == b'\r'))
}

/// Groups arguments into directives, each a name and its values.
fn options(args: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<Vec<u8>>> {
    let mut directives: Vec<Vec<Vec<u8>>> = Vec::new();
    for arg in args {
        // A name and its values may share an argument, as in "--port 7000".
        let option =
            arg.strip_prefix(b"--").map(|option| quoting::split(option).unwrap_or_else(|| vec![option.into()]));
        // A first value may itself start with dashes, as a password might.
        let is_value = |words: &[Vec<u8>]| {
            directives.last().is_some_and(|last| last.len() == 1) && !words.first().is_some_and(|name| is_known(name))
        };
        match (option.filter(|words| !is_value(words)), directives.last_mut()) {
            (Some(words), _) => directives.push(words),
            (None, Some(directive)) => directive.push(arg),
            // As in Redis, the first directive can do without its dashes.
            (None, None) => directives.push(vec![arg]),
        }
    }
    directives
}

fn is_known(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"include") || declare::find(name).is_some() || foreign::find(name).is_some()
}

#[derive(Default)]
struct Loader {
    settings: Settings,
    /// The files being read, outermost first.
    open_files: Vec<PathBuf>,
}

impl Loader {
    fn dir(&self) -> PathBuf {
        self.settings.started_in.join(&self.settings.dir).components().collect()
    }

    fn read_file(&mut self, path: &Path, named_at: &str) -> Result<(), LoadError> {
        let name = path.display().to_string();
        let text = fs::read(path).map_err(|error| LoadError::new(named_at, format!("cannot read {name}: {error}")))?;
        // A pipe, as from a shell's `<(...)`, has no canonical path.
        let identity = path.canonicalize().unwrap_or_else(|_| path.into());
        if self.open_files.contains(&identity) {
            return Err(LoadError::new(named_at, format!("{name} includes itself")));
        }
        self.open_files.push(identity);
        self.read_text(&name, &text)?;
        self.open_files.pop();
        Ok(())
    }

    fn read_text(&mut self, source: &str, text: &[u8]) -> Result<(), LoadError> {
        if text.contains(&0) {
            return Err(LoadError::new(source, "holds NUL bytes; save it as UTF-8 text"));
        }
        for (index, line) in lines(text).enumerate() {
            if !line.trim_ascii_start().starts_with(b"#") {
                let place = format!("{source}, line {}", index + 1);
                let words = quoting::split(line).ok_or_else(|| LoadError::new(&place, "unbalanced quotes"))?;
                self.apply(&words, &place)?;
            }
        }
        Ok(())
    }

    fn apply(&mut self, words: &[Vec<u8>], place: &str) -> Result<(), LoadError> {
        let [name, values @ ..] = words else { return Ok(()) };
        let fail = |problem: &str| {
            let has_comment = values.iter().skip(1).any(|word| word.starts_with(b"#"));
            let hint = if has_comment { " (a comment needs a line of its own)" } else { "" };
            LoadError::new(place, format!("'{}': {problem}{hint}", name.escape_ascii()))
        };
        if name.eq_ignore_ascii_case(b"include") {
            let [pattern] = values else { return Err(fail(WRONG_COUNT)) };
            let pattern = String::from_utf8_lossy(pattern);
            let files = include::expand(&self.dir(), Path::new(&*pattern));
            return files
                .map_err(|error| fail(&error.to_string()))?
                .iter()
                .try_for_each(|file| self.read_file(file, place));
        }
        if let Some((_, setting)) = declare::find(name) {
            let input = Input { words: values, at_start: true };
            return (setting.read)(&mut self.settings, input).map_err(|problem| fail(&problem));
        }
        match foreign::find(name).ok_or_else(|| fail("unknown directive"))? {
            _ if values.is_empty() => return Err(fail(WRONG_COUNT)),
            _ if matches!(values, [value] if foreign::is_in_force(name, value)) => {}
            Foreign::Ignored(name) if self.settings.ignored_directives.contains(&name) => {}
            Foreign::Ignored(name) => self.settings.ignored_directives.push(name),
            Foreign::Guard(guard) => {
                return Err(fail(&format!("not supported, and starting without it would {}", guard.risk)));
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Settings, LoadError> {
        let mut settings = Settings { dir: self.dir(), ..self.settings };
        settings.fetch_secrets()?;
        settings.check().map_err(|(name, problem)| LoadError::new(format!("'{name}'"), problem))?;
        if settings.cluster_enabled && settings.replicaof.is_some() {
            return Err(LoadError::new("'replicaof'", "not allowed with cluster-enabled yes"));
        }
        settings.dir = std::path::absolute(&settings.dir).map_err(|error| LoadError::new("'dir'", error))?;
        Ok(settings)
    }
}
