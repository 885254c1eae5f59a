//! The notation in which a row states its arguments, and the tree that `COMMAND DOCS` makes of it.
//!
//! | Notation | Means |
//! |---|---|
//! | `value`, `key` | A string; a key |
//! | `count:int` | A typed value: `int`, `float`, `time`, `pattern`, `key` or `string` |
//! | `NX` | A word that stands alone |
//! | `EX seconds:int` | A value, or a `<group>`, that follows a word |
//! | `<where: LEFT \| RIGHT>` | A named choice |
//! | `<data: field value>` | A named sequence |
//! | `[GET]`, `[condition: NX \| XX]` | An optional argument; an optional choice or sequence |
//! | `member...` | One or more of a value or a group |
//! | `[GET pattern]...` | One or more, repeating the word as well |

use std::fmt;
use std::iter::Peekable;

/// One argument, or a group of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// For [`Kind::Token`], the word itself.
    pub name: &'static str,
    pub kind: Kind,
    /// The word that introduces the argument.
    pub token: Option<&'static str>,
    pub optional: bool,
    pub multiple: bool,
    /// Whether each repeat has its own copy of `token`.
    pub multiple_token: bool,
    /// The members of a [`Kind::OneOf`] or a [`Kind::Block`].
    pub members: Vec<Argument>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    String,
    Integer,
    Double,
    UnixTime,
    Pattern,
    Key,
    Token,
    OneOf,
    Block,
}

impl Kind {
    /// The name that `COMMAND DOCS` prints.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Double => "double",
            Self::UnixTime => "unix-time",
            Self::Pattern => "pattern",
            Self::Key => "key",
            Self::Token => "pure-token",
            Self::OneOf => "oneof",
            Self::Block => "block",
        }
    }
}

/// Reads a row's `syntax`.
///
/// # Panics
/// If the notation is malformed. It comes from the table alone, and a test reads every row.
pub fn parse(syntax: &'static str) -> Vec<Argument> {
    let mut parser = Parser { lexemes: lexemes(syntax).peekable() };
    std::iter::from_fn(|| parser.lexemes.peek().is_some().then(|| parser.argument())).collect()
}

/// Splits at spaces, and on both sides of brackets and of `...`.
fn lexemes(mut rest: &'static str) -> impl Iterator<Item = &'static str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let length = match rest.find(['[', ']', '<', '>', '.', ' ']) {
            Some(0) if rest.starts_with("...") => 3,
            Some(0) => 1,
            Some(end) => end,
            None => rest.len(),
        };
        let lexeme;
        (lexeme, rest) = rest.split_at(length);
        (length > 0).then_some(lexeme)
    })
}

struct Parser<I: Iterator> {
    lexemes: Peekable<I>,
}

impl<I: Iterator<Item = &'static str>> Parser<I> {
    fn argument(&mut self) -> Argument {
        let mut argument = match self.next() {
            "<" => self.group(">"),
            "[" if self.lexemes.peek().is_some_and(|label| label.ends_with(':')) => {
                Argument { optional: true, ..self.group("]") }
            }
            "[" => {
                let inner = self.argument();
                assert_eq!(self.next(), "]", "an optional group needs a label");
                Argument { optional: true, ..inner }
            }
            word if word.starts_with(char::is_lowercase) => value(word),
            word if self.lexemes.peek().is_some_and(|next| *next == "<" || next.starts_with(char::is_lowercase)) => {
                Argument { token: Some(word), ..self.argument() }
            }
            word => Argument { token: Some(word), ..Argument::new(word, Kind::Token) },
        };
        if self.take("...") {
            argument.multiple = true;
            argument.multiple_token = argument.token.is_some();
        }
        argument
    }

    fn group(&mut self, closer: &str) -> Argument {
        let label = self.next().strip_suffix(':').expect("a group starts with a label");
        let mut group = Argument::new(label, Kind::Block);
        while !self.take(closer) {
            if self.take("|") {
                group.kind = Kind::OneOf;
            }
            group.members.push(self.argument());
        }
        group
    }

    fn next(&mut self) -> &'static str {
        self.lexemes.next().expect("every bracket is closed")
    }

    fn take(&mut self, lexeme: &str) -> bool {
        self.lexemes.next_if(|next| *next == lexeme).is_some()
    }
}

fn value(word: &'static str) -> Argument {
    let (name, kind) = word.split_once(':').unwrap_or((word, if word == "key" { "key" } else { "string" }));
    let kind = match kind {
        "string" => Kind::String,
        "int" => Kind::Integer,
        "float" => Kind::Double,
        "time" => Kind::UnixTime,
        "pattern" => Kind::Pattern,
        "key" => Kind::Key,
        _ => panic!("`{word}` has an unknown type"),
    };
    Argument::new(name, kind)
}

impl Argument {
    fn new(name: &'static str, kind: Kind) -> Self {
        Self { name, kind, token: None, optional: false, multiple: false, multiple_token: false, members: Vec::new() }
    }
}

/// Prints the argument as a manual does, without labels or types.
impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members = |separator| self.members.iter().map(Self::to_string).collect::<Vec<_>>().join(separator);
        let bare_choice = self.optional && self.token.is_none();
        let body = match self.kind {
            Kind::OneOf if bare_choice => members(" | "),
            Kind::OneOf => format!("<{}>", members(" | ")),
            Kind::Block => members(" "),
            _ => self.name.to_owned(),
        };
        let token = self.token.filter(|_| self.kind != Kind::Token).map_or(String::new(), |token| format!("{token} "));
        let repeats = match (self.multiple, self.multiple_token) {
            (true, true) => format!(" [{token}{body} ...]"),
            (true, false) => format!(" [{body} ...]"),
            (false, _) => String::new(),
        };
        if self.optional { write!(f, "[{token}{body}{repeats}]") } else { write!(f, "{token}{body}{repeats}") }
    }
}
