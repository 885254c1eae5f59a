//! The subcommands of COMMAND.

family! {
    enum CommandCommand in Id::Command, Group::Server;

    Count {
        name: "command|count", arity: Exactly(2), since: "2.8.13", complexity: "O(1)",
        summary: "Counts the commands.",
        flags: LOADING | STALE,
        acl: CONNECTION,
    }

    Docs {
        name: "command|docs", arity: AtLeast(2), since: "7.0.0", complexity: "O(commands)",
        summary: "Gives the summary and arguments of commands.",
        syntax: "[command-name...]",
        flags: LOADING | STALE,
        acl: CONNECTION,
        tips: ["nondeterministic_output_order"],
    }

    GetKeys {
        name: "command|getkeys", arity: AtLeast(3), since: "2.8.13", complexity: "O(arguments)",
        summary: "Picks out the keys of a request.",
        syntax: "command [arg...]",
        flags: LOADING | STALE,
        acl: CONNECTION,
    }

    GetKeysAndFlags {
        name: "command|getkeysandflags", arity: AtLeast(3), since: "7.0.0", complexity: "O(arguments)",
        summary: "Picks out the keys of a request, and says how each is used.",
        syntax: "command [arg...]",
        flags: LOADING | STALE,
        acl: CONNECTION,
    }

    Help {
        name: "command|help", arity: Exactly(2), since: "5.0.0", complexity: "O(1)",
        summary: "Lists the COMMAND subcommands.",
        flags: LOADING | STALE,
        acl: CONNECTION,
    }

    Info {
        name: "command|info", arity: AtLeast(2), since: "2.8.13", complexity: "O(commands)",
        summary: "Gives the arity, flags and key positions of commands.",
        syntax: "[command-name...]",
        flags: LOADING | STALE,
        acl: CONNECTION,
        tips: ["nondeterministic_output_order"],
    }

    List {
        name: "command|list", arity: AtLeast(2), since: "7.0.0", complexity: "O(commands)",
        summary: "Lists the names of commands.",
        syntax: "[FILTERBY <filterby: MODULE module-name | ACLCAT category | PATTERN pattern:pattern>]",
        flags: LOADING | STALE,
        acl: CONNECTION,
        tips: ["nondeterministic_output_order"],
    }
}
