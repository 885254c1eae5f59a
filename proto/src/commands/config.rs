//! The subcommands of CONFIG.

family! {
    enum ConfigCommand in Id::Config, Group::Server;

    Get {
        name: "config|get", arity: AtLeast(3), since: "2.0.0", complexity: "O(settings)",
        summary: "Reads the settings whose names match glob patterns.",
        syntax: "parameter...",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    Help {
        name: "config|help", arity: Exactly(2), since: "5.0.0", complexity: "O(1)",
        summary: "Lists the CONFIG subcommands.",
        flags: LOADING | STALE,
    }

    ResetStat {
        name: "config|resetstat", arity: Exactly(2), since: "2.0.0", complexity: "O(1)",
        summary: "Zeroes the counters that INFO reports.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }

    Rewrite {
        name: "config|rewrite", arity: Exactly(2), since: "2.8.0", complexity: "O(settings)",
        summary: "Writes the settings in force to the config file.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }

    Set {
        name: "config|set", arity: AtLeast(4), since: "2.0.0", complexity: "O(settings named)",
        summary: "Changes settings: all of them, or none if one is refused.",
        syntax: "<data: parameter value>...",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }

    Share {
        name: "config|share", arity: AtLeast(4), since: "8.8.0", complexity: "O(settings named)",
        summary: "As CONFIG SET, for every node of the cluster, now and later.",
        syntax: "<data: parameter value>...",
        flags: ADMIN | NO_SCRIPT | STALE,
    }

    Shared {
        name: "config|shared", arity: Exactly(2), since: "8.8.0", complexity: "O(shared users and settings)",
        summary: "Lists the users and settings that this node knows to hold for the whole cluster.",
        flags: ADMIN | NO_SCRIPT | STALE,
    }

    Unshare {
        name: "config|unshare", arity: Exactly(3), since: "8.8.0", complexity: "O(1)",
        summary: "Lets each node go back to its own value of a shared setting when it next starts.",
        syntax: "parameter",
        flags: ADMIN | NO_SCRIPT | STALE,
    }
}
