//! Messages between clients.

family! {
    enum PubSubCommand in Id::PubSub, Group::PubSub;

    PSubscribe {
        name: "psubscribe", arity: AtLeast(2), since: "2.0.0", complexity: "O(patterns)",
        summary: "Listens to every channel that matches a pattern.",
        syntax: "pattern:pattern...",
        flags: DENY_OOM | PUBSUB | NO_SCRIPT | LOADING | STALE,
    }

    Publish {
        name: "publish", arity: Exactly(3), since: "2.0.0", complexity: "O(subscribers + patterns)",
        summary: "Sends a message to a channel's subscribers on every node, and counts those on this one.",
        syntax: "channel message",
        flags: PUBSUB | LOADING | STALE | FAST,
    }

    Channels {
        name: "pubsub|channels", arity: AtLeast(2), since: "2.8.0", complexity: "O(channels)",
        summary: "Lists the channels that have subscribers on this node.",
        syntax: "[pattern:pattern]",
        flags: PUBSUB | LOADING | STALE,
    }

    Help {
        name: "pubsub|help", arity: Exactly(2), since: "6.2.0", complexity: "O(1)",
        summary: "Lists the subcommands.",
        flags: LOADING | STALE,
    }

    NumPat {
        name: "pubsub|numpat", arity: Exactly(2), since: "2.8.0", complexity: "O(1)",
        summary: "Counts the patterns that have subscribers on this node.",
        flags: PUBSUB | LOADING | STALE,
    }

    NumSub {
        name: "pubsub|numsub", arity: AtLeast(2), since: "2.8.0", complexity: "O(channels given)",
        summary: "Counts each channel's subscribers on this node.",
        syntax: "[channel...]",
        flags: PUBSUB | LOADING | STALE,
    }

    ShardChannels {
        name: "pubsub|shardchannels", arity: AtLeast(2), since: "7.0.0", complexity: "O(shard channels)",
        summary: "Lists the shard channels that have subscribers on this node.",
        syntax: "[pattern:pattern]",
        flags: PUBSUB | LOADING | STALE,
    }

    ShardNumSub {
        name: "pubsub|shardnumsub", arity: AtLeast(2), since: "7.0.0", complexity: "O(channels given)",
        summary: "Counts each shard channel's subscribers on this node.",
        syntax: "[shardchannel...]",
        flags: PUBSUB | LOADING | STALE,
    }

    PUnsubscribe {
        name: "punsubscribe", arity: AtLeast(1), since: "2.0.0", complexity: "O(patterns)",
        summary: "Stops listening to these patterns, or to all.",
        syntax: "[pattern:pattern...]",
        flags: PUBSUB | NO_SCRIPT | LOADING | STALE,
    }

    SPublish {
        name: "spublish", arity: Exactly(3), since: "7.0.0", complexity: "O(subscribers)",
        summary: "Sends a message to a shard channel's subscribers, within the shard that owns its slot.",
        syntax: "shardchannel message",
        flags: PUBSUB | LOADING | STALE | FAST,
        keys: [At(1) => NOT_KEY],
    }

    SSubscribe {
        name: "ssubscribe", arity: AtLeast(2), since: "7.0.0", complexity: "O(channels)",
        summary: "Listens to shard channels.",
        syntax: "shardchannel...",
        flags: DENY_OOM | PUBSUB | NO_SCRIPT | LOADING | STALE,
        keys: [Rest { first: 1, step: 1 } => NOT_KEY],
    }

    Subscribe {
        name: "subscribe", arity: AtLeast(2), since: "2.0.0", complexity: "O(channels)",
        summary: "Listens to channels.",
        syntax: "channel...",
        flags: DENY_OOM | PUBSUB | NO_SCRIPT | LOADING | STALE,
    }

    SUnsubscribe {
        name: "sunsubscribe", arity: AtLeast(1), since: "7.0.0", complexity: "O(channels)",
        summary: "Stops listening to these shard channels, or to all.",
        syntax: "[shardchannel...]",
        flags: PUBSUB | NO_SCRIPT | LOADING | STALE,
        keys: [Rest { first: 1, step: 1 } => NOT_KEY],
    }

    Unsubscribe {
        name: "unsubscribe", arity: AtLeast(1), since: "2.0.0", complexity: "O(channels)",
        summary: "Stops listening to these channels, or to all.",
        syntax: "[channel...]",
        flags: PUBSUB | NO_SCRIPT | LOADING | STALE,
    }
}
