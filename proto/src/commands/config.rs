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
}
