//! The types of the settings that are more than a number or a string.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};
use std::time::Duration;

use crate::Settings;
use crate::forms::{WRONG_COUNT, Words, parse_size};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
    Nothing,
}

impl LogLevel {
    pub(crate) const NAMES: &[(&str, Self)] = &[
        ("debug", Self::Debug),
        ("verbose", Self::Verbose),
        ("notice", Self::Notice),
        ("warning", Self::Warning),
        ("nothing", Self::Nothing),
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppendFsync {
    EverySec,
    Always,
    No,
}

impl AppendFsync {
    pub(crate) const NAMES: &[(&str, Self)] =
        &[("everysec", Self::EverySec), ("always", Self::Always), ("no", Self::No)];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EvictionPolicy {
    pub scope: EvictionScope,
    pub order: EvictionOrder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionScope {
    Nothing,
    KeysWithDeadline,
    AllKeys,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionOrder {
    LeastRecentlyUsed,
    LeastFrequentlyUsed,
    LeastRecentlyModified,
    SoonestDeadline,
    Random,
}

impl EvictionPolicy {
    pub(crate) const NONE: Self = Self { scope: EvictionScope::Nothing, order: EvictionOrder::LeastRecentlyUsed };

    pub(crate) const NAMES: &[(&str, Self)] = {
        use EvictionOrder::*;
        use EvictionScope::{AllKeys, KeysWithDeadline};
        &[
            ("volatile-lru", Self { scope: KeysWithDeadline, order: LeastRecentlyUsed }),
            ("volatile-lfu", Self { scope: KeysWithDeadline, order: LeastFrequentlyUsed }),
            ("volatile-random", Self { scope: KeysWithDeadline, order: Random }),
            ("volatile-ttl", Self { scope: KeysWithDeadline, order: SoonestDeadline }),
            ("volatile-lrm", Self { scope: KeysWithDeadline, order: LeastRecentlyModified }),
            ("allkeys-lru", Self { scope: AllKeys, order: LeastRecentlyUsed }),
            ("allkeys-lfu", Self { scope: AllKeys, order: LeastFrequentlyUsed }),
            ("allkeys-random", Self { scope: AllKeys, order: Random }),
            ("allkeys-lrm", Self { scope: AllKeys, order: LeastRecentlyModified }),
            ("noeviction", Self::NONE),
        ]
    };

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, policy)| *policy == self).map_or("", |(name, _)| name)
    }
}

/// An address to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BindAddress {
    pub ip: IpAddr,
    /// Whether to carry on if the machine has no such address.
    pub optional: bool,
}

impl BindAddress {
    pub(crate) fn loopback() -> Vec<Self> {
        vec![
            Self { ip: Ipv4Addr::LOCALHOST.into(), optional: false },
            Self { ip: Ipv6Addr::LOCALHOST.into(), optional: true },
        ]
    }

    /// `None` for an optional name that does not resolve.
    fn parse(word: &str) -> Result<Option<Self>, String> {
        let (host, optional) = word.strip_prefix('-').map_or((word, false), |host| (host, true));
        let ip = match host {
            "*" => Some(Ipv4Addr::UNSPECIFIED.into()),
            "::*" => Some(Ipv6Addr::UNSPECIFIED.into()),
            // As in Redis, a name stands for its IPv4 address where it has one.
            _ => (host, 0).to_socket_addrs().into_iter().flatten().map(|found| found.ip()).min_by_key(IpAddr::is_ipv6),
        };
        if ip.is_none() && !optional {
            return Err(format!("'{}' is neither an IP address nor a name that resolves", host.escape_debug()));
        }
        Ok(ip.map(|ip| Self { ip, optional }))
    }
}

impl Words for Vec<BindAddress> {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        *self = words.iter().filter_map(|word| BindAddress::parse(word).transpose()).collect::<Result<_, _>>()?;
        if self.is_empty() { Err("at least one address is needed".into()) } else { Ok(()) }
    }

    fn words(&self) -> Vec<String> {
        let word = |address: &BindAddress| {
            let dash = if address.optional { "-" } else { "" };
            match address.ip {
                IpAddr::V4(Ipv4Addr::UNSPECIFIED) => format!("{dash}*"),
                IpAddr::V6(Ipv6Addr::UNSPECIFIED) => format!("{dash}::*"),
                ip => format!("{dash}{ip}"),
            }
        };
        self.iter().map(word).collect()
    }
}

