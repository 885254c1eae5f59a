//! The subcommands of SCRIPT.

family! {
    enum ScriptCacheCommand in Id::ScriptCache, Group::Scripting;

    Debug {
        name: "script|debug", arity: Exactly(3), since: "3.2.0", complexity: "O(1)",
        summary: "Accepts NO. There is no debugger to turn on.",
        syntax: "<mode: YES | SYNC | NO>",
        flags: NO_SCRIPT,
    }

    Exists {
        name: "script|exists", arity: AtLeast(3), since: "2.6.0", complexity: "O(digests)",
        summary: "Says which of the scripts are cached.",
        syntax: "sha1...",
        flags: NO_SCRIPT,
        tips: ["request_policy:all_shards", "response_policy:agg_logical_and"],
    }

    Flush {
        name: "script|flush", arity: AtLeast(2), since: "2.6.0", complexity: "O(scripts)",
        summary: "Empties the script cache.",
        syntax: "[flush-type: ASYNC | SYNC]",
        flags: NO_SCRIPT,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }

    Help {
        name: "script|help", arity: Exactly(2), since: "5.0.0", complexity: "O(1)",
        summary: "Lists the SCRIPT subcommands.",
        flags: LOADING | STALE,
    }

    Kill {
        name: "script|kill", arity: Exactly(2), since: "2.6.0", complexity: "O(1)",
        summary: "Ends a long script that has not written.",
        flags: NO_SCRIPT | ALLOW_BUSY,
        tips: ["request_policy:all_shards", "response_policy:one_succeeded"],
    }

    Load {
        name: "script|load", arity: Exactly(3), since: "2.6.0", complexity: "O(length of the script)",
        summary: "Caches a script, and gives its SHA-1.",
        syntax: "script",
        flags: NO_SCRIPT | STALE,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }
}
