//! The keys that cost the most.

family! {
    enum HotKeysCommand in Id::HotKeys, Group::Server;

    Get {
        name: "hotkeys|get", arity: Exactly(2), since: "8.6.0", complexity: "O(1)",
        summary: "Gives the costliest keys so far.",
        flags: ADMIN | NO_SCRIPT,
        tips: ["nondeterministic_output", "request_policy:special", "response_policy:special"],
    }

    Help {
        name: "hotkeys|help", arity: Exactly(2), since: "8.6.1", complexity: "O(1)",
        summary: "Lists the subcommands.",
        flags: LOADING | STALE,
    }

    Reset {
        name: "hotkeys|reset", arity: Exactly(2), since: "8.6.0", complexity: "O(1)",
        summary: "Forgets the results of a stopped survey.",
        flags: ADMIN | NO_SCRIPT,
        tips: ["request_policy:special"],
    }

    Start {
        name: "hotkeys|start", arity: AtLeast(2), since: "8.6.0", complexity: "O(1)",
        summary: "Starts adding up the time or the traffic of each key.",
        syntax: "METRICS <metrics: count:int [CPU] [NET]> [COUNT k:int] [DURATION seconds:int] [SAMPLE ratio:int] \
            [SLOTS <slots: count:int slot:int...>]",
        flags: ADMIN | NO_SCRIPT,
        tips: ["request_policy:special"],
    }

    Stop {
        name: "hotkeys|stop", arity: Exactly(2), since: "8.6.0", complexity: "O(1)",
        summary: "Ends the survey and keeps its results.",
        flags: ADMIN | NO_SCRIPT,
        tips: ["request_policy:special"],
    }
}
