//! Every error that a command can answer with. Clients match on these texts, so they are Redis's.

use std::fmt;

use slotwise_proto::StockError;
use slotwise_proto::quoting::until_nul;
use slotwise_proto::resp::Reply;

/// What a handler returns. On an error, whatever it wrote to the reply is dropped.
pub type Outcome<T = ()> = Result<T, CommandError>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    // Any command.
    #[error("{}", StockError::Syntax)]
    Syntax,
    #[error("{}", StockError::Arity(.0))]
    Arity(&'static str),
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    WrongType,
    #[error("{}", StockError::NotInteger)]
    NotInteger,
    #[error("ERR value is not a valid float")]
    NotFloat,
    #[error("ERR value is out of range, value must between {0} and {1}")]
    OutOfRange(i64, i64),
    #[error("ERR no such key")]
    NoSuchKey,
    #[error("OOM the database has reached its limit of 60 GiB of small entries")]
    DatabaseFull,
    /// A whole line that quotes a client's bytes, which need not be UTF-8. See [`CommandError::quoting`].
    #[error("{}", String::from_utf8_lossy(.0))]
    Quoting(Box<[u8]>),

    // Scripts.
    #[error("NOSCRIPT No matching script. Please use EVAL.")]
    NoScript,
    #[error("ERR Function not found")]
    NoFunction,
    #[error("ERR Library not found")]
    NoLibrary,
    #[error("ERR library name argument was not given")]
    NoLibraryName,
    #[error("ERR Bad number of keys provided")]
    BadKeyCount,
    #[error("ERR Number of keys can't be negative")]
    NegativeScriptKeys,
    #[error("ERR Number of keys can't be greater than number of args")]
    TooManyScriptKeys,
    #[error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")]
    ScriptFlushMode,
    #[error("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")]
    FunctionFlushMode,
    #[error("ERR Use SCRIPT DEBUG YES/SYNC/NO")]
    ScriptDebugMode,
    #[error("ERR Slotwise has no Lua debugger; use redis.log")]
    NoDebugger,
    #[error("ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")]
    RestorePolicy,
    #[error("ERR DUMP payload version or checksum are wrong")]
    LibraryFooter,
    #[error("ERR given type is not a function")]
    NotLibraries,
    #[error("BUSY Redis is busy running a script. You can only call {0} KILL or SHUTDOWN NOSAVE.")]
    Busy(&'static str),
    #[error("NOTBUSY No scripts in execution right now.")]
    NotBusy,
    #[error(
        "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either wait the \
         script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command."
    )]
    Unkillable,
    #[error("ERR Can not run script on cluster, 'no-cluster' flag is set.")]
    NoClusterScript,
    #[error("ERR Can not execute a script with write flag using *_ro command.")]
    WriteScriptInRoForm,
    #[error("ERR Unknown Redis command called from script")]
    UnknownInScript,
    #[error("ERR Wrong number of args calling Redis command from script")]
    ArityInScript,
    #[error("ERR This Redis command is not allowed from script")]
    NotInScript,
    #[error("ERR Write commands are not allowed from read-only scripts.")]
    WriteInReadOnlyScript,
    #[error("ERR Can not execute the command on a stale replica")]
    StaleInScript,
    #[error("ERR Script attempted to access a non local key in a cluster node")]
    NonLocalKeyInScript,
    #[error("ERR Command '{0}' in script attempted to access keys that don't hash to the same slot")]
    CrossSlotCommandInScript(&'static str),
    #[error("ERR Script attempted to access keys that do not hash to the same slot")]
    CrossSlotScript,

    // Connections.
    #[error("NOAUTH Authentication required.")]
    NoAuth,
    #[error("{}", StockError::HelloNoAuth)]
    HelloNoAuth,
    #[error("WRONGPASS invalid username-password pair or user is disabled.")]
    WrongPassword,
    #[error(
        "ERR AUTH <password> called without any password configured for the default user. Are you sure your \
         configuration is correct?"
    )]
    NoPasswordSet,
    #[error("{}", StockError::ProtocolNotInteger)]
    ProtocolNotInteger,
    #[error("{}", StockError::UnsupportedProtocol)]
    UnsupportedProtocol,
    #[error("{}", StockError::BadClientName)]
    BadClientName,
    #[error("ERR Invalid client ID")]
    InvalidClientId,
    #[error("{}", StockError::NoSuchClient)]
    NoSuchClient,
    #[error("ERR {0} should be greater than 0")]
    MustBePositive(&'static str),
    #[error("{}", StockError::TooManyClients)]
    TooManyClients,
    #[error(
        "DENIED Slotwise is running in protected mode: no password is set, so it serves only clients on the loopback \
         interface. Set requirepass or, if the network is trusted, set protected-mode to no."
    )]
    ProtectedMode,

    // The server.
    #[error("ERR No shutdown in progress.")]
    NoShutdown,
    #[error("ERR {0} is not allowed in cluster mode")]
    NotInCluster(&'static str),

    // CONFIG and COMMAND.
    #[error(transparent)]
    Setting(Box<slotwise_settings::SetError>),
    #[error("ERR Invalid command specified")]
    InvalidCommand,
    #[error("ERR The command has no key arguments")]
    CommandHasNoKeys,
    #[error("ERR Invalid number of arguments specified for command")]
    InvalidArgumentCount,
    #[error("ERR Invalid arguments specified for command")]
    InvalidArguments,

    // The cluster.
    #[error("MOVED {0} {1}")]
    Moved(u16, Box<str>),
    #[error("ASK {0} {1}")]
    Ask(u16, Box<str>),
    #[error("TRYAGAIN Multiple keys request during rehashing of slot")]
    TryAgain,
    #[error("TRYAGAIN Slot is changing hands")]
    SlotChangingHands,
    #[error("{}", StockError::CrossSlot)]
    CrossSlot,
    #[error("CLUSTERDOWN Hash slot not served")]
    SlotNotServed,
    #[error("CLUSTERDOWN The cluster is down")]
    ClusterDown,
    #[error("{}", StockError::ClusterDisabled)]
    ClusterDisabled,
    #[error("ERR {0}")]
    Refused(#[from] slotwise_gossip::Refusal),
    #[error("ERR Invalid slot")]
    InvalidSlot,
    #[error("ERR Invalid slot or number of keys")]
    InvalidSlotOrCount,
    #[error("ERR Slot {0} specified multiple times")]
    SlotRepeated(u16),
    #[error("ERR start slot number {0} is greater than end slot number {1}")]
    SlotRangeReversed(u16, u16),
    #[error("ERR unknown argument")]
    UnknownArgument,
    #[error("TRYAGAIN This node expects no such move of slots")]
    NoSuchMove,
    #[error("ERR the command is no part of the move")]
    NotPartOfMove,
    #[error("ERR {0}")]
    MoveFailed(Box<str>),
    #[error("TRYAGAIN A move of slots could not be called off in time, so nothing was flushed")]
    FlushDuringMove,
    #[error("ERR the slot {0} is served by this node")]
    SlotServedHere(u16),
    #[error("ERR Please use SETSLOT only with masters.")]
    SetSlotOnReplica,
    #[error("ERR Target node is not a master")]
    TargetNotPrimary,
    #[error("ERR I'm not the owner of hash slot {0}")]
    NotSlotOwner(u16),
    #[error("ERR I'm already the owner of hash slot {0}")]
    AlreadySlotOwner(u16),
    #[error(
        "ERR Slot {0} holds database {1}, which MIGRATE cannot see: use CLUSTER MIGRATION IMPORT or `slotwise cluster move`"
    )]
    SlotHoldsDatabase(u16, usize),
    #[error("ERR Can't assign hashslot {0} to a different node while I still hold keys for this hash slot.")]
    SlotStillHasKeys(u16),
    #[error("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP")]
    InvalidSetSlot,
    #[error("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string")]
    MigrateKeyNotEmpty,
    #[error("ERR MIGRATE cannot be part of a transaction or a script")]
    NestedMigrate,
    #[error("IOERR error or timeout connecting to the client")]
    MigrateCannotConnect,
    #[error("ERR Invalid config epoch specified: {0}")]
    InvalidEpoch(i64),
    #[error("ERR DB must be empty to perform CLUSTER FLUSHSLOTS.")]
    FlushSlotsWithKeys,
    #[error("ERR CLUSTER RESET can't be called with master nodes containing keys")]
    ResetWithKeys,
    #[error("ERR The specified node is not a master")]
    NotAPrimary,
    #[error("ERR This node is not the primary that the replica was told to follow")]
    OtherReign,
    // Bitmaps, HyperLogLog, places and SORT.
    #[error("ERR The bit argument must be 1 or 0.")]
    BitNotBinary,
    #[error("ERR BITOP {0} must be called with {1}.")]
    BitOpSources(&'static str, &'static str),
    #[error("ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")]
    BitFieldType,
    #[error("ERR Invalid OVERFLOW type specified")]
    OverflowType,
    #[error("ERR BITFIELD_RO only supports the GET subcommand")]
    BitFieldReadOnly,
    #[error(transparent)]
    HyperLogLog(#[from] slotwise_proto::hyperloglog::Error),
    #[error("ERR invalid longitude,latitude pair {0}")]
    InvalidPoint(Box<str>),
    #[error("ERR unsupported unit provided. please use M, KM, FT, MI")]
    UnknownUnit,
    #[error("ERR need numeric {0}")]
    NeedNumeric(&'static str),
    #[error("ERR {0} cannot be negative")]
    NegativeLength(&'static str),
    #[error("ERR could not decode requested zset member")]
    UnknownPlace,
    #[error("ERR {0} is not compatible with WITHDIST, WITHHASH and WITHCOORD options")]
    StoreWithDetails(&'static str),
    #[error("ERR the ANY argument requires COUNT argument")]
    AnyWithoutCount,
    #[error("ERR COUNT must be > 0")]
    GeoCount,
    #[error("ERR One or more scores can't be converted into double")]
    SortNotNumeric,
    #[error("ERR {0} option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots.")]
    SortAcrossSlots(&'static str),

    // Users.
    #[error("ERR nodes log in to each other as the default user until they have a cluster-secret: set that first")]
    NodesNeedDefaultUser,
    #[error("CHALLENGE {0}")]
    Challenge(Box<str>),
    #[error("ERR {0}")]
    Sharing(Box<str>),
    #[error("NOPERM No permissions to access a {0}")]
    NoPermission(&'static str),
    #[error("ERR {0} option of SORT denied due to insufficient ACL permissions.")]
    SortNotPermitted(&'static str),
    #[error("ERR Usernames can't contain spaces or null characters")]
    BadUserName,
    #[error("ERR The 'default' user cannot be removed")]
    DefaultUserStays,
    #[error(
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096"
    )]
    PasswordBits,
    #[error(
        "ERR This Redis instance is not configured to use an ACL file. Set aclfile, or declare users in the config file."
    )]
    NoAclFile,
    #[error("ERR {0}")]
    AclFile(Box<str>),

    // Watching.
    #[error("ERR count should be greater than or equal to -1")]
    SlowLogCount,
    #[error("ERR MONITOR isn't allowed for DENY BLOCKING client")]
    MonitorInTransaction,
    #[error(
        "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can run it from a \
        local connection, otherwise you need to set this option in the configuration file, and then restart the server."
    )]
    DebugDisabled,
    #[error("ERR The server is running without a config file")]
    NoConfigFile,
    #[error("ERR Rewriting config file: {0}")]
    Rewrite(Box<str>),

    // Limits.
    #[error("ERR the pattern takes too long to match")]
    CostlyPattern,
    #[error("ERR the reply is larger than lua-memory-limit")]
    ReplyTooLargeForScript,

    // Memory.
    #[error("OOM command not allowed when used memory > 'maxmemory'.")]
    OutOfMemory,
    #[error(
        "ERR An LFU maxmemory policy is selected, idle time not tracked. Please note that when switching between \
         policies at runtime LRU and LFU data will take some time to adjust."
    )]
    IdleTimeNotTracked,

    // Waiting, listening and caching.
    #[error("ERR timeout is not a float or out of range")]
    TimeoutNotFloat,
    #[error("UNBLOCKED client unblocked via CLIENT UNBLOCK")]
    Unblocked,
    #[error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")]
    UnblockReason,
    #[error("ERR CLIENT PAUSE mode must be WRITE or ALL")]
    PauseMode,
    #[error("{}", StockError::OnlyPubSub(.0))]
    OnlyPubSub(&'static str),
    #[error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")]
    ShardSubscribeInTransaction,
    #[error("ERR a message in a cluster may hold at most 32 MiB")]
    MessageTooLarge,
    #[error("ERR A client can only redirect to a single other client")]
    SecondRedirect,
    #[error("{}", StockError::NoRedirectTarget)]
    NoRedirectTarget,
    #[error("ERR PREFIX option requires BCAST mode to be enabled")]
    PrefixWithoutBroadcast,
    #[error("ERR a client may track at most {0} prefixes")]
    TooManyPrefixes(usize),
    #[error(
        "ERR You can't switch {0} before disabling tracking for this client, and then re-enabling it with a different mode."
    )]
    TrackingModeSwitch(&'static str),
    #[error("ERR OPTIN and OPTOUT are not compatible with BCAST")]
    OptWithBroadcast,
    #[error("ERR You can't specify both OPTIN mode and OPTOUT mode")]
    OptInAndOut,
    #[error(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled"
    )]
    CachingWithoutTracking,
    #[error("ERR CLIENT CACHING {0} is only valid when tracking is enabled in {1} mode.")]
    CachingInWrongMode(&'static str, &'static str),

    // Transactions.
    #[error("{}", StockError::NestedMulti)]
    NestedMulti,
    #[error("{}", StockError::WatchInMulti)]
    WatchInMulti,
    #[error("{}", StockError::WithoutMulti(.0))]
    WithoutMulti(&'static str),
    #[error("ERR Command not allowed inside a transaction")]
    NotInTransaction,
    #[error("{}", StockError::ExecAborted)]
    ExecAborted,

    // Files and replication.
    #[error("LOADING Redis is loading the dataset in memory")]
    Loading,
    #[error("MISCONF Errors writing to the AOF file: {0}")]
    LogFailing(Box<str>),
    #[error(
        "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to disk. Commands \
         that may modify the data set are disabled (stop-writes-on-bgsave-error option). The node's log has the cause."
    )]
    SaveFailing,
    #[error("ERR Background save already in progress")]
    AlreadySaving,
    #[error("ERR Background append only file rewriting already in progress")]
    AlreadyRewriting,
    #[error("ERR the snapshot could not be written: {0}")]
    SaveFailed(Box<str>),
    #[error("ERR Errors trying to SHUTDOWN. Check logs.")]
    ShutdownFailed,
    #[error("READONLY You can't write against a read only replica.")]
    ReadOnly,
    #[error("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.")]
    PrimaryDown,
    #[error("NOREPLICAS Not enough good replicas to write.")]
    NoReplicas,
    #[error("NOMASTERLINK Can't SYNC while not connected with my master")]
    NoPrimaryLink,
    #[error("ERR REPLICAOF not allowed in cluster mode.")]
    ReplicaOfInCluster,
    #[error("ERR {0}")]
    Handover(&'static str),
    #[error("ERR Error unloading module: no such module with that name")]
    NoSuchModule,
    #[error("ERR Invalid master {0}")]
    InvalidPrimary(&'static str),
    #[error("UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)")]
    Demoted,
    #[error(
        "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is \
         configured to be writable (which is not the default) writes to replicas are just local and are not propagated."
    )]
    WaitOnReplica,
    #[error(
        "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local \
         and are not propagated."
    )]
    WaitAofOnReplica,
    #[error("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")]
    WaitAofWithoutLog,
    #[error("ERR value is out of range, must be positive")]
    NegativeReplicaCount,
    #[error("ERR timeout is negative")]
    NegativeTimeout,
    #[error("ERR timeout is out of range")]
    TimeoutOutOfRange,
    #[error("ERR No such master with that name")]
    NoSuchPrimary,

    // Keys and databases.
    #[error("ERR DB index is out of range")]
    NoSuchDatabase,
    #[error("ERR invalid {0} DB index")]
    InvalidDatabase(&'static str),
    #[error("ERR source and destination objects are the same")]
    SameObject,
    #[error("ERR Copying to another database is not allowed in cluster mode")]
    CopyAcrossDatabases,
    #[error("ERR invalid expire time in '{0}' command")]
    InvalidExpireTime(&'static str),
    #[error("ERR NX and XX, GT or LT options at the same time are not compatible")]
    ExpireNxConflict,
    #[error("ERR GT and LT options at the same time are not compatible")]
    ExpireGtLtConflict,
    #[error("{}", StockError::InvalidCursor)]
    InvalidCursor,
    #[error("ERR NOVALUES option can only be used in HSCAN")]
    NoValuesOutsideHash,
    #[error(
        "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please note that when switching \
         between policies at runtime LRU and LFU data will take some time to adjust."
    )]
    FrequencyNotTracked,

    // Strings and counters.
    #[error("ERR {0} is not an integer or out of range")]
    NamedNotInteger(&'static str),
    #[error("ERR {0} is not a valid float")]
    NamedNotFloat(&'static str),
    #[error("ERR increment or decrement would overflow")]
    Overflow,
    #[error("ERR {0} would overflow")]
    WouldOverflow(&'static str),
    #[error("ERR increment would produce NaN or Infinity")]
    IncrementNotFinite,
    #[error("ERR applied increment would be Infinity")]
    AppliedIncrementInfinite,
    #[error("ERR {0} cannot be Infinity")]
    Infinite(&'static str),
    #[error("ERR LBOUND can't be greater than UBOUND")]
    BoundsCrossed,
    #[error("ERR ENX flag requires an expiration")]
    EnxWithoutExpiry,
    #[error("ERR offset is out of range")]
    OffsetOutOfRange,
    #[error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")]
    StringTooLong,
    #[error("ERR must be exactly 16 hexadecimal characters")]
    DigestLength,
    #[error("ERR Key should be of string type if conditions are specified")]
    ConditionOnNonString,
    #[error("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE")]
    InvalidCondition,
    #[error("ERR invalid numkeys value")]
    InvalidPairCount,
    #[error("ERR wrong number of key-value pairs")]
    MissingPairs,
    #[error("ERR The specified keys must contain string values")]
    LcsOnNonString,
    #[error("ERR If you want both the length and indexes, please just use IDX.")]
    LcsLenAndIdx,
    #[error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")]
    LcsTooLarge,

    // Collections.
    #[error("ERR value is out of range, must be positive")]
    NegativeCount,
    #[error("ERR value is out of range")]
    CountOutOfRange,
    #[error("ERR {0} can't be negative")]
    Negative(&'static str),
    #[error("ERR Mandatory argument FIELDS is missing or not at the right position")]
    FieldsMissing,
    #[error("ERR Number of fields must be a positive integer")]
    FieldCountNotPositive,
    #[error("ERR The `numfields` parameter must match the number of arguments")]
    FieldCountMismatch,
    #[error("ERR hash value is not an integer")]
    HashValueNotInteger,
    #[error("ERR hash value is not a float")]
    HashValueNotFloat,
    #[error("ERR value is NaN or Infinity")]
    StepNotFinite,
    #[error("ERR index out of range")]
    IndexOutOfRange,
    #[error(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative to start \
         from the end of the list"
    )]
    ZeroRank,
    #[error("ERR Number of keys can't be greater than number of args")]
    TooFewKeys,
    #[error("ERR at least 1 input key is needed for '{0}' command")]
    NoInputKeys(&'static str),
    #[error("ERR weight value is not a float")]
    WeightNotFloat,
    #[error("ERR XX and NX options at the same time are not compatible")]
    AddNxXxConflict,
    #[error("ERR GT, LT, and/or NX options at the same time are not compatible")]
    AddGtLtNxConflict,
    #[error("ERR INCR option supports a single increment-element pair")]
    IncrementOfSeveral,
    #[error("ERR resulting score is not a number (NaN)")]
    ScoreIsNan,
    #[error("ERR min or max is not a float")]
    BoundNotFloat,
    #[error("ERR min or max not valid string range item")]
    BoundNotMember,
    #[error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")]
    LimitByRank,
    #[error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")]
    ScoresByLex,

    // Field deadlines.
    #[error("ERR invalid expire time, must be >= 0")]
    NegativeExpireTime,
    #[error("ERR missing expire time")]
    ExpireTimeMissing,
    #[error("ERR Multiple condition flags specified")]
    SeveralConditions,
    #[error("ERR Only one of {0} arguments can be specified")]
    OnlyOneOf(&'static str),
    #[error("ERR FIELDS keyword specified multiple times")]
    FieldsTwice,
    #[error("ERR missing FIELDS argument")]
    NoFieldsArgument,
    #[error("ERR FIELDS requires at least numfields and one field argument")]
    FieldsCutShort,
    #[error("ERR Parameter `numFields` should be greater than 0")]
    NumFieldsNotPositive,
    #[error("ERR invalid number of fields")]
    InvalidFieldCount,
    #[error("ERR wrong number of arguments")]
    TooFewFields,

    #[error(transparent)]
    Stream(#[from] crate::commands::StreamError),
    #[error(transparent)]
    Bloom(#[from] crate::commands::BloomError),

    // RESTORE.
    #[error("BUSYKEY Target key name already exists.")]
    BusyKey,
    #[error("ERR Invalid {0} value, must be >= 0")]
    NegativeRestoreTime(&'static str),
    #[error("ERR Invalid FREQ value, must be >= 0 and <= 255")]
    InvalidFrequency,
    #[error("ERR DUMP payload version or checksum are wrong")]
    PayloadFooter,
    #[error("ERR Bad data format")]
    PayloadFormat,
}

impl CommandError {
    /// An error line with a client's `word` in the middle. As in Redis, a zero byte ends the word.
    pub fn quoting(before: impl fmt::Display, word: &[u8], after: impl fmt::Display) -> Self {
        let (before, after) = (before.to_string(), after.to_string());
        let mut line = [before.as_bytes(), until_nul(word), after.as_bytes()].concat();
        while line.pop_if(|last| matches!(last, b'\r' | b'\n')).is_some() {}
        Self::Quoting(line.into())
    }

    /// How EXEC reports this reason for not running at all. A redirection stays as it is, so that clients follow it.
    pub(crate) fn aborting_exec(self) -> Self {
        let text = self.to_string();
        match text.split_once(' ').unwrap_or_default() {
            ("MOVED" | "ASK" | "TRYAGAIN" | "CROSSSLOT" | "CLUSTERDOWN", _) => self,
            (code, rest) => {
                let reason = if code == "ERR" { rest } else { &text };
                Self::quoting("EXECABORT Transaction discarded because of: ", reason.as_bytes(), "")
            }
        }
    }

    pub fn write_to(&self, out: &mut Reply) {
        match self {
            Self::Quoting(line) => out.error_bytes(line),
            _ => out.error(self),
        }
    }
}

impl From<slotwise_store::WrongType> for CommandError {
    #[inline]
    fn from(_: slotwise_store::WrongType) -> Self {
        Self::WrongType
    }
}
