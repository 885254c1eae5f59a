//! The properties of commands and of their keys. Constants stand in the order in which Redis prints them.

use bitflags::bitflags;

bitflags! {
    /// What a command may do, and when it may run.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        /// May change data.
        const WRITE = 1 << 0;
        /// Reads data and changes none.
        const READ_ONLY = 1 << 1;
        /// May take more memory, so it is refused when there is none.
        const DENY_OOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        /// Refused inside scripts.
        const NO_SCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        /// Allowed while data is being loaded.
        const LOADING = 1 << 7;
        /// Allowed on a replica that has lost its primary.
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        /// Acts as if ASKING came first.
        const ASKING = 1 << 11;
        /// Takes constant or logarithmic time.
        const FAST = 1 << 12;
        /// Allowed before the client has logged in.
        const NO_AUTH = 1 << 13;
        /// Has key specs, yet may name no key.
        const NO_MANDATORY_KEYS = 1 << 14;
        /// Refused while a replica loads a new copy behind its old data.
        const NO_ASYNC_LOADING = 1 << 15;
        /// Refused inside a transaction.
        const NO_MULTI = 1 << 16;
        /// Its keys cannot be described by a first, a last and a step. Rows leave it out: see `Spec::listed_flags`.
        const MOVABLE_KEYS = 1 << 17;
        /// Allowed while a script runs long.
        const ALLOW_BUSY = 1 << 18;
    }

    /// ACL categories.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1 << 0;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
        const BLOOM = 1 << 21;
    }

    /// How a command uses a key: exactly one of the first four, and any of the others.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct KeyFlags: u16 {
        /// Only reads the value or its metadata.
        const RO = 1 << 0;
        /// Reads and changes the value or its metadata.
        const RW = 1 << 1;
        /// Overwrites the value without reading it.
        const OW = 1 << 2;
        /// Removes the key.
        const RM = 1 << 3;
        /// Reveals or copies the stored data.
        const ACCESS = 1 << 4;
        /// Changes stored data.
        const UPDATE = 1 << 5;
        /// Adds data and leaves the rest alone.
        const INSERT = 1 << 6;
        /// Takes data away.
        const DELETE = 1 << 7;
        /// The search that `COMMAND INFO` describes may miss keys.
        const INCOMPLETE = 1 << 10;
        /// The flags are the worst case; the request's options may need fewer.
        const VARIABLE_FLAGS = 1 << 8;
        /// A shard channel, which has a slot but is not in the keyspace.
        const NOT_KEY = 1 << 9;
    }
}

impl Flags {
    /// The names that `COMMAND INFO` prints.
    pub fn names(self) -> impl Iterator<Item = String> {
        const ONE_WORD: Flags =
            Flags::READ_ONLY.union(Flags::DENY_OOM).union(Flags::NO_SCRIPT).union(Flags::MOVABLE_KEYS);
        self.iter_names().map(|(name, flag)| match ONE_WORD.contains(flag) {
            true => name.replace('_', "").to_lowercase(),
            false => name.to_lowercase(),
        })
    }
}

impl Categories {
    /// The names that `COMMAND INFO` prints, without their `@`.
    pub fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| name.to_lowercase())
    }
}

impl KeyFlags {
    /// The names that `COMMAND INFO` prints.
    pub fn names(self) -> impl Iterator<Item = String> {
        const CAPITALS: KeyFlags = KeyFlags::RO.union(KeyFlags::RW).union(KeyFlags::OW).union(KeyFlags::RM);
        self.iter_names()
            .map(|(name, flag)| if CAPITALS.contains(flag) { name.to_owned() } else { name.to_lowercase() })
    }
}

/// The section of the documentation to which a command belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    String,
    Generic,
    Hash,
    List,
    Set,
    SortedSet,
    Sorting,
    Bitmap,
    HyperLogLog,
    Geo,
    Stream,
    Bloom,
    PubSub,
    Transactions,
    Scripting,
    Waiting,
    Connection,
    Server,
    Cluster,
}

impl Group {
    /// The name that `COMMAND DOCS` prints.
    pub const fn name(self) -> &'static str {
        self.facts().0
    }

    /// The heading on the docs page.
    pub const fn title(self) -> &'static str {
        self.facts().1
    }

    pub(super) const fn categories(self) -> Categories {
        self.facts().2
    }

    const fn facts(self) -> (&'static str, &'static str, Categories) {
        match self {
            Self::String => ("string", "Strings", Categories::STRING),
            Self::Generic => ("generic", "Keys and expiry", Categories::KEYSPACE),
            Self::Hash => ("hash", "Hashes", Categories::HASH),
            Self::List => ("list", "Lists", Categories::LIST),
            Self::Set => ("set", "Sets", Categories::SET),
            Self::SortedSet => ("sorted-set", "Sorted sets", Categories::SORTEDSET),
            Self::Sorting => ("generic", "Sorting", Categories::empty()),
            Self::Bitmap => ("bitmap", "Bitmaps", Categories::BITMAP),
            Self::HyperLogLog => ("hyperloglog", "HyperLogLog", Categories::HYPERLOGLOG),
            Self::Geo => ("geo", "Places", Categories::GEO),
            Self::Stream => ("stream", "Streams", Categories::STREAM),
            Self::Bloom => ("bf", "Bloom filters", Categories::BLOOM),
            Self::PubSub => ("pubsub", "Pub/sub", Categories::empty()),
            Self::Transactions => ("transactions", "Transactions", Categories::TRANSACTION),
            Self::Scripting => ("scripting", "Scripts and functions", Categories::SCRIPTING),
            Self::Waiting => ("generic", "Waiting for replicas", Categories::CONNECTION),
            Self::Connection => ("connection", "Connections", Categories::CONNECTION),
            Self::Server => ("server", "Server", Categories::empty()),
            Self::Cluster => ("cluster", "Cluster", Categories::empty()),
        }
    }
}
