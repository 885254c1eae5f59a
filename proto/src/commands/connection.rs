//! Commands that set up or test a connection.

family! {
    enum ConnectionCommand in Id::Connection, Group::Connection;

    Auth {
        name: "auth", arity: AtLeast(2), since: "1.0.0", complexity: "O(1)",
        summary: "Logs the connection in.",
        syntax: "[username] password",
        flags: NO_SCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY,
    }

    Echo {
        name: "echo", arity: Exactly(2), since: "1.0.0", complexity: "O(1)",
        summary: "Replies with its argument.",
        syntax: "message",
        flags: LOADING | STALE | FAST,
    }

    Hello {
        name: "hello", arity: AtLeast(1), since: "6.0.0", complexity: "O(1)",
        summary: "Chooses the protocol version, optionally logs in and names the connection, and describes the \
            server.",
        syntax: "[arguments: protover:int [AUTH <auth: username password>] [SETNAME clientname]]",
        flags: NO_SCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY,
    }

    Ping {
        name: "ping", arity: AtLeast(1), since: "1.0.0", complexity: "O(1)",
        summary: "Replies PONG, or with its argument.",
        syntax: "[message]",
        flags: FAST,
        tips: ["request_policy:all_shards", "response_policy:all_succeeded"],
    }

    Quit {
        name: "quit", arity: AtLeast(1), since: "1.0.0", complexity: "O(1)",
        summary: "Closes the connection once the earlier replies are sent.",
        flags: NO_SCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY,
        deprecated: { since: "7.2.0", instead: "closing the socket" },
    }

    Reset {
        name: "reset", arity: Exactly(1), since: "6.2.0", complexity: "O(1)",
        summary: "Puts the connection back in the state of a new one.",
        flags: NO_SCRIPT | LOADING | STALE | FAST | NO_AUTH | ALLOW_BUSY,
    }

    Select {
        name: "select", arity: Exactly(2), since: "1.0.0", complexity: "O(1)",
        summary: "Switches the connection to another database.",
        syntax: "index:int",
        flags: LOADING | STALE | FAST,
    }
}
