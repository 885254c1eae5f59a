//! Users and their permissions.

family! {
    enum AclCommand in Id::Acl, Group::Server;

    Cat {
        name: "acl|cat", arity: AtLeast(2), since: "6.0.0", complexity: "O(commands)",
        summary: "Lists the categories, or the commands in one.",
        syntax: "[category]",
        flags: NO_SCRIPT | LOADING | STALE,
    }

    DelUser {
        name: "acl|deluser", arity: AtLeast(3), since: "6.0.0", complexity: "O(clients)",
        summary: "Deletes users and closes their connections.",
        syntax: "username...",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }

    DryRun {
        name: "acl|dryrun", arity: AtLeast(4), since: "7.0.0", complexity: "O(1)",
        summary: "Says whether a user may make a request, without running it.",
        syntax: "username command [arg...]",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    GenPass {
        name: "acl|genpass", arity: AtLeast(2), since: "6.0.0", complexity: "O(1)",
        summary: "Makes a random password, of 256 bits unless told.",
        syntax: "[bits:int]",
        flags: NO_SCRIPT | LOADING | STALE,
    }

    GetUser {
        name: "acl|getuser", arity: Exactly(3), since: "6.0.0", complexity: "O(rules)",
        summary: "Describes a user's rules.",
        syntax: "username",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    Help {
        name: "acl|help", arity: Exactly(2), since: "6.0.0", complexity: "O(1)",
        summary: "Lists the subcommands.",
        flags: LOADING | STALE,
    }

    List {
        name: "acl|list", arity: Exactly(2), since: "6.0.0", complexity: "O(users)",
        summary: "Gives every user as a line of an ACL file.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    Load {
        name: "acl|load", arity: Exactly(2), since: "6.0.0", complexity: "O(users)",
        summary: "Replaces the users by those in `aclfile`, or changes nothing.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    Log {
        name: "acl|log", arity: AtLeast(2), since: "6.0.0", complexity: "O(entries)",
        summary: "Lists or forgets the latest refusals.",
        syntax: "[operation: count:int | RESET]",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    Save {
        name: "acl|save", arity: Exactly(2), since: "6.0.0", complexity: "O(users)",
        summary: "Writes the users to `aclfile`.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }

    SetUser {
        name: "acl|setuser", arity: AtLeast(3), since: "6.0.0", complexity: "O(rules)",
        summary: "Creates or changes a user: by all the rules, or by none.",
        syntax: "username [rule...]",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
        tips: ["request_policy:all_nodes", "response_policy:all_succeeded"],
    }

    Share {
        name: "acl|share", arity: AtLeast(3), since: "8.8.0", complexity: "O(rules)",
        summary: "As ACL SETUSER, for every node of the cluster, now and later.",
        syntax: "username [rule...]",
        flags: ADMIN | NO_SCRIPT | STALE,
    }

    Unshare {
        name: "acl|unshare", arity: Exactly(3), since: "8.8.0", complexity: "O(1)",
        summary: "As ACL DELUSER, for every node of the cluster, now and later.",
        syntax: "username",
        flags: ADMIN | NO_SCRIPT | STALE,
    }

    Users {
        name: "acl|users", arity: Exactly(2), since: "6.0.0", complexity: "O(users)",
        summary: "Lists the names of the users.",
        flags: ADMIN | NO_SCRIPT | LOADING | STALE,
    }

    WhoAmI {
        name: "acl|whoami", arity: Exactly(2), since: "6.0.0", complexity: "O(1)",
        summary: "Gives the connection's user.",
        flags: NO_SCRIPT | LOADING | STALE,
    }
}
