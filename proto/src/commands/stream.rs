//! Commands on streams and their consumer groups.

family! {
    enum StreamCommand in Id::Stream, Group::Stream;

    XAck {
        name: "xack", arity: AtLeast(4), since: "5.0.0", complexity: "O(IDs named)",
        summary: "Takes entries off a group's pending list.",
        syntax: "key group id...",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    XAckDel {
        name: "xackdel", arity: AtLeast(6), since: "8.2.0", complexity: "O(IDs named)",
        summary: "Acknowledges entries for a group, and deletes them.",
        syntax: "key group [condition: KEEPREF | DELREF | ACKED] IDS <ids: numids:int id...>",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE | DELETE],
    }

    XAdd {
        name: "xadd", arity: AtLeast(5), since: "5.0.0", complexity: "O(1 + entries trimmed)",
        summary: "Appends an entry to a stream, and may trim it.",
        syntax: "key [NOMKSTREAM] [condition: KEEPREF | DELREF | ACKED] [idmp: IDMPAUTO pid | IDMP <idmp: pid \
                 iid>] [trim: <strategy: MAXLEN | MINID> [operator: = | ~] threshold [LIMIT count:int]] \
                 <id-selector: * | id> <data: field value>...",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | UPDATE],
        tips: ["nondeterministic_output"],
    }

    XAutoClaim {
        name: "xautoclaim", arity: AtLeast(6), since: "6.2.0", complexity: "O(count)",
        summary: "Gives a consumer the next pending entries that have been idle for long enough.",
        syntax: "key group consumer min-idle-time start [COUNT count:int] [JUSTID]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | DELETE],
        tips: ["nondeterministic_output"],
    }

    XCfgSet {
        name: "xcfgset", arity: AtLeast(2), since: "8.6.0", complexity: "O(1)",
        summary: "Sets how long, and how many of, the messages of idempotent producers are remembered.",
        syntax: "key [IDMP-DURATION idmp-duration:int] [IDMP-MAXSIZE idmp-maxsize:int]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    XClaim {
        name: "xclaim", arity: AtLeast(6), since: "5.0.0", complexity: "O(IDs named)",
        summary: "Gives pending entries to another consumer.",
        syntax: "key group consumer min-idle-time id... [IDLE ms:int] [TIME unix-time-milliseconds:time] \
                 [RETRYCOUNT count:int] [FORCE] [JUSTID] [LASTID lastid]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
        tips: ["nondeterministic_output"],
    }

    XDel {
        name: "xdel", arity: AtLeast(3), since: "5.0.0", complexity: "O(IDs named)",
        summary: "Deletes entries from a stream.",
        syntax: "key id...",
        flags: WRITE | FAST,
        keys: [At(1) => RW | DELETE],
    }

    XDelEx {
        name: "xdelex", arity: AtLeast(5), since: "8.2.0", complexity: "O(IDs named)",
        summary: "Deletes entries, with a choice of what that means for the groups.",
        syntax: "key [condition: KEEPREF | DELREF | ACKED] IDS <ids: numids:int id...>",
        flags: WRITE | FAST,
        keys: [At(1) => RW | DELETE],
    }

    GroupCreate {
        name: "xgroup|create", arity: AtLeast(5), since: "5.0.0", complexity: "O(1)",
        summary: "Makes a consumer group.",
        syntax: "key group <id-selector: id | $> [MKSTREAM] [ENTRIESREAD entriesread:int]",
        flags: WRITE | DENY_OOM,
        keys: [At(2) => RW | INSERT],
    }

    GroupCreateConsumer {
        name: "xgroup|createconsumer", arity: Exactly(5), since: "6.2.0", complexity: "O(1)",
        summary: "Adds a consumer to a group.",
        syntax: "key group consumer",
        flags: WRITE | DENY_OOM,
        keys: [At(2) => RW | INSERT],
    }

    GroupDelConsumer {
        name: "xgroup|delconsumer", arity: Exactly(5), since: "5.0.0", complexity: "O(its pending entries)",
        summary: "Removes a consumer and its pending entries.",
        syntax: "key group consumer",
        flags: WRITE,
        keys: [At(2) => RW | DELETE],
    }

    GroupDestroy {
        name: "xgroup|destroy", arity: Exactly(4), since: "5.0.0", complexity: "O(its pending entries)",
        summary: "Removes a consumer group.",
        syntax: "key group",
        flags: WRITE,
        keys: [At(2) => RW | DELETE],
    }

    GroupHelp {
        name: "xgroup|help", arity: Exactly(2), since: "5.0.0", complexity: "O(1)",
        summary: "Lists the subcommands.",
        flags: LOADING | STALE,
    }

    GroupSetId {
        name: "xgroup|setid", arity: AtLeast(5), since: "5.0.0", complexity: "O(1)",
        summary: "Sets the entry after which a group reads on.",
        syntax: "key group <id-selector: id | $> [ENTRIESREAD entriesread:int]",
        flags: WRITE,
        keys: [At(2) => RW | UPDATE],
    }

    XIdmpRecord {
        name: "xidmprecord", arity: Exactly(5), since: "8.6.2", complexity: "O(log N)",
        summary: "Records which entry a producer's message made. Logs and replicas use it.",
        syntax: "key pid iid stream-id",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    InfoConsumers {
        name: "xinfo|consumers", arity: Exactly(4), since: "5.0.0", complexity: "O(consumers)",
        summary: "Describes the consumers of a group.",
        syntax: "key group",
        flags: READ_ONLY,
        keys: [At(2) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    InfoGroups {
        name: "xinfo|groups", arity: Exactly(3), since: "5.0.0", complexity: "O(groups)",
        summary: "Describes the groups of a stream.",
        syntax: "key",
        flags: READ_ONLY,
        keys: [At(2) => RO | ACCESS],
    }

    InfoHelp {
        name: "xinfo|help", arity: Exactly(2), since: "5.0.0", complexity: "O(1)",
        summary: "Lists the subcommands.",
        flags: LOADING | STALE,
    }

    InfoStream {
        name: "xinfo|stream", arity: AtLeast(3), since: "5.0.0", complexity: "O(size of the reply)",
        summary: "Describes a stream.",
        syntax: "key [full-block: FULL [COUNT count:int]]",
        flags: READ_ONLY,
        keys: [At(2) => RO | ACCESS],
    }

    XLen {
        name: "xlen", arity: Exactly(2), since: "5.0.0", complexity: "O(1)",
        summary: "Counts the entries of a stream.",
        syntax: "key",
        flags: READ_ONLY | FAST,
        keys: [At(1) => RO],
    }

    XNack {
        name: "xnack", arity: AtLeast(7), since: "8.8.0", complexity: "O(IDs named)",
        summary: "Releases pending entries, so that any consumer can claim them at once.",
        syntax: "key group <mode: SILENT | FAIL | FATAL> IDS <ids: numids:int id...> [RETRYCOUNT count:int] \
                 [FORCE]",
        flags: WRITE | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    XPending {
        name: "xpending", arity: AtLeast(3), since: "5.0.0", complexity: "O(pending entries examined)",
        summary: "Sums up or lists a group's pending entries.",
        syntax: "key group [filters: [IDLE min-idle-time:int] start end count:int [consumer]]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
        tips: ["nondeterministic_output"],
    }

    XRange {
        name: "xrange", arity: AtLeast(4), since: "5.0.0", complexity: "O(log N + entries returned)",
        summary: "Reads the entries between two IDs.",
        syntax: "key start end [COUNT count:int]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    XRead {
        name: "xread", arity: AtLeast(4), since: "5.0.0", complexity: "O(log N + entries returned)",
        summary: "Reads the entries after an ID from each of several streams, and may wait for some.",
        syntax: "[COUNT count:int] [BLOCK milliseconds:int] STREAMS <streams: key... id...>",
        flags: READ_ONLY | BLOCKING,
        keys: [Streams { from: 1 } => RO | ACCESS],
    }

    XReadGroup {
        name: "xreadgroup", arity: AtLeast(7), since: "5.0.0", complexity: "O(log N + entries returned)",
        summary: "Reads new or pending entries for a group's consumer, and may wait for some.",
        syntax: "GROUP <group-block: group consumer> [COUNT count:int] [BLOCK milliseconds:int] [CLAIM \
                 min-idle-time:int] [NOACK] STREAMS <streams: key... id...>",
        flags: WRITE | BLOCKING,
        keys: [Streams { from: 4 } => RO | ACCESS],
    }

    XRevRange {
        name: "xrevrange", arity: AtLeast(4), since: "5.0.0", complexity: "O(log N + entries returned)",
        summary: "Reads the entries between two IDs, from the newest.",
        syntax: "key end start [COUNT count:int]",
        flags: READ_ONLY,
        keys: [At(1) => RO | ACCESS],
    }

    XSetId {
        name: "xsetid", arity: AtLeast(3), since: "5.0.0", complexity: "O(1)",
        summary: "Sets a stream's last ID and its counts.",
        syntax: "key last-id [ENTRIESADDED entries-added:int] [MAXDELETEDID max-deleted-id]",
        flags: WRITE | DENY_OOM | FAST,
        keys: [At(1) => RW | UPDATE],
    }

    XTrim {
        name: "xtrim", arity: AtLeast(4), since: "5.0.0", complexity: "O(entries trimmed)",
        summary: "Deletes the oldest entries of a stream.",
        syntax: "key <trim: <strategy: MAXLEN | MINID> [operator: = | ~] threshold [LIMIT count:int] [condition: \
                 KEEPREF | DELREF | ACKED]>",
        flags: WRITE,
        keys: [At(1) => RW | DELETE],
        tips: ["nondeterministic_output"],
    }
}
