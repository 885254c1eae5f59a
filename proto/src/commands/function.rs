//! The subcommands of FUNCTION.

family! {
    enum FunctionCommand in Id::Function, Group::Scripting;

    Delete {
        name: "function|delete", arity: Exactly(3), since: "7.0.0", complexity: "O(its functions)",
        summary: "Removes a library.",
        syntax: "library-name",
        flags: WRITE | NO_SCRIPT,
        tips: ["request_policy:all_shards", "response_policy:all_succeeded"],
    }

    Dump {
        name: "function|dump", arity: Exactly(2), since: "7.0.0", complexity: "O(all code)",
        summary: "Gives every library as a payload for FUNCTION RESTORE.",
        flags: NO_SCRIPT,
    }

    Flush {
        name: "function|flush", arity: AtLeast(2), since: "7.0.0", complexity: "O(functions)",
        summary: "Removes every library.",
        syntax: "[flush-type: ASYNC | SYNC]",
        flags: WRITE | NO_SCRIPT,
        tips: ["request_policy:all_shards", "response_policy:all_succeeded"],
    }

    Help {
        name: "function|help", arity: Exactly(2), since: "7.0.0", complexity: "O(1)",
        summary: "Lists the FUNCTION subcommands.",
        flags: LOADING | STALE,
    }

    Kill {
        name: "function|kill", arity: Exactly(2), since: "7.0.0", complexity: "O(1)",
        summary: "Ends a long function that has not written.",
        flags: NO_SCRIPT | ALLOW_BUSY,
        tips: ["request_policy:all_shards", "response_policy:one_succeeded"],
    }

    List {
        name: "function|list", arity: AtLeast(2), since: "7.0.0", complexity: "O(functions)",
        summary: "Describes the libraries and their functions.",
        syntax: "[LIBRARYNAME library-name-pattern] [WITHCODE]",
        flags: NO_SCRIPT,
        tips: ["nondeterministic_output_order"],
    }

    Load {
        name: "function|load", arity: AtLeast(3), since: "7.0.0", complexity: "O(length of the code)",
        summary: "Adds a library, and gives its name.",
        syntax: "[REPLACE] function-code",
        flags: WRITE | DENY_OOM | NO_SCRIPT,
        tips: ["request_policy:all_shards", "response_policy:all_succeeded"],
    }

    Restore {
        name: "function|restore", arity: AtLeast(3), since: "7.0.0", complexity: "O(length of the payload)",
        summary: "Adds all the libraries of a payload, or none.",
        syntax: "serialized-value [policy: FLUSH | APPEND | REPLACE]",
        flags: WRITE | DENY_OOM | NO_SCRIPT,
        tips: ["request_policy:all_shards", "response_policy:all_succeeded"],
    }

    Stats {
        name: "function|stats", arity: Exactly(2), since: "7.0.0", complexity: "O(1)",
        summary: "Describes the running function, and counts the libraries.",
        flags: NO_SCRIPT | ALLOW_BUSY,
        tips: ["nondeterministic_output", "request_policy:all_shards", "response_policy:special"],
    }
}
