//! Modules, of which there are none: every command is built in.

family! {
    enum ModuleCommand in Id::Module, Group::Server;

    Help {
        name: "module|help", arity: Exactly(2), since: "5.0.0", complexity: "O(1)",
        summary: "Lists the subcommands.",
        flags: LOADING | STALE,
    }

    List {
        name: "module|list", arity: Exactly(2), since: "4.0.0", complexity: "O(1)",
        summary: "Gives an empty list.",
        flags: ADMIN | NO_SCRIPT,
        tips: ["nondeterministic_output_order"],
    }

    Unload {
        name: "module|unload", arity: Exactly(3), since: "4.0.0", complexity: "O(1)",
        summary: "Says that there is no such module.",
        syntax: "name",
        flags: ADMIN | NO_SCRIPT | NO_ASYNC_LOADING,
    }
}
