//! The errors that only stream commands give, in Redis's words.

use slotwise_proto::quoting::until_nul;

use crate::error::CommandError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StreamError {
    #[error("ERR Invalid stream ID specified as stream command argument")]
    InvalidId,
    #[error("ERR invalid {0} ID for the interval")]
    EmptyInterval(&'static str),
    #[error("ERR The ID specified in XADD must be greater than 0-0")]
    ZeroId,
    #[error("ERR The ID specified in XADD is equal or smaller than the target stream top item")]
    IdTooSmall,
    #[error("ERR The stream has exhausted the last possible ID, unable to add more items")]
    IdsExhausted,
    #[error("ERR Elements are too large to be stored")]
    EntryTooLarge,
    #[error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")]
    TwoThresholds,
    #[error("ERR The {0} argument must be >= 0.")]
    Negative(&'static str),
    #[error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")]
    LimitWithoutThreshold,
    #[error("ERR syntax error, LIMIT cannot be used without the special ~ option")]
    LimitWhenExact,
    #[error("ERR syntax error, XTRIM must be called with a trimming strategy")]
    NoThreshold,
    #[error("ERR syntax error, IDMP/IDMPAUTO specified multiple times")]
    ProducerTwice,
    #[error("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs")]
    ProducerWithId,
    #[error("ERR syntax error, {0} requires a non-empty {1} ID")]
    EmptyOperand(&'static str, &'static str),
    #[error("ERR {0} ID must be non-empty")]
    EmptyName(&'static str),
    #[error("ERR No such message in stream")]
    NoSuchEntry,
    #[error("ERR IID already exists for this producer with a different stream ID")]
    MessageTaken,
    #[error("ERR At least one parameter must be specified")]
    NoSetting,
    #[error("ERR {0} specified multiple times")]
    SettingTwice(&'static str),
    #[error("ERR {0} must be between 1 and {1} {2}")]
    SettingOutOfRange(&'static str, u64, &'static str),
    #[error("ERR entries_added must be positive")]
    NegativeEntriesAdded,
    #[error("ERR The ID specified in XSETID is smaller than {0}")]
    LastIdBelow(&'static str),
    #[error("ERR The entries_added specified in XSETID is smaller than the target stream length")]
    TooFewEntriesAdded,
    #[error("ERR Number of IDs must be a positive integer")]
    IdCountNotPositive,
    #[error("ERR The `numids` parameter must match the number of arguments")]
    IdCountMismatch,
    #[error("ERR IDS option is required")]
    IdsMissing,
    #[error(
        "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM \
         option to create an empty stream automatically."
    )]
    NoStream,
    #[error("BUSYGROUP Consumer Group name already exists")]
    GroupExists,
    #[error("ERR value for ENTRIESREAD must be positive or -1")]
    NegativeEntriesRead,
    #[error("ERR {0} is not an integer or out of range")]
    NotInteger(&'static str),
    #[error("ERR min-idle-time must be a positive integer")]
    NegativeIdleTime,
    #[error("ERR Unbalanced '{0}' list of streams: for each stream key an ID{1} must be specified.")]
    Unbalanced(&'static str, &'static str),
    #[error("ERR The {0} option is only supported by XREADGROUP. You called XREAD instead.")]
    OnlyForGroups(&'static str),
    #[error("ERR Missing GROUP option for XREADGROUP")]
    GroupMissing,
    #[error(
        "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer \
         by specifying a proper ID, or use the > ID to get new messages. The {0} ID would just return an empty \
         result set."
    )]
    MeaninglessId(char),
    #[error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")]
    NewWithoutGroup,
    #[error("ERR Invalid {0} argument for {1}")]
    InvalidArgument(&'static str, &'static str),
    #[error("ERR COUNT must be > 0")]
    CountNotPositive,
    #[error("ERR mode must be SILENT, FAIL, or FATAL")]
    UnknownMode,
    #[error("ERR numids must be a positive integer")]
    ReleaseCountNotPositive,
    #[error("ERR number of IDs doesn't match numids")]
    ReleaseCountMismatch,
    #[error("ERR syntax error, expected IDS keyword")]
    ReleaseIdsMissing,
    #[error("ERR Invalid RETRYCOUNT value, must be >= 0")]
    NegativeRetryCount,
}

/// For a command that takes a missing key and a missing group alike.
pub fn no_key_or_group(key: &[u8], group: &[u8], context: &str) -> CommandError {
    let names = [until_nul(key), b"' or consumer group '", group].concat();
    CommandError::quoting("NOGROUP No such key '", &names, format_args!("'{context}"))
}

pub fn no_group(key: &[u8], group: &[u8]) -> CommandError {
    let names = [until_nul(group), b"' for key name '", key].concat();
    CommandError::quoting("NOGROUP No such consumer group '", &names, "'")
}

pub fn unknown_option(command: &str, word: &[u8]) -> CommandError {
    CommandError::quoting(format_args!("ERR Unrecognized {command} option '"), word, "'")
}
