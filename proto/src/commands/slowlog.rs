//! The log of slow commands.

family! {
    enum SlowLogCommand in Id::SlowLog, Group::Server;

    Get {
        name: "slowlog|get", arity: AtLeast(2), since: "2.2.12", complexity: "O(count)",
        summary: "Gives the latest slow commands: 10, or all for -1.",
        syntax: "[count:int]",
        flags: ADMIN | LOADING | STALE,
        tips: ["request_policy:all_nodes", "nondeterministic_output"],
    }

    Help {
        name: "slowlog|help", arity: Exactly(2), since: "6.2.0", complexity: "O(1)",
        summary: "Lists the subcommands.",
        flags: LOADING | STALE,
    }

    Len {
        name: "slowlog|len", arity: Exactly(2), since: "2.2.12", complexity: "O(1)",
        summary: "Counts the entries of the slow log.",
        flags: ADMIN | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:agg_sum", "nondeterministic_output"],
    }

    Reset {
        name: "slowlog|reset", arity: Exactly(2), since: "2.2.12", complexity: "O(entries)",
        summary: "Empties the slow log.",
        flags: ADMIN | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }
}
