//! The formats in which servers describe themselves.

use slotwise_proto::resp::Value;
use slotwise_proto::slot::Slot;

use crate::remote::Address;
use crate::slots::Slots;

/// A line of CLUSTER NODES.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: String,
    pub address: Address,
    pub bus_port: u16,
    pub hostname: Option<String>,
    flags: Vec<String>,
    pub primary: Option<String>,
    pub slots: Slots,
    /// A node shows these only in its own line.
    pub open_slots: Vec<OpenSlot>,
}

/// A slot that is marked for a move key by key.
#[derive(Clone, Debug)]
pub struct OpenSlot {
    pub slot: Slot,
    /// `None` where it is being imported.
    pub target: Option<String>,
}

impl Member {
    pub fn is(&self, flag: &str) -> bool {
        self.flags.iter().any(|it| it == flag)
    }

    pub fn parse(line: &str) -> Option<Self> {
        let columns: Vec<_> = line.split(' ').collect();
        let [id, addresses, flags, primary, _ping, _pong, _epoch, _link, ref slots @ ..] = columns[..] else {
            return None;
        };
        let (address, rest) = addresses.split_once('@')?;
        let ((host, port), mut rest) = (address.rsplit_once(':')?, rest.split(','));
        let (open, owned): (Vec<&str>, Vec<&str>) = slots.iter().partition(|text| text.starts_with('['));
        let open_slot = |text: &str| {
            let (slot, arrow) = text.trim_matches(['[', ']']).split_once('-')?;
            Some(OpenSlot { slot: slot.parse().ok()?, target: arrow.strip_prefix(">-").map(printable) })
        };
        Some(Self {
            id: id.escape_debug().to_string(),
            address: Address { host: host.into(), port: port.parse().ok()? },
            bus_port: rest.next()?.parse().ok()?,
            hostname: rest.next().filter(|name| !name.is_empty()).map(printable),
            flags: flags.split(',').map(str::to_owned).collect(),
            primary: (primary != "-").then(|| primary.escape_debug().to_string()),
            slots: if owned.is_empty() { Slots::default() } else { owned.join(",").parse().ok()? },
            open_slots: open.into_iter().map(open_slot).collect::<Option<_>>()?,
        })
    }
}

/// The `name:value` lines of INFO or CLUSTER INFO.
pub struct Fields(String);

impl Fields {
    pub fn new(text: String) -> Self {
        Self(text)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(':'))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find_map(|(field, value)| (field == name).then_some(value))
    }

    /// Zero if it is missing.
    pub fn number(&self, name: &str) -> u64 {
        self.get(name).and_then(|value| value.parse().ok()).unwrap_or(0)
    }

    /// Each database that has keys, and how many.
    pub fn databases(&self) -> impl Iterator<Item = (usize, u64)> {
        self.iter().filter_map(|(name, line)| {
            Some((name.strip_prefix("db")?.parse().ok()?, line.strip_prefix("keys=")?.split(',').next()?.parse().ok()?))
        })
    }

    pub fn key_count(&self) -> u64 {
        self.databases().map(|(_, keys)| keys).sum()
    }
}

/// A reply that alternates names and values.
#[derive(Clone, Copy)]
pub struct Pairs<'a>(&'a [Value]);

impl<'a> Pairs<'a> {
    pub fn of(reply: &'a Value) -> Self {
        Self(reply.items().unwrap_or_default())
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a Value, &'a Value)> {
        self.0.as_chunks().0.iter().map(|[name, value]| (name, value))
    }

    pub fn get(self, name: &str) -> Option<&'a Value> {
        self.iter().find_map(|(field, value)| (field.text() == Some(name)).then_some(value))
    }

    /// Empty if it is missing.
    pub fn text(self, name: &str) -> String {
        self.get(name).and_then(Value::text).map(printable).unwrap_or_default()
    }

    pub fn number(self, name: &str) -> Option<u64> {
        self.get(name)?.integer()?.try_into().ok()
    }
}

pub fn items(reply: &Value) -> &[Value] {
    reply.items().unwrap_or_default()
}

/// The bytes of a bulk string; none for any other reply.
pub fn bytes(reply: &Value) -> &[u8] {
    if let Value::Bulk(bytes) = reply { bytes } else { &[] }
}

/// A node's text, made safe for a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// A key or a value as text that is safe for a terminal, and from which its bytes can be told.
pub fn escaped(bytes: &[u8]) -> String {
    let escape = |chunk: std::str::Utf8Chunk<'_>| {
        let valid = chunk.valid().chars().map(|it| match it {
            '\'' | '"' => it.to_string(),
            _ => it.escape_debug().to_string(),
        });
        valid.chain([chunk.invalid().escape_ascii().to_string()]).collect::<String>()
    };
    bytes.utf8_chunks().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_slots_and_its_open_ones() {
        let line = "ab ::1:7000@17000,db-1 myself,master - 0 0 1 connected 0-5 9 [5->-cd] [7-<-ef]";
        let member = Member::parse(line).unwrap();
        assert_eq!((&*member.address.host, member.hostname.as_deref()), ("::1", Some("db-1")));
        assert_eq!(member.slots.to_string(), "0-5,9");
        let open: Vec<_> = member.open_slots.iter().map(|it| (it.slot, it.target.as_deref())).collect();
        assert_eq!(open, [(5, Some("cd")), (7, None)]);
    }

    #[test]
    fn a_key_cannot_steer_a_terminal() {
        assert_eq!(escaped(b"caf\xc3\xa9 \"\x1b[2J\n\xff"), r#"café "\u{1b}[2J\n\xff"#);
    }
}
