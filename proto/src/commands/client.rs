//! The subcommands of CLIENT.

family! {
    enum ClientCommand in Id::Client, Group::Connection;

    GetName {
        name: "client|getname", arity: Exactly(2), since: "2.6.9", complexity: "O(1)",
        summary: "Gives the connection's name.",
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
}
