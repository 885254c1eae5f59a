//! The ways in which a setting is written. Error texts are Redis's, since `CONFIG SET` passes them to clients.

use std::fmt::Display;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use slotwise_proto::number::parse_i64;
use slotwise_proto::quoting;

pub(crate) const WRONG_COUNT: &str = "wrong number of arguments";

/// The words after a setting's name.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub words: &'a [Vec<u8>],
    /// Whether they come from the config file or the command line, and not from `CONFIG SET`.
    pub at_start: bool,
}

impl<'a> Input<'a> {
    pub fn word(self) -> Result<&'a [u8], String> {
        if let [word] = self.words { Ok(word) } else { Err(WRONG_COUNT.into()) }
    }

    fn text(self) -> Result<&'a str, String> {
        utf8(self.word()?)
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| "argument must be UTF-8 text".into())
}

/// Reads and prints a field of type `T`.
pub(crate) trait Form<T> {
    fn read(&self, input: Input<'_>, field: &mut T) -> Result<(), String>;
    fn show(&self, field: &T) -> Vec<u8>;
}

fn within<T: TryFrom<i64>>(range: &RangeInclusive<i64>, value: impl TryInto<i64>) -> Result<T, String> {
    let value = value.try_into().ok().filter(|value| range.contains(value)).and_then(|value| value.try_into().ok());
    value.ok_or_else(|| format!("argument must be between {} and {} inclusive", range.start(), range.end()))
}

fn integer<T: TryFrom<i64>>(range: &RangeInclusive<i64>, input: Input<'_>) -> Result<T, String> {
    within(range, parse_i64(input.word()?).ok_or("argument couldn't be parsed into an integer")?)
}

pub(crate) struct Integer(pub RangeInclusive<i64>);

impl<T: TryFrom<i64> + Display> Form<T> for Integer {
    fn read(&self, input: Input<'_>, field: &mut T) -> Result<(), String> {
        integer(&self.0, input).map(|value| *field = value)
    }

    fn show(&self, field: &T) -> Vec<u8> {
        field.to_string().into()
    }
}

pub(crate) struct Seconds(pub RangeInclusive<i64>);

impl Form<Duration> for Seconds {
    fn read(&self, input: Input<'_>, field: &mut Duration) -> Result<(), String> {
        integer(&self.0, input).map(|seconds| *field = Duration::from_secs(seconds))
    }

    fn show(&self, field: &Duration) -> Vec<u8> {
        field.as_secs().to_string().into()
    }
}

pub(crate) struct Millis(pub RangeInclusive<i64>);

impl Form<Duration> for Millis {
    fn read(&self, input: Input<'_>, field: &mut Duration) -> Result<(), String> {
        integer(&self.0, input).map(|millis| *field = Duration::from_millis(millis))
    }

    fn show(&self, field: &Duration) -> Vec<u8> {
        field.as_millis().to_string().into()
    }
}

/// A size, with an optional unit.
pub(crate) struct Bytes(pub RangeInclusive<i64>);

/// Reads a size such as `100`, `1k` (1000) or `1GB` (2^30). One that overflows becomes `u64::MAX`.
pub(crate) fn parse_size(text: &[u8]) -> Option<u64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let unit = match &unit.to_ascii_lowercase()[..] {
        b"" | b"b" => 1,
        b"k" => 1_000,
        b"m" => 1_000_000,
        b"g" => 1_000_000_000,
        b"kb" => 1 << 10,
        b"mb" => 1 << 20,
        b"gb" => 1 << 30,
        _ => return None,
    };
    let count = digits.iter().map(|digit| u64::from(digit - b'0'));
    Some(count.reduce(|count, digit| count.saturating_mul(10).saturating_add(digit))?.saturating_mul(unit))
}

impl<T: TryFrom<i64> + Display> Form<T> for Bytes {
    fn read(&self, input: Input<'_>, field: &mut T) -> Result<(), String> {
        let size = parse_size(input.word()?).ok_or("argument must be a memory value")?;
        within(&self.0, size).map(|size| *field = size)
    }

    fn show(&self, field: &T) -> Vec<u8> {
        field.to_string().into()
    }
}

pub(crate) struct YesNo;

impl Form<bool> for YesNo {
    fn read(&self, input: Input<'_>, field: &mut bool) -> Result<(), String> {
        *field = match &input.word()?.to_ascii_lowercase()[..] {
            b"yes" => true,
            b"no" => false,
            _ => return Err("argument must be 'yes' or 'no'".into()),
        };
        Ok(())
    }

    fn show(&self, field: &bool) -> Vec<u8> {
        if *field { "yes" } else { "no" }.into()
    }
}

