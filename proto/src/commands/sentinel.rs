//! The subcommands of SENTINEL with which clients find the primary of a one-shard cluster.

family! {
    enum SentinelCommand in Id::Sentinel, Group::Cluster;

    GetMasterAddrByName {
        name: "sentinel|get-master-addr-by-name", arity: Exactly(3), since: "2.8.4", complexity: "O(1)",
        summary: "Gives the host and port of the primary.",
        syntax: "master-name",
        flags: LOADING | STALE,
    }

    Help {
        name: "sentinel|help", arity: Exactly(2), since: "6.2.0", complexity: "O(1)",
        summary: "Lists the SENTINEL subcommands.",
        flags: LOADING | STALE,
    }

    Master {
        name: "sentinel|master", arity: Exactly(3), since: "2.8.4", complexity: "O(1)",
        summary: "Describes the primary.",
        syntax: "master-name",
        flags: LOADING | STALE,
    }

    Masters {
        name: "sentinel|masters", arity: Exactly(2), since: "2.8.4", complexity: "O(1)",
        summary: "Lists the primary, if one shard owns every slot.",
        flags: LOADING | STALE,
    }

    MyId {
        name: "sentinel|myid", arity: Exactly(2), since: "6.2.0", complexity: "O(1)",
        summary: "Gives this node's id.",
        flags: LOADING | STALE,
    }

    Replicas {
        name: "sentinel|replicas", arity: Exactly(3), since: "5.0.0", complexity: "O(nodes)",
        summary: "Describes the replicas.",
        syntax: "master-name",
        flags: LOADING | STALE,
    }

    Sentinels {
        name: "sentinel|sentinels", arity: Exactly(3), since: "2.8.4", complexity: "O(nodes)",
        summary: "Describes the other nodes, each of which answers these commands too.",
        syntax: "master-name",
        flags: LOADING | STALE,
    }

    Slaves {
        name: "sentinel|slaves", arity: Exactly(3), since: "2.8.0", complexity: "O(nodes)",
        summary: "Describes the replicas.",
        syntax: "master-name",
        flags: LOADING | STALE,
        deprecated: { since: "5.0.0", instead: "`SENTINEL REPLICAS`" },
    }
}
