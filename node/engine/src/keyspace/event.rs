//! What can happen to a key, with the name and the class of its keyspace notification.

use slotwise_settings::EventClasses;

macro_rules! events {
    ($($class:ident { $($event:ident = $name:literal,)+ })+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Event {
            $($($event,)+)+
        }

        impl Event {
            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$event => $name,)+)+
                }
            }

            pub fn class(self) -> EventClasses {
                match self {
                    $($(Self::$event)|+ => EventClasses::$class,)+
                }
            }
        }
    };
}

events! {
    GENERIC {
        Del = "del",
        Expire = "expire",
        Persist = "persist",
        RenameFrom = "rename_from",
        RenameTo = "rename_to",
        MoveFrom = "move_from",
        MoveTo = "move_to",
        CopyTo = "copy_to",
        Restore = "restore",
    }
    EXPIRED {
        Expired = "expired",
    }
    EVICTED {
        Evicted = "evicted",
    }
    NEW {
        New = "new",
    }
    OVERWRITTEN {
        Overwritten = "overwritten",
    }
    TYPE_CHANGED {
        TypeChanged = "type_changed",
    }
    UNPUBLISHED {
        CountCached = "pfcount",
        Unannounced = "unannounced",
    }
    MISS {
        KeyMiss = "keymiss",
    }
    STRING {
        Set = "set",
        SetRange = "setrange",
        SetBit = "setbit",
        PfAdd = "pfadd",
        Append = "append",
        IncrBy = "incrby",
        IncrByFloat = "incrbyfloat",
    }
    HASH {
        HSet = "hset",
        HDel = "hdel",
        HExpire = "hexpire",
        HPersist = "hpersist",
        HExpired = "hexpired",
        HIncrBy = "hincrby",
        HIncrByFloat = "hincrbyfloat",
    }
    LIST {
        LPush = "lpush",
        RPush = "rpush",
        LPop = "lpop",
        RPop = "rpop",
        LInsert = "linsert",
        LSet = "lset",
        LRem = "lrem",
        LTrim = "ltrim",
        SortStore = "sortstore",
    }
    SET {
        SAdd = "sadd",
        SRem = "srem",
        SPop = "spop",
        SUnionStore = "sunionstore",
        SInterStore = "sinterstore",
        SDiffStore = "sdiffstore",
    }
    STREAM {
        XAdd = "xadd",
        XDel = "xdel",
        XTrim = "xtrim",
        XSetId = "xsetid",
        GroupCreate = "xgroup-create",
        GroupDestroy = "xgroup-destroy",
        GroupSetId = "xgroup-setid",
        ConsumerCreate = "xgroup-createconsumer",
        ConsumerDelete = "xgroup-delconsumer",
    }
    MODULE {
        BloomReserve = "bf.reserve",
        BloomAdd = "bf.add",
        BloomLoadChunk = "bf.loadchunk",
    }
    SORTED_SET {
        GeoSearchStore = "geosearchstore",
        GeoRadiusStore = "georadiusstore",
        ZAdd = "zadd",
        ZIncr = "zincr",
        ZRem = "zrem",
        ZPopMin = "zpopmin",
        ZPopMax = "zpopmax",
        ZRemRangeByRank = "zremrangebyrank",
        ZRemRangeByScore = "zremrangebyscore",
        ZRemRangeByLex = "zremrangebylex",
        ZRangeStore = "zrangestore",
        ZUnionStore = "zunionstore",
        ZInterStore = "zinterstore",
        ZDiffStore = "zdiffstore",
    }
}

impl Event {
    /// Whether it says by itself that the key is gone. After any other, an emptied key also gets a `del`.
    pub(super) fn is_removal(self) -> bool {
        matches!(self, Self::Del | Self::Expired | Self::Evicted | Self::RenameFrom | Self::MoveFrom)
    }

    /// Whether it replaces the whole value.
    pub(super) fn is_replacement(self) -> bool {
        matches!(self, Self::Set | Self::RenameTo | Self::CopyTo | Self::Restore) || self.name().ends_with("store")
    }
}