/// One of a list of names.
pub(crate) struct Choice<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: Copy + PartialEq> Form<T> for Choice<T> {
    fn read(&self, input: Input<'_>, field: &mut T) -> Result<(), String> {
        let word = input.word()?;
        let chosen = self.0.iter().find(|(name, _)| name.as_bytes().eq_ignore_ascii_case(word));
        chosen.map(|(_, value)| *field = *value).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|(name, _)| *name).collect();
            format!("argument(s) must be one of the following: {}", names.join(", "))
        })
    }

    fn show(&self, field: &T) -> Vec<u8> {
        self.0.iter().find(|(_, value)| value == field).expect("every value has a name").0.into()
    }
}

/// One word of any text. An empty word clears a field that is an `Option`.
pub(crate) struct Text;

impl<T: Default> Form<Option<T>> for Text
where
    Text: Form<T>,
{
    fn read(&self, input: Input<'_>, field: &mut Option<T>) -> Result<(), String> {
        *field = None;
        if input.word()?.is_empty() { Ok(()) } else { Form::<T>::read(self, input, field.insert(T::default())) }
    }

    fn show(&self, field: &Option<T>) -> Vec<u8> {
        field.as_ref().map(|value| Form::<T>::show(self, value)).unwrap_or_default()
    }
}

impl Form<Vec<u8>> for Text {
    fn read(&self, input: Input<'_>, field: &mut Vec<u8>) -> Result<(), String> {
        input.word().map(|word| *field = word.into())
    }

    fn show(&self, field: &Vec<u8>) -> Vec<u8> {
        field.clone()
    }
}

impl Form<String> for Text {
    fn read(&self, input: Input<'_>, field: &mut String) -> Result<(), String> {
        input.text().map(|text| *field = text.into())
    }

    fn show(&self, field: &String) -> Vec<u8> {
        field.clone().into()
    }
}

impl Form<PathBuf> for Text {
    fn read(&self, input: Input<'_>, field: &mut PathBuf) -> Result<(), String> {
        match input.text()? {
            "" => Err("argument must not be empty".into()),
            text => {
                *field = text.into();
                Ok(())
            }
        }
    }

    fn show(&self, field: &PathBuf) -> Vec<u8> {
        field.as_os_str().as_encoded_bytes().into()
    }
}

/// The name of an entry of `dir`.
pub(crate) struct FileName;

impl Form<String> for FileName {
    fn read(&self, input: Input<'_>, field: &mut String) -> Result<(), String> {
        let name = input.text()?;
        if matches!(name, "" | "." | "..") || name.contains(['/', '\\']) {
            return Err("argument must be a plain name, not a path".into());
        }
        Text.read(input, field)
    }

    fn show(&self, field: &String) -> Vec<u8> {
        Text.show(field)
    }
}

/// An address or a name that other nodes and clients are given, so it must fit their line formats.
pub(crate) enum Host {
    Name,
    NameOrIp,
}

impl Form<Option<String>> for Host {
    fn read(&self, input: Input<'_>, field: &mut Option<String>) -> Result<(), String> {
        let host = input.text()?;
        let is_allowed_ip = matches!(self, Self::NameOrIp) && host.parse::<IpAddr>().is_ok();
        if host.len() >= 256 {
            return Err("Hostnames must be less than 256 characters".into());
        }
        if !is_allowed_ip && !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte)) {
            return Err("Hostnames may only contain alphanumeric characters, hyphens or dots".into());
        }
        Text.read(input, field)
    }

    fn show(&self, field: &Option<String>) -> Vec<u8> {
        Text.show(field)
    }
}

/// Several words, which may also be given as one quoted word.
pub(crate) struct Compound;

/// A value of the [`Compound`] form.
pub(crate) trait Words {
    fn read(&mut self, words: &[&str], at_start: bool) -> Result<(), String>;
    fn words(&self) -> Vec<String>;
}

impl<T: Words> Form<T> for Compound {
    fn read(&self, input: Input<'_>, field: &mut T) -> Result<(), String> {
        let words = match input.words {
            [line] => quoting::split(line).ok_or("unbalanced quotes")?,
            words => words.to_vec(),
        };
        field.read(&words.iter().map(|word| utf8(word)).collect::<Result<Vec<_>, _>>()?, input.at_start)
    }

    fn show(&self, field: &T) -> Vec<u8> {
        field.words().join(" ").into()
    }
}

/// A directive that may be given many times, and whose words are never shown.
pub(crate) struct SecretLines;

impl Form<Vec<Vec<Vec<u8>>>> for SecretLines {
    fn read(&self, input: Input<'_>, field: &mut Vec<Vec<Vec<u8>>>) -> Result<(), String> {
        field.push(match input.words {
            [line] => quoting::split(line).ok_or("unbalanced quotes")?,
            words => words.to_vec(),
        });
        Ok(())
    }

    fn show(&self, _: &Vec<Vec<Vec<u8>>>) -> Vec<u8> {
        Vec::new()
    }
}
