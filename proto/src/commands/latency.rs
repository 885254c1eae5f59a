//! Stalls, and how long each command takes.

family! {
    enum LatencyCommand in Id::Latency, Group::Server;

    Doctor {
        name: "latency|doctor", arity: Exactly(2), since: "2.8.13", complexity: "O(1)",
        summary: "Sums up the recorded stalls, for people.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["nondeterministic_output", "request_policy:all_nodes", "response_policy:special"],
    }

    Graph {
        name: "latency|graph", arity: Exactly(3), since: "2.8.13", complexity: "O(1)",
        summary: "Draws the stalls of one kind.",
        syntax: "event",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["nondeterministic_output", "request_policy:all_nodes", "response_policy:special"],
    }

    Help {
        name: "latency|help", arity: Exactly(2), since: "2.8.13", complexity: "O(1)",
        summary: "Lists the subcommands.",
        flags: LOADING | STALE,
    }

    Histogram {
        name: "latency|histogram", arity: AtLeast(2), since: "7.0.0", complexity: "O(commands)",
        summary: "Gives the distribution of each command's running time.",
        syntax: "[command...]",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["nondeterministic_output", "request_policy:all_nodes", "response_policy:special"],
    }

    History {
        name: "latency|history", arity: Exactly(3), since: "2.8.13", complexity: "O(1)",
        summary: "Lists the stalls of one kind.",
        syntax: "event",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["nondeterministic_output", "request_policy:all_nodes", "response_policy:special"],
    }

    Latest {
        name: "latency|latest", arity: Exactly(2), since: "2.8.13", complexity: "O(1)",
        summary: "Gives the latest and the longest stall of each kind.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["nondeterministic_output", "request_policy:all_nodes", "response_policy:special"],
    }

    Reset {
        name: "latency|reset", arity: AtLeast(2), since: "2.8.13", complexity: "O(1)",
        summary: "Forgets stalls.",
        syntax: "[event...]",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:agg_sum"],
    }
}