/// A bound on a client's unsent replies, in bytes. Zero is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BufferLimit {
    pub hard: u64,
    pub soft: u64,
    /// How long the replies may stay above `soft`.
    pub soft_period: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputBufferLimits {
    pub normal: BufferLimit,
    pub replica: BufferLimit,
    pub pubsub: BufferLimit,
}

impl Default for OutputBufferLimits {
    fn default() -> Self {
        let soft_period = Duration::from_secs(60);
        Self {
            normal: BufferLimit::default(),
            replica: BufferLimit { hard: 256 << 20, soft: 64 << 20, soft_period },
            pubsub: BufferLimit { hard: 32 << 20, soft: 8 << 20, soft_period },
        }
    }
}

impl Words for OutputBufferLimits {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        let (limits @ [_, ..], []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        for [class, hard, soft, seconds] in limits {
            let limit = match &class.to_ascii_lowercase()[..] {
                "normal" => &mut self.normal,
                "replica" | "slave" => &mut self.replica,
                "pubsub" => &mut self.pubsub,
                _ => return Err("Invalid client class specified in buffer limit configuration.".into()),
            };
            let (Some(hard), Some(soft), Ok(seconds)) =
                (parse_size(hard.as_bytes()), parse_size(soft.as_bytes()), seconds.parse::<u32>())
            else {
                return Err("Error in hard, soft or soft_seconds setting in buffer limit configuration.".into());
            };
            *limit = BufferLimit { hard, soft, soft_period: Duration::from_secs(seconds.into()) };
        }
        Ok(())
    }

    fn words(&self) -> Vec<String> {
        [("normal", self.normal), ("slave", self.replica), ("pubsub", self.pubsub)]
            .map(|(class, limit)| format!("{class} {} {} {}", limit.hard, limit.soft, limit.soft_period.as_secs()))
            .into()
    }
}

/// Asks for a snapshot once this much time has passed since the last, and this many writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavePoint {
    pub after: Duration,
    pub changes: u64,
}

impl SavePoint {
    const fn new(seconds: u64, changes: u64) -> Self {
        Self { after: Duration::from_secs(seconds), changes }
    }
}

impl Settings {
    /// The save points in force: those given, or else Redis's defaults while the log is off.
    pub fn save_points(&self) -> &[SavePoint] {
        const DEFAULTS: &[SavePoint] = &[SavePoint::new(3600, 1), SavePoint::new(300, 100), SavePoint::new(60, 10_000)];
        self.save.as_deref().unwrap_or(if self.appendonly { &[] } else { DEFAULTS })
    }
}

impl Words for Option<Vec<SavePoint>> {
    fn read(&mut self, words: &[&str], at_start: bool) -> Result<(), String> {
        const INVALID: &str = "Invalid save parameters";
        let (pairs, []) = words.as_chunks() else { return Err(INVALID.into()) };
        let points = self.get_or_insert_default();
        // At start, lines add up.
        if pairs.is_empty() || !at_start {
            points.clear();
        }
        for [seconds, changes] in pairs {
            let (Ok(seconds @ 1..), Ok(changes)) = (seconds.parse(), changes.parse()) else {
                return Err(INVALID.into());
            };
            points.push(SavePoint::new(seconds, changes));
        }
        Ok(())
    }

    fn words(&self) -> Vec<String> {
        self.iter().flatten().map(|point| format!("{} {}", point.after.as_secs(), point.changes)).collect()
    }
}

/// Where a replica finds its primary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Primary {
    pub host: String,
    pub port: u16,
}

impl Words for Option<Primary> {
    fn read(&mut self, words: &[&str], _at_start: bool) -> Result<(), String> {
        *self = match words {
            [no, one] if no.eq_ignore_ascii_case("no") && one.eq_ignore_ascii_case("one") => None,
            [host, port] => {
                Some(Primary { host: (*host).into(), port: port.parse().map_err(|_| "Invalid master port")? })
            }
            _ => return Err(WRONG_COUNT.into()),
        };
        Ok(())
    }

    fn words(&self) -> Vec<String> {
        self.iter().map(|primary| format!("{} {}", primary.host, primary.port)).collect()
    }
}
