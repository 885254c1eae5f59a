//! The subcommands of CLIENT.

family! {
    enum ClientCommand in Id::Client, Group::Connection;

    Caching {
        name: "client|caching", arity: Exactly(3), since: "6.0.0", complexity: "O(1)",
        summary: "Says whether the keys of the next command are tracked, in OPTIN or OPTOUT mode.",
        syntax: "<mode: YES | NO>",
        flags: NO_SCRIPT | LOADING | STALE,
    }

    GetName {
        name: "client|getname", arity: Exactly(2), since: "2.6.9", complexity: "O(1)",
        summary: "Gives the connection's name.",
        flags: NO_SCRIPT | LOADING | STALE,
    }

    GetRedir {
        name: "client|getredir", arity: Exactly(2), since: "6.0.0", complexity: "O(1)",
        summary: "Gives the id of the client that receives this one's invalidations.",
        flags: NO_SCRIPT | LOADING | STALE,
    }

    Help {
        name: "client|help", arity: Exactly(2), since: "5.0.0", complexity: "O(1)",
        summary: "Lists the CLIENT subcommands.",
        flags: LOADING | STALE,
    }

    Id {
        name: "client|id", arity: Exactly(2), since: "5.0.0", complexity: "O(1)",
        summary: "Gives the connection's number, which is never reused.",
        flags: NO_SCRIPT | LOADING | STALE,
    }

    Info {
        name: "client|info", arity: Exactly(2), since: "6.2.0", complexity: "O(1)",
        summary: "Describes this connection.",
        flags: NO_SCRIPT | LOADING | STALE,
        tips: ["nondeterministic_output"],
    }

    Kill {
        name: "client|kill", arity: AtLeast(3), since: "2.4.0", complexity: "O(clients)",
        summary: "Closes the connections that match every filter.",
        syntax: "<target: address | <filter: ID client-id:int | TYPE <type: NORMAL | MASTER | SLAVE | REPLICA | \
            PUBSUB> | USER username | ADDR address | LADDR address | SKIPME <skipme: YES | NO> | \
            MAXAGE seconds:int>...>",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    List {
        name: "client|list", arity: AtLeast(2), since: "2.4.0", complexity: "O(clients)",
        summary: "Describes connections, one to a line.",
        syntax: "[TYPE <client-type: NORMAL | MASTER | REPLICA | PUBSUB>] [ID client-id:int...]",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["nondeterministic_output"],
    }

    NoEvict {
        name: "client|no-evict", arity: Exactly(3), since: "7.0.0", complexity: "O(1)",
        summary: "Exempts the connection from being closed when clients hold too much memory.",
        syntax: "<enabled: ON | OFF>",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    NoTouch {
        name: "client|no-touch", arity: Exactly(3), since: "7.2.0", complexity: "O(1)",
        summary: "Keeps the connection's commands, apart from TOUCH, from counting as uses of their keys.",
        syntax: "<enabled: ON | OFF>",
        flags: NO_SCRIPT | LOADING | STALE,
    }

    Pause {
        name: "client|pause", arity: AtLeast(3), since: "3.0.0", complexity: "O(1)",
        summary: "Makes all commands, or all writes, wait for this many milliseconds.",
        syntax: "timeout:int [mode: WRITE | ALL]",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    Reply {
        name: "client|reply", arity: Exactly(3), since: "3.2.0", complexity: "O(1)",
        summary: "Turns replies off or on, or skips the next one.",
        syntax: "<action: ON | OFF | SKIP>",
        flags: NO_SCRIPT | LOADING | STALE,
    }

    SetInfo {
        name: "client|setinfo", arity: Exactly(4), since: "7.2.0", complexity: "O(1)",
        summary: "Records the name or version of the client's library.",
        syntax: "<attr: LIB-NAME libname | LIB-VER libver>",
        flags: NO_SCRIPT | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }

    SetName {
        name: "client|setname", arity: Exactly(3), since: "2.6.9", complexity: "O(1)",
        summary: "Names the connection.",
        syntax: "connection-name",
        flags: NO_SCRIPT | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }

    Tracking {
        name: "client|tracking", arity: AtLeast(3), since: "6.0.0", complexity: "O(prefixes)",
        summary: "Asks to be told when keys that the client has read, or that have given prefixes, change.",
        syntax: "<status: ON | OFF> [REDIRECT client-id:int] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
        flags: NO_SCRIPT | LOADING | STALE,
    }

    TrackingInfo {
        name: "client|trackinginfo", arity: Exactly(2), since: "6.2.0", complexity: "O(prefixes)",
        summary: "Describes the connection's tracking.",
        flags: NO_SCRIPT | LOADING | STALE,
    }

    Unblock {
        name: "client|unblock", arity: AtLeast(3), since: "5.0.0", complexity: "O(clients)",
        summary: "Ends another client's wait, as a timeout or with an error.",
        syntax: "client-id:int [unblock-type: TIMEOUT | ERROR]",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    Unpause {
        name: "client|unpause", arity: Exactly(2), since: "6.2.0", complexity: "O(paused clients)",
        summary: "Ends a CLIENT PAUSE.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }
}
