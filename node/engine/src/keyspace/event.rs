//! What can happen to a key, by the names of Redis's keyspace events.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Del,
    Expire,
    Expired,
    Persist,
    RenameFrom,
    RenameTo,
    MoveFrom,
    MoveTo,
    CopyTo,

    Set,
    SetRange,
    Append,
    IncrBy,
    IncrByFloat,
}
